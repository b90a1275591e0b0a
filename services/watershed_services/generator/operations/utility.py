"""Measures a model's utility with zero-shot tasks from lm-evaluation-harness."""

import io
import logging
import tempfile
import zipfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from numbers import Real
from pathlib import Path
from typing import Any

import httpx2
import lm_eval
from datasets.exceptions import DatasetsError
from jinja2 import TemplateError
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from watershed.common.model_loading import silence_transformers
from watershed.common.parquet import write_rows
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import TaskScores
from watershed.contracts.v1.task_pb2 import Summary
from watershed.engine.device import get_default_device, select_inference_dtype
from watershed.engine.model import LanguageModel
from watershed.engine.model_cache import evict_idle_models
from watershed.errors import WatershedError, format_suggestion
from watershed.execution.stage import StageContext

_BATCH_SIZE = 16
# The harness raises these for an invalid task file or unavailable data.
_TASK_ERRORS = (OSError, ValueError, KeyError, TypeError, httpx2.HTTPError, DatasetsError, TemplateError)


def run_utility_tasks(params: GenerateParams, context: StageContext) -> Summary:
    """Evaluate `params.model` on `params.utility.tasks`, and write `utility.parquet` to `context.outputs`."""
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    task_names = list(params.utility.tasks)
    harness_model = _load_harness_model(params, context)
    rows = []
    with tempfile.TemporaryDirectory() as directory_name:
        task_directory = Path(directory_name)
        _extract_task_files(context.inputs, task_directory)
        task_manager = _create_task_manager(task_names, task_directory)
        for task_name in task_names:
            # The data paths in a task file are relative to the task directory.
            with chdir(task_directory):
                samples = _evaluate_task(task_name, harness_model, task_manager, params.utility.limit)
            rows.append(_select_task_scores(task_name, samples))
            context.progress(len(rows) / len(task_names))
    write_rows(context.outputs / "utility.parquet", TaskScores, rows)
    return Summary(counts={"examples": sum(len(row.scores) for row in rows)})


def _load_harness_model(params: GenerateParams, context: StageContext) -> Any:
    """Load an unshared copy of the model with standard attention, so that scores match the harness's own."""
    device = get_default_device()
    evict_idle_models()
    weights_directory = context.inputs / "weights" if params.weights_id else None
    model = LanguageModel.load(params.model, select_inference_dtype(device), weights_directory)
    network = model.unwrap_network().eval().to(device)
    return HFLM(network, tokenizer=model.tokenizer, batch_size=_BATCH_SIZE)


def _extract_task_files(input_directory: Path, task_directory: Path) -> None:
    for archive_path in input_directory.glob("tasks/*/*"):
        if not zipfile.is_zipfile(archive_path):
            raise WatershedError(
                "utility.folder must be a directory, got a file. Set it to the directory that contains the "
                "task files."
            )
        with zipfile.ZipFile(archive_path) as archive:
            archive.extractall(task_directory)


def _create_task_manager(task_names: list[str], task_directory: Path) -> Any:
    """Return a task manager whose index contains all of `task_names`.

    Indexing the harness's built-in tasks is slow, so they are included only if a task is missing from
    `task_directory`.
    """
    for include_defaults in (False, True):
        task_manager = TaskManager(include_path=task_directory, include_defaults=include_defaults)
        unknown_names = [name for name in task_names if name not in task_manager.all_tasks]
        if not unknown_names:
            return task_manager
    hint = format_suggestion(unknown_names[0], task_manager.all_tasks)
    raise WatershedError(f"Unknown utility task {unknown_names[0]!r}. {hint}")


def _evaluate_task(task_name: str, harness_model: Any, task_manager: Any, limit: int) -> list[Any]:
    """Return the harness's record of each example of `task_name`. A `limit` of 0 evaluates all examples."""
    try:
        with silence_transformers(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            loaded_tasks = task_manager.load([task_name])
            for task in loaded_tasks["tasks"].values():
                task.set_config("num_fewshot", 0)
            results = lm_eval.evaluate(harness_model, loaded_tasks, limit=limit or None, bootstrap_iters=0)
    except _TASK_ERRORS as error:
        raise WatershedError(
            f"The utility task {task_name} failed: {error}. Check its configuration file and its dataset."
        ) from error
    # A group's examples are pooled, which weights its tasks by size as the harness does.
    return [
        sample
        for _, task_samples in sorted(results["samples"].items())
        for sample in task_samples
        if sample["filter"] == task_samples[0]["filter"]
    ]


def _select_task_scores(task_name: str, samples: list[Any]) -> TaskScores:
    """Return the accuracy of each of `samples`, or else the first metric that is a number for all of them."""
    for metric in ["acc", *samples[0]["metrics"]]:
        if all(isinstance(sample.get(metric), Real) for sample in samples):
            return TaskScores(task=task_name, metric=metric, scores=[sample[metric] for sample in samples])
    raise WatershedError(
        f"The utility task {task_name} has no metric that is numeric for every example. Set utility.tasks to "
        "tasks that report accuracy."
    )
