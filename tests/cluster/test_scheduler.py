"""No download blocks the scheduler, and a submission that reported an error starts no run."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event as ThreadEvent
from unittest import mock

import pytest
from urllib3.exceptions import HTTPError

from tests.support.memory_s3 import MemoryS3Client, make_settings
from watershed.cluster.s3_store import S3Store
from watershed.contracts.v1.messages_pb2 import Event
from watershed.contracts.v1.run_pb2 import (
    RUN_STATE_FAILED,
    RUN_STATE_FINISHED,
    RUN_STATE_RUNNING,
    Outcome,
    StoredRun,
)
from watershed.contracts.v1.task_pb2 import Record, Task
from watershed.execution.task_graph import Plan
from watershed_services.coordinator import scheduler as scheduler_module
from watershed_services.coordinator.run_repository import RunRepository
from watershed_services.coordinator.scheduler import Scheduler

TENANT = "tenant"
TIMEOUT_SECONDS = 10


class BlockingS3Client(MemoryS3Client):
    """Its downloads wait for `download_allowed`."""

    def __init__(self):
        super().__init__()
        self.download_allowed = ThreadEvent()
        self.download_count = 0

    def download_file(self, key, destination_path):
        self.download_allowed.wait(TIMEOUT_SECONDS)
        self.download_count += 1
        return super().download_file(key, destination_path)


class Harness:
    """A scheduler with an in-memory store and a mock of Kafka."""

    def __init__(self, directory):
        self.directory = directory
        self.s3_client = BlockingS3Client()
        self.store = S3Store(self.s3_client, TENANT)
        self.repository = RunRepository(self.s3_client)
        self.planners = {}
        self.bus = mock.MagicMock()
        self.bus.count_partitions.return_value = 1
        self.scheduler = Scheduler(
            make_settings(), self.bus, self.repository, lambda run: self.planners[run.status.id], directory
        )

    def put_artifact(self, text):
        path = self.directory / "file"
        path.write_text(text)
        return self.store.put(path, "results")

    def corrupt_artifact(self, artifact):
        self.s3_client.write_object(self.store.get_artifact_key(artifact), b"?" * artifact.size_bytes)

    def make_run(self, run_id, tasks=(), results=None, uploads=None):
        """Return a run that needs the records of `tasks`, and has the artifacts `results` and `uploads`."""

        def plan_run(records):
            ready_tasks = {task.id: task for task in tasks if task.id not in records}
            return Plan(ready=ready_tasks, result=None if ready_tasks else Outcome(files=results))

        self.planners[run_id] = plan_run
        status = {"id": run_id, "state": RUN_STATE_RUNNING}
        return StoredRun(tenant=TENANT, status=status, sources={"corpus": uploads})

    def start_run(self, run_id, **options):
        self.scheduler.start_run(self.make_run(run_id, **options))
        self.step()

    def step(self, *events):
        messages = [mock.Mock(value=event.SerializeToString()) for event in events]
        self.bus.create_consumer.return_value.poll.return_value = {0: messages}
        self.scheduler.step()

    def step_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)
            self.step()

    def wait_until_ended(self, run_id):
        self.step_until(lambda: run_id not in self.scheduler.active_runs)
        return self.repository.get_status(TENANT, run_id)

    def list_dispatched_ids(self):
        return [call.args[1].task.id for call in self.bus.send.call_args_list]

    def close(self):
        self.scheduler.close()
        self.s3_client.download_allowed.set()


@pytest.fixture
def harness(tmp_path):
    with closing(Harness(tmp_path)) as harness:
        yield harness


def make_task(task_id, **inputs):
    return Task(id=task_id, stage="scorer", inputs=inputs)


def test_other_runs_finish_while_results_are_downloaded(harness):
    harness.start_run("slow", results={str(index): harness.put_artifact(str(index)) for index in range(2)})
    harness.start_run("empty")
    assert harness.wait_until_ended("empty").state == RUN_STATE_FINISHED
    assert "slow" in harness.scheduler.active_runs
    harness.s3_client.download_allowed.set()
    assert harness.wait_until_ended("slow").state == RUN_STATE_FINISHED


def test_corrupt_result_is_recomputed(harness):
    artifact = harness.put_artifact("result")
    task = make_task("producer")
    harness.store.commit_record(task, Record(outputs={"file": artifact}))
    harness.corrupt_artifact(artifact)
    harness.s3_client.download_allowed.set()
    harness.start_run("run", tasks=[task], results={"file": artifact})
    harness.step_until(harness.list_dispatched_ids)
    harness.put_artifact("result")
    harness.step(Event(run_id="run", task_id="producer", finished=True))
    assert harness.wait_until_ended("run").state == RUN_STATE_FINISHED


def test_result_check_is_repeated_after_an_outage(harness):
    artifact = harness.put_artifact("result")
    with mock.patch.object(harness.s3_client, "download_file", side_effect=HTTPError):
        harness.start_run("run", results={"file": artifact})
        with pytest.raises(HTTPError):
            harness.wait_until_ended("run")
    harness.s3_client.download_allowed.set()
    assert harness.wait_until_ended("run").state == RUN_STATE_FINISHED
    assert harness.s3_client.download_count == 1


def test_readers_of_a_lost_input_share_one_background_download(harness):
    artifact = harness.put_artifact("weights")
    harness.start_run("run", tasks=[make_task(task_id, file=artifact) for task_id in "ab"])
    harness.step(*(Event(run_id="run", task_id=task_id, lost=artifact) for task_id in "ab"))
    assert harness.s3_client.download_count == 0
    harness.s3_client.download_allowed.set()
    harness.step_until(lambda: harness.list_dispatched_ids() == list("abab"))
    assert harness.s3_client.download_count == 1


def test_two_lost_outputs_of_one_task_are_recomputed(harness):
    artifacts = {name: harness.put_artifact(name) for name in "ab"}
    producer = make_task("producer")
    harness.store.commit_record(producer, Record(outputs=artifacts))
    harness.start_run("run", tasks=[producer, *(make_task(name, file=artifacts[name]) for name in "ab")])
    for artifact in artifacts.values():
        harness.corrupt_artifact(artifact)
    harness.step(*(Event(run_id="run", task_id=name, lost=artifacts[name]) for name in "ab"))
    harness.s3_client.download_allowed.set()
    harness.step_until(lambda: not harness.s3_client.list_objects("results/"))
    assert "producer" in harness.list_dispatched_ids()
    assert "run" in harness.scheduler.active_runs


def test_lost_upload_fails_the_run(harness):
    artifact = harness.put_artifact("corpus")
    harness.corrupt_artifact(artifact)
    harness.s3_client.download_allowed.set()
    harness.start_run("run", tasks=[make_task("reader", file=artifact)], uploads={"file": artifact})
    harness.step(Event(run_id="run", task_id="reader", lost=artifact))
    status = harness.wait_until_ended("run")
    assert status.state == RUN_STATE_FAILED
    assert "Submit the spec again" in status.failure.cause


def test_call_that_timed_out_is_never_executed(harness, monkeypatch):
    monkeypatch.setattr(scheduler_module, "_CALL_TIMEOUT_SECONDS", 0)
    function = mock.Mock()
    with pytest.raises(TimeoutError):
        harness.scheduler.call_between_steps(function)
    harness.step()
    function.assert_not_called()


def test_call_that_started_before_the_timeout_returns_its_result(harness, monkeypatch):
    monkeypatch.setattr(scheduler_module, "_CALL_TIMEOUT_SECONDS", 0.5)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(harness.scheduler.call_between_steps, lambda: time.sleep(0.6) or "result")
        harness.step_until(future.done)
    assert future.result() == "result"


def test_submission_of_a_disconnected_client_starts_no_run(harness):
    with pytest.raises(TimeoutError):
        harness.scheduler.submit_run(harness.make_run("run"), lambda: False)
    assert harness.s3_client.objects == {}


def test_partly_written_submission_is_not_resumed_by_a_restart(harness):
    def write_and_fail(key, data):
        harness.s3_client.objects[key] = data
        raise HTTPError

    with mock.patch.object(harness.s3_client, "write_object", write_and_fail), pytest.raises(HTTPError):
        harness.scheduler.submit_run(harness.make_run("run"), lambda: True)
    harness.step()
    assert RunRepository(harness.s3_client).list_statuses() == []
