"""Runs a `watershed` command repeatedly, in processes that each receive SIGKILL during one task.

`python -m tests.support.killed_run TASKS ARGS...` runs `watershed ARGS...` once for each [stage, task number]
in the JSON list TASKS, until that task. Its last line of output is the JSON list of the exit codes.
"""

import json
import multiprocessing
import os
import signal
import sys
from dataclasses import replace
from importlib import import_module
from itertools import count

from watershed.cli.main import main
from watershed.execution.stage import Stage

# These are imported once, before the processes are forked.
_PRELOADED_MODULES = (
    "transformers.models.llama.modeling_llama",
    "peft",
    "scipy.stats",
    "watershed.commands.run",
    "watershed_services.evaluator.report.plots",
)


def kill_process() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def kill_at_half_progress(fraction_done: float) -> None:
    if fraction_done >= 0.5:
        kill_process()


def run_until_task(target_stage: str, target_task_number: int, cli_args: list[str]) -> None:
    """Run the command `cli_args`, and kill this process in task `target_task_number` of `target_stage`."""
    task_numbers = count(1)
    original_run = Stage.run

    def run_or_kill(stage, params, context):
        if stage.name != target_stage or next(task_numbers) != target_task_number:
            return original_run(stage, params, context)
        original_run(stage, params, replace(context, progress=kill_at_half_progress))
        # The stage reported too little progress, so it is killed with its outputs written and not recorded.
        kill_process()

    Stage.run = run_or_kill
    sys.exit(main(cli_args))


def run_processes(tasks_json: str, *cli_args: str) -> None:
    """Fork a process that runs `cli_args` for each task in `tasks_json`, and print the exit codes."""
    for module_name in _PRELOADED_MODULES:
        import_module(module_name)
    exit_codes = []
    for stage_name, task_number in json.loads(tasks_json):
        arguments = (stage_name, task_number, list(cli_args))
        process = multiprocessing.get_context("fork").Process(target=run_until_task, args=arguments)
        process.start()
        process.join()
        exit_codes.append(process.exitcode)
    print(json.dumps(exit_codes))


if __name__ == "__main__":
    run_processes(*sys.argv[1:])
