"""Measures the substitution scheme's evidence for each pair and word, and what attacks leave of it.

An owner has too few sites for a power curve of its own, so each test pools the pairs of all owners, and the
queries for 90% power are projected from the pooled z. Every step is cached, so a run can be resumed.
"""

import argparse
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri_exp
from scipy.stats import norm

from benchmarks.power.cache import CACHE_DIRECTORY
from benchmarks.power.conditions import CONDITIONS, Condition, attack_passages
from benchmarks.power.corpora import Corpus, load_substitution_corpus
from benchmarks.power.curves import ALPHA, TARGET_POWER
from benchmarks.power.release import read_marked_table
from benchmarks.power.report import Result, format_markdown_table
from benchmarks.power.responses import Suspect, compute_reference_logprobs
from watershed.auditing import power
from watershed.common.parquet import Row
from watershed.common.process import tune_process
from watershed.contracts.v1.tables_pb2 import LedgerEntry, Passage
from watershed.statistics.sign_flip import SignFlip
from watershed.substitution.sites import SiteFinder
from watershed.watermark.cloze import Gap, find_pair_gaps
from watershed.watermark.site_detector import observe_variants, pool_variants, score_variants
from watershed_services.scorer.twin_tests import (
    Differences,
    compute_logprob_differences,
    compute_word_differences,
    regress_out_reference,
)

_METHOD = "substitution"
_NEEDS_PATH = Path(power.__file__).with_name("needs.json")
# The conditions whose effect sizes are written to needs.json.
_NEEDS_CONDITIONS = ("one epoch", "one epoch at 1%")
_ATTACK_BY_CONDITION = {"normalized": "normalize", "paraphrased": "paraphrase"}
_QUERIES_PER_PAIR = {"logprobs": 2, "top_logprobs": 1, "text": 1}
# The standard error of z is about 1, so a lower z gives no usable effect size.
_MIN_Z = 2
_MAX_WORDS = 140_000
# The shares of the sites that are kept after ranking them by the reference's probability.
_RANKED_SHARES = (0.1, 0.25, 0.5, 1)


class SiteSuspect(Suspect):
    """A suspect that is trained on the whole release of a substitution corpus, and queried at every site."""

    def _select_released_rows(self, rows: Iterable[Row], max_per_owner: int | None = None) -> list[Row]:
        # The id of a pair is that of a site, and an owner's passages may span two shards.
        distinct_rows = {(row.owner, row.id): row for row in rows}
        return self._select_member_rows(distinct_rows.values(), max_per_owner)

    @cached_property
    def gaps(self) -> list[tuple[list[Gap], list[Gap]]]:
        """The gaps of both twins of each pair in `ledger`."""
        reference_rows = compute_reference_logprobs(self.corpus)
        return list(
            find_pair_gaps(self.ledger, reference_rows, self.corpus.keys[0].tokenizer, are_sites=True)
        )

    def compute_pooled_z(self, access: str, mask: NDArray[np.bool_] | None = None) -> float:
        """Return the z of the twin test at `access`, over the pairs of `ledger` in `mask`, or all."""
        if mask is None:
            mask = np.ones(len(self.ledger), bool)
        coins = np.array([entry.first_published for entry in self.ledger])
        differences = self.differences_by_access[access].select_pairs(mask)
        null = SignFlip(regress_out_reference(differences.observed, differences.expected))
        log_p, z = null.compute_log_p_and_z(coins[mask])
        # If all pairs tie, p is 1, whose normal quantile would read as strong negative evidence.
        return float(-ndtri_exp(log_p) if log_p < math.log(0.5) else z)

    @cached_property
    def differences_by_access(self) -> dict[str, Differences]:
        """The differences of the pairs in `ledger` at each access level."""
        reference = {(row.owner, row.id): row for row in compute_reference_logprobs(self.corpus)}
        logprobs = {(row.owner, row.id): row for row in self.pair_logprobs}
        responses = self.cloze_responses
        return {
            "logprobs": compute_logprob_differences(self.ledger, logprobs, reference, are_sites=True),
            "top_logprobs": compute_word_differences(self.ledger, self.gaps, responses, use_top_tokens=True),
            "text": compute_word_differences(self.ledger, self.gaps, responses, use_top_tokens=False),
        }


