"""The entry point of the watermarker stage."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from watershed.common.digests import digest_file
from watershed.common.hub import fetch_model_file
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import (
    CodeCheck,
    CodeTests,
    Drafts,
    LedgerEntry,
    Marking,
    Pair,
    Passage,
)
from watershed.contracts.v1.task_pb2 import Summary
from watershed.engine.embedder import get_shared_embedder
from watershed.engine.logprobs import compute_token_logprobs
from watershed.engine.model import get_shared_model
from watershed.errors import WatershedError
from watershed.execution.stage import StageContext
from watershed.schemes.substitution import Substitution
from watershed.watermark.key import Key
from watershed_services.watermarker.gates.entailment import find_entailment_faults
from watershed_services.watermarker.gates.sandbox import Sandbox
from watershed_services.watermarker.publication import Publication, make_drafts_row, publish_rewrites
from watershed_services.watermarker.rewriter import ChatRewriter
from watershed_services.watermarker.selection import (
    CodeTestRunner,
    RewriteAttempts,
    adopt_rewrites,
    select_rewrites,
)
from watershed_services.watermarker.site_gate import gate_sites
from watershed_services.watermarker.site_publication import mark_sites


def run(params: WatermarkParams, context: StageContext) -> Summary:
    """Rewrite the input passages of `context` under its keys, or adopt a release that was marked elsewhere.

    If `params.draft` is set, the rewrites are written without coins. Otherwise the coins are flipped, and
    the release is written with its pairs and ledger. If `params.gate_sites` is set, the input is sites.
    Under substitution keys, the passages are marked at their sites instead of being rewritten.
    """
    keys = {key.owner: key for key in context.keys}
    _check_tokenizers(keys.values(), params)
    if params.HasField("gate_sites"):
        return _run_site_gate(params, context)
    passages = read_rows(context.inputs / "passages.parquet", Passage)
    tests_by_id = {row.id: row.tests for row in read_rows(context.inputs / "tests.parquet", CodeTests)}
    sandbox = Sandbox(params.language) if tests_by_id else None
    embed = get_shared_embedder(params.embedder)

    if context.keys[0].uses_sites and not params.HasField("adopt_release"):
        publication = mark_sites(passages, keys, get_shared_model(params.model), embed, context.progress)
        return Summary(counts={"passages": len(passages)} | _write_publication(context.outputs, publication))

    def passes_tests(passage: Passage, code: str) -> bool:
        return sandbox is None or sandbox.passes_tests(code, tests_by_id[passage.id])

    if params.HasField("adopt_release"):
        release = read_rows(context.inputs / "released.parquet", Passage)
        attempts_by_passage = adopt_rewrites(passages, release, keys, embed)
    else:
        check_meaning = (
            partial(find_entailment_faults, params.entailment_model)
            if params.HasField("entailment_model")
            else None
        )
        rewriter = ChatRewriter(get_shared_model(params.model), params)
        attempts_by_passage = select_rewrites(
            passages, keys, rewriter, embed, params, context.progress, passes_tests, check_meaning
        )
    generated_token_count = sum(
        len(draft.tokens) for attempts in attempts_by_passage.values() for draft in attempts.drafts
    )
    counts = {"passages": len(passages), "tokens written": generated_token_count}
    if params.HasField("draft"):
        _write_drafts(context.outputs, attempts_by_passage.values(), params)
        return Summary(counts=counts)

    publication = publish_rewrites(passages, attempts_by_passage, params.nonce)
    if tests_by_id:
        checks = _run_code_checks(passages, publication.release, passes_tests)
        write_rows(context.outputs / "checks.parquet", CodeCheck, checks)
    return Summary(counts=counts | _write_publication(context.outputs, publication))


def _run_site_gate(params: WatermarkParams, context: StageContext) -> Summary:
    """Write the gate's decision on each input site of the only key in `context`."""
    (key,) = context.keys
    assert isinstance(key.scheme, Substitution)
    sites = read_rows(context.inputs / "sites.parquet", Pair)
    rows = []
    for row in gate_sites(get_shared_model(params.model), sites, key.scheme.max_logprob_difference):
        rows.append(row)
        context.progress(len(rows) / len(sites))
    write_rows(context.outputs / "drafts.parquet", Drafts, rows)
    return Summary(counts={"sites": len(sites), "pairs": sum(1 for row in rows if row.rewrites)})


def _check_tokenizers(keys: Iterable[Key], params: WatermarkParams) -> None:
    model_tokenizer_digest = digest_file(fetch_model_file(params.model, "tokenizer.json"))
    for key in keys:
        if key.tokenizer.digest != model_tokenizer_digest:
            raise WatershedError(
                f"The key of {key.owner} was created for the tokenizer of {key.model}, but "
                f"{params.model.name} has a different tokenizer, so the watermark would be undetectable. "
                "Rewrite with the key's model."
            )


def _write_drafts(
    output_directory: Path, all_attempts: Iterable[RewriteAttempts], params: WatermarkParams
) -> None:
    """Write the accepted rewrites, with the rewriting model's token log-probabilities for each pair."""
    rows = [make_drafts_row(attempts) for attempts in all_attempts]
    twin_rows = [row for row in rows if len(row.rewrites) == 2]
    twin_texts = [text for row in twin_rows for text in row.rewrites]
    logprobs = compute_token_logprobs(get_shared_model(params.model), twin_texts)
    for row in twin_rows:
        row.first_logprobs.extend(next(logprobs))
        row.second_logprobs.extend(next(logprobs))
    write_rows(output_directory / "drafts.parquet", Drafts, rows)


def _run_code_checks(
    originals: Sequence[Passage], release: Sequence[Passage], passes_tests: CodeTestRunner
) -> Iterator[CodeCheck]:
    for original, released_passage in zip(originals, release, strict=True):
        yield CodeCheck(
            id=original.id,
            owner=original.owner,
            original_passes=passes_tests(original, original.text),
            release_passes=passes_tests(original, released_passage.text),
        )


def _write_publication(output_directory: Path, publication: Publication) -> dict[str, int]:
    """Write the tables of `publication`, and return its counts for the stage's summary."""
    write_rows(output_directory / "release.parquet", Passage, publication.release)
    write_rows(output_directory / "pairs.parquet", Pair, publication.pairs)
    write_rows(output_directory / "ledger.parquet", LedgerEntry, publication.ledger)
    write_rows(output_directory / "markings.parquet", Marking, publication.markings)
    marked_count = sum(1 for marking in publication.markings if marking.rewrites_kept > 0)
    return {"marked": marked_count, "pairs": len(publication.pairs)}
