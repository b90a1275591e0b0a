"""Runs that start from a Hub data set, a release, weights or responses."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from tests.support import hub_server
from tests.support.runs import run_untracked
from watershed import WatershedError

LORA = {"method": "lora", "clean_control": False}
DATASET_CARD = b"---\nconfigs:\n- config_name: news\n  data_files: c4-train.*.json.gz\n---\n"


@pytest.fixture(scope="module")
def baseline_run(tmp_path_factory, write_spec):
    directory = tmp_path_factory.mktemp("baseline")
    return run_untracked(write_spec(directory, train=LORA, attacks=[]), directory / "out")


@pytest.fixture
def run_from_exports(baseline_run, write_spec, tmp_path):
    """Run a spec whose `start` names exports of the baseline. Return the results and the stages that ran."""

    def run_spec(**relative_paths):
        start = {name: str(baseline_run.out / path) for name, path in relative_paths.items()}
        spec = write_spec(tmp_path, train=LORA, attacks=[], start=start)
        run = run_untracked(spec, tmp_path / "out")
        stages = {json.loads(path.read_bytes())["stage"] for path in run.out.glob("store/records/*")}
        return run.results, stages

    return run_spec


@pytest.mark.parametrize("suspect", [{"weights": "models/trained"}, {"responses": "responses.jsonl"}])
def test_run_from_exports_skips_training_and_reproduces_results(baseline_run, run_from_exports, suspect):
    results, stages = run_from_exports(release="release.jsonl", **suspect)
    expected = baseline_run.results
    assert "trainer" not in stages
    assert results["data_side"] == expected["data_side"]
    assert results["model_side"] == expected["model_side"]
    assert results["marking"]["mean_similarity"] == pytest.approx(expected["marking"]["mean_similarity"])
    for row, expected_row in zip(
        results["audits"][0]["owners"], expected["audits"][0]["owners"], strict=True
    ):
        assert row["tests"] == expected_row["tests"][:1]


def test_responses_file_with_missing_prompt_is_rejected(baseline_run, run_from_exports, tmp_path):
    lines = (baseline_run.out / "responses.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "incomplete.jsonl").write_text("".join(lines[1:]))
    with pytest.raises(WatershedError, match="has no response for the prompt"):
        run_from_exports(responses=tmp_path / "incomplete.jsonl")


def test_streamed_dataset_gives_same_partition_as_local_files(baseline_run, write_spec, tmp_path):
    lines = (baseline_run.out.parent / "corpus.jsonl").read_bytes().splitlines(keepends=True)
    files = {f"c4-train.{index}.json.gz": gzip.compress(b"".join(lines[index::2])) for index in (0, 1)}
    spec = write_spec(
        tmp_path, train=LORA, attacks=[], corpus={"path": [], "dataset": "some/c4", "subset": "news"}
    )
    output_directory = shutil.copytree(baseline_run.out, tmp_path / "out")
    with hub_server.create_server("some/c4", files | {"README.md": DATASET_CARD}) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
        }
        process = subprocess.run(
            [sys.executable, "-m", "watershed", "run", spec, "--out", output_directory],
            env=env,
            capture_output=True,
            text=True,
        )
        server.shutdown()
    assert process.returncode == 0, process.stderr
    started_stages = [line.split()[2] for line in process.stderr.splitlines() if line.startswith("started")]
    assert started_stages == ["owner-partitioner:", "evaluator:"]
