"""`watershed mark`: writes a watermarked release of an owner's corpus, and records it in a ledger."""

from collections.abc import Sequence
from pathlib import Path

from watershed.auditing.power import estimate_sample_sizes
from watershed.common import hub
from watershed.common.atomic_files import PathLike
from watershed.common.defaults import (
    DEFAULT_ALPHA,
    DEFAULT_MAX_ATTEMPTS,
    DEFAULT_MIN_SIMILARITY,
    DEFAULT_PRECISION,
    DEFAULT_TEXT_COLUMN,
)
from watershed.marking.settings import load_marking_key
from watershed.marking.summary import Marking
from watershed.marking.workflow import MarkOptions, mark_corpus

__all__ = ["Marking", "mark"]


def mark(
    corpus: PathLike,
    key: PathLike,
    out: PathLike,
    ledger: PathLike,
    *,
    text_column: str = DEFAULT_TEXT_COLUMN,
    keep_quoted_copies: bool = False,
    review: PathLike | None = None,
    unreviewed: bool = False,
    glossary: PathLike | None = None,
    seal: str | None = None,
    suspects: Sequence[str] = (),
    beacon: str | None = None,
    model: str | None = None,
    embedder: str = hub.DEFAULT_EMBEDDER,
    entailment_model: str = hub.DEFAULT_ENTAILMENT_MODEL,
    precision: str = DEFAULT_PRECISION,
    min_similarity: float = DEFAULT_MIN_SIMILARITY,
    max_attempts: int = DEFAULT_MAX_ATTEMPTS,
    cluster: bool = False,
    quiet: bool = False,
) -> Marking:
    """Watermark `corpus` with the key file `key`, write the release to `out`, and return its summary.

    `corpus` is a file or a directory of documents. A table has its texts in `text_column`. The pairs and
    their coins are stored in `ledger`, and only text that is missing from it is processed. The YAML file
    `glossary` adds and forbids variants of a substitution key. `keep_quoted_copies` publishes the copies of
    edited text in quotations, code and readers' comments unchanged. By default they stop the command.

    Two options stop the command before any coin is flipped. If the file `review` does not exist, the
    proposed edits are written to it, and the next call applies its rejections. `seal` names a future public
    random value, and commits to the pairs and to the `suspects` that will be audited. A later call with that
    value as `beacon` flips the coins.

    `model` gates the sites or writes the rewrites, at `precision`, and defaults to the key's model. `quiet`
    suppresses progress output. With `cluster`, the models run on the cluster at WATERSHED_URL.

    A key with a rewriting scheme requires `review` or `unreviewed`. `embedder` measures each rewrite's
    similarity to the original, which must be at least `min_similarity`, and `entailment_model` checks that
    each entails the other. Up to `max_attempts` drafts are requested for each passage.
    """
    options = MarkOptions(
        corpus_path=Path(corpus),
        key_path=Path(key),
        output_path=Path(out),
        ledger_path=Path(ledger),
        review_path=Path(review) if review else None,
        unreviewed=unreviewed,
        glossary_path=Path(glossary) if glossary else None,
        text_column=text_column,
        keep_quoted_copies=keep_quoted_copies,
        seal=seal,
        suspects=suspects,
        beacon=beacon,
        model=model,
        embedder=embedder,
        entailment_model=entailment_model,
        precision=precision,
        min_similarity=min_similarity,
        max_attempts=max_attempts,
        cluster=cluster,
        quiet=quiet,
    )
    marking = mark_corpus(options)
    if marking.is_published:
        marking.needs = estimate_sample_sizes([load_marking_key(options.key_path)], DEFAULT_ALPHA)
    return marking
