"""The evaluator's entry point."""

from importlib import import_module

from watershed.contracts.v1.stages_pb2 import EvaluateParams
from watershed.contracts.v1.task_pb2 import Summary
from watershed.execution.stage import StageContext


def run(params: EvaluateParams, context: StageContext) -> Summary:
    """Evaluate an owner's audit or a benchmark, according to `params.operation`.

    The module is imported lazily, because an owner's audit needs none of the benchmark's libraries.
    """
    is_audit = params.WhichOneof("operation") in ("judge_audit", "render_audit")
    module_name = "audit.results" if is_audit else "benchmark.evaluation"
    module = import_module(f"{__package__}.{module_name}")
    summary: Summary = module.run(params, context)
    return summary
