"""Reads and writes a bundle: an audit's evidence as one zip file, which contains no key.

The zip's comment holds the SHA-256 of all the bytes before it, and then that digest signed by each key.
"""

import hashlib
import io
import json
import platform
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict, Parse, ParseError

from watershed.auditing.steps import Answers
from watershed.contracts.v1.tables_pb2 import PairLogprobs, Response
from watershed.errors import WatershedError, check_format_version
from watershed.ledger.protocol import BUNDLE_FORMAT_VERSION, AuditProtocol, OwnerTestPlan
from watershed.watermark.key import Key

FILE_NAME = "bundle.zip"
# The member that holds the bundle of the audit in `--before`.
EARLIER_BUNDLE = "before.zip"
OUTPUT_NAMES = ("results.json", "report.html")

_DIGEST_LENGTH = 64
_COMMENT_LENGTH = _DIGEST_LENGTH + 32
_MAX_BUNDLE_BYTES = 2 << 30
_TABLE_ROW_TYPES = {
    "responses": Response,
    "logprobs": PairLogprobs,
    "reference": PairLogprobs,
    "canaries": Response,
}
# A bundle has this member only if it has a canary test.
_CANARY_MEMBER = "canaries.jsonl"
_REQUIRED_MEMBERS = {"protocol.json", *OUTPUT_NAMES, *(f"{name}.jsonl" for name in _TABLE_ROW_TYPES)} - {
    _CANARY_MEMBER
}
_PARSE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
    EOFError,
)


@dataclass(frozen=True)
class Bundle:
    """A parsed bundle, whose bytes match its digest."""

    # The bundle's location, for error messages.
    name: str
    data: bytes
    protocol: AuditProtocol
    answers: Answers
    results: dict[str, Any]
    # The stored bytes of each member except the tables.
    members: Mapping[str, bytes]

    @property
    def digest(self) -> str:
        """The SHA-256 that the keys signed."""
        return self.data[-_COMMENT_LENGTH:][:_DIGEST_LENGTH].decode()

    @property
    def tested_plans(self) -> dict[str, OwnerTestPlan]:
        """The plans that have an exact test, by key fingerprint."""
        return {plan.key: plan for plan in self.protocol.owners if plan.tests}

    def summarize_results(self) -> dict[str, Any]:
        """Return the subset of `results` that a later audit stores in `AuditProtocol.before`."""
        return {name: self.results[name] for name in ("suspect", "access", "owners")}

    def check_signature(self, keys: Mapping[str, Key]) -> None:
        """Raise unless every owner's key is in `keys`, by fingerprint, and signed the bundle."""
        for plan in self.protocol.owners:
            if plan.key not in keys or keys[plan.key].owner != plan.owner:
                raise WatershedError(
                    f"{self.name} was made with a key for {plan.owner!r} that was not supplied. "
                    "Pass it with --key."
                )
        signers = [keys[plan.key] for plan in self.protocol.owners]
        if not signers or _make_comment(self.digest, signers) != self.data[-_COMMENT_LENGTH:]:
            raise _make_changed_error(self.name)


def _make_comment(digest: str, keys: Sequence[Key]) -> bytes:
    signature = digest
    for key in keys:
        signature = key.sign_digest(signature)
    return (digest + signature).encode()


def _make_changed_error(name: str) -> WatershedError:
    return WatershedError(
        f"Integrity check failed: {name} was changed after the audit, or is not a bundle. "
        "Request the original file."
    )


def _check_size(name: str, size_bytes: int) -> None:
    if size_bytes > _MAX_BUNDLE_BYTES:
        raise WatershedError(
            f"{name} has {size_bytes:,} bytes, but the limit for a bundle is {_MAX_BUNDLE_BYTES:,}. "
            "Check the path."
        )


