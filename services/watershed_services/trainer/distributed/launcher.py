"""Starts the training processes under torchrun, and relays their progress and checkpoints."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import torch

from watershed.contracts.v1.stages_pb2 import TrainParams
from watershed.contracts.v1.task_pb2 import Summary
from watershed.errors import TransientError, WatershedError
from watershed.execution.stage import StageContext

# Rank 0 sends an event to the launcher as a line of standard output: this prefix, then a JSON object.
EVENT_PREFIX = "watershed: "
# The launcher writes these files in the control directory. Rank 0 deletes the request when it reads it.
PARAMS_FILE = "params"
CHECKPOINT_REQUEST_FILE = "due"


def launch_distributed_training(params: TrainParams, context: StageContext) -> Summary:
    """Train in `params.processes` subprocesses on the inputs of `context`, and return rank 0's summary."""
    gpu_count = torch.cuda.device_count()
    if 0 < gpu_count < params.processes:
        raise WatershedError(
            f"train.processes exceeds the GPU count of {gpu_count}, got {params.processes}. Set it to at "
            f"most {gpu_count}."
        )
    with tempfile.TemporaryDirectory() as directory_name, tempfile.TemporaryFile("w+") as stderr_file:
        control_directory = Path(directory_name)
        (control_directory / PARAMS_FILE).write_bytes(params.SerializeToString())
        command = _build_torchrun_command(params.processes, control_directory, context)
        environment = _build_environment(params.processes)
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr_file, env=environment, text=True
        ) as process:
            assert process.stdout is not None
            try:
                summary = _relay_events(process.stdout, control_directory, context)
            except BaseException:
                process.terminate()
                raise
        if process.returncode or summary is None:
            stderr_file.seek(0)
            cause = next((line for line in stderr_file if "Error" in line), "no message").strip()
            raise TransientError(
                f"A training process failed ({cause}), and torchrun exited with code {process.returncode}. "
                "Check the available memory, or decrease train.max_tokens."
            )
    return summary


def _build_torchrun_command(process_count: int, control_directory: Path, context: StageContext) -> list[str]:
    checkpoint_path = context.checkpoint.path if context.checkpoint else control_directory / "checkpoint"
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={process_count}",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        f"--log-dir={control_directory}",
        "-m",
        "watershed_services.trainer.distributed.worker",
        str(control_directory),
        str(context.inputs),
        str(context.outputs),
        str(checkpoint_path),
    ]


def _build_environment(process_count: int) -> dict[str, str]:
    """Return the environment variables that divide this process's threads among `process_count` ranks."""
    thread_count = max(torch.get_num_threads() // process_count, 1)
    return {"GLOO_SOCKET_IFNAME": "lo", **os.environ, "OMP_NUM_THREADS": str(thread_count)}


def _relay_events(
    stdout_lines: Iterable[str], control_directory: Path, context: StageContext
) -> Summary | None:
    """Forward the events in `stdout_lines` to `context`, and return rank 0's summary if it sent one."""
    checkpoint = context.checkpoint
    is_checkpoint_pending = False
    summary = None
    for line in stdout_lines:
        if not line.startswith(EVENT_PREFIX):
            continue
        match json.loads(line.removeprefix(EVENT_PREFIX)):
            case {"progress": fraction}:
                context.progress(fraction)
                # A second request could overwrite the checkpoint file before the first has been stored.
                if checkpoint and not is_checkpoint_pending and checkpoint.is_due():
                    is_checkpoint_pending = True
                    (control_directory / CHECKPOINT_REQUEST_FILE).touch()
            case {"saved": _} if checkpoint:
                checkpoint.save()
                is_checkpoint_pending = False
            case {"error": message}:
                raise WatershedError(message)
            case {"counts": counts}:
                summary = Summary(counts=counts)
    return summary
