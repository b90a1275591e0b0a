"""`watershed revert`: makes later releases publish chosen sites or passages as their originals."""

from collections.abc import Sequence
from pathlib import Path

from watershed.common.atomic_files import PathLike
from watershed.errors import WatershedError
from watershed.ledger.database import open_ledger
from watershed.marking.reverts import RevertedText, revert_passages
from watershed.marking.settings import load_marking_key

__all__ = ["RevertedText", "revert"]


def revert(
    key: PathLike, ledger: PathLike, *, ids: str | Sequence[str] = (), texts: str | Sequence[str] = ()
) -> list[RevertedText]:
    """Record in `ledger`, whose key file is `key`, that edits are reverted, and return them.

    `ids` are from a review file. Each of `texts` is a sentence, in its original or released form, and selects
    all edits in it. Later calls of `mark` publish the originals. The pairs stay in every audit, with their
    coins. If any input has no match, nothing is reverted.
    """
    if not ids and not texts:
        raise WatershedError("Nothing to revert. Pass ids from a review file, or a sentence with --text.")
    with open_ledger(Path(ledger), load_marking_key(Path(key)), exclusive_to_key=True) as open_database:
        return revert_passages(
            open_database,
            [ids] if isinstance(ids, str) else ids,
            [texts] if isinstance(texts, str) else texts,
        )
