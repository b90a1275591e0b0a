"""Injected faults do not change a run's results. `make faults` runs many more seeded schedules."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random
from threading import Barrier
from typing import NamedTuple

import pytest
from kafka import TopicPartition
from kafka.errors import KafkaError
from minio import Minio
from minio.versioningconfig import VersioningConfig

from deploy.local.views import iter_kafka_messages, read_pod_settings
from tests.support.cluster_faults import STAGE_NAMES, FaultInjector, make_fault_schedule
from tests.support.cluster_runs import assert_same_results, read_log_messages, wait_until_finished
from watershed.cluster import kafka
from watershed.cluster.kafka import EVENTS_TOPIC, MessageBus, MonitoredConsumer
from watershed.cluster.s3 import build_s3_options
from watershed.contracts.v1.messages_pb2 import Event

PRIVATE_BUCKET = "watershed-private"


class FaultRunResult(NamedTuple):
    run_id: str
    injected_fault_count: int


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("schedules")))


def count_record_writes(minio_client, tenant):
    """Return the number of stored versions of each record of `tenant`, by key."""
    write_counts = Counter()
    for stage_name in STAGE_NAMES:
        prefix = f"records/{stage_name}/{tenant}/"
        for version in minio_client.list_objects(PRIVATE_BUCKET, prefix, include_version=True):
            write_counts[version.object_name] += 1
    return write_counts


@pytest.fixture
def run_with_faults(stack, client, s3_client, tenant, spec_path, embedded_output, tmp_path):
    """A function that runs the spec with a schedule of faults by stage, and returns a `FaultRunResult`.

    It asserts that the results equal those of the embedded run, and that each record was written once.
    """
    minio_client = Minio(**build_s3_options(read_pod_settings(stack, "provision"), max_retries=100))
    # With versioning, a record that is written twice leaves two versions.
    minio_client.set_bucket_versioning(PRIVATE_BUCKET, VersioningConfig("Enabled"))

    def run_schedule(schedule, seed=0, **injector_options):
        ready_barrier = Barrier(len(schedule) + 1)
        injector = FaultInjector(stack, s3_client, tenant, Random(seed), ready_barrier, **injector_options)
        with ThreadPoolExecutor(len(schedule)) as pool:
            injection_results = pool.map(injector.inject_fault, schedule.keys(), schedule.values())
            try:
                ready_barrier.wait()
                run_id = client.submit(spec_path).id
                injector.run_submitted.set()
                wait_until_finished(client, run_id)
            finally:
                injector.run_submitted.set()
                injector.run_ended.set()
            injected_fault_count = list(injection_results).count(True)
        # A fault may have restarted the coordinator after the run finished.
        wait_until_finished(client, run_id)
        assert_same_results(client.fetch(run_id, tmp_path), embedded_output)
        expected_record_count = len(list((embedded_output / "store/records").iterdir()))
        assert list(count_record_writes(minio_client, tenant).values()) == [1] * expected_record_count
        return FaultRunResult(run_id, injected_fault_count)

    return run_schedule


def test_run_finishes_after_a_worker_of_each_stage_is_killed(run_with_faults):
    result = run_with_faults(dict.fromkeys(STAGE_NAMES, "kill_worker"))
    assert result.injected_fault_count == 7


def test_run_finishes_after_coordinator_kafka_and_minio_are_killed(run_with_faults):
    schedule = {"watermarker": "kill_coordinator", "trainer": "kill_minio", "scorer": "kill_kafka"}
    assert run_with_faults(schedule).injected_fault_count == 3


def test_corrupt_input_is_recomputed(stack, run_with_faults):
    """There is no other fault, because a repeated task would repair the artifact before it is detected.

    The prompts are corrupted because the generator has yet to read them for the trained model.
    """
    result = run_with_faults({"watermarker": "corrupt_artifacts"}, shelves=["prompts"])
    assert result.injected_fault_count == 1
    log_messages = read_log_messages(stack, "coordinator", result.run_id)
    assert any(message.startswith("Lost ") for message in log_messages)


def test_corrupt_result_that_no_task_reads_is_recomputed(stack, run_with_faults):
    result = run_with_faults({"evaluator": "corrupt_artifacts"}, shelves=["answers"])
    assert result.injected_fault_count == 1
    log_messages = read_log_messages(stack, "coordinator", result.run_id)
    assert any(message.startswith("Lost ") for message in log_messages)


def test_run_finishes_with_invalid_messages_and_a_frozen_worker(stack, run_with_faults):
    result = run_with_faults({"trainer": "freeze_worker", "generator": "replay_messages"})
    assert result.injected_fault_count == 2
    dead_letters = [message.value for message in iter_kafka_messages(stack) if "dead" in message.topic]
    assert any(b"not an assignment" in dead_letter for dead_letter in dead_letters)


def test_stalled_consumer_is_detected(stack):
    with (
        closing(MessageBus(read_pod_settings(stack, "scorer"))) as bus,
        closing(MonitoredConsumer(bus.create_consumer(), stall_timeout_seconds=0)) as monitored_consumer,
    ):
        consumer = monitored_consumer.consumer
        consumer.assign([TopicPartition("watershed.events", 0)])
        consumer.seek_to_end()
        # Empty polls are not an error while the consumer has no lag.
        for _ in range(5):
            monitored_consumer.poll_messages(100)
        bus.send(EVENTS_TOPIC, Event(run_id="nobody"))
        bus.flush()
        consumer.poll = lambda *_: {}

        def poll_twice():
            # One poll records the new end offset, and the next finds that the consumer is behind it.
            monitored_consumer.poll_messages(0)
            monitored_consumer.poll_messages(0)

        with pytest.raises(KafkaError, match="stopped fetching"):
            poll_twice()


def test_producer_stops_when_it_is_closed_with_undeliverable_messages(stack, monkeypatch):
    monkeypatch.setattr(kafka, "_CLOSE_TIMEOUT_SECONDS", 0.5)
    bus = MessageBus(read_pod_settings(stack, "scorer"))
    bus.count_partitions(EVENTS_TOPIC)
    sender_thread = bus._producer._sender
    broker = stack.list_processes("kafka")[-1]
    broker.suspend()
    try:
        bus.send(EVENTS_TOPIC, Event(run_id="nobody"))
        bus.close()
        sender_thread.join(5)
        assert not sender_thread.is_alive()
    finally:
        broker.resume()


def test_run_finishes_with_a_seeded_fault_schedule(run_with_faults, seed):
    result = run_with_faults(make_fault_schedule(seed), seed)
    assert result.injected_fault_count >= 1
