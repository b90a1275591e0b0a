"""A client for the waterfall package, which runs in a subprocess because it needs an older transformers."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path


@cache
def _start_peer_process(model: str) -> subprocess.Popen[str]:
    peers_directory = Path(os.environ["PYTHONPATH"])
    environment = os.environ | {"PYTHONPATH": f"{peers_directory / 'older'}{os.pathsep}{peers_directory}"}
    command = [sys.executable, "-m", "benchmarks.waterfall_peer", model]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
    )


def query_waterfall(
    model: str, seed: int, prompts: list[list[int]], watermark_options: dict, generation_options: dict
) -> float:
    """Continue `prompts` with `model` under the waterfall package's watermark, and return the mean q score.

    `seed` is both the sampling seed and the watermark ID. `watermark_options` go to `Watermarker`, and
    `generation_options` go to its `generate` method.
    """
    process = _start_peer_process(model)
    request = json.dumps([seed, prompts, watermark_options, generation_options])
    print(request, file=process.stdin, flush=True)
    return float(process.stdout.readline())
