"""`make fidelity`: compares each scheme with its published implementation, or with theory.

Watershed and a reference each mark continuations of the same prompts, and each is scored by its own detector.
The metric is the excess score: the mean token score minus the null mean. Intervals resample the keys.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from scipy.special import digamma

from benchmarks.results import save_results
from benchmarks.waterfall_client import query_waterfall
from tests.support.inputs import load_key_tokenizer, load_paragraphs, make_keys
from watershed.common.process import tune_process
from watershed.common.tokenizer import Tokens
from watershed.contracts.v1.stages_pb2 import ModelRef, Sampling
from watershed.engine.beam_search import BeamSearchRequest
from watershed.engine.decoder import decode
from watershed.engine.model import get_shared_model
from watershed.engine.requests import SamplingRequest
from watershed.hashing import hash_candidates
from watershed.watermark.detector import Detector, Grams
from watershed.watermark.key import Key

MODEL = "distilbert/distilgpt2"
PROMPT_TOKENS = 12
NEW_TOKENS = 48
TOP_K = 50
TOLERANCE = 0.1
RESAMPLE_COUNT = 10_000

TokenSequences = list[list[int]]


class ExcessScores(NamedTuple):
    """The mean excess token score of Watershed and of the reference, under one key."""

    watershed: float
    reference: float


@cache
def load_reference_network() -> transformers.PreTrainedModel:
    """Load `MODEL` with transformers, with its EOS token disabled."""
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    network.generation_config.eos_token_id = None
    return network


def generate_with_watershed(key: Key, prompts: TokenSequences, seed: int) -> TokenSequences:
    """Return Watershed's continuations of `prompts`, marked with `key` and sampled from `seed`."""
    model = get_shared_model(ModelRef(name=MODEL))
    model.stop_tokens = set()
    beams = key.scheme.beams()
    if beams:
        jobs = [BeamSearchRequest(prompt, NEW_TOKENS, key, beams) for prompt in prompts]
    else:
        first_seed = seed * len(prompts)
        jobs = [
            SamplingRequest(prompt, NEW_TOKENS, [first_seed + index], key)
            for index, prompt in enumerate(prompts)
        ]
    list(decode(model, deque(jobs), Sampling(temperature=1, top_k=TOP_K, top_p=1)))
    return [draft.tokens for job in jobs for draft in job.get_finished_drafts()]


def generate_with_transformers(prompts: TokenSequences, watermarking_config: object) -> torch.Tensor:
    """Return transformers' continuations [prompts, NEW_TOKENS] of `prompts` under `watermarking_config`."""
    input_ids = torch.tensor(prompts)
    output_ids = load_reference_network().generate(
        input_ids,
        attention_mask=torch.ones_like(input_ids),
        watermarking_config=watermarking_config,
        do_sample=True,
        top_k=TOP_K,
        max_new_tokens=NEW_TOKENS,
        pad_token_id=0,
    )
    return output_ids[:, PROMPT_TOKENS:]


def compute_excess_score(key: Key, sequences: TokenSequences) -> float:
    """Return the mean token score of `sequences` under `key`, minus the null mean.

    If the scheme does not mark repeated contexts, only the first occurrence of each context is scored.
    """
    context_width = key.scheme.context_width
    ngrams = Grams.from_tokens(Tokens.pack(sequences), context_width, distinct=False).values
    if key.scheme.skips_repeated_contexts:
        ngrams = ngrams[mask_first_contexts(sequences, context_width).ravel()]
    total = Detector([key]).score_grams(Grams(ngrams, np.array([0, len(ngrams)]))).totals.item()
    return total / len(ngrams) - key.scheme.null().mean


def mask_first_contexts(sequences: TokenSequences, context_width: int) -> np.ndarray:
    """Return a mask [sequences, tokens - `context_width`] of each context's first use in a sequence."""
    masks = []
    for tokens in sequences:
        contexts = [tokens[start : start + context_width] for start in range(len(tokens) - context_width)]
        masks.append([contexts.index(context) == index for index, context in enumerate(contexts)])
    return np.array(masks)


