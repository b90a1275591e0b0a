"""A stub rewriter for `watershed mark`, because a tiny model cannot pass the gate, and documents for it."""

import json

import watershed
from watershed.watermark.embedding import Draft
from watershed_services.watermarker.selection import Rewriter

# The stub rewriter's two replacements for the word "big".
TWIN_WORDS = ("large", "vast")


class StubRewriter(Rewriter):
    """Drafts one rewrite for each of `TWIN_WORDS`, and stores its text in `Draft.tokens`."""

    request_count = 0

    def __init__(self, *_):
        self._queue = []

    def request_drafts(self, attempts, count):
        StubRewriter.request_count += 1
        drafts = [Draft(tokens=attempts.passage.text.replace("big", word), ended=True) for word in TWIN_WORDS]
        self._queue.append((attempts, drafts))
        return True

    def iter_finished_drafts(self):
        while self._queue:
            yield [self._queue.pop()]

    def decode_draft(self, draft):
        return draft.tokens


def make_document(number):
    return f'The big house by the river had {number} rooms when the family came here. "It is big," they said.'


def make_documents(count):
    return [make_document(number) for number in range(count)]


def make_secret_document(street_name):
    return f"At {street_name} Secret Lane the big house had no rooms when the family came here last year."


def read_release(directory):
    return [json.loads(line)["text"] for line in (directory / "release.jsonl").read_text().splitlines()]


def read_all_files(directory):
    """Return the content of each file under `directory`, by relative path."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def export_prompts(tmp_path, key_path, **options):
    """Return the prompts that an audit of the test's ledger would send."""
    unused_path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
    watershed.export_prompts(key_path, tmp_path / "ash.ledger", unused_path, **options)
    return unused_path.read_text()
