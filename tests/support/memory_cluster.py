"""A cluster in this process: the real API, scheduler and workers, with queues for Kafka and a dict for S3."""

import secrets
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Empty, Queue
from random import Random
from types import SimpleNamespace
from unittest import mock

from tests.support.memory_s3 import MemoryS3Client, make_settings
from watershed import plugins
from watershed.cluster import leases, worker
from watershed.cluster.client import Client
from watershed.cluster.kafka import DEAD_LETTERS_TOPIC, EVENTS_TOPIC
from watershed.contracts.v1.messages_pb2 import Assignment
from watershed_services.coordinator import api, server
from watershed_services.coordinator.auth import TokenAuthenticator
from watershed_services.coordinator.run_repository import RunRepository
from watershed_services.coordinator.scheduler import Scheduler

TOKENS = {"tenant": "a" * 16, "other": "b" * 16}
_WORKER_STAGES = ("watermarker", "generator", "generator")
_POLL_INTERVAL_SECONDS = 0.01


def seed_client_randomness(monkeypatch):
    """Restart the main thread's random tokens from a fixed seed. Other threads' tokens stay random."""
    seeded_random = Random(0)

    def generate_bytes(byte_count):
        is_client = threading.current_thread() is threading.main_thread()
        return (seeded_random if is_client else Random()).randbytes(byte_count)

    monkeypatch.setattr(secrets, "token_bytes", generate_bytes)


def _make_leases_atomic(monkeypatch):
    """Acquire leases under a lock, because a real confirmation delay would slow the tests."""
    lease_lock = threading.Lock()
    acquire_lease = leases.TaskLease.acquire_lease

    def acquire_lease_atomically(lease):
        with lease_lock:
            return acquire_lease(lease)

    monkeypatch.setattr(leases.TaskLease, "acquire_lease", acquire_lease_atomically)
    monkeypatch.setattr(leases, "_CONFIRMATION_DELAY_SECONDS", 0)


class _MemoryBus:
    """A queue for each topic. `assignments` has every task that was sent."""

    def __init__(self):
        self.assignments = []
        # With two consumers, `SimpleQueue.get` can block past its timeout.
        topics = (*plugins.list_plugin_names("stages"), EVENTS_TOPIC, DEAD_LETTERS_TOPIC)
        self._queues = {topic: Queue() for topic in topics}
        self._offsets = count()

    def send(self, topic, message, partition=0):
        if isinstance(message, Assignment):
            self.assignments.append(message)
        value = message.SerializeToString()
        self._queues[topic].put(
            SimpleNamespace(topic=topic, partition=partition, offset=next(self._offsets), value=value)
        )

    def poll_topic(self, topic):
        with suppress(Empty):
            return [self._queues[topic].get(timeout=_POLL_INTERVAL_SECONDS)]
        return []

    def defer_message(self, message, _resume_time):
        time.sleep(_POLL_INTERVAL_SECONDS)
        self._queues[message.topic].put(message)

    def count_partitions(self, _topic):
        return 1

    def flush(self):
        pass


class MemoryCluster:
    """Serves the tenants of `TOKENS` with the field values `settings`, and sets the client's environment."""

    def __init__(self, directory, monkeypatch, **settings):
        self.settings = make_settings(backoff_seconds=0, **settings)
        self.s3_client = MemoryS3Client()
        self.bus = _MemoryBus()
        self._stop_event = threading.Event()
        self._threads = []
        event_consumer = mock.Mock(poll_messages=lambda _: self.bus.poll_topic(EVENTS_TOPIC))
        monkeypatch.setattr(Scheduler, "_open_event_consumer", lambda _: event_consumer)
        monkeypatch.setattr(api, "_STATUS_POLL_INTERVAL_SECONDS", _POLL_INTERVAL_SECONDS)
        _make_leases_atomic(monkeypatch)
        monkeypatch.setattr(worker, "_MAX_REQUEUE_DELAY_SECONDS", 0.05)
        monkeypatch.setattr(worker, "S3Client", lambda _: self.s3_client)
        monkeypatch.setattr(
            worker, "TaskConsumer", lambda *_: mock.Mock(defer_message=self.bus.defer_message)
        )
        self._start_coordinator(directory)
        for index, stage_name in enumerate(_WORKER_STAGES):
            self._start_worker(stage_name, directory / f"worker-{index}")
        monkeypatch.setenv("WATERSHED_URL", self._url)
        monkeypatch.setenv("WATERSHED_TOKEN", TOKENS["tenant"])

    def open_client(self, tenant="tenant"):
        return Client(self._url, TOKENS[tenant])

    def list_keys(self, prefix):
        return {s3_object.object_name for s3_object in self.s3_client.list_objects(prefix)}

    def close(self):
        self._server.stop(None).wait()
        self._stop_event.set()
        for thread in self._threads:
            thread.join()

    def _start_coordinator(self, directory):
        tokens_directory = directory / "tokens"
        tokens_directory.mkdir(parents=True)
        for tenant, token in TOKENS.items():
            (tokens_directory / tenant).write_text(token)
        repository = RunRepository(self.s3_client)
        make_planner = partial(server._make_planner, implementations={})
        scheduler = Scheduler(self.settings, self.bus, repository, make_planner, directory)
        authenticator = TokenAuthenticator(tokens_directory)
        servicer = api.CoordinatorServicer(self.settings, authenticator, repository, scheduler, directory)
        self._server = server._create_api_server(servicer)
        self._url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()
        self._start_loop(scheduler.step)

    def _start_worker(self, stage_name, directory):
        directory.mkdir()
        service = SimpleNamespace(scratch_directory=directory, log_fields={}, drain_event=threading.Event())
        stage_worker = worker.Worker(plugins.load("stages", stage_name), self.settings, service, self.bus)

        def handle_messages():
            for message in self.bus.poll_topic(stage_name):
                stage_worker._handle_message(message)

        self._start_loop(handle_messages)

    def _start_loop(self, step):
        def run_loop():
            try:
                while not self._stop_event.is_set():
                    step()
            except BaseException:
                # The client would otherwise wait for its run until the test's timeout.
                self._server.stop(None)
                raise

        self._threads.append(threading.Thread(target=run_loop, daemon=True))
        self._threads[-1].start()
