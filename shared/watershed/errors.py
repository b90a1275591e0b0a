"""Exception types, and helpers that build their messages."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 40


class WatershedError(Exception):
    """An error that the user can fix.

    Its message names the cause and the fix, and the command line prints it without a traceback.
    """


class TransientError(WatershedError):
    """A retryable error: the same task may succeed later, or on another worker."""


class LedgerBusyError(TransientError):
    """Raised when another process holds the lock on a ledger."""


class ModelChangedError(WatershedError):
    """Raised when a server's responses come from more than one model, which invalidates all of them."""


class TaskStopped(Exception):
    """Raised inside a task to abort it after a stop request."""


def format_suggestion(invalid_name: object, valid_names: Iterable[str]) -> str:
    """Return a hint that suggests the closest match to `invalid_name`, if any, and lists `valid_names`."""
    names = list(valid_names)
    names_by_casefold = {name.casefold(): name for name in names}
    matches = get_close_matches(str(invalid_name).casefold(), names_by_casefold, n=1)
    hint = f"Did you mean {names_by_casefold[matches[0]]!r}? " if matches else ""
    listed_names = ", ".join(names[:_MAX_LISTED_NAMES]) or "none"
    ellipsis = ", ..." if len(names) > _MAX_LISTED_NAMES else ""
    return f"{hint}Valid: {listed_names}{ellipsis}."


def check_format_version(subject: str, version: int, max_version: int) -> None:
    """Raise `WatershedError` if `version` exceeds `max_version`. The message starts with `subject`."""
    if version > max_version:
        raise WatershedError(
            f"{subject} has format version {version}, but the maximum supported version is {max_version}. "
            "Upgrade Watershed."
        )


class UnmarkedCopyError(WatershedError):
    """Raised when a release would contain a copy of edited text that cannot receive the same edits."""
