"""Writes the release of a corpus whose coins have been flipped."""

from pathlib import Path

from watershed.common.atomic_files import fsync_file, reserve_temporary_path
from watershed.common.digests import digest_file, digest_json
from watershed.corpus.editing import CopyPolicy, edit_corpus
from watershed.errors import WatershedError
from watershed.ledger.passages import PassageTable
from watershed.marking.method import MarkingMethod
from watershed.marking.summary import Marking


def check_output_replaceable(output_path: Path, passages: PassageTable) -> None:
    """Raise `WatershedError` if `output_path` has content that is not a release recorded in `passages`."""
    has_content = output_path.exists() and (output_path.is_file() or any(output_path.iterdir()))
    if has_content and not passages.is_output(_compute_release_digest(output_path)):
        raise WatershedError(
            f"{output_path} exists and is not a release of this ledger. Pass another path to --out."
        )


def publish_release(
    corpus: Path, output_path: Path, text_column: str, method: MarkingMethod, copy_policy: CopyPolicy
) -> Marking:
    """Write `corpus` to `output_path` with the edits of `method`, and return the release's summary.

    `text_column` contains the texts if `corpus` is a table. `copy_policy` applies to the copies that
    cannot be edited. The `needs` field of the summary is empty.
    """
    passages = method.passages
    with reserve_temporary_path(output_path) as staging_path:
        edit_corpus(corpus, staging_path, text_column, method.edit_document, copy_policy)
        check_output_replaceable(output_path, passages)
        passages.record_output(_compute_release_digest(staging_path))
        passages.ledger.commit()
        if output_path.is_dir():
            # A non-empty directory cannot be overwritten, so it is moved into the staging directory.
            output_path.rename(staging_path.with_name(f"{staging_path.name}.replaced"))
        elif staging_path.is_file():
            fsync_file(staging_path)
        staging_path.replace(output_path)
    passages.record_release()
    return method.summarize_release()


def _compute_release_digest(path: Path) -> str:
    """Return a digest of the file at `path`, or of the regular files under the directory at `path`."""
    file_paths = [path] if path.is_file() else sorted(path.rglob("*"))
    file_digests = {
        file_path.relative_to(path).as_posix(): digest_file(file_path)
        for file_path in file_paths
        if file_path.is_file() and not file_path.is_symlink()
    }
    return digest_json(file_digests)
