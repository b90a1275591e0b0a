"""JSON logs for services. It needs the extra `cluster` or `marker`."""

import logging
import sys
import threading
from collections.abc import Mapping

from pythonjsonlogger.json import JsonFormatter

_LOG_LEVELS = {
    "watershed": logging.INFO,
    "watershed_services": logging.INFO,
    "kafka": logging.ERROR,
    # The retry warnings of urllib3 contain signed URLs.
    "urllib3": logging.ERROR,
}

log = logging.getLogger(__name__)


def configure_json_logging(log_fields: Mapping[str, str]) -> None:
    """Write each log record to standard error as JSON, with the current entries of `log_fields`."""

    def add_log_fields(record: logging.LogRecord) -> bool:
        record.__dict__.update(log_fields)
        return True

    formatter = JsonFormatter(
        ["levelname", "name", "message"],
        rename_fields={"levelname": "level", "name": "logger"},
        timestamp=True,
    )
    handler = logging.StreamHandler()
    handler.addFilter(add_log_fields)
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # By default, Python prints the uncaught exceptions of finalizers and threads as plain text.
    sys.unraisablehook = _log_uncaught_exception
    threading.excepthook = _log_uncaught_exception
    for logger_name, level in _LOG_LEVELS.items():
        logging.getLogger(logger_name).setLevel(level)


def _log_uncaught_exception(hook_args: "sys.UnraisableHookArgs | threading.ExceptHookArgs") -> None:
    log.error("Uncaught exception in a finalizer or a background thread.", exc_info=hook_args.exc_value)
