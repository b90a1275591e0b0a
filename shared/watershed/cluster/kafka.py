"""Sends and receives protobuf messages through Kafka."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from google.protobuf.message import Message
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaConnectionError, KafkaError

from watershed.cluster.settings import Settings
from watershed.errors import WatershedError

EVENTS_TOPIC = "events"
DEAD_LETTERS_TOPIC = "dead-letters"
# The limit is high because a task lists every shard that it reads.
MAX_MESSAGE_BYTES = 16 << 20
# `MessageBus.close` and `consumer._make_group_joins_blocking` work around defects of this version through
# private attributes. Check both, and run `make faults`, before changing it.
KAFKA_PYTHON_VERSION = "3.0.13"
_FLUSH_TIMEOUT_SECONDS = 45
_CLOSE_TIMEOUT_SECONDS = 5


def get_topic_name(settings: Settings, topic: str) -> str:
    """Return `topic` with the prefix of `settings`. A stage's consumer group has the name of its topic."""
    return f"{settings.prefix}.{topic}"


def build_kafka_options(settings: Settings) -> dict[str, Any]:
    """Return the keyword arguments that connect any kafka-python client to the brokers of `settings`."""
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka_servers.split(","),
        "security_protocol": settings.kafka_protocol,
        "ssl_context": settings.create_tls_context() if settings.kafka_protocol.endswith("SSL") else None,
        "reconnect_backoff_max_ms": 2000,
    }
    if settings.kafka_protocol.startswith("SASL"):
        if not settings.kafka_password:
            raise WatershedError(
                f"The Kafka protocol {settings.kafka_protocol} requires a password. Set "
                "WATERSHED_KAFKA_PASSWORD."
            )
        options |= {
            "sasl_mechanism": settings.kafka_mechanism,
            "sasl_plain_username": settings.kafka_user,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


def _check_client_version() -> None:
    installed_version = version("kafka-python")
    if installed_version != KAFKA_PYTHON_VERSION:
        raise WatershedError(
            f"Cluster services require kafka-python {KAFKA_PYTHON_VERSION}, but {installed_version} is "
            f"installed. Run `pip install kafka-python=={KAFKA_PYTHON_VERSION}`."
        )


class MessageBus:
    """Sends messages to the Kafka cluster of `settings`, and creates consumers. It adds the topic prefix.

    A kafka-python client can lose a connection permanently when a broker crashes, so the producer is
    recreated after any error.
    """

    def __init__(self, settings: Settings) -> None:
        _check_client_version()
        self._settings = settings
        self._client_options = build_kafka_options(settings) | {
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
        }
        self._producer: Any = None
        self._delivery_errors: list[Exception] = []

    def count_partitions(self, topic: str) -> int:
        """Return the number of partitions of `topic`."""
        with self._use_producer() as producer:
            return len(producer.partitions_for(get_topic_name(self._settings, topic)))

    def send(self, topic: str, message: Message, partition: int = 0) -> None:
        """Queue `message` for `partition` of `topic`. The next `flush` raises if the delivery fails."""
        topic_name = get_topic_name(self._settings, topic)
        with self._use_producer() as producer:
            future = producer.send(topic_name, message.SerializeToString(), partition=partition)
        future.add_errback(self._delivery_errors.append)

    def flush(self) -> None:
        """Block until Kafka acknowledges every queued message, or raise `KafkaError`."""
        try:
            with self._use_producer() as producer:
                producer.flush(timeout=_FLUSH_TIMEOUT_SECONDS)
                if self._delivery_errors:
                    raise self._delivery_errors[0]
        finally:
            self._delivery_errors.clear()

    def create_consumer(self, **options: object) -> KafkaConsumer:
        """Return a new consumer with the additional `options`. It does not commit offsets automatically."""
        return KafkaConsumer(**self._client_options, enable_auto_commit=False, **options)

    def close(self) -> None:
        """Close the producer. It is recreated lazily on the next use."""
        producer = self._producer
        if producer is None:
            return
        self._producer = None
        try:
            producer.close(timeout=_CLOSE_TIMEOUT_SECONDS)
        except KafkaError:
            # kafka-python 3.0 leaves the producer open if its final flush times out. Its thread would then
            # keep retrying, so it is stopped, which fails the undelivered messages.
            producer._sender.force_close()
            with suppress(KafkaError):
                producer.close(timeout=_CLOSE_TIMEOUT_SECONDS)

    @contextmanager
    def _use_producer(self) -> Iterator[Any]:
        """Yield the producer, and discard it if the block raises `KafkaError`."""
        if self._producer is None:
            self._producer = KafkaProducer(
                **self._client_options, max_request_size=MAX_MESSAGE_BYTES, linger_ms=50, max_block_ms=20_000
            )
        try:
            yield self._producer
        except KafkaError as error:
            self.close()
            # Queued messages may have been lost with the producer, so the next flush must raise too.
            self._delivery_errors[:] = [error]
            raise


class MonitoredConsumer:
    """Polls `consumer`, and raises if it receives nothing for `stall_timeout_seconds` although it has lag."""

    def __init__(self, consumer: KafkaConsumer, stall_timeout_seconds: float) -> None:
        self.consumer = consumer
        self._stall_timeout_seconds = stall_timeout_seconds
        self._idle_start_time = time.monotonic()
        # The end offsets at `_idle_start_time`, or empty if a message arrived at that time.
        self._end_offsets: dict[TopicPartition, int] = {}

    def poll_messages(self, timeout_ms: int, max_records: int | None = None) -> list[Any]:
        """Return up to `max_records` messages, after waiting at most `timeout_ms` for the first."""
        batches = self.consumer.poll(timeout_ms, max_records)
        messages = [message for batch in batches.values() for message in batch]
        if messages:
            self._end_offsets = {}
            self._idle_start_time = time.monotonic()
        elif time.monotonic() - self._idle_start_time > self._stall_timeout_seconds:
            self._check_not_stalled()
            self._idle_start_time = time.monotonic()
        return messages

    def close(self) -> None:
        """Close the consumer without committing offsets."""
        self.consumer.close(autocommit=False, timeout_ms=2000)

    def _check_not_stalled(self) -> None:
        """Raise if the consumer is behind the end offsets of the previous check, and record new ones."""
        active_partitions = self.consumer.assignment() - self.consumer.paused()
        for partition in active_partitions & self._end_offsets.keys():
            position = self.consumer.position(partition, 2000) or 0
            if position < self._end_offsets[partition]:
                raise KafkaConnectionError(
                    f"The consumer has stopped fetching {partition} at offset {position}, although the end "
                    f"offset is {self._end_offsets[partition]}."
                )
        if active_partitions:
            self._end_offsets = self.consumer.end_offsets(list(active_partitions), timeout_ms=5000)
        else:
            self._end_offsets = {}
