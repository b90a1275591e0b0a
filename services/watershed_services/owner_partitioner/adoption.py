"""Imports a release, or a set of responses, that was produced outside the run."""

from collections import defaultdict, deque
from pathlib import Path

from watershed.common.parquet import list_shards, read_rows, write_rows
from watershed.contracts.v1.tables_pb2 import Passage, Prompt, Response
from watershed.contracts.v1.task_pb2 import Summary
from watershed.corpus import read_documents
from watershed.errors import WatershedError
from watershed.execution.stage import StageContext


def adopt_release(context: StageContext) -> Summary:
    """Write each input passage of `context`, with its text replaced by the uploaded text of the same id."""
    texts = _UploadedTexts(context.inputs, text_column="text", key_column="id")
    for shard in list_shards(context.inputs / "rows"):
        passages = (
            Passage(id=original.id, owner=original.owner, text=texts.pop_text(original.id))
            for original in read_rows(shard, Passage)
        )
        write_rows(context.outputs / "adopted" / shard.name, Passage, passages)
    return texts.summarize_unused()


def adopt_responses(context: StageContext) -> Summary:
    """Write the uploaded response that matches each input prompt of `context`."""
    texts = _UploadedTexts(context.inputs, text_column="response", key_column="prompt")
    for shard in list_shards(context.inputs / "rows"):
        responses = (
            Response(
                id=row.id,
                owner=row.owner,
                held_out=row.held_out,
                prompt=row.prompt,
                text=texts.pop_text(row.prompt),
            )
            for row in read_rows(shard, Prompt)
        )
        write_rows(context.outputs / "adopted" / shard.name, Response, responses)
    return texts.summarize_unused()


class _UploadedTexts:
    """The `text_column` of the uploaded file in `input_directory`, indexed by its `key_column`."""

    def __init__(self, input_directory: Path, text_column: str, key_column: str) -> None:
        (self._path,) = (input_directory / "corpus").glob("*/*")
        self._text_column = text_column
        self._key_column = key_column
        self._texts_by_key: dict[str, deque[str]] = defaultdict(deque)
        for document in read_documents(self._path, text_column, key_column):
            self._texts_by_key[document.label].append(document.text)

    def pop_text(self, key: str) -> str:
        """Remove and return the next text for `key`.

        A missing text is an error, because the file's author could otherwise choose which rows are scored.
        """
        texts = self._texts_by_key[key.strip()]
        if not texts:
            raise WatershedError(
                f"{self._path.name} has no {self._text_column} for the {self._key_column} {key[:80]!r}. "
                "Generate the file from a run with the same corpus, owners, splits, prompts and seed."
            )
        return texts.popleft()

    def summarize_unused(self) -> Summary:
        """Return a summary with the number of texts that were never requested."""
        return Summary(counts={"unused rows": sum(map(len, self._texts_by_key.values()))})
