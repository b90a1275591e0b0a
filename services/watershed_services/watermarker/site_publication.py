"""Marks a benchmark's passages under the substitution scheme: finds sites, gates them and flips the coins."""

from collections.abc import Callable, Container, Mapping, Sequence

from watershed.contracts.v1.tables_pb2 import LedgerEntry, Marking, Pair, Passage
from watershed.engine.model import LanguageModel
from watershed.schemes.substitution import Substitution
from watershed.substitution.language import is_in_language
from watershed.substitution.sites import Site, SiteFinder, apply_variants
from watershed.watermark.key import UNSEALED_SITE_NONCE, Key
from watershed_services.watermarker.publication import Publication
from watershed_services.watermarker.selection import Embed
from watershed_services.watermarker.site_gate import REJECTION_REASON, gate_sites

_Twins = tuple[str, str]


def mark_sites(
    passages: Sequence[Passage],
    keys: Mapping[str, Key],
    model: LanguageModel,
    embed: Embed,
    report_progress: Callable[[float], None],
) -> Publication:
    """Mark `passages` under their owners' `keys`. `model` gates the sites, and `embed` measures similarity.

    The gate decides on each copy of a site in its own context. The accepted copies share one coin, and the
    last one supplies the pair. Readers of several shards also keep the last pair with each id, so the result
    does not depend on the shard boundaries.
    """
    scheme = next(iter(keys.values())).scheme
    assert isinstance(scheme, Substitution)
    finder = SiteFinder(scheme, is_in_language=is_in_language)
    sites_by_passage = [finder.find_sites(passage.text, "text") for passage in passages]
    candidates = list(dict.fromkeys(site.twins for sites in sites_by_passage for site in sites))
    accepted_twins = _select_accepted_twins(candidates, model, scheme, report_progress)

    release = []
    markings = []
    entries: dict[tuple[str, str], LedgerEntry] = {}
    for passage, sites in zip(passages, sites_by_passage, strict=True):
        choices = []
        for site in sites:
            if site.twins in accepted_twins:
                entry = _flip_coin(site, keys[passage.owner])
                entries[entry.owner, entry.id] = entry
                choices.append((site, 0 if entry.first_published else 1))
        text = apply_variants(passage.text, "text", choices)
        release.append(Passage(id=passage.id, owner=passage.owner, text=text))
        markings.append(
            Marking(
                id=passage.id,
                owner=passage.owner,
                rewrites_kept=2 if choices else 0,
                similarity=1,
                rejections=[REJECTION_REASON] * (len(sites) - len(choices)),
                site_ids=[site.id for site, _ in choices],
            )
        )
    _set_similarities(markings, passages, release, embed)
    ledger = list(entries.values())
    pairs = [Pair(id=entry.id, owner=entry.owner, first=entry.first, second=entry.second) for entry in ledger]
    return Publication(release, pairs, ledger, markings)


def _select_accepted_twins(
    candidates: Sequence[_Twins],
    model: LanguageModel,
    scheme: Substitution,
    report_progress: Callable[[float], None],
) -> Container[_Twins]:
    """Return the `candidates` that pass the gate of `scheme` under `model`."""
    pairs = [Pair(first=first, second=second) for first, second in candidates]
    accepted_twins = set()
    for index, row in enumerate(gate_sites(model, pairs, scheme.max_logprob_difference)):
        if row.rewrites:
            accepted_twins.add(candidates[index])
        report_progress((index + 1) / len(candidates))
    return accepted_twins


def _flip_coin(site: Site, key: Key) -> LedgerEntry:
    first, second = site.twins
    return LedgerEntry(
        id=site.id,
        owner=key.owner,
        first=first,
        second=second,
        first_published=key.publishes_first(UNSEALED_SITE_NONCE, site.id),
        nonce=UNSEALED_SITE_NONCE,
        key_fingerprint=key.fingerprint,
    )


def _set_similarities(
    markings: Sequence[Marking], originals: Sequence[Passage], release: Sequence[Passage], embed: Embed
) -> None:
    """Set the similarity in `markings` of each passage of `release` that differs from its original."""
    indices = [index for index, original in enumerate(originals) if original.text != release[index].text]
    if not indices:
        return
    original_vectors = embed([originals[index].text for index in indices])
    release_vectors = embed([release[index].text for index in indices])
    for index, similarity in zip(indices, (original_vectors * release_vectors).sum(axis=1), strict=True):
        markings[index].similarity = similarity