def pack_bundle(members: Mapping[str, bytes], answers: Answers, keys: Sequence[Key]) -> bytes:
    """Return a bundle of `members` and `answers`, signed by `keys` in the order of the protocol's owners."""
    files = dict(members)
    for name in _TABLE_ROW_TYPES:
        rows = (MessageToDict(row, preserving_proto_field_name=True) for row in getattr(answers, name))
        files[f"{name}.jsonl"] = "".join(json.dumps(row) + "\n" for row in rows).encode()
    if not answers.canaries:
        del files[_CANARY_MEMBER]
    manifest = {
        "format_version": AuditProtocol.model_validate_json(files["protocol.json"]).format_version,
        "versions": _get_versions(),
        "sha256": _hash_members(files),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = bytes(_COMMENT_LENGTH)
        for name, data in {"manifest.json": json.dumps(manifest, indent=1).encode(), **files}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    body = buffer.getvalue()[:-_COMMENT_LENGTH]
    return body + _make_comment(hashlib.sha256(body).hexdigest(), keys)


@cache
def _get_versions() -> dict[str, str]:
    package_versions = {name: version(name) for name in ("watershed-audit", "numpy", "tokenizers")}
    return {"python": platform.python_version()} | package_versions


def _hash_members(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def locate_bundle(path: Path) -> Path:
    """Return `path`, or the bundle in it if it is an audit's output directory."""
    return path / FILE_NAME if path.is_dir() else path


def read_bundle(path: Path) -> Bundle:
    """Read the bundle at `path`, which is the file or an audit's output directory."""
    path = locate_bundle(path)
    if not path.is_file():
        raise WatershedError(
            f"There is no bundle at {path}. Pass the path of the {FILE_NAME} that `audit` wrote."
        )
    _check_size(str(path), path.stat().st_size)
    return parse_bundle(str(path), path.read_bytes())


def parse_bundle(name: str, data: bytes) -> Bundle:
    """Parse `data` as a bundle. `name` identifies the bundle in error messages."""
    stored_digest = data[-_COMMENT_LENGTH:][:_DIGEST_LENGTH]
    actual_digest = hashlib.sha256(data[:-_COMMENT_LENGTH]).hexdigest().encode()
    if stored_digest != actual_digest:
        raise _make_changed_error(name)
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        _check_size(name, sum(info.file_size for info in archive.infolist()))
        members = {member: archive.read(member) for member in archive.namelist()}
        manifest = json.loads(members.pop("manifest.json"))
        check_format_version(name, manifest["format_version"], BUNDLE_FORMAT_VERSION)
        protocol = AuditProtocol.model_validate_json(members["protocol.json"])
        expected_names = ["manifest.json", *_REQUIRED_MEMBERS]
        if protocol.format_version >= 2 and protocol.before_bundle:
            expected_names.append(EARLIER_BUNDLE)
        if any(plan.canary_facts for plan in protocol.owners):
            expected_names.append(_CANARY_MEMBER)
        # With two members of one name, another zip tool could show the one that is not checked.
        if (
            sorted(archive.namelist()) != sorted(expected_names)
            or manifest["sha256"] != _hash_members(members)
            or manifest["format_version"] != protocol.format_version
            or protocol.format_version < 1
        ):
            raise _make_changed_error(name)
        tables: dict[str, Any] = {
            table: [Parse(line, row_type()) for line in members.pop(f"{table}.jsonl", b"").splitlines()]
            for table, row_type in _TABLE_ROW_TYPES.items()
        }
        results = dict(json.loads(members["results.json"]))
        return Bundle(name, data, protocol, Answers(**tables), results, members)
    except _PARSE_ERRORS as error:
        raise _make_changed_error(name) from error


def check_loose_copies(path: Path, bundle: Bundle) -> None:
    """Raise if results.json or report.html in the directory of `path` differs from its copy in `bundle`.

    Users usually open these unsigned copies instead of the signed archive members.
    """
    if path.name != FILE_NAME:
        return
    for name in OUTPUT_NAMES:
        copy_path = path.with_name(name)
        if copy_path.is_file() and copy_path.read_bytes() != bundle.members[name]:
            raise WatershedError(
                f"{copy_path} differs from the {name} in {path}. Use the copy in the bundle."
            )
