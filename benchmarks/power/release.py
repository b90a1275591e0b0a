"""Marks a corpus with the watermarker's default settings, and caches the release."""

from functools import partial
from pathlib import Path

from benchmarks.power.cache import get_or_build, pin_model, run_stage_on_tables
from benchmarks.power.corpora import Corpus
from tests.support.inputs import SMALL_CHAT_MODEL
from watershed.benchmark.params import convert_section
from watershed.benchmark.spec.marking import Watermark
from watershed.common import hub
from watershed.common.parquet import Row, read_rows
from watershed.contracts.v1.stages_pb2 import WatermarkParams

SHARD_SIZE = 250


def list_shard_starts(corpus: Corpus) -> range:
    """Return the index in `corpus.train` of each shard's first passage."""
    return range(0, len(corpus.train), SHARD_SIZE)


def mark_shard(corpus: Corpus, start: int) -> Path:
    """Return the cached watermarker output for the shard of `corpus.train` that begins at index `start`."""
    settings = Watermark()
    params = convert_section(
        settings,
        WatermarkParams,
        keys=None,
        model=pin_model(SMALL_CHAT_MODEL),
        embedder=hub.pin_model(settings.embedder, Path()),
        instruction=settings.get_instruction(""),
        nonce=str(corpus.seed),
        seed=corpus.seed,
    )
    tables = {"passages.parquet": corpus.train[start : start + SHARD_SIZE]}
    build = partial(run_stage_on_tables, "watermarker", params, tables, keys=corpus.keys)
    return get_or_build(f"{corpus.name}/marked/{start}", build)


def read_marked_table(corpus: Corpus, table_name: str, row_type: type[Row]) -> list[Row]:
    """Return the rows of the watermarker's table `table_name` from every shard of `corpus`, as `row_type`."""
    rows = []
    for start in list_shard_starts(corpus):
        rows += read_rows(mark_shard(corpus, start) / f"{table_name}.parquet", row_type)
    return rows
