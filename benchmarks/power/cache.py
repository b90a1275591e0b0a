"""A cache of stage outputs under runs/, so that the benchmark can resume and processes can share it."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from google.protobuf.message import Message

from watershed import plugins
from watershed.common import hub
from watershed.common.atomic_files import reserve_temporary_path
from watershed.common.parquet import write_rows
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.execution.stage import Checkpoint, StageContext
from watershed.watermark.key import Key

CACHE_DIRECTORY = Path("runs/bench-power").resolve()
_CHECKPOINT_SECONDS = 600


def pin_model(name: str) -> ModelRef:
    """Return a reference to the model `name` at a pinned revision, in bfloat16."""
    model = hub.pin_model(name, Path())
    model.precision = "bfloat16"
    return model


def get_or_build(name: str, build: Callable[[Path], object]) -> Path:
    """Return the path of the cache entry `name`. If it is missing, `build` first writes it at a staging path.

    Raises `filelock.Timeout` while another process is building the entry.
    """
    path = CACHE_DIRECTORY / name
    if path.exists():
        return path
    with FileLock(f"{path}.lock", timeout=0), reserve_temporary_path(path) as staging_path:
        if not path.exists():
            print("Building", name, flush=True)
            build(staging_path)
            staging_path.rename(path)
    return path


@contextmanager
def open_checkpoint(name: str) -> Iterator[Checkpoint]:
    """Yield the checkpoint of the cache entry `name`. It is kept unless the block ends without an error."""
    saved_path = CACHE_DIRECTORY / f"{name}.checkpoint"
    staging_path = CACHE_DIRECTORY / f"{name}.checkpoint-staging"
    save_time = time.monotonic()

    def save_checkpoint() -> None:
        nonlocal save_time
        staging_path.replace(saved_path)
        save_time = time.monotonic()

    staging_path.unlink(missing_ok=True)
    if saved_path.exists():
        shutil.copyfile(saved_path, staging_path)
    yield Checkpoint(
        staging_path, lambda: time.monotonic() - save_time > _CHECKPOINT_SECONDS, save_checkpoint
    )
    saved_path.unlink(missing_ok=True)
    staging_path.unlink(missing_ok=True)


def run_stage_on_tables(
    stage_name: str,
    params: Message,
    tables: Mapping[str, Iterable[Message]],
    output_directory: Path,
    keys: Sequence[Key] = (),
    weights: Path | None = None,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Run the stage `stage_name` with `params` and `keys`, and write its outputs to `output_directory`.

    Its inputs are the non-empty `tables`, by relative path, and the directory `weights` if there is one.
    A trainer resumes from `checkpoint`.
    """
    input_directory = output_directory.with_name("inputs")
    for relative_path, table in tables.items():
        rows = list(table)
        if rows:
            write_rows(input_directory / relative_path, type(rows[0]), rows)
    if weights:
        (input_directory / "weights").symlink_to(weights)
    output_directory.mkdir()
    context = StageContext(input_directory, output_directory, keys, checkpoint=checkpoint)
    plugins.load("stages", stage_name).run(params, context)
