"""The workarounds that use private attributes of kafka-python run only on the pinned version."""

from unittest import mock

import pytest
from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.errors import KafkaConnectionError

from tests.support.memory_s3 import make_settings
from watershed import WatershedError
from watershed.cluster import kafka
from watershed.cluster.consumer import _make_group_joins_blocking


def test_other_version_of_kafka_python_is_rejected(monkeypatch):
    kafka.MessageBus(make_settings())
    monkeypatch.setattr(kafka, "version", lambda _: "3.0.999")
    with pytest.raises(WatershedError, match=f"kafka-python=={kafka.KAFKA_PYTHON_VERSION}"):
        kafka.MessageBus(make_settings())


def test_poll_of_kafka_python_calls_the_replaced_join():
    coordinator = mock.Mock()
    coordinator._subscription.subscribed_pattern = None
    original_join = coordinator.ensure_active_group
    original_join.return_value = False
    _make_group_joins_blocking(mock.Mock(_coordinator=coordinator), 45_000)
    with pytest.raises(KafkaConnectionError, match="45000 ms"):
        ConsumerCoordinator.poll(coordinator, timeout_ms=200)
    original_join.assert_called_once_with(45_000)
