"""Implements `watershed mark`: validate, ingest, draft, review, seal or flip the coins, and publish."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path

from pydantic import ValidationError

from watershed import plugins
from watershed.benchmark.spec.marking import Watermark
from watershed.cluster.executor_factory import open_executor
from watershed.common.validation import SpecValidationError
from watershed.corpus.archives import CODECS
from watershed.corpus.editing import CopyPolicy, check_corpus, iter_source_documents
from watershed.errors import WatershedError
from watershed.execution.stage import require_modules
from watershed.ledger import seals
from watershed.ledger.database import open_or_create_ledger
from watershed.ledger.passages import PassageTable
from watershed.marking.method import MarkingMethod
from watershed.marking.publication import check_output_replaceable, publish_release
from watershed.marking.review.files import check_review_path
from watershed.marking.review.workflow import review_drafts
from watershed.marking.rewriting import RewritingMethod
from watershed.marking.settings import (
    check_glossary_supported,
    check_precision,
    load_marking_key,
    load_substitution_settings,
)
from watershed.marking.substitution import SubstitutionMethod
from watershed.marking.summary import Marking
from watershed.watermark.key import Key


@dataclass(frozen=True, kw_only=True)
class MarkOptions:
    """The arguments of `watershed.mark`, which documents them."""

    corpus_path: Path
    key_path: Path
    output_path: Path
    ledger_path: Path
    review_path: Path | None
    unreviewed: bool
    glossary_path: Path | None
    text_column: str
    keep_quoted_copies: bool
    seal: str | None
    suspects: Sequence[str]
    beacon: str | None
    model: str | None
    embedder: str
    entailment_model: str
    precision: str
    min_similarity: float
    max_attempts: int
    cluster: bool
    quiet: bool


def mark_corpus(options: MarkOptions) -> Marking:
    """Mark and publish `options.corpus_path`. Return early if a review or a seal is pending."""
    if options.cluster:
        require_modules(("py3langid",), "watermarker", "Marking")
    else:
        plugins.load("stages", "watermarker").check_installed()
    key = load_marking_key(options.key_path)
    _check_options(options)
    create_method = _configure_method(options, key)
    check_corpus(options.corpus_path, options.text_column)
    _check_paths(options)
    with open_or_create_ledger(options.ledger_path, key) as ledger:
        return _mark_with_method(options, create_method(PassageTable(ledger)))


def _mark_with_method(options: MarkOptions, method: MarkingMethod) -> Marking:
    passages = method.passages
    check_output_replaceable(options.output_path, passages)
    if options.beacon:
        seals.open_seal(passages, options.beacon)
    existing_seals = seals.read_seals(passages.ledger)
    if existing_seals and not existing_seals[-1].value:
        return Marking(commitment=existing_seals[-1].commitment)
    new_beacon_name = _validate_new_seal(options, existing_seals, passages)
    if passages.is_in_review() and not options.review_path:
        raise WatershedError(
            f"{options.ledger_path} has passages in review. Pass --review with the completed review file."
        )

    documents = iter_source_documents(options.corpus_path, options.text_column)
    method.ingest_documents(method.registry.check_documents(documents))
    _check_review_requested(options, passages)
    with open_executor(
        None, [options.key_path], options.quiet, cluster=options.cluster, owners=[passages.ledger.key.owner]
    ) as executor:
        method.draft_pairs(executor)

    awaiting_review_count = review_drafts(options.review_path, passages)
    if awaiting_review_count:
        return Marking(awaiting_review=awaiting_review_count)
    method.reload_reverts()

    copy_policy = CopyPolicy(keep_quoted=options.keep_quoted_copies)
    copy_policy = method.check_copies(options.corpus_path, options.text_column, copy_policy)
    has_pending = any(passages.iter_pending())
    if has_pending and new_beacon_name:
        suspects = _normalize_suspects(options.suspects)
        return Marking(commitment=seals.create_seal(passages, new_beacon_name, suspects))
    if has_pending and existing_seals:
        raise WatershedError(
            f"{options.ledger_path} is sealed, and the corpus has new passages. Pass --seal with a new "
            "beacon."
        )
    passages.flip_coins(passages.iter_pending(), method.create_nonce())
    return publish_release(options.corpus_path, options.output_path, options.text_column, method, copy_policy)


def _configure_method(options: MarkOptions, key: Key) -> Callable[[PassageTable], MarkingMethod]:
    """Validate the `options` of the scheme of `key`, and return a function that creates its method."""
    if key.uses_sites:
        settings = load_substitution_settings(key, options.glossary_path, options.model, options.precision)
        if settings.requires_review and not options.review_path:
            raise WatershedError(
                f"The glossary {options.glossary_path} has sites that a model proposed, which can "
                "change facts. Pass --review FILE to check them."
            )
        return partial(SubstitutionMethod, settings=settings)
    check_glossary_supported(key, options.glossary_path)
    return partial(
        RewritingMethod,
        settings=_build_rewriting_settings(options, key),
        entailment_model=options.entailment_model,
        precision=options.precision,
    )


def _check_review_requested(options: MarkOptions, passages: PassageTable) -> None:
    """Raise `WatershedError` if new rewrites would be published with no review, unless that was chosen."""
    if passages.ledger.key.uses_sites or options.review_path or options.unreviewed:
        return
    if any(passages.iter_undrafted(1)) or any(record.rewrites for record in passages.iter_pending()):
        raise WatershedError(
            f"The key's scheme {passages.ledger.key.scheme_name!r} rewrites whole passages, which can change "
            "facts. Pass --review FILE to check the rewrites, or --unreviewed to publish them unchecked."
        )


def _build_rewriting_settings(options: MarkOptions, key: Key) -> Watermark:
    gate = {"min_similarity": options.min_similarity, "max_attempts": options.max_attempts, "strict": True}
    values = {"model": options.model or key.model, "embedder": options.embedder, "gate": gate}
    try:
        return Watermark.model_validate(values)
    except ValidationError as error:
        # The last component of an error's location is the name of the option.
        raise SpecValidationError((detail["loc"][-1:], detail["msg"]) for detail in error.errors()) from error


def _check_options(options: MarkOptions) -> None:
    check_precision(options.precision)
    if options.suspects and not options.seal:
        raise WatershedError(
            "--suspect specifies the models that a seal covers, so it requires --seal. Pass --seal with a "
            "future beacon, or omit --suspect."
        )


def _check_paths(options: MarkOptions) -> None:
    """Raise `WatershedError` if paths in `options` overlap, or an output or review extension is invalid."""
    corpus_path = options.corpus_path
    paths = [corpus_path, options.output_path, options.key_path, options.ledger_path]
    if options.review_path:
        paths.append(options.review_path)
    for outer_path, inner_path in permutations(paths, 2):
        if inner_path.resolve().is_relative_to(outer_path.resolve()):
            raise WatershedError(
                f"The path {inner_path} is equal to or inside {outer_path}. Pass a separate path for each "
                "argument."
            )
    suffix_count = 2 if corpus_path.suffix.lower() in CODECS else 1
    extension = "".join(corpus_path.suffixes[-suffix_count:])
    if corpus_path.is_file() and not options.output_path.name.lower().endswith(extension.lower()):
        raise WatershedError(
            f"The release has the corpus's format, so --out must end in {extension}, "
            f"got {options.output_path}."
        )
    if options.review_path:
        check_review_path(options.review_path)


def _validate_new_seal(
    options: MarkOptions, existing_seals: Sequence[seals.Seal], passages: PassageTable
) -> str | None:
    """Return the beacon name in `options.seal`, or None if it is unset or already in `existing_seals`."""
    if not options.seal:
        return None
    if not existing_seals and passages.has_coins():
        raise WatershedError(
            f"{options.ledger_path} has coins that were not sealed. Use --seal with a new key and ledger."
        )
    if any(seal.statement.beacon == options.seal for seal in existing_seals):
        return None
    seals.check_beacon_is_future(options.seal)
    return options.seal


def _normalize_suspects(suspects: Sequence[str]) -> list[str]:
    """Return `suspects` without trailing slashes. A single string is one name."""
    names = [suspects] if isinstance(suspects, str) else suspects
    return [name.rstrip("/") for name in names]
