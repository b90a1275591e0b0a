"""Waits for runs on a local stack, and inspects their results, logs and objects."""

from deploy.local.stack import wait_until
from deploy.local.views import list_replicas, read_log_records
from watershed.contracts.v1.run_pb2 import RUN_STATE_FINISHED, RUN_STATE_RUNNING
from watershed.errors import TransientError

RESULT_FILES = ("results.json", "report.html", "release.jsonl", "responses.jsonl", "tables/data_auroc.csv")
_RUN_TIMEOUT_SECONDS = 400


def wait_until_ended(client, run_id):
    """Return the final status of the run `run_id`. A timeout fails the test if the run does not end."""
    status = None

    def has_ended():
        nonlocal status
        try:
            status = client.status(run_id)
        except TransientError:
            return False
        return status.state != RUN_STATE_RUNNING

    wait_until(has_ended, f"the run {run_id}", _RUN_TIMEOUT_SECONDS)
    return status


def wait_until_finished(client, run_id):
    """Return the final status of the run `run_id`, and assert that it succeeded."""
    status = wait_until_ended(client, run_id)
    assert status.state == RUN_STATE_FINISHED, status.failure
    return status


def run_to_completion(client, spec_path):
    """Submit the spec at `spec_path`, assert that its run succeeds, and return the final status."""
    return wait_until_finished(client, client.submit(spec_path).id)


def assert_same_results(actual_directory, expected_directory):
    """Assert that the `RESULT_FILES` in `actual_directory` and `expected_directory` are byte-identical."""
    differing_files = [
        name
        for name in RESULT_FILES
        if (actual_directory / name).read_bytes() != (expected_directory / name).read_bytes()
    ]
    assert differing_files == []


def read_log_messages(stack, service_name, run_id):
    """Return the messages that the replicas of `service_name` logged about the run `run_id`."""
    return [
        record["message"]
        for pod_name in list_replicas(stack, service_name)
        for record in read_log_records(stack, pod_name, run_id)
    ]


def iter_object_keys(s3_client):
    """Yield the key of every object in the public and the private bucket."""
    for prefix in ("public/", ""):
        for s3_object in s3_client.list_objects(prefix):
            yield s3_object.object_name