@torch.inference_mode()
def compute_next_token_distributions(
    prompts: TokenSequences, continuations: TokenSequences
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unmarked top-k token IDs and probabilities at each position of `continuations`.

    Both arrays have shape [prompts, NEW_TOKENS, TOP_K], and are computed by transformers.
    """
    sequences = [prompt + tokens[:-1] for prompt, tokens in zip(prompts, continuations, strict=True)]
    logits = load_reference_network()(torch.tensor(sequences)).logits
    top_k = logits[:, PROMPT_TOKENS - 1 :].topk(TOP_K)
    return top_k.indices.numpy(), top_k.values.double().softmax(-1).numpy()


def run_kgw_trial(key: Key, prompts: TokenSequences, seed: int) -> ExcessScores:
    """Compare KGW under `key` with transformers' implementation, on `prompts`."""
    scheme = key.scheme
    config = transformers.WatermarkingConfig(
        greenlist_ratio=scheme.gamma, bias=scheme.delta, hashing_key=15485863 + seed
    )
    detector = transformers.WatermarkDetector(load_reference_network().config, "cpu", config)
    detector.bos_token_id = -1
    green_fractions = detector(generate_with_transformers(prompts, config), return_dict=True).green_fraction
    watershed_score = compute_excess_score(key, generate_with_watershed(key, prompts, seed))
    return ExcessScores(watershed_score, green_fractions.mean() - scheme.gamma)


def run_synthid_trial(key: Key, prompts: TokenSequences, seed: int) -> ExcessScores:
    """Compare SynthID under `key` with transformers' implementation, on `prompts`."""
    context_width = key.scheme.context_width
    layer_keys = np.random.default_rng(seed).integers(1 << 30, size=key.scheme.layers).tolist()
    config = transformers.SynthIDTextWatermarkingConfig(ngram_len=context_width + 1, keys=layer_keys)
    continuations = generate_with_transformers(prompts, config)
    processor = config.construct_processor(load_reference_network().config.vocab_size, "cpu")
    g_sums = processor.compute_g_values(continuations).sum(-1).numpy()
    g_sums = g_sums[mask_first_contexts(continuations.tolist(), context_width)]
    watershed_score = compute_excess_score(key, generate_with_watershed(key, prompts, seed))
    return ExcessScores(watershed_score, g_sums.mean() - len(layer_keys) / 2)


def run_waterfall_trial(key: Key, prompts: TokenSequences, seed: int) -> ExcessScores:
    """Compare Waterfall under `key` with the waterfall package, on `prompts`."""
    beams = key.scheme.beams()
    generation_options = {"max_new_tokens": NEW_TOKENS, "top_k": TOP_K, "do_sample": not beams}
    if beams:
        beam_count = beams.groups * beams.per_group
        generation_options |= {
            "num_beams": beam_count,
            "num_return_sequences": beam_count,
            "num_beam_groups": beams.groups,
            "diversity_penalty": beams.diversity_penalty,
        }
    watermark_options = {"kappa": key.scheme.kappa, "k_p": key.scheme.payload}
    reference_score = query_waterfall(MODEL, seed, prompts, watermark_options, generation_options)
    watershed_score = compute_excess_score(key, generate_with_watershed(key, prompts, seed))
    return ExcessScores(watershed_score, reference_score)


def run_unigram_trial(key: Key, prompts: TokenSequences, seed: int) -> ExcessScores:
    """Compare Unigram under `key` with theory, on `prompts`.

    With green probability mass G, a token is green with probability G e^delta / (G e^delta + 1 - G).
    """
    continuations = generate_with_watershed(key, prompts, seed)
    candidates, probs = compute_next_token_distributions(prompts, continuations)
    candidates = candidates.reshape(-1, TOP_K)
    probs = probs.reshape(-1, TOP_K)
    key_words = np.tile(key.siphash_key, (len(probs), 1))
    empty_contexts = np.empty((len(probs), 0), np.int64)
    is_green = hash_candidates(key_words, empty_contexts, candidates) / 2.0**64 < key.scheme.gamma
    green_mass = (probs * is_green).sum(-1)
    boosted_mass = green_mass * np.exp(key.scheme.delta)
    expected_score = (boosted_mass / (boosted_mass + 1 - green_mass)).mean() - key.scheme.gamma
    return ExcessScores(compute_excess_score(key, continuations), expected_score)


def run_gumbel_trial(key: Key, prompts: TokenSequences, seed: int) -> ExcessScores:
    """Compare Gumbel sampling under `key` with theory, on `prompts`.

    A token of probability p has u ~ Beta(1/p, 1), so its mean score is the harmonic number of 1/p.
    """
    continuations = generate_with_watershed(key, prompts, seed)
    context_width = key.scheme.context_width
    _, probs = compute_next_token_distributions(prompts, continuations)
    probs = probs[:, context_width:][mask_first_contexts(continuations, context_width)]
    harmonic_numbers = digamma(1 / probs + 1) + np.euler_gamma
    expected_score = (probs * harmonic_numbers).sum(-1).mean() - 1
    return ExcessScores(compute_excess_score(key, continuations), expected_score)


@dataclass(frozen=True)
class Comparison:
    """One configuration of a scheme, its reference, and the sample size."""

    name: str
    scheme: str
    reference: str
    run_trial: Callable[[Key, TokenSequences, int], ExcessScores]
    key_count: int
    prompts_per_key: int = 8
    scheme_params: dict[str, Any] = field(default_factory=dict)


COMPARISONS = (
    Comparison("kgw", "kgw", "transformers", run_kgw_trial, key_count=48),
    Comparison("synthid", "synthid", "transformers", run_synthid_trial, key_count=24),
    Comparison(
        "waterfall, sampled",
        "waterfall",
        "waterfall",
        run_waterfall_trial,
        key_count=48,
        scheme_params={"beam_groups": 0},
    ),
    Comparison(
        "waterfall, beams", "waterfall", "waterfall", run_waterfall_trial, key_count=96, prompts_per_key=1
    ),
    Comparison("unigram", "unigram", "theory", run_unigram_trial, key_count=32),
    Comparison("gumbel", "gumbel", "theory", run_gumbel_trial, key_count=32),
)


def run_trials(comparison: Comparison) -> Iterator[ExcessScores]:
    """Yield one trial for each key of `comparison`. Each key has different prompts."""
    keys = make_keys(
        comparison.key_count, comparison.scheme, load_key_tokenizer(MODEL), **comparison.scheme_params
    )
    prompt_count = comparison.prompts_per_key
    for seed, key in enumerate(keys):
        tokens = key.tokenizer.encode(
            load_paragraphs(30, 200)[seed * prompt_count : (seed + 1) * prompt_count]
        )
        prompts = [tokens.ids[start : start + PROMPT_TOKENS].tolist() for start in tokens.offsets[:-1]]
        torch.manual_seed(seed)
        yield comparison.run_trial(key, prompts, seed)


def run_comparison(comparison: Comparison) -> dict[str, Any]:
    """Print and return the mean excess scores of `comparison`, and the 95% interval of their ratio."""
    scores = np.array(list(run_trials(comparison)))
    resamples = np.random.default_rng(0).integers(len(scores), size=(RESAMPLE_COUNT, len(scores)))
    resampled_means = scores[resamples].mean(axis=1)
    low, high = np.quantile(resampled_means[:, 0] / resampled_means[:, 1], [0.025, 0.975])
    watershed_mean, reference_mean = scores.mean(axis=0)
    print(
        f"{comparison.name:20} {watershed_mean:.3f} against {reference_mean:.3f} ({comparison.reference}): "
        f"{low:.3f} to {high:.3f}",
        flush=True,
    )
    return {
        "name": comparison.name,
        "ours": watershed_mean,
        comparison.reference: reference_mean,
        "ratio": watershed_mean / reference_mean,
        "low": low,
        "high": high,
    }


def main(schemes: list[str]) -> int:
    """Compare `schemes`, or all if it is empty. Return 1 if an interval is not within `TOLERANCE` of 1."""
    rows = [
        run_comparison(comparison)
        for comparison in COMPARISONS
        if not schemes or comparison.scheme in schemes
    ]
    save_results("fidelity", rows)
    has_mismatch = any(row["low"] < 1 - TOLERANCE or row["high"] > 1 + TOLERANCE for row in rows)
    return 1 if has_mismatch else 0


if __name__ == "__main__":
    tune_process()
    sys.exit(main(sys.argv[1:]))
