"""`watershed.Marker`: marks one article at a time, with the models kept in memory."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from watershed import plugins
from watershed.common.atomic_files import PathLike
from watershed.common.defaults import DEFAULT_PRECISION
from watershed.common.digests import digest_json
from watershed.contracts.v1.tables_pb2 import Drafts, Pair
from watershed.corpus.edits import Replacement, SourceDocument, apply_replacements
from watershed.corpus.prose import detect_markup
from watershed.errors import WatershedError
from watershed.ledger.database import open_ledger, open_or_create_ledger
from watershed.ledger.passages import PassageTable
from watershed.ledger.seals import read_seals
from watershed.ledger.sites import iter_ungated_sites
from watershed.marking.drafting import SHARD_SIZE
from watershed.marking.gating import gate_pairs, load_models
from watershed.marking.settings import check_precision, load_marking_key, load_substitution_settings
from watershed.marking.substitution import SubstitutionMethod
from watershed.marking.summary import Marking
from watershed.substitution.sites import Site

MAX_TITLE_CHARACTERS = 1000


class InvalidArticleError(WatershedError):
    """Raised for an article that cannot be marked. The message may quote the article."""


class LedgerStateError(WatershedError):
    """Raised when a ledger is sealed or in review, so that no coin may be flipped immediately."""


@dataclass(frozen=True)
class Edit:
    """A difference between an article and its marked text."""

    # The id of the site.
    site: str
    # The offsets of `original` in the article, in Unicode code points.
    start: int
    end: int
    original: str
    replacement: str


@dataclass(frozen=True)
class MarkedArticle:
    """A marked article. Publish only its text, because the edits disclose the original."""

    text: str
    markup: str
    edits: list[Edit]
    words: int
    # The number of distinct sites.
    candidates: int
    # The number of those that passed the gate, and have a coin.
    pairs: int
    # The number of sites in corrected sentences of marked text, which are left unchanged.
    reused: int
    # The number of words that cannot be edited, by reason.
    skipped: dict[str, int]


class Marker:
    """Marks articles with the substitution key in the file `key`, and records them in `ledger`.

    `ledger` is created if it is missing. The YAML file `glossary` adds and forbids variants. `model` gates
    the sites at `precision`, and defaults to the key's model. The constructor loads the models and the
    lexicon. An instance is thread-safe, and holds no lock and no open file between calls.
    """

    def __init__(
        self,
        key: PathLike,
        ledger: PathLike,
        *,
        glossary: PathLike | None = None,
        model: str | None = None,
        precision: str = DEFAULT_PRECISION,
    ) -> None:
        plugins.load("stages", "watermarker").check_installed()
        check_precision(precision)
        self.ledger_path = Path(ledger).absolute()
        self._key_path = Path(key).absolute()
        self._key = load_marking_key(self._key_path, [self.ledger_path.parent])
        if not self._key.uses_sites:
            raise WatershedError(
                f"Marking single articles requires a substitution key, but {key} has the scheme "
                f"{self._key.scheme_name!r}. Use `watershed mark` with --review, or generate a new key."
            )
        glossary_path = Path(glossary) if glossary else None
        self._settings = load_substitution_settings(self._key, glossary_path, model, precision)
        if self._settings.requires_review:
            raise WatershedError(
                f"The glossary {glossary} has sites that a model proposed, which require a review. Use "
                "`watershed mark` with --review, or pass a glossary without `proposed`."
            )
        self._finder_lock = threading.Lock()
        with open_or_create_ledger(self.ledger_path, self._key) as opened_ledger:
            _check_ledger_state(PassageTable(opened_ledger))
        self._settings.finder.compile_lexicon()
        load_models(self._settings, self._key_path)

    def mark(self, text: str, *, markup: str | None = None, title: str | None = None) -> MarkedArticle:
        """Mark the article `text`, and return it once its coins and its release are committed to the ledger.

        `markup` is "text", "markdown" or "html", and is detected if omitted. `title` identifies the article
        in the ledger, and is not marked. Marking the same article or its marked text again returns the same
        text, and adds nothing to the ledger.

        Raise `LedgerBusyError`, after which the call can be retried, if another command keeps the ledger
        locked. Raise `WithdrawnDocumentError` if the owner has withdrawn the article.
        """
        document = _make_document(text, markup, title or "")
        skipped_words: Counter[str] = Counter()
        sites = self._find_sites(document, skipped_words)
        # Keyed by the serialized pair, because another writer may store the same site with another context.
        decisions: dict[bytes, Drafts] = {}
        while True:
            with open_ledger(self.ledger_path, self._key, exclusive_to_key=True) as ledger:
                passages = PassageTable(ledger)
                _check_ledger_state(passages)
                method = SubstitutionMethod(passages, self._settings)
                method.ingest_sites(document, sites)
                pairs = _list_ungated_pairs(passages)
                if pairs.keys() <= decisions.keys():
                    drafts = [decisions[serialized_pair] for serialized_pair in pairs]
                    replacements = _release_article(method, document, sites, drafts)
                    marking = method.summarize_release()
                    return _make_marked_article(document, sites, replacements, marking, skipped_words)
            # The transaction was rolled back and the lock released. The next iteration repeats it.
            drafts = gate_pairs(self._settings, self._key_path, list(pairs.values()))
            decisions.update(zip(pairs, drafts, strict=True))

    def _find_sites(self, document: SourceDocument, skipped_words: Counter[str]) -> list[Site]:
        try:
            with self._finder_lock:
                return self._settings.finder.find_sites(document.text, document.markup, skipped_words)
        except WatershedError as error:
            raise InvalidArticleError(str(error)) from None


def _make_document(text: str, markup: str | None, title: str) -> SourceDocument:
    for name, value in (("text", text), ("title", title)):
        if not isinstance(value, str):
            raise InvalidArticleError(f"`{name}` must be a str, got {type(value).__name__}.")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise InvalidArticleError(
                f"`{name}` has an unpaired surrogate at index {error.start}. Pass valid Unicode."
            ) from None
    if len(title) > MAX_TITLE_CHARACTERS:
        raise InvalidArticleError(
            f"`title` must have at most {MAX_TITLE_CHARACTERS:,} characters, got {len(title):,}."
        )
    label = title or f"untitled-{digest_json(text)[:12]}"
    return SourceDocument(text, detect_markup(text) if markup is None else markup, label)


def _check_ledger_state(passages: PassageTable) -> None:
    path = passages.ledger.path
    if read_seals(passages.ledger):
        raise LedgerStateError(
            f"{path} is sealed, so its coins must wait for a beacon. Use `watershed mark` with --seal, or "
            "mark single articles with a new key and ledger."
        )
    if passages.is_in_review():
        raise LedgerStateError(
            f"{path} has sites in review. Run `watershed mark` with the completed --review file first."
        )


def _list_ungated_pairs(passages: PassageTable) -> dict[bytes, Pair]:
    """Return the selected sites of `passages` that the gate has not seen, by their serialization."""
    batches = iter_ungated_sites(passages, SHARD_SIZE)
    return {pair.SerializeToString(): pair for batch in batches for pair in batch}


def _release_article(
    method: SubstitutionMethod, document: SourceDocument, sites: Sequence[Site], drafts: Sequence[Drafts]
) -> list[Replacement]:
    """Commit `drafts` and the release of the `sites` of `document`, and return its replacements."""
    passages = method.passages
    has_unreleased_sites = bool(drafts) or method.has_unreleased_sites()
    if has_unreleased_sites:
        passages.save_drafts(drafts)
        passages.flip_coins(passages.iter_pending(), method.create_nonce())
    replacements = method.list_site_replacements(document, sites)
    # Text that is already in its released form is not committed, so it adds no document version.
    if has_unreleased_sites or replacements:
        passages.record_release()
    return replacements


def _make_marked_article(
    document: SourceDocument,
    sites: Sequence[Site],
    replacements: Sequence[Replacement],
    marking: Marking,
    skipped_words: Counter[str],
) -> MarkedArticle:
    site_ids = {site.start: site.id for site in sites}
    return MarkedArticle(
        text=apply_replacements(document.text, replacements),
        markup=document.markup,
        edits=[
            Edit(site_ids[start], start, end, document.text[start:end], replacement)
            for start, end, replacement in replacements
        ],
        words=len(document.text.split()),
        candidates=marking.passages,
        pairs=marking.pairs,
        reused=marking.reused,
        skipped=dict(skipped_words.most_common()),
    )
