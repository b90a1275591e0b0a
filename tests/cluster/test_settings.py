"""A service rejects unsafe or invalid settings at startup, and reports the cause."""

import pytest

from tests.support import tiny
from watershed import WatershedError
from watershed.cluster.client import Client
from watershed.cluster.settings import Settings
from watershed_services.coordinator.admission import check_model_uploads

SECRET = "do-not-print-this"


@pytest.fixture
def set_environment(monkeypatch, tmp_path):
    """A function that sets the required WATERSHED_* variables. Its keyword arguments override them."""
    (tmp_path / "first-tenant").write_text(SECRET)
    required_variables = {
        "KAFKA_SERVERS": "unused",
        "S3_URL": "https://unused",
        "S3_ACCESS_KEY": "a",
        "S3_SECRET_KEY": SECRET,
        "TOKENS": str(tmp_path),
    }

    def set_variables(**overrides):
        for name, value in (required_variables | overrides).items():
            monkeypatch.setenv(f"WATERSHED_{name}", value)

    return set_variables


def test_default_settings_are_restrictive(set_environment):
    set_environment()
    settings = Settings.from_environment()
    assert settings.api_address.startswith("127.0.0.1:")
    assert settings.health_address.startswith("127.0.0.1:")
    assert settings.metrics_address.startswith("127.0.0.1:")
    assert settings.kafka_protocol == "SASL_SSL"
    assert settings.kafka_password is None
    assert settings.servers == []
    with pytest.raises(WatershedError, match="set WATERSHED_MODEL_UPLOADS"):
        check_model_uploads(settings)


@pytest.mark.parametrize(
    ("service_name", "overrides", "expected_message"),
    [
        ("coordinator", {"TOKENS": ""}, "The API needs tokens"),
        ("coordinator", {"API_ADDRESS": "0.0.0.0:0"}, "unencrypted"),
        ("scorer", {"S3_ACCESS_KEY": ""}, "set together with WATERSHED_S3_ACCESS_KEY"),
        ("scorer", {"SERVERS": "a,b"}, "as JSON"),
        ("scorer", {"REPLACEMENT": "unix:socket"}, "WATERSHED_IMPLEMENTATIONS"),
        ("scorrer", {}, "Did you mean 'scorer'?"),
    ],
)
def test_invalid_setting_is_reported_without_secrets(
    cli, set_environment, service_name, overrides, expected_message
):
    set_environment(**overrides)
    exit_code, _, stderr = cli("serve", service_name)
    assert exit_code == 1
    assert SECRET not in stderr
    assert expected_message in stderr


@pytest.mark.parametrize("token", ["short", SECRET])
def test_short_or_duplicate_token_is_rejected(cli, set_environment, tmp_path, token):
    set_environment()
    (tmp_path / "second-tenant").write_text(token)
    _, _, stderr = cli("serve", "coordinator")
    assert "a unique token" in stderr


def test_client_rejects_plaintext_url_of_a_remote_host():
    with pytest.raises(WatershedError, match="only for localhost"):
        Client("http://coordinator.invalid:50051", SECRET)


def test_every_setting_is_documented():
    page = (tiny.ROOT / "docs/operating.md").read_text()
    undocumented_names = [name for name in Settings.model_fields if f"`{name.upper()}`" not in page]
    assert undocumented_names == []
