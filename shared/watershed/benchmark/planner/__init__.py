"""Plans a benchmark, as a pure function from a spec and the finished tasks to the tasks that are ready."""

import json
from dataclasses import dataclass, replace
from functools import partial

from watershed.benchmark.planner.evaluation import plan_cell, select_exported_files
from watershed.benchmark.spec import Spec
from watershed.contracts.v1.run_pb2 import Outcome, Sources
from watershed.contracts.v1.stages_pb2 import EvaluateParams
from watershed.execution.task_graph import Files, TaskGraph, gather_steps


@dataclass(frozen=True)
class BenchmarkWorkload:
    """The workload that runs every cell of `spec` on its pinned `sources`."""

    spec: Spec
    sources: Sources

    def plan(self, graph: TaskGraph) -> Outcome:
        """Request every task from `graph`, and return the outcome once all have finished."""
        graph = replace(graph, sources=self.sources)
        global_fields = self.spec.global_fields
        reference = {name: table.model_dump() for name, table in global_fields.reference.items()}
        if global_fields.grid:
            return _plan_grid(graph, self.spec, json.dumps(reference))
        return plan_cell(graph, self.spec.cells[()], json.dumps(reference)).outcome


def _plan_grid(graph: TaskGraph, spec: Spec, reference_json: str) -> Outcome:
    """Plan every cell of `spec`, and then the task that merges their tables.

    Cells share work because equal tasks have equal ids.
    """
    cell_names = spec.cell_names
    results = gather_steps(
        partial(plan_cell, graph.for_cell(name), cell, "{}")
        for name, cell in zip(cell_names, spec.cells.values(), strict=True)
    )
    params = EvaluateParams(
        spec_json=spec.to_json(), gather_grid={}, axes=spec.global_fields.grid, reference_json=reference_json
    )
    inputs: Files = {}
    for name, labels, result in zip(cell_names, spec.cells, results, strict=True):
        result.outcome.name = name
        params.cells.add(name=name, labels=labels)
        for filename in ("results.json", "measures.parquet"):
            inputs[f"cells/{name}/{filename}"] = result.record.outputs[filename]
    record = graph.request_task("evaluator", "gather the tables", params, inputs)
    return Outcome(
        id=record.task_id, files=select_exported_files(record), cells=[result.outcome for result in results]
    )
