"""Tests the status page, the Prometheus metrics and the alert rules of a watch."""

import re
import socket
from urllib.parse import unquote

import httpx2
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support import tiny
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model

OWNER_NAME = '<b>"Sun" & Co #1/..'


def read_samples(text):
    """Return the samples in the Prometheus exposition `text`, by metric name."""
    return {family.name: family.samples for family in text_string_to_metric_families(text)}


def test_detection_appears_on_the_page_and_in_the_metrics(
    start_toy_server, write_watch_spec, start_watch, webhook_server, tmp_path
):
    owner = make_owner(tmp_path / "files", OWNER_NAME)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    spec = write_watch_spec(
        start_toy_server(make_memorizing_model(owner.release)),
        keys="files/keys",
        ledgers="files",
        out="out",
        metrics_address=address,
        pushgateway=webhook_server.url,
    )
    iterator = start_watch(spec)
    next(iterator)
    first_samples = read_samples((tmp_path / "out/metrics.prom").read_text())
    (row,) = next(iterator)
    samples = read_samples(httpx2.get(f"http://{address}/metrics").text)
    iterator.close()

    (detection,) = samples["watershed_watch_detection_timestamp_seconds"]
    assert detection.labels == {"watch": "watch", "suspect": row["suspect"], "owner": OWNER_NAME}
    assert first_samples["watershed_watch_detection_timestamp_seconds"] == [detection]
    assert samples["watershed_watch_round_audits"][0].value == 0
    assert samples["watershed_watch_round_queries"][0].value == 32
    assert read_samples(webhook_server.requests[-1].body.decode()) == samples
    rules = yaml.safe_load((tiny.ROOT / "deploy/prometheus/watch-alerts.yaml").read_text())
    assert set(re.findall(r"watershed_watch_\w+", str(rules))) <= samples.keys()

    page = (tmp_path / "out/status.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;&#34;Sun&#34; &amp; Co" in page
    assert f"<small>{row['audited'][:10]}</small><samp>●●</samp>" in page
    link_targets = {tmp_path / "out" / unquote(link) for link in re.findall(r'href="([^"#]*)"', page)}
    assert {path.name for path in link_targets if path.is_file()} == {"report.html", "bundle.zip"}
