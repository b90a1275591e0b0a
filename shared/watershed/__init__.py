"""Watermark text before release, then audit whether a language model was trained on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from watershed.errors import WatershedError

if TYPE_CHECKING:
    from watershed.commands.audit import audit
    from watershed.commands.audit_plan import audit_plan
    from watershed.commands.canary import canary
    from watershed.commands.detect import detect
    from watershed.commands.dry_run import dry_run
    from watershed.commands.estimate_marking import estimate_marking
    from watershed.commands.export_prompts import export_prompts
    from watershed.commands.keygen import keygen
    from watershed.commands.mark import mark
    from watershed.commands.propose import propose
    from watershed.commands.revert import revert
    from watershed.commands.run import run
    from watershed.commands.verify import verify
    from watershed.commands.watch import watch
    from watershed.commands.watch_plan import watch_plan
    from watershed.commands.withdraw import withdraw
    from watershed.marking.marker import Marker

__all__ = [
    "Marker",
    "WatershedError",
    "audit",
    "audit_plan",
    "canary",
    "detect",
    "dry_run",
    "estimate_marking",
    "export_prompts",
    "keygen",
    "mark",
    "propose",
    "revert",
    "run",
    "verify",
    "watch",
    "watch_plan",
    "withdraw",
]


def __getattr__(name: str) -> Any:
    """Import the command `name` on first use, so that `import watershed` and `--help` stay fast."""
    if name not in __all__:
        raise AttributeError(f"module 'watershed' has no attribute {name!r}")
    if name == "Marker":
        return import_module("watershed.marking.marker").Marker
    return getattr(import_module(f"watershed.commands.{name}"), name)
