"""`make bench-sites`: the density of sites, and a blind sample of edits to label for fidelity.

The texts were not used to write the lexicon. The first run writes runs/sites/sample.csv, in which each row
has the two versions of a sentence in random order. Fill in `label`, and run it again for the rates.
For a new sample, rename runs/sites to runs/sites-N. The sentences of those samples are not drawn again.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from random import Random

from benchmarks.results import save_results
from tests.support.inputs import load_paragraphs
from watershed.common import hub
from watershed.common.process import tune_process
from watershed.contracts.v1.tables_pb2 import Pair
from watershed.corpus.archives import read_rows
from watershed.engine.model import get_shared_model
from watershed.schemes.substitution import Substitution
from watershed.substitution.language import is_in_language
from watershed.substitution.sites import Site, SiteFinder
from watershed_services.watermarker.site_gate import gate_sites

SAMPLE_PATH = Path("runs/sites/sample.csv")
LABELS = ("fit", "reads badly", "shifts the meaning", "changes a fact")
_HELD_OUT_HOSTS = ("aljazeera.com", "huffingtonpost.com", "rte.ie")
_EDIT_COUNTS = {"news": 300, "speeches": 100, "technical": 100}
_MAX_DOCUMENT_COUNTS = {"news": 400, "speeches": 1500, "technical": 1000}
_GATE_BATCH_SIZE = 25
_SEED = 3


def _load_documents(genre: str) -> list[str]:
    if genre == "speeches":
        return load_paragraphs(25, 600)
    if genre == "technical":
        # The README files of the installed packages.
        return sorted(package.metadata.json.get("description", "") for package in metadata.distributions())
    rows = read_rows(Path("data/NewsArticles.csv"), ["text", "article_source_link"])
    return [
        row.get_text("text")
        for row in rows
        if any(host in row.get_text("article_source_link") for host in _HELD_OUT_HOSTS)
    ]


def _iter_gate_decisions(sites: list[Site]) -> Iterator[tuple[Site, bool]]:
    model = get_shared_model(hub.pin_model(hub.DEFAULT_GATE_MODEL, Path()))
    for start in range(0, len(sites), _GATE_BATCH_SIZE):
        batch = sites[start : start + _GATE_BATCH_SIZE]
        pairs = [Pair(first=site.twins[0], second=site.twins[1]) for site in batch]
        for site, row in zip(
            batch, gate_sites(model, pairs, Substitution().max_logprob_difference), strict=True
        ):
            yield site, bool(row.rewrites)


def _read_earlier_sentences() -> set[str]:
    """Return both versions of each sentence in the samples under runs/sites-*."""
    columns = ["first", "second"]
    paths = Path("runs").glob(f"sites-*/{SAMPLE_PATH.name}")
    return {row.get_text(column) for path in paths for row in read_rows(path, columns) for column in columns}


def _make_sentence(site: Site, variant: str) -> str:
    return site.sentence_before + variant + site.sentence_after


def _sample_genre(genre: str, rng: Random) -> tuple[list[Site], dict[str, float]]:
    """Return random new sites of `genre` that pass the gate, and the genre's density for 1,000 words."""
    documents = _load_documents(genre)
    documents = rng.sample(documents, min(len(documents), _MAX_DOCUMENT_COUNTS[genre]))
    finder = SiteFinder(Substitution(), is_in_language=is_in_language)
    candidates = list(
        {
            site.id: site
            for text in documents
            for site in finder.find_sites(text, "markdown" if genre == "technical" else "text")
        }.values()
    )
    rng.shuffle(candidates)
    earlier_sentences = _read_earlier_sentences()
    new_sites = [
        site
        for site in candidates
        if _make_sentence(site, site.variants[site.variant_index]) not in earlier_sentences
    ]
    accepted_sites = []
    gated_count = 0
    for site, is_accepted in _iter_gate_decisions(new_sites):
        gated_count += 1
        if is_accepted:
            accepted_sites.append(site)
        if len(accepted_sites) == _EDIT_COUNTS[genre]:
            break
    word_count = sum(len(text.split()) for text in documents)
    candidate_density = 1000 * len(candidates) / word_count
    pair_density = candidate_density * len(accepted_sites) / gated_count
    return accepted_sites, {"words": word_count, "candidates": candidate_density, "pairs": pair_density}


def _write_sample() -> None:
    rng = Random(_SEED)
    rows = []
    densities = {}
    for genre in _EDIT_COUNTS:
        sites, densities[genre] = _sample_genre(genre, rng)
        print(genre, densities[genre], flush=True)
        for site in sites:
            versions = [_make_sentence(site, variant) for variant in rng.sample(site.variants, 2)]
            rows.append([genre, *versions, ""])
    rng.shuffle(rows)
    save_results("sites", densities)
    with SAMPLE_PATH.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["genre", "first", "second", "label"], *rows])
    print(f"Label each row of {SAMPLE_PATH} as one of: {', '.join(LABELS)}.")


def _print_rates() -> None:
    rows = [
        (row.get_text("genre"), row.get_text("label")) for row in read_rows(SAMPLE_PATH, ["genre", "label"])
    ]
    for genre in (*_EDIT_COUNTS, "all"):
        counts = Counter(label or "unlabelled" for row_genre, label in rows if genre in (row_genre, "all"))
        print(f"{genre}: " + ", ".join(f"{count} {label}" for label, count in counts.most_common()))


if __name__ == "__main__":
    tune_process()
    if SAMPLE_PATH.exists():
        _print_rates()
    else:
        _write_sample()