def make_condition(corpus: Corpus, name: str) -> Condition:
    """Return the condition `name`, with training on all of `corpus`. An attack's condition has one epoch."""
    attack = _ATTACK_BY_CONDITION.get(name)
    training = CONDITIONS["one epoch" if attack else name].training
    if attack:
        training = replace(training, name=name, attack=attack)
    return Condition(replace(training, passages_per_owner=len(corpus.train)))


def make_suspect(corpus: Corpus, name: str) -> SiteSuspect:
    """Return the suspect of all owners of `corpus` in the condition `name`."""
    return SiteSuspect(corpus, make_condition(corpus, name), [key.owner for key in corpus.keys])


def measure_ranked_sites(suspect: SiteSuspect, name: str) -> Iterator[Result]:
    """Yield the pooled twin test of `suspect`, in the condition `name`, on each share of the best sites.

    Sites are ranked by the reference's total probability of both variants, which is independent of the coins.
    """
    probabilities = np.array([first.probability + second.probability for [first], [second] in suspect.gaps])
    ranks = np.argsort(np.argsort(-probabilities, kind="stable"))
    for access, share in product(_QUERIES_PER_PAIR, _RANKED_SHARES):
        mask = ranks < share * len(ranks)
        query_count = _QUERIES_PER_PAIR[access] * int(mask.sum())
        z = suspect.compute_pooled_z(access, mask)
        yield {
            "training": name,
            "access": access,
            "share": share,
            "min_probability": float(probabilities[mask].min()),
            "queries": query_count,
            "z": z,
            "z_squared_per_query": max(z, 0) ** 2 / query_count,
        }


def measure_condition(suspect: SiteSuspect, name: str) -> Iterator[Result]:
    """Yield the pooled twin test at each access level, for `suspect` in the condition `name`."""
    pair_count = len(suspect.ledger)
    required_z = norm.isf(ALPHA) + norm.ppf(TARGET_POWER)
    for access, queries_per_pair in _QUERIES_PER_PAIR.items():
        z = suspect.compute_pooled_z(access)
        query_count = queries_per_pair * pair_count
        yield {
            "training": name,
            "access": access,
            "z": z,
            "z_squared_per_pair": max(z, 0) ** 2 / pair_count,
            "z_squared_per_word": max(z, 0) ** 2 / count_words(suspect.corpus),
            "required_queries": math.ceil(query_count * (required_z / z) ** 2) if z >= _MIN_Z else None,
        }


def count_words(corpus: Corpus) -> int:
    """Return the number of words in the original passages that `corpus` releases."""
    return sum(len(passage.text.split()) for passage in corpus.train)


def measure_texts(corpus: Corpus, name: str, passages: Sequence[Passage]) -> Result:
    """Return the pooled key test of `corpus` on `passages`, which are the text set `name`."""
    finder = SiteFinder(corpus.keys[0].scheme)
    pair_ids = {(entry.owner, entry.id) for entry in read_marked_table(corpus, "ledger", LedgerEntry)}
    site_count = 0
    agreement_count = 0
    remaining_pair_count = 0
    for key in corpus.keys:
        texts = [passage.text for passage in passages if passage.owner == key.owner]
        variants = pool_variants(observe_variants(finder, text) for text in texts)
        site_count += len(variants)
        agreement_count += int(score_variants([key], [variants]).totals.item())
        remaining_pair_count += sum((key.owner, site_id) in pair_ids for site_id in variants)
    return {
        "texts": name,
        "passages": len(passages),
        "sites": site_count,
        "pairs": remaining_pair_count,
        "agreements": agreement_count,
        "z": (2 * agreement_count - site_count) / math.sqrt(max(site_count, 1)),
    }


def update_needs(results: Sequence[Result], path: Path) -> None:
    """Replace the substitution rows in the file `path` for the conditions that `results` measured."""
    results = [result for result in results if result["training"] in _NEEDS_CONDITIONS]
    replaced_keys = {(_METHOD, result["training"]) for result in results}
    existing_rows = json.loads(path.read_bytes()) if path.exists() else []
    rows = [row for row in existing_rows if (row["method"], row["training"]) not in replaced_keys]
    rows += [
        {
            "method": _METHOD,
            "training": result["training"],
            "access": result["access"],
            "z_squared": float(f"{result['z_squared_per_pair']:.3g}"),
            "queries": _QUERIES_PER_PAIR[result["access"]],
        }
        for result in results
        if result["z"] >= _MIN_Z
    ]
    path.write_text(json.dumps(rows, indent=1) + "\n")


