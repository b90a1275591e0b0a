"""The runtime that all services share."""

import json
import subprocess
import sys

FAILING_SERVICE = """
import threading
from watershed.common.json_logging import configure_json_logging

class Resource:
    def __del__(self):
        raise ValueError("in a finalizer")

configure_json_logging({"service": "test"})
Resource()
threading.Thread(target=int, args=["in a thread"]).start()
"""


def test_uncaught_exceptions_of_finalizers_and_threads_are_logged_as_json():
    process = subprocess.run([sys.executable, "-c", FAILING_SERVICE], capture_output=True, text=True)
    finalizer_record, thread_record = map(json.loads, process.stderr.splitlines())
    assert "in a finalizer" in finalizer_record["exc_info"]
    assert "in a thread" in thread_record["exc_info"]
