"""`conform` passes each built-in stage behind the gRPC contract, and detects injected faults."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from tests.support.runs import run_untracked
from watershed import WatershedError, plugins
from watershed.cluster import conformance
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1 import stage_service_pb2 as pb
from watershed.contracts.v1 import stage_service_pb2_grpc as pb_grpc
from watershed.contracts.v1 import tables_pb2
from watershed.execution.stage import StageContext
from watershed.execution.store import DirectoryStore
from watershed.watermark.key_file import read_keys


class BuiltInStageServicer(pb_grpc.StageServiceServicer):
    """Serves the built-in stage `stage_name`, and calls `corrupt_outputs` on each output directory."""

    def __init__(self, stage_name, corrupt_outputs):
        self.stage = plugins.load("stages", stage_name)
        self.corrupt_outputs = corrupt_outputs

    def Describe(self, request, context):
        return pb.DescribeResponse(stage=self.stage.name)

    def Run(self, request, context):
        params = self.stage.params()
        request.params.Unpack(params)
        keys = read_keys(map(Path, request.key_files)) if request.key_files else []
        try:
            summary = self.stage.run(params, StageContext(Path(request.inputs), Path(request.outputs), keys))
        except WatershedError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        self.corrupt_outputs(Path(request.outputs))
        yield pb.RunResponse(summary=summary)


@pytest.fixture(scope="module")
def spec_path(tmp_path_factory, write_small_spec):
    return write_small_spec(tmp_path_factory.mktemp("conformance"))


@pytest.fixture(scope="module")
def finished_store_directory(spec_path):
    return run_untracked(spec_path, spec_path.parent / "out").out / "store"


@pytest.fixture
def run_conform(cli, spec_path, finished_store_directory, monkeypatch):
    """A function that runs `watershed conform` through `cli`, against a `BuiltInStageServicer`.

    The command's store starts with the built-in stages' results. test_replacing.py runs it on an empty store.
    """

    def open_finished_store(directory):
        return DirectoryStore(shutil.copytree(finished_store_directory, directory))

    monkeypatch.setattr(conformance, "DirectoryStore", open_finished_store)

    def run_command(stage_name, corrupt_outputs=lambda _: None, served_stage_name=None):
        server = grpc.server(ThreadPoolExecutor(1))
        servicer = BuiltInStageServicer(served_stage_name or stage_name, corrupt_outputs)
        pb_grpc.add_StageServiceServicer_to_server(servicer, server)
        # A pytest directory can exceed the length limit of a socket's path.
        with tempfile.TemporaryDirectory() as socket_directory:
            address = f"unix:{socket_directory}/socket"
            server.add_insecure_port(address)
            server.start()
            try:
                return cli("conform", stage_name, "--at", address, "--spec", spec_path)
            finally:
                server.stop(None).wait()

    return run_command


@pytest.mark.parametrize("stage_name", plugins.list_plugin_names("stages"))
def test_built_in_stage_passes_every_check(run_conform, stage_name):
    exit_code, stdout, _ = run_conform(stage_name)
    assert exit_code == 0, stdout
    assert {line.split()[0] for line in stdout.splitlines()} == {"passed"}, stdout


def make_row_corrupter(filename, row_type, field_name, compute_value):
    """Return a function that sets `field_name` to `compute_value(row)` in the first row of `filename`."""

    def corrupt_first_row(output_directory):
        rows = read_rows(output_directory / filename, row_type)
        setattr(rows[0], field_name, compute_value(rows[0]))
        write_rows(output_directory / filename, row_type, rows)

    return corrupt_first_row


@pytest.mark.parametrize(
    ("stage_name", "corrupt_outputs", "expected_message"),
    [
        ("attacker", lambda directory: (directory / "texts.parquet").unlink(), "did not write texts.parquet"),
        ("attacker", lambda directory: (directory / "texts.parquet").write_text("?"), "cannot be read"),
        (
            "attacker",
            make_row_corrupter("texts.parquet", tables_pb2.Passage, "id", lambda _: "x"),
            "a row for each input row",
        ),
        (
            "attacker",
            make_row_corrupter("texts.parquet", tables_pb2.Passage, "text", lambda _: os.urandom(8).hex()),
            "different bytes",
        ),
        (
            "trainer",
            lambda directory: (directory / "weights/link").symlink_to(directory / "steps.parquet"),
            "only plain",
        ),
        (
            "scorer",
            make_row_corrupter("tests.parquet", tables_pb2.TestResult, "log_p", lambda row: row.log_p - 1),
            "accuse falsely",
        ),
        (
            "watermarker",
            make_row_corrupter(
                "ledger.parquet",
                tables_pb2.LedgerEntry,
                "first_published",
                lambda row: not row.first_published,
            ),
            "coin must choose",
        ),
    ],
)
def test_injected_fault_is_reported(run_conform, stage_name, corrupt_outputs, expected_message):
    exit_code, stdout, _ = run_conform(stage_name, corrupt_outputs)
    assert exit_code == 1
    assert expected_message in stdout


def test_program_that_serves_another_stage_is_rejected(run_conform):
    _, _, stderr = run_conform("attacker", served_stage_name="scorer")
    assert "serves 'scorer', not attacker" in stderr
