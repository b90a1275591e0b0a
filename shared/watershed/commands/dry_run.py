"""`watershed run --dry-run`: lists a spec's tasks and estimates their cost."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from watershed.benchmark.estimate import Cost, Estimator
from watershed.benchmark.planner import BenchmarkWorkload
from watershed.benchmark.sources import LocalResolver, pin_sources
from watershed.benchmark.spec import Spec
from watershed.benchmark.spec.loading import read_spec
from watershed.common import hub
from watershed.common.atomic_files import PathLike
from watershed.execution.executor import plan_workload
from watershed.execution.store import DirectoryStore, describe_artifact


@dataclass
class Job:
    """The tasks that share a stage and a label, which are the shards of one operation."""

    stage: str
    label: str
    tasks: int = 0
    cached: int = 0
    # The total cost of the tasks that are not cached.
    cost: Cost = field(default_factory=Cost)


@dataclass(frozen=True)
class DryRun:
    """The result of `dry_run`."""

    cells: int
    jobs: list[Job]
    # An error message for each file, model and data set that cannot be read, and would fail the run.
    missing: list[str]
    # The models to train whose parameter count is unknown. The estimate omits their weights.
    unsized: list[str]

    @property
    def cost(self) -> Cost:
        """The total cost of all jobs."""
        return sum((job.cost for job in self.jobs), Cost())


def dry_run(spec: PathLike, out: PathLike | None = None, *, seed: int | None = None) -> DryRun:
    """Return the tasks that `run` would execute, and their cost. No weights or outputs are written.

    Args:
        spec: The path of the spec's YAML file.
        out: The output directory, by default `runs/NAME`. Tasks already completed in it count as cached.
        seed: Overrides the spec's seed and the grid's seed axis.
    """
    spec_path = Path(spec)
    parsed_spec = read_spec(spec_path, seed)
    output_directory = Path("runs", parsed_spec.name) if out is None else Path(out)
    store_directory = output_directory / "store"
    source_errors: list[str] = []
    sources = pin_sources(
        parsed_spec, LocalResolver(spec_path.parent, describe_artifact, source_errors.append)
    )
    base_models = sorted({cell.train.model for cell in parsed_spec.cells.values()})
    parameter_counts = {name: hub.count_parameters(sources.models[name]) for name in base_models}
    estimator = Estimator(
        store=DirectoryStore(store_directory) if store_directory.is_dir() else None,
        parameter_counts={sources.models[name].name: count for name, count in parameter_counts.items()},
        owner_names=_list_mentioned_owners(parsed_spec),
    )
    return DryRun(
        cells=len(parsed_spec.cells),
        jobs=_estimate_jobs(estimator, BenchmarkWorkload(parsed_spec, sources)),
        missing=source_errors,
        unsized=[name for name, count in parameter_counts.items() if not count],
    )


def _estimate_jobs(estimator: Estimator, workload: BenchmarkWorkload) -> list[Job]:
    jobs: dict[tuple[str, str], Job] = {}
    for task, cost in estimator.iter_task_costs(partial(plan_workload, workload)):
        job = jobs.setdefault((task.stage, task.label), Job(task.stage, task.label))
        job.tasks += 1
        if cost is None:
            job.cached += 1
        else:
            job.cost += cost
    return list(jobs.values())


def _list_mentioned_owners(spec: Spec) -> list[str]:
    """Return the owners that `spec` names outside `owners.names`, which the plan requires to exist."""
    names: list[str] = []
    for cell in spec.cells.values():
        if cell.unlearn and isinstance(cell.unlearn.forget, list):
            names.extend(cell.unlearn.forget)
        names.extend(cell.watermark.keys)
        if isinstance(cell.owners.non_members, list):
            names.extend(cell.owners.non_members)
    return names
