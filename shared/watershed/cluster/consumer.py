"""The Kafka consumer through which a worker receives its stage's tasks."""

import time
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.errors import KafkaConnectionError, KafkaError

from watershed.cluster.kafka import MessageBus, MonitoredConsumer, get_topic_name
from watershed.cluster.settings import Settings

_COMMIT_INTERVAL_SECONDS = 0.5
_POLL_TIMEOUT_MS = 200
# A join may take this much longer than the session timeout of a dead member.
_JOIN_MARGIN_MS = 15_000


class TaskConsumer:
    """Delivers the messages of the topic of `stage_name` one at a time, each at least once.

    A message's offset is committed only after Kafka acknowledges all messages sent on `bus` while handling
    it.
    """

    def __init__(self, bus: MessageBus, stage_name: str, settings: Settings) -> None:
        self._bus = bus
        self._topic = get_topic_name(settings, stage_name)
        self._settings = settings
        self._consumer: Any = None
        self._uncommitted_offsets: dict[TopicPartition, OffsetAndMetadata] = {}
        # The Unix time at which each paused partition resumes.
        self._resume_times: dict[TopicPartition, float] = {}
        self._last_commit_time = 0.0

    @property
    def is_group_member(self) -> bool:
        """Whether this consumer is in its stage's consumer group."""
        return self._consumer is not None

    def poll_message(self) -> Any:
        """Return the next message, or None after a short timeout. Join the consumer group if necessary."""
        if not self.is_group_member:
            self._consumer = self._join_group()
            self._monitored_consumer = MonitoredConsumer(self._consumer, self._settings.lease_seconds)
        self._resume_due_partitions()
        if time.monotonic() - self._last_commit_time > _COMMIT_INTERVAL_SECONDS:
            self._commit_offsets()
        messages = self._monitored_consumer.poll_messages(_POLL_TIMEOUT_MS, max_records=1)
        return messages[0] if messages else None

    def acknowledge_message(self, message: Any) -> None:
        """Include `message` in the next commit.

        After `leave_group` this has no effect. The message is then redelivered to a worker, which skips the
        already processed task.
        """
        if self.is_group_member:
            offset = OffsetAndMetadata(message.offset + 1, "", -1)
            self._uncommitted_offsets[_get_partition(message)] = offset

    def defer_message(self, message: Any, resume_time: float) -> None:
        """Pause the partition of `message` until the Unix time `resume_time`, and then deliver it again."""
        partition = _get_partition(message)
        if partition in self._consumer.assignment():
            self._consumer.seek(partition, message.offset)
            self._consumer.pause(partition)
            self._resume_times[partition] = resume_time

    def leave_group(self) -> None:
        """Leave the consumer group, so that a long-running task does not block this worker's partitions."""
        if self.is_group_member:
            with suppress(KafkaError):
                self._commit_offsets()
            self._consumer = None
            self._monitored_consumer.close()

    def _join_group(self) -> Any:
        max_poll_interval_ms = self._settings.kafka_max_poll_interval_ms
        lease_ms = int(1000 * self._settings.lease_seconds)
        consumer = self._bus.create_consumer(
            group_id=self._topic,
            auto_offset_reset="earliest",
            # Tasks are sent to the partitions round-robin, so n consecutive tasks reach n different workers.
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            max_poll_interval_ms=max_poll_interval_ms,
            session_timeout_ms=min(lease_ms, max_poll_interval_ms),
            heartbeat_interval_ms=500,
        )
        _make_group_joins_blocking(consumer, lease_ms + _JOIN_MARGIN_MS)
        consumer.subscribe([self._topic])
        return consumer

    def _resume_due_partitions(self) -> None:
        for partition, resume_time in list(self._resume_times.items()):
            if resume_time <= time.time():
                del self._resume_times[partition]
                if partition in self._consumer.assignment():
                    self._consumer.resume(partition)

    def _commit_offsets(self) -> None:
        uncommitted_offsets = self._uncommitted_offsets
        self._uncommitted_offsets = {}
        self._last_commit_time = time.monotonic()
        assigned_partitions = uncommitted_offsets.keys() & self._consumer.assignment()
        offsets = {partition: uncommitted_offsets[partition] for partition in assigned_partitions}
        if not offsets:
            return
        try:
            self._bus.flush()
        except KafkaError:
            # A later commit would skip the messages whose results were lost.
            self.leave_group()
            raise
        # A commit fails after a rebalance, and the messages are then redelivered.
        with suppress(KafkaError):
            self._consumer.commit(offsets, timeout_ms=2000)


def _make_group_joins_blocking(consumer: Any, timeout_ms: int) -> None:
    """Make each group join of `consumer` complete within one poll, or raise after `timeout_ms`.

    kafka-python 3.0 loses a join that completes between two polls, and then spins with no partitions. Its
    public API has no timeout for a join other than that of `poll`, which also delays every idle poll.
    `MessageBus` refuses any version but the one whose private method this replaces.
    """
    ensure_active_group = consumer._coordinator.ensure_active_group

    def join_group_blocking(**_: object) -> bool:
        if not ensure_active_group(timeout_ms):
            raise KafkaConnectionError(f"The consumer group did not rebalance within {timeout_ms} ms.")
        return True

    consumer._coordinator.ensure_active_group = join_group_blocking


def _get_partition(message: Any) -> TopicPartition:
    return TopicPartition(message.topic, message.partition)
