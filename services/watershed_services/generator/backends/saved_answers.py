"""Durable storage of a server's answers in a task's checkpoint."""

import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from typing import Any, TextIO

from watershed.execution.stage import Checkpoint

# A save copies the whole checkpoint. Idling this many times as long keeps saves under 10% of a task's time.
_IDLE_TO_SAVE_RATIO = 10
_MAX_IDLE_SECONDS = 1


class SavedAnswers:
    """A thread-safe map from query id to answer, stored as JSON lines in `file`, which is `checkpoint.path`.

    A background thread saves the checkpoint, so no query waits for the disk. A killed process loses only the
    answers since the last save.
    """

    def __init__(self, checkpoint: Checkpoint, file: TextIO) -> None:
        self.answers: dict[str, Any] = {}
        for line in checkpoint.path.read_bytes().splitlines():
            with suppress(ValueError):  # A checkpoint save may have copied a partially written last line.
                self.answers |= json.loads(line)
        self._checkpoint = checkpoint
        self._file = file
        self._condition = threading.Condition()
        self._has_unsaved_answers = False
        self._closed = threading.Event()
        executor = ThreadPoolExecutor(1)
        self._saver: Future[None] = executor.submit(self._save_until_closed)
        executor.shutdown(wait=False)

    def add_answer(self, query_id: str, answer: object) -> None:
        """Store `answer` under `query_id`. Raise the error of an earlier save, such as `TaskStopped`."""
        line = "\n" + json.dumps({query_id: answer})
        with self._condition:
            self._file.write(line)
            self.answers[query_id] = answer
            self._has_unsaved_answers = True
            self._condition.notify()
        if self._saver.done():
            self._saver.result()

    def close(self) -> None:
        """Return once every answer is durable."""
        with self._condition:
            self._closed.set()
            self._condition.notify()
        wait([self._saver])
        self._save_new_answers()

    def _save_until_closed(self) -> None:
        while not self._closed.is_set():
            with self._condition:
                self._condition.wait_for(lambda: self._has_unsaved_answers or self._closed.is_set())
            start_time = time.monotonic()
            self._save_new_answers()
            save_seconds = time.monotonic() - start_time
            self._closed.wait(min(_IDLE_TO_SAVE_RATIO * save_seconds, _MAX_IDLE_SECONDS))

    def _save_new_answers(self) -> None:
        with self._condition:
            if not self._has_unsaved_answers:
                return
            self._file.flush()
            self._has_unsaved_answers = False
        self._checkpoint.save()


@contextmanager
def open_saved_answers(checkpoint: Checkpoint) -> Iterator[SavedAnswers]:
    """Yield the answers in `checkpoint`. All are durable on exit, even after an error or Ctrl-C."""
    with checkpoint.path.open("a") as file, closing(SavedAnswers(checkpoint, file)) as saved_answers:
        yield saved_answers
