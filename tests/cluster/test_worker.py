"""A worker limits the attempts of a task that kills it, and refuses to start without its GPUs."""

from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from tests.support.memory_s3 import MemoryS3Client, make_settings
from watershed import WatershedError, plugins
from watershed.cluster import leases, worker
from watershed.cluster.kafka import EVENTS_TOPIC
from watershed.cluster.s3_store import get_running_marker_key
from watershed.contracts.v1.messages_pb2 import Assignment
from watershed.contracts.v1.task_pb2 import Artifact, Record
from watershed.engine.device import check_gpu_count, get_default_device
from watershed.execution.task import make_tasks

RUN_ID = "0" * 16
MAX_ATTEMPTS = 3


class WorkerKilled(BaseException):
    """Simulates SIGKILL, because the worker handles only `Exception`."""


class Harness:
    """Delivers the shards of one job, by index, to workers that share an in-memory store."""

    def __init__(self, directory, monkeypatch):
        self.stage = plugins.load("stages", "scorer")
        shard_inputs = [{"file": Artifact(digest=str(index))} for index in range(40)]
        self.tasks = list(make_tasks("scorer", "job", self.stage.params(), shard_inputs))
        self.fatal_index = None
        self.crash_count = 0
        self.service = mock.Mock(scratch_directory=directory, log_fields={})
        self.bus = mock.Mock()
        self.s3_client = mock.Mock(wraps=MemoryS3Client())
        self.s3_client.write_object(get_running_marker_key("tenant", RUN_ID), b"")
        monkeypatch.setattr(worker, "S3Client", lambda _: self.s3_client)
        monkeypatch.setattr(worker, "TaskConsumer", mock.Mock())
        monkeypatch.setattr(worker, "execute_task", self._execute_task)
        monkeypatch.setattr(worker, "_MAX_SHORT_TASK_SECONDS", 60)
        monkeypatch.setattr(worker, "_HEARTBEAT_INTERVAL_SECONDS", 60)
        # The lease of each dead worker has expired when the next one starts.
        monkeypatch.setattr(leases, "time", SimpleNamespace(time=lambda: 1000 * (1 + self.crash_count)))

    def _execute_task(self, task, environment, _):
        if self.tasks.index(task) == self.fatal_index:
            self.crash_count += 1
            raise WorkerKilled
        return environment.store.commit_record(task, Record())

    def run_worker(self, deliveries):
        """Deliver each (partition, offset, task index) of `deliveries` to a new worker, until it dies."""
        settings = make_settings(max_attempts=MAX_ATTEMPTS)
        new_worker = worker.Worker(self.stage, settings, self.service, self.bus)
        with suppress(WorkerKilled):
            for partition, offset, index in deliveries:
                value = Assignment(tenant="tenant", run_id=RUN_ID, task=self.tasks[index]).SerializeToString()
                message = SimpleNamespace(topic="scorer", partition=partition, offset=offset, value=value)
                new_worker._handle_message(message)

    def list_failures(self):
        events = [call.args[1] for call in self.bus.send.call_args_list if call.args[0] == EVENTS_TOPIC]
        return [event.failure for event in events if event.failure]


@pytest.fixture
def harness(tmp_path, monkeypatch):
    return Harness(tmp_path, monkeypatch)


@pytest.mark.parametrize(("fatal_index", "uncounted_crash_count"), [(0, 0), (2, 1)])
def test_task_that_kills_its_worker_at_once_fails_the_run(harness, fatal_index, uncounted_crash_count):
    harness.fatal_index = fatal_index
    for round_index in range(10):
        # Each worker first executes a new short task of the same job from another partition.
        other_delivery = (1, round_index, 10 + round_index)
        harness.run_worker([other_delivery, *((0, index, index) for index in range(3))])
    assert harness.crash_count == MAX_ATTEMPTS + uncounted_crash_count
    assert "worker died" in harness.list_failures()[0]


def test_short_tasks_take_one_lease_for_each_partition(harness):
    harness.s3_client.write_object.reset_mock()
    harness.run_worker([(index % 2, index // 2, index) for index in range(40)])
    assert len(harness.s3_client.list_objects("records/")) == 40
    assert harness.s3_client.write_object.call_count == 2
    assert harness.s3_client.list_objects("claims/") == []


@pytest.fixture
def _unusable_gpu(monkeypatch):
    """torch's view of a GPU whose driver is too old."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@pytest.mark.usefixtures("_unusable_gpu")
def test_worker_without_its_gpu_does_not_start(monkeypatch):
    monkeypatch.setattr(worker, "run_service", mock.Mock(side_effect=AssertionError))
    with pytest.raises(WatershedError, match="WATERSHED_GPUS is 1, but torch can use 0"):
        worker.serve_stage("trainer", make_settings(gpus=1))


@pytest.mark.usefixtures("_unusable_gpu")
@pytest.mark.parametrize(("value", "expected_message"), [("1", "can use 0"), ("all", "got 'all'")])
def test_process_that_was_given_a_gpu_never_selects_the_cpu(monkeypatch, value, expected_message):
    monkeypatch.setenv("WATERSHED_GPUS", value)
    with pytest.raises(WatershedError, match=expected_message):
        get_default_device()


def test_too_few_gpus_are_rejected(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    check_gpu_count(2)
    with pytest.raises(WatershedError, match="can use 2"):
        check_gpu_count(3)
