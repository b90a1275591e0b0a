"""Marks a corpus under a rewriting scheme, in which a model rewrites whole passages."""

import math
import re
import secrets
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from statistics import fmean

from watershed.benchmark.params import convert_section
from watershed.benchmark.spec.marking import Watermark
from watershed.common import hub
from watershed.common.digests import derive_seed, digest_json
from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import Passage
from watershed.corpus.edits import Replacement, SourceDocument, apply_replacements
from watershed.errors import WatershedError
from watershed.execution.executor import Executor
from watershed.ledger.passages import PassageTable
from watershed.marking.drafting import SHARD_SIZE, run_draft_tasks
from watershed.marking.method import MarkingMethod, make_changed_document_error
from watershed.marking.passages import decode_passage, encode_passage, find_passages
from watershed.marking.reuse import find_reused_passages
from watershed.marking.summary import Marking
from watershed.statistics.verdict import compute_p_value
from watershed.watermark.detector import Detector
from watershed.watermark.key_refs import make_key_ref

# New text counts as already marked if any batch of its passages has a key test p-value below the threshold.
_DETECTION_BATCH_SIZE = 64
_ALREADY_MARKED_P_VALUE = 1e-9
_NONCE_BYTES = 16


class RewritingMethod(MarkingMethod):
    """Rewrites `passages` under `settings`, with the rewriter and the embedder in `precision`.

    The gate checks meaning with `entailment_model`. The scheme comes from the ledger's key, and not from
    `settings`.
    """

    def __init__(
        self, passages: PassageTable, settings: Watermark, entailment_model: str, precision: str
    ) -> None:
        super().__init__(passages)
        self._settings = settings
        self._entailment_model = entailment_model
        self._precision = precision
        self._reused_ids: set[str] = set()

    def ingest_documents(self, documents: Iterable[SourceDocument]) -> None:
        # An audit's queries are derived from the originals, so no original may depend on the key or a coin.
        passages = self.passages
        for document in documents:
            if passages.is_output(digest_json(document.text)):
                raise _make_already_marked_error(f"The document {document.label!r}")
            self.registry.register_document(document)
            self._select_or_add_document(document)
        new_passages = chain.from_iterable(passages.iter_undrafted(_DETECTION_BATCH_SIZE))
        self._reused_ids = find_reused_passages(new_passages, passages.iter_rewrites())
        passages.exclude_passages(self._reused_ids)
        if self._has_marked_batch():
            raise _make_already_marked_error("The corpus")
        passages.ledger.commit()

    def draft_pairs(self, executor: Executor) -> None:
        shards = [
            {"passages.parquet": executor.upload_rows(Passage, batch, "originals")}
            for batch in self.passages.iter_undrafted(SHARD_SIZE)
        ]
        if shards:
            key = self.passages.ledger.key
            run_draft_tasks(executor, key, self._build_params(), shards, self.passages.save_drafts)
        # A rewrite with no twin has no coin, so it would change the text and add no evidence.
        unpaired_records = (record for record in self.passages.iter_pending() if len(record.rewrites) == 1)
        self.passages.reject_records(unpaired_records, "no twin")

    def create_nonce(self) -> str:
        return secrets.token_hex(_NONCE_BYTES)

    def _build_params(self) -> WatermarkParams:
        ledger = self.passages.ledger
        params = convert_section(
            self._settings,
            WatermarkParams,
            draft={},
            model=hub.pin_model(self._settings.model, Path()),
            embedder=hub.pin_model(self._settings.embedder, Path()),
            entailment_model=hub.pin_model(self._entailment_model, Path()),
            keys=[make_key_ref(ledger.key)],
            instruction=self._settings.get_instruction(""),
            seed=derive_seed(ledger.id),
        )
        params.model.precision = self._precision
        params.embedder.precision = self._precision
        return params

    def _select_or_add_document(self, document: SourceDocument) -> None:
        text, markup, _ = document
        document_digest = digest_json(markup, text)
        stored_spans = self.passages.get_spans(document_digest)
        if stored_spans is not None:
            self.passages.select_document(stored_spans)
            return
        new_passages = (
            (start, end, decode_passage(text[start:end], markup))
            for start, end in find_passages(text, markup)
        )
        self.passages.add_document(document_digest, new_passages)

    def _has_marked_batch(self) -> bool:
        """Return whether the ledger's key is detected in any batch of the undrafted passages."""
        detector = Detector([self.passages.ledger.key])
        for batch in self.passages.iter_undrafted(_DETECTION_BATCH_SIZE):
            scores = detector.score_pooled_texts([passage.text for passage in batch])
            if scores.log_p().item() < math.log(_ALREADY_MARKED_P_VALUE):
                return True
        return False

    def _list_replacements(self, document: SourceDocument) -> list[Replacement]:
        text, markup, _ = document
        spans = self.passages.get_spans(digest_json(markup, text))
        if spans is None:
            raise make_changed_document_error(document)
        replacements = []
        for start, end, passage_id in spans:
            if passage_id in self._reused_ids:
                continue
            (record,) = self.passages.query_records("id = ?", passage_id)
            if record.published is not None and passage_id not in self._reverted_ids:
                replacements.append(Replacement(start, end, encode_passage(record.released_text, markup)))
                self._marked_character_count += end - start
        if replacements:
            self.passages.record_output(digest_json(apply_replacements(text, replacements)))
        if any(passage_id in self._reused_ids for _, _, passage_id in spans):
            self._restore_reverted_passages(document, replacements)
        return replacements

    def _restore_reverted_passages(self, document: SourceDocument, replacements: list[Replacement]) -> None:
        """Add to `replacements` the original of each reverted rewrite that `document` contains."""
        for passage_id in self._reverted_ids:
            for record in self.passages.query_records("id = ?", passage_id):
                rewrite = encode_passage(record.released_text, document.markup)
                original = encode_passage(record.original, document.markup)
                for match in re.finditer(re.escape(rewrite), document.text):
                    if all(end <= match.start() or start >= match.end() for start, end, _ in replacements):
                        replacements.append(Replacement(*match.span(), original))
        replacements.sort()

    def _complete_summary(self, marking: Marking) -> None:
        marking.reused = len(self._reused_ids)
        rewrites = []
        similarities = []
        for record in self.passages.iter_selected():
            if record.published is not None and record.id not in self._reverted_ids:
                rewrites.append(record.released_text)
                similarities.append(record.similarities[record.published])
        if rewrites:
            scores = Detector([self.passages.ledger.key]).score_pooled_texts(rewrites)
            marking.similarity = fmean(similarities)
            marking.z = scores.z().item()
            marking.p_value = compute_p_value(scores.log_p().item())


def _make_already_marked_error(subject: str) -> WatershedError:
    return WatershedError(
        f"{subject} contains text that is already watermarked with this key. Pass the unmarked originals."
    )