def format_report(corpus: Corpus, text_results: Sequence[Result], model_results: Sequence[Result]) -> str:
    """Return `text_results` and `model_results` for `corpus` as Markdown. The first text is the release."""
    text_table = format_markdown_table(
        ("Texts", "Passages", "Sites", "Of which pairs", "Sites that agree with the coin", "z"),
        [
            [
                row["texts"],
                *(f"{row[name]:,}" for name in ("passages", "sites", "pairs", "agreements")),
                f"{row['z']:.1f}",
            ]
            for row in text_results
        ],
    )
    model_table = format_markdown_table(
        ("Condition", "Access", "z", "z² per pair", "z² per 1,000 words", "Projected queries for 90% power"),
        [
            [
                row["training"],
                row["access"],
                f"{row['z']:.1f}",
                f"{row['z_squared_per_pair']:.3f}",
                f"{1000 * row['z_squared_per_word']:.2f}",
                f"{row['required_queries']:,}" if row["required_queries"] else f"z is below {_MIN_Z}",
            ]
            for row in model_results
        ],
    )
    heading = f"{count_words(corpus):,} words gave {text_results[0]['pairs']:,} pairs."
    return f"{heading} The standard error of each z is about 1.\n\n{text_table}\n{model_table}"


def format_ranked_sites(results: Sequence[Result]) -> str:
    """Return the `results` of `measure_ranked_sites` as a Markdown table."""
    return format_markdown_table(
        ("Condition", "Access", "Best-ranked sites", "Minimum probability", "Queries", "z", "z² per query"),
        [
            [
                row["training"],
                row["access"],
                f"{row['share']:.0%}",
                f"{row['min_probability']:.2g}",
                f"{row['queries']:,}",
                f"{row['z']:.1f}",
                f"{row['z_squared_per_query']:.3f}",
            ]
            for row in results
        ],
    )


def parse_word_count(text: str) -> int:
    """Return the value `text` of the option --words, after checking its range."""
    word_count = int(text)
    if not 0 < word_count <= _MAX_WORDS:
        raise argparse.ArgumentTypeError(f"must be from 1 to {_MAX_WORDS:,}, got {word_count:,}.")
    return word_count


def main() -> None:
    """Mark the corpus, measure the selected conditions and attacks, and write the report and needs.json."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--words", type=parse_word_count, default=70_000, help="the approximate size of the marked corpus"
    )
    parser.add_argument(
        "--conditions",
        choices=[*_NEEDS_CONDITIONS, *_ATTACK_BY_CONDITION],
        nargs="*",
        default=[*_NEEDS_CONDITIONS, *_ATTACK_BY_CONDITION],
        help="the suspects to train",
    )
    attack_names = list(_ATTACK_BY_CONDITION.values())
    parser.add_argument(
        "--attacks", choices=attack_names, nargs="*", default=attack_names, help="the attacks on the release"
    )
    parser.add_argument("--needs", type=Path, default=_NEEDS_PATH, help="the needs.json file to update")
    args = parser.parse_args()

    corpus = load_substitution_corpus(args.words)
    release = read_marked_table(corpus, "release", Passage)
    model_results = []
    ranked_results = []
    for name in args.conditions:
        suspect = make_suspect(corpus, name)
        model_results += measure_condition(suspect, name)
        ranked_results += measure_ranked_sites(suspect, name)
    update_needs(model_results, args.needs)
    text_sets = {"release": release, "original": corpus.train}
    text_sets |= {name: attack_passages(corpus, name, release) for name in args.attacks}
    text_results = [measure_texts(corpus, name, passages) for name, passages in text_sets.items()]

    output_directory = CACHE_DIRECTORY / corpus.name
    results = {
        "words": count_words(corpus),
        "texts": text_results,
        "models": model_results,
        "ranked_sites": ranked_results,
    }
    (output_directory / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    report = f"{format_report(corpus, text_results, model_results)}\n{format_ranked_sites(ranked_results)}"
    (output_directory / "table.md").write_text(report)
    print(report)
    print(f"Results: {output_directory}")


if __name__ == "__main__":
    tune_process()
    main()
