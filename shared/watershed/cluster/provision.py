"""`watershed provision`: creates the topics, the buckets, and a MinIO user for each service."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient
from minio import Minio, MinioAdmin

from watershed import plugins
from watershed.cluster.kafka import (
    DEAD_LETTERS_TOPIC,
    EVENTS_TOPIC,
    MAX_MESSAGE_BYTES,
    build_kafka_options,
    get_topic_name,
)
from watershed.cluster.s3 import S3Client, build_s3_options, get_bucket_name, list_bucket_names
from watershed.cluster.s3_store import TASK_AREAS
from watershed.cluster.service import run_service
from watershed.cluster.settings import Settings
from watershed.errors import TransientError, WatershedError
from watershed.execution.stage import Stage

_RETENTION_MS = 7 * 86_400_000
_MAX_PROBE_RETRIES = 5
_READ_ACTIONS = ("s3:GetObject",)
_WRITE_ACTIONS = (*_READ_ACTIONS, "s3:PutObject", "s3:AbortMultipartUpload")
_WRITE_AND_DELETE_ACTIONS = (*_WRITE_ACTIONS, "s3:DeleteObject")


def build_s3_policy(settings: Settings, service_name: str) -> dict[str, Any]:
    """Return the IAM policy that grants `service_name` its access to the buckets of `settings`."""
    buckets = list_bucket_names(settings)
    # Without this action, S3 reports a missing object as forbidden. Keys contain only digests and tenants.
    statements = [_build_statement(["s3:ListBucket"], buckets)]
    if service_name == "coordinator":
        statements.append(_build_statement(_WRITE_AND_DELETE_ACTIONS, [f"{bucket}/*" for bucket in buckets]))
    else:
        stage: Stage = plugins.load("stages", service_name)
        task_areas = [f"{area}/{service_name}" for area in TASK_AREAS]
        statements += [
            _build_statement(_READ_ACTIONS, _list_area_patterns(settings, [*stage.reads, "running"])),
            _build_statement(_WRITE_ACTIONS, _list_area_patterns(settings, stage.writes.values())),
            _build_statement(_WRITE_AND_DELETE_ACTIONS, _list_area_patterns(settings, task_areas)),
        ]
    return {"Version": "2012-10-17", "Statement": statements}


def _build_statement(actions: Iterable[str], resources: Iterable[str]) -> dict[str, Any]:
    return {
        "Effect": "Allow",
        "Action": list(actions),
        "Resource": [f"arn:aws:s3:::{resource}" for resource in resources],
    }


def _list_area_patterns(settings: Settings, areas: Iterable[str]) -> list[str]:
    return [f"{get_bucket_name(settings, area + '/')}/{area}/*" for area in sorted(set(areas))]


def provision_cluster(settings: Settings, secrets_directory: Path | None) -> None:
    """Create the missing buckets and topics of `settings`, retrying until Kafka and S3 are available.

    If `secrets_directory` is not None, each service also gets a MinIO user, whose secret key is in the file
    `s3-secret-SERVICE` of that directory. Raise `WatershedError` if S3 lacks conditional writes.
    """
    secret_keys = {}
    if secrets_directory:
        for service_name in ["coordinator", *plugins.list_plugin_names("stages")]:
            secret_keys[service_name] = (secrets_directory / f"s3-secret-{service_name}").read_text().strip()
    with run_service("provision", settings) as service:
        service.retry_until_available(lambda: _create_buckets_and_users(settings, secret_keys))
        s3_client = S3Client(settings, _MAX_PROBE_RETRIES)
        service.retry_until_available(lambda: check_conditional_writes(s3_client))
        service.retry_until_available(lambda: _create_topics(settings))
        return
    # `run_service` suppresses the exception of a drain, so a signal leads here.
    raise WatershedError("Provisioning was interrupted by a signal. Run the command again.")


def check_conditional_writes(s3_client: S3Client) -> None:
    """Raise `WatershedError` unless the server of `s3_client` rejects a second conditional PUT of one key."""
    key = f"provision/{secrets.token_hex(16)}"
    requirement = (
        "Task records need conditional writes. Set WATERSHED_S3_URL to a server that implements "
        "`If-None-Match: *` on PUT, such as Amazon S3 or MinIO."
    )
    try:
        write_results = [s3_client.create_if_absent(key, data) for data in (b"first", b"second")]
        stored_data = s3_client.read_object(key)
    except TransientError as error:
        raise WatershedError(f"{error} {requirement}") from None
    finally:
        s3_client.delete_object(key)
    if write_results != [True, False] or stored_data != b"first":
        raise WatershedError(f"The S3 server did not keep the first of two conditional writes. {requirement}")


def _create_buckets_and_users(settings: Settings, secret_keys: Mapping[str, str]) -> None:
    options = build_s3_options(settings, max_retries=0)
    client = Minio(**options)
    admin_client = MinioAdmin(**options)
    for bucket in list_bucket_names(settings):
        if not client.bucket_exists(bucket):
            client.make_bucket(bucket)
    for service_name, secret_key in secret_keys.items():
        # The user and its policy have the same name.
        user_name = f"watershed-{service_name}"
        admin_client.policy_add(user_name, policy=build_s3_policy(settings, service_name))
        admin_client.user_add(user_name, secret_key)
        admin_client.policy_set(user_name, user_name)


def _create_topics(settings: Settings) -> None:
    partition_counts = dict.fromkeys(plugins.list_plugin_names("stages"), settings.partitions)
    partition_counts |= {EVENTS_TOPIC: 1, DEAD_LETTERS_TOPIC: 1}
    configs = {"max.message.bytes": str(MAX_MESSAGE_BYTES), "retention.ms": str(_RETENTION_MS)}
    with closing(KafkaAdminClient(**build_kafka_options(settings))) as admin_client:
        existing_topics = set(admin_client.list_topics())
        new_topics = {}
        for topic, partition_count in partition_counts.items():
            topic_name = get_topic_name(settings, topic)
            if topic_name not in existing_topics:
                new_topics[topic_name] = {"num_partitions": partition_count, "configs": configs}
        if new_topics:
            admin_client.create_topics(new_topics, wait_for_metadata=True)
