"""Resuming a run after its process is killed."""

import json
import re
import signal
import subprocess
import sys

from tests.support import tiny
from tests.support.runs import run_untracked

# For each stage, the number of the task during which the process is killed.
KILLED_TASK_NUMBERS = {
    "owner-partitioner": 1,
    "watermarker": 2,
    "trainer": 1,
    "attacker": 2,
    "generator": 3,
    "scorer": 2,
    "evaluator": 1,
}


def test_run_killed_in_every_stage_gives_identical_output_and_repeats_no_finished_task(tmp_path, write_spec):
    spec = write_spec(tmp_path)
    tasks_json = json.dumps([*KILLED_TASK_NUMBERS.items(), ("none", 0)])
    launcher = [sys.executable, "-m", "tests.support.killed_run", tasks_json]
    command = [*launcher, "run", spec, "--out", tmp_path / "killed"]
    process = subprocess.run(command, cwd=tiny.ROOT, capture_output=True, text=True)
    log = process.stderr
    assert process.returncode == 0, log
    exit_codes = json.loads(process.stdout.splitlines()[-1])
    assert exit_codes == [-signal.SIGKILL] * len(KILLED_TASK_NUMBERS) + [0], log
    started_ids = re.findall(r"^started +(\w+)", log, re.MULTILINE)
    finished_ids = re.findall(r"^done +(\w+)", log, re.MULTILINE)
    assert len(set(finished_ids)) == len(finished_ids)
    assert len(finished_ids) == len(started_ids) - len(KILLED_TASK_NUMBERS)

    run_untracked(spec, tmp_path / "clean")
    for name in ("results.json", "report.html", "release.jsonl", "models/trained/model.safetensors"):
        assert (tmp_path / "killed" / name).read_bytes() == (tmp_path / "clean" / name).read_bytes(), name
    assert not list((tmp_path / "killed").rglob(".partial-*"))
