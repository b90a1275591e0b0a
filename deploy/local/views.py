"""Inspects a local stack: its services' settings, its API, its topics and its logs."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from unittest import mock

from kafka import KafkaConsumer, TopicPartition

from deploy.local.stack import Stack
from watershed.cluster.client import Client
from watershed.cluster.kafka import build_kafka_options
from watershed.cluster.settings import Settings


def read_pod_settings(stack: Stack, pod_name: str) -> Settings:
    """Return the settings in the environment of the pod `pod_name` of `stack`."""
    with mock.patch.dict(os.environ, stack.get_pod_environment(pod_name), clear=True):
        return Settings.from_environment()


def open_tenant_client(stack: Stack, tenant: str) -> Client:
    """Return a client of `stack` for `tenant`, after creating the tenant's token if it has none.

    A new tenant shares no cached results with any other.
    """
    environment = stack.get_client_environment()
    token_path = stack.directory / "coordinator/tokens" / tenant
    if not token_path.exists():
        token_path.write_text(secrets.token_hex(16))
    return Client(environment["WATERSHED_URL"], token_path.read_text(), environment["WATERSHED_CA_FILE"])


def iter_kafka_messages(stack: Stack) -> Iterator[Any]:
    """Yield every message that is currently in a topic of `stack`."""
    options = build_kafka_options(read_pod_settings(stack, "coordinator"))
    with closing(KafkaConsumer(**options)) as consumer:
        partitions = [
            TopicPartition(topic, partition_index)
            for topic in consumer.topics()
            for partition_index in consumer.partitions_for_topic(topic)
        ]
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        end_offsets = consumer.end_offsets(partitions)
        unread_partitions = {partition for partition, end_offset in end_offsets.items() if end_offset > 0}
        while unread_partitions:
            for partition, batch in consumer.poll(200).items():
                yield from batch
                if batch[-1].offset + 1 >= end_offsets[partition]:
                    unread_partitions.discard(partition)


def list_replicas(stack: Stack, service_name: str) -> list[str]:
    """Return the names of the pods of `service_name` that have a log in `stack`."""
    log_paths = (stack.directory / "logs").iterdir()
    return sorted(path.stem for path in log_paths if path.name.split(".")[0] == service_name)


def read_log_records(stack: Stack, pod_name: str, run_id: str) -> list[dict[str, str]]:
    """Return the JSON log records of the pod `pod_name` of `stack` that mention `run_id`."""
    lines = stack.get_log_path(pod_name).read_text().splitlines(keepends=True)
    # A line without a newline is still being written.
    return [json.loads(line) for line in lines if run_id in line and line.endswith("\n")]
