"""`watershed audit`: tests whether a third party's model was trained on the owners' releases."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from watershed.auditing.options import AuditOptions
from watershed.auditing.owners import read_owners
from watershed.auditing.suspect import Suspect
from watershed.auditing.verification import read_earlier_audit
from watershed.auditing.workflow import AuditRequest, run_audit
from watershed.common.atomic_files import PathLike, to_path_list
from watershed.common.defaults import DEFAULT_AUDIT_DIRECTORY, DEFAULT_KEY_VARIABLE
from watershed.common.validation import validate_options
from watershed.errors import WatershedError


@dataclass(frozen=True)
class Audit:
    """The result of `audit`."""

    # The directory with report.html, results.json and bundle.zip.
    out: Path
    results: dict[str, Any]


def audit(
    keys: PathLike | Sequence[PathLike],
    ledgers: PathLike | Sequence[PathLike] = (),
    *,
    out: PathLike = DEFAULT_AUDIT_DIRECTORY,
    alpha: float | None = None,
    max_queries: int | None = None,
    tests: Sequence[str] = (),
    reference: PathLike | None = None,
    published_before: date | str | None = None,
    smallest_effect: float | None = None,
    skip_control: bool = False,
    before: PathLike | None = None,
    cluster: bool = False,
    quiet: bool = False,
    **suspect: object,
) -> Audit:
    """Audit `suspect`, which has the fields of `Suspect`, for the owners of `keys` and `ledgers`.

    The report and the bundle are written to the directory `out`, and an unfinished audit there is resumed.
    `alpha`, `max_queries`, `tests`, `reference`, `published_before`, `smallest_effect` and `skip_control` are
    the fields of `AuditOptions`. `before` is the bundle of an audit from before unlearning. With `cluster`,
    the cluster at WATERSHED_URL sends the queries. `quiet` disables progress output.
    """
    options = validate_options(
        AuditOptions,
        {
            "alpha": alpha,
            "max_queries": max_queries,
            "tests": tests,
            "reference": reference,
            "published_before": published_before,
            "smallest_effect": smallest_effect,
            "skip_control": skip_control,
        },
    )
    api_key_variable = suspect.get("api_key_variable") or DEFAULT_KEY_VARIABLE
    validated_suspect = validate_options(Suspect, suspect | {"api_key_variable": api_key_variable})
    key_paths = to_path_list(keys)
    owners = read_owners(key_paths, to_path_list(ledgers))
    earlier_audit = read_earlier_audit(Path(before), key_paths, owners) if before else None
    if earlier_audit and earlier_audit.protocol.suspect != validated_suspect.label:
        raise WatershedError(
            f"--before specifies an audit of {earlier_audit.protocol.suspect}, which does not match the "
            f"suspect {validated_suspect.label}. An unlearning audit requires the same model name and "
            "URL as the earlier audit. Omit --before to audit another suspect."
        )
    request = AuditRequest(key_paths, owners, options, validated_suspect, earlier_audit, cluster=cluster)
    output_directory = Path(out)
    results = run_audit(request, output_directory, quiet)
    return Audit(output_directory, results)
