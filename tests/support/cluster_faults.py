"""Injects faults into a local stack while a chosen stage is executing a task."""

import json
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from random import Random

import psutil
from google.protobuf.message import DecodeError
from kafka import KafkaProducer

from deploy.local.stack import Stack
from deploy.local.views import iter_kafka_messages, list_replicas, read_pod_settings
from watershed.cluster.kafka import EVENTS_TOPIC, build_kafka_options
from watershed.cluster.s3 import S3Client
from watershed.contracts.v1.messages_pb2 import Assignment, Event

STAGE_NAMES = ("owner-partitioner", "watermarker", "attacker", "trainer", "generator", "scorer", "evaluator")
# Each is a method of `FaultInjector` that takes the name of the suspended worker's pod.
FAULT_NAMES = (
    "kill_worker",
    "freeze_worker",
    "kill_coordinator",
    "kill_kafka",
    "kill_minio",
    "replay_messages",
    "corrupt_artifacts",
)
# Shelves whose artifacts a stage can recompute.
CORRUPTIBLE_SHELVES = ("originals", "prompts", "pairs", "ledger", "weights", "answers", "measures")


def make_fault_schedule(seed):
    """Return the names of three faults by stage, drawn with `seed`.

    The first entry cycles through every combination of stage and fault, so 49 seeds cover all of them.
    """
    rng = Random(seed)
    cycle_index, stage_index = divmod(seed, len(STAGE_NAMES))
    first_stage = STAGE_NAMES[stage_index]
    schedule = {first_stage: FAULT_NAMES[(seed + cycle_index) % len(FAULT_NAMES)]}
    remaining_stages = [stage_name for stage_name in STAGE_NAMES if stage_name != first_stage]
    for stage_name in rng.sample(remaining_stages, 2):
        schedule[stage_name] = rng.choice(FAULT_NAMES)
    return schedule


class _WorkerLogMonitor:
    """Tails the open `log_file` of a worker, starting at its current end."""

    def __init__(self, log_file):
        log_file.seek(0, 2)
        self._log_file = log_file
        self._partial_line = ""
        self._last_message = ""

    def is_task_running(self):
        """Read any new log records, and return whether the worker's latest one is the start of a task."""
        lines = (self._partial_line + self._log_file.read()).split("\n")
        self._partial_line = lines.pop()
        for line in lines:
            if '"watershed.cluster.worker"' in line:
                self._last_message = json.loads(line)["message"]
        return self._last_message == "started"


@dataclass
class FaultInjector:
    """Injects faults into `stack` during one run of `tenant`. Each fault needs a separate thread."""

    stack: Stack
    s3_client: S3Client
    tenant: str
    rng: Random
    # It is passed when every fault's thread is monitoring its stage.
    ready_barrier: threading.Barrier
    shelves: Sequence[str] = CORRUPTIBLE_SHELVES
    run_submitted: threading.Event = field(default_factory=threading.Event)
    run_ended: threading.Event = field(default_factory=threading.Event)
    # Faults are serialized, because one may need a server that another kills.
    _fault_lock: threading.Lock = field(default_factory=threading.Lock)

    def inject_fault(self, stage_name, fault_name):
        """Inject `fault_name` during a task of `stage_name`. Return False if the run ends before that."""
        with ExitStack() as exit_stack:
            monitors = {}
            for pod_name in list_replicas(self.stack, stage_name):
                log_file = exit_stack.enter_context(self.stack.get_log_path(pod_name).open())
                monitors[pod_name] = _WorkerLogMonitor(log_file)
            self.ready_barrier.wait()
            while not self.run_ended.wait(0.001):
                for pod_name, monitor in monitors.items():
                    if monitor.is_task_running() and self._try_inject_fault(fault_name, pod_name, monitor):
                        return True
        return False

    def _try_inject_fault(self, fault_name, pod_name, monitor):
        """Suspend the worker `pod_name`, and inject `fault_name` unless its task has already ended."""
        worker = self.stack.list_processes(pod_name)[-1]
        worker.suspend()
        is_mid_task = monitor.is_task_running()
        if is_mid_task:
            self.run_submitted.wait()
            with self._fault_lock:
                getattr(self, fault_name)(pod_name)
        with suppress(psutil.NoSuchProcess):
            worker.resume()
        return is_mid_task

    def _restart_pod(self, pod_name, pod_to_resume=None):
        """Kill and restart `pod_name`. The suspended worker `pod_to_resume` is resumed while it is down."""
        self.stack.stop(pod_name, stop_signal=signal.SIGKILL)
        if pod_to_resume:
            self.stack.list_processes(pod_to_resume)[-1].resume()
        self.stack.start(pod_name)

    def kill_worker(self, pod_name):
        self._restart_pod(pod_name)

    def freeze_worker(self, _):
        """Suspend the worker beyond its lease and poll interval. It completes the task on resuming."""
        time.sleep(5)

    def kill_coordinator(self, pod_name):
        self._restart_pod("coordinator", pod_to_resume=pod_name)

    def kill_kafka(self, pod_name):
        self._restart_pod("kafka", pod_to_resume=pod_name)

    def kill_minio(self, pod_name):
        self._restart_pod("minio", pod_to_resume=pod_name)

    def replay_messages(self, _):
        """Send the run's messages again in random order, together with malformed and incorrect ones."""
        all_messages = list(iter_kafka_messages(self.stack))
        running_marker = next(self.s3_client.list_objects(f"running/{self.tenant}/"))
        _, _, run_id = running_marker.object_name.rpartition("/")
        replays = []
        for message in all_messages:
            if run_id.encode() in (message.value or b"") and "dead" not in message.topic:
                replays += self._make_replays(message, run_id)
        options = build_kafka_options(read_pod_settings(self.stack, "coordinator"))
        with closing(KafkaProducer(**options)) as producer:
            for topic, value in self.rng.sample(replays, len(replays)):
                producer.send(topic, value)
            producer.flush()

    def _make_replays(self, message, run_id):
        """Return (topic, value) pairs with a duplicate of `message` and several invalid variants."""
        truncated_value = message.value[: self.rng.randrange(len(message.value))]
        values = (message.value, truncated_value, self.rng.randbytes(40), b"")
        replays = [(message.topic, value) for value in values]
        if message.topic.endswith(EVENTS_TOPIC):
            return replays
        with suppress(DecodeError):
            assignment = Assignment.FromString(message.value)
            premature_event = Event(run_id=run_id, task_id=assignment.task.id, finished=True)
            replays.append(("watershed.events", premature_event.SerializeToString()))
            assignment.task.inputs.clear()
            replays.append((message.topic, assignment.SerializeToString()))
        random_topic = f"watershed.{self.rng.choice(STAGE_NAMES)}"
        replays.append((random_topic, message.value))
        return replays

    def corrupt_artifacts(self, _):
        """Flip one bit in each of the tenant's artifacts on a random non-empty shelf among `shelves`."""
        keys = []
        for shelf in self.rng.sample(self.shelves, len(self.shelves)):
            s3_objects = self.s3_client.list_objects(f"{shelf}/{self.tenant}/")
            keys = [s3_object.object_name for s3_object in s3_objects]
            if keys:
                break
        for key in keys:
            data = bytearray(self.s3_client.read_object(key) or b"")
            if data:
                data[self.rng.randrange(len(data))] ^= 1
                self.s3_client.write_object(key, bytes(data))
