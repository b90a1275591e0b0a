"""Calibration of the key and twin tests on text that is fixed before the keys and coins are drawn."""

from collections.abc import Iterator, Sequence
from itertools import product
from random import Random

import numpy as np

from benchmarks.calibration.cells import Cell, count_rejections
from tests.support.inputs import SCHEMES, load_paragraphs, make_keys
from watershed.attack import Tools
from watershed.common.tokenizer import KeyTokenizer
from watershed.contracts.v1.tables_pb2 import LedgerEntry, PairLogprobs, Response
from watershed.jit import Floats
from watershed.statistics.sign_flip import SignFlip
from watershed.watermark.cloze import find_pair_gaps
from watershed.watermark.detector import Detector, Grams
from watershed.watermark.key import Key
from watershed_services.attacker.token_drop import TokenDrop
from watershed_services.owner_partitioner.sources import compute_normalized_passage_id
from watershed_services.scorer.twin_tests import (
    compute_word_differences,
    regress_out_reference,
    select_owner_pairs,
    subtract_logprobs,
)

TEXT_KINDS = ("real", "templated", "100 copies")
TOKEN_COUNTS = (20, 200, 2000)
# The scheme and the scheme parameters of each variant.
VARIANTS = {name: (name, {}) for name in SCHEMES} | {"weighted synthid": ("synthid", {"weighted": True})}
_PAIR_COUNT = 100
_NONCE = "calibration"
_TEMPLATE = "Order {} has shipped. It will arrive in {} days. Thank you for shopping with us."


def _make_text(kind: str, token_count: int, tokenizer: KeyTokenizer, seed: int) -> str:
    rng = Random(seed)
    if kind == "templated":
        line_count = token_count // 8 + 2
        lines = [_TEMPLATE.format(rng.randrange(10_000), rng.randrange(2, 9)) for _ in range(line_count)]
    else:
        lines = rng.sample(load_paragraphs(50, 200), token_count // 25 + 1)
    return tokenizer.take_prefix("\n".join(lines), token_count)


def measure_key_test(variant: str, key_count: int, tokenizer: KeyTokenizer) -> Iterator[Cell]:
    """Yield the key test's cells for each kind and length of text, over `key_count` keys of `variant`."""
    scheme, scheme_params = VARIANTS[variant]
    detector = Detector(make_keys(key_count, scheme, tokenizer, **scheme_params))
    for seed, (kind, token_count) in enumerate(product(TEXT_KINDS, TOKEN_COUNTS)):
        copy_count = 100 if kind == "100 copies" else 1
        texts = [_make_text(kind, token_count, tokenizer, seed)] * copy_count
        ngrams = Grams.from_tokens(tokenizer.encode(texts), detector.scheme.context_width).pool_texts(
            range(len(texts))
        )
        p_values = np.exp(detector.score_grams(ngrams).log_p())
        yield from count_rejections(f"{variant}, {kind}, {token_count} tokens", p_values)


def _make_ledger(originals: list[str], key: Key, coins: np.ndarray) -> list[LedgerEntry]:
    """Return a ledger entry for each of `originals`, whose twins are made by dropping tokens.

    An entry's ID is the index of the first copy of its passage, and is also its index in `coins`.
    """
    passage_ids = [compute_normalized_passage_id(text) for text in originals]
    first_copy_indices = [passage_ids.index(identifier) for identifier in passage_ids]
    attack = TokenDrop(rate=0.3)
    even_drafts = attack.apply(originals, [2 * index for index in first_copy_indices], Tools())
    odd_drafts = attack.apply(originals, [2 * index + 1 for index in first_copy_indices], Tools())
    return [
        LedgerEntry(
            id=str(index),
            owner=key.owner,
            first=min(twins),
            second=max(twins),
            first_published=coins[index].item(),
            nonce=_NONCE,
            key_fingerprint=key.fingerprint,
        )
        for index, *twins in zip(first_copy_indices, even_drafts, odd_drafts, strict=True)
    ]


def _compute_unigram_logprobs(
    pairs: Sequence[LedgerEntry], originals: list[str], tokenizer: KeyTokenizer
) -> dict[tuple[str, str], PairLogprobs]:
    """Score `pairs` with an add-one unigram model of `originals`, and return the rows by (owner, ID)."""
    twin_tokens = tokenizer.encode([text for pair in pairs for text in (pair.first, pair.second)])
    token_counts = np.bincount(tokenizer.encode(originals).ids, minlength=twin_tokens.ids.max() + 1) + 1
    vocabulary_logprobs = np.log(token_counts / token_counts.sum())
    twin_logprobs = np.split(vocabulary_logprobs[twin_tokens.ids], twin_tokens.offsets[1:-1])
    return {
        (pair.owner, pair.id): PairLogprobs(owner=pair.owner, id=pair.id, first=first, second=second)
        for pair, first, second in zip(pairs, twin_logprobs[::2], twin_logprobs[1::2], strict=True)
    }


def _compute_pair_differences(
    pairs: Sequence[LedgerEntry], originals: list[str], tokenizer: KeyTokenizer
) -> dict[str, Floats]:
    """Return each twin test's differences [pairs] for a non-member model that has memorised `originals`."""
    logprobs = _compute_unigram_logprobs(pairs, originals, tokenizer)
    gaps = list(find_pair_gaps(pairs, list(logprobs.values()), tokenizer))
    responses = []
    for pair, (first_gaps, second_gaps) in zip(pairs, gaps, strict=True):
        original_words = originals[int(pair.id)].split()
        for gap in first_gaps + second_gaps:
            # The model answers with the word at the same index in the original.
            word = original_words[len(gap.prompt.split())]
            responses.append(Response(id=pair.id, prompt=gap.prompt, text=word))
    word_differences = compute_word_differences(pairs, gaps, responses, use_top_tokens=False)
    return {
        "twin_text": regress_out_reference(word_differences.observed, word_differences.expected),
        "twin_logprob": subtract_logprobs(pairs, logprobs),
    }


def measure_twin_tests(key_count: int, tokenizer: KeyTokenizer) -> Iterator[Cell]:
    """Yield the twin tests' cells for each kind and length of text, over the coins of `key_count` keys."""
    keys = make_keys(key_count, "kgw", tokenizer)
    coins = np.array(
        [[key.publishes_first(_NONCE, str(index)) for index in range(_PAIR_COUNT)] for key in keys]
    )
    for kind, token_count in product(TEXT_KINDS, TOKEN_COUNTS):
        seeds = [0] * _PAIR_COUNT if kind == "100 copies" else range(_PAIR_COUNT)
        originals = [_make_text(kind, token_count, tokenizer, seed) for seed in seeds]
        pairs = select_owner_pairs(_make_ledger(originals, keys[0], coins[0]), keys[0])
        pair_coins = coins[:, [int(pair.id) for pair in pairs]]
        for test_name, differences in _compute_pair_differences(pairs, originals, tokenizer).items():
            null = SignFlip(differences)
            log_p_values = [null.compute_log_p_and_z(key_coins)[0] for key_coins in pair_coins]
            yield from count_rejections(f"{test_name}, {kind}, {token_count} tokens", np.exp(log_p_values))
