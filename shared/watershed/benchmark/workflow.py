"""Prepares a spec to run on an executor."""

from pathlib import Path

from watershed import plugins
from watershed.benchmark.planner import BenchmarkWorkload
from watershed.benchmark.sources import LocalResolver, pin_sources
from watershed.benchmark.spec import Spec
from watershed.execution.executor import Executor


def prepare_workload(spec: Spec, base_directory: Path, executor: Executor) -> BenchmarkWorkload:
    """Upload the sources of `spec` to `executor`, and return the workload that runs it.

    Paths in `spec` are relative to `base_directory`.
    """
    for name in plugins.list_plugin_names("stages"):
        plugins.load("stages", name).check_installed()
    sources = pin_sources(spec, LocalResolver(base_directory, executor.upload_file))
    return BenchmarkWorkload(spec, sources)
