"""An owner of toy text, with a real key file and a real ledger."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from tests.support import toy
from watershed.common.digests import derive_seed, digest_json
from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import Drafts, Pair, Passage
from watershed.ledger import seals
from watershed.ledger.database import open_or_create_ledger
from watershed.ledger.passages import PassageTable, compute_passage_id
from watershed.schemes.kgw import KGW
from watershed.watermark.key import Key, derive_benchmark_secret
from watershed.watermark.key_file import read_keys, write_keys
from watershed_services.watermarker.publication import make_drafts_row
from watershed_services.watermarker.selection import select_rewrites

_WATERMARK_PARAMS = WatermarkParams(gate={"min_similarity": 0.3, "max_attempts": 3}, twins=True)


@dataclass(frozen=True)
class Owner:
    """An owner's files, and its texts in the order in which they were marked."""

    key: Path
    ledger: Path
    seed: int
    originals: list[str] = field(default_factory=list)
    release: list[str] = field(default_factory=list)
    private_twins: list[str] = field(default_factory=list)

    def mark_more(self, passage_count: int, suspects: Sequence[str] | None = None) -> None:
        """Mark and release `passage_count` new passages, under a seal if `suspects` is not None."""
        seed = derive_seed(self.key.stem, len(self.originals))
        self.mark([row.text for row in toy.make_corpus("", passage_count, seed)[:passage_count]], suspects)

    def mark(self, originals: Sequence[str], suspects: Sequence[str] | None = None) -> None:
        """Mark and release `originals` as one batch, skipping the validation of `watershed mark`."""
        (key,) = read_keys([self.key])
        with open_or_create_ledger(self.ledger, key) as ledger:
            passages = PassageTable(ledger)
            passages.add_document(digest_json(originals), ((0, 0, text) for text in originals))
            for batch in passages.iter_undrafted(len(originals)):
                passages.save_drafts(_draft_passages(batch, key))
            randomness = digest_json(self.seed, len(self.originals))
            if suspects is None:
                passages.flip_coins(passages.iter_pending(), randomness)
            else:
                seals.create_seal(passages, f"round {7 + len(self.originals)} of a public beacon", suspects)
                seals.open_seal(passages, randomness)
            passages.record_release()
            for text in originals:
                (record,) = passages.query_records("id = ?", compute_passage_id(text))
                self.release.append(record.released_text)
                self.private_twins.extend(set(record.rewrites) - {record.released_text})
        self.originals.extend(originals)


def _draft_passages(passages: Sequence[Passage], key: Key) -> list[Drafts]:
    attempts = select_rewrites(passages, {key.owner: key}, toy.Rewriter(), toy.embed_texts, _WATERMARK_PARAMS)
    rows = list(map(make_drafts_row, attempts.values()))
    for row in rows:
        if len(row.rewrites) == 2:
            logprobs = toy.compute_rewriter_logprobs(Pair(first=row.rewrites[0], second=row.rewrites[1]))
            row.first_logprobs.extend(logprobs.first)
            row.second_logprobs.extend(logprobs.second)
    return rows


def make_owner(
    directory: Path, name: str, passage_count: int = 80, seed: int = 0, sealed_for: str = ""
) -> Owner:
    """Create the owner `name` in `directory`, with a key from `seed` and `passage_count` released passages.

    If `sealed_for` specifies a suspect, the passages are sealed for it.
    """
    key = Key(name, derive_benchmark_secret(seed, name), "kgw", KGW(), "toy", toy.TOKENIZER)
    (key_file,) = write_keys([key], directory / "keys")
    owner = Owner(key_file, directory / f"{key_file.stem}.ledger", seed)
    originals = [row.text for row in toy.make_corpus(name, passage_count, derive_seed(name))[:passage_count]]
    owner.mark(originals, [sealed_for] if sealed_for else None)
    return owner


@contextmanager
def open_isolated_directory() -> Iterator[Path]:
    """Yield a temporary directory that also holds the user's key state, so seeded keys can be reused."""
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, XDG_STATE_HOME=f"{name}/state"):
        yield Path(name)
