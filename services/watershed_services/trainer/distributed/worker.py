"""The entry point of each training process that the launcher starts."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from watershed.common.process import tune_process
from watershed.contracts.v1.stages_pb2 import TrainParams
from watershed.errors import WatershedError
from watershed.execution.stage import Checkpoint, StageContext
from watershed_services.trainer.distributed.launcher import CHECKPOINT_REQUEST_FILE, EVENT_PREFIX, PARAMS_FILE
from watershed_services.trainer.stage import train_model


def main(
    control_directory: Path, input_directory: Path, output_directory: Path, checkpoint_path: Path
) -> None:
    """Train as the rank that torchrun assigned, reading `input_directory` and writing `output_directory`.

    The launcher passes the parameters, and requests to write `checkpoint_path`, in `control_directory`.
    """
    rank = int(os.environ["RANK"])

    def send_event(**event: object) -> None:
        # If the launcher has died, this raises an error and torchrun terminates the other ranks.
        if rank == 0:
            print(EVENT_PREFIX + json.dumps(event), flush=True)

    def consume_checkpoint_request() -> bool:
        request_path = control_directory / CHECKPOINT_REQUEST_FILE
        if rank != 0 or not request_path.exists():
            return False
        request_path.unlink()
        return True

    if torch.cuda.is_available():
        torch.cuda.set_device(rank)
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    params = TrainParams.FromString((control_directory / PARAMS_FILE).read_bytes())
    context = StageContext(
        input_directory,
        output_directory,
        progress=lambda fraction: send_event(progress=fraction),
        checkpoint=Checkpoint(checkpoint_path, consume_checkpoint_request, lambda: send_event(saved=True)),
    )
    try:
        summary = train_model(params, context, rank)
    except WatershedError as error:
        send_event(error=str(error))
    else:
        send_event(counts=dict(summary.counts))
    dist.destroy_process_group()


if __name__ == "__main__":
    tune_process()
    main(*map(Path, sys.argv[1:]))
