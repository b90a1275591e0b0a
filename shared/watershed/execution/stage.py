"""The interface of a stage: a function from typed parameters and input files to output files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from google.protobuf.message import Message

from watershed.contracts.v1.task_pb2 import Artifact, Summary
from watershed.errors import WatershedError
from watershed.watermark.key import Key


@dataclass(frozen=True)
class Checkpoint:
    """A task's checkpoint file. `path` exists when the task starts if an earlier attempt saved it."""

    path: Path
    # Returns whether the stage should now write `path` and call `save`.
    is_due: Callable[[], bool] = lambda: False
    # Copies `path` to the store. It raises `Stopped` if the task must stop.
    save: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class StageContext:
    """The resources that a stage may use during one task."""

    # The directory of input files, which the stage must not modify.
    inputs: Path
    # The directory for output files.
    outputs: Path
    # The keys that the parameters refer to, in the same order.
    keys: Sequence[Key] = ()
    # Takes the completed fraction of the task. It raises `Stopped` if the task must stop.
    progress: Callable[[float], None] = lambda _: None
    checkpoint: Checkpoint | None = None
    # A directory from which a model server can load weights.
    exports: Path | None = None


@dataclass(frozen=True)
class Stage:
    """The declaration of a stage. It refers to the code by name, so that planning does not import it."""

    name: str
    # Increment it whenever equal parameters and inputs would give different outputs.
    version: int
    params: type[Message]
    # "module:function". The function takes the parameters and a `Context`, and returns a `Summary`.
    function: str
    # The shelves of its inputs. On a cluster, the stage can access only these and the shelves in `writes`.
    reads: tuple[str, ...]
    # The shelf of each output file or directory.
    writes: Mapping[str, str]
    needs_keys: bool = False
    # Whether each task has a checkpoint, which is deleted when the task finishes.
    checkpoints: bool = False
    # Maps a task's parameters and inputs to the id of a checkpoint that outlives the task, or to None. Tasks
    # with the same id share that checkpoint.
    get_shared_checkpoint_id: Callable[[Any, Mapping[str, Artifact]], str | None] = lambda *_: None
    # The modules that the extra named after the stage installs.
    requires: tuple[str, ...] = ()

    def check_installed(self) -> None:
        """Raise `WatershedError` if a module in `requires` is not installed."""
        require_modules(self.requires, self.name, f"The {self.name} stage")

    def run(self, params: Message, context: StageContext) -> Summary:
        """Import the stage's function, call it with `params` and `context`, and return its summary."""
        summary: Summary = resolve_name(self.function)(params, context)
        return summary


def require_modules(modules: Sequence[str], extra: str, feature: str) -> None:
    """Raise `WatershedError` if one of `modules` is not installed.

    The message names the `feature` that needs the module, and the package `extra` that installs it.
    """
    for module in modules:
        if find_spec(module) is None:
            raise WatershedError(
                f"{feature} requires {module}. Install Watershed with the extra [{extra}], or with [all]."
            )
