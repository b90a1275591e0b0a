"""Builds an audit's prompts. This stage has no access to keys or coins, so no prompt can depend on them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from watershed.common.tokenizer import KeyTokenizer
from watershed.contracts.v1.tables_pb2 import Pair, PairLogprobs, Passage, Prompt
from watershed.watermark.cloze import find_pair_gaps, select_gap_prompts


def make_prompts(
    originals: Iterable[Passage], tokenizer: KeyTokenizer, token_count: int, held_out: bool
) -> list[Prompt]:
    """Return a prompt for each of `originals`: its first `token_count` tokens under `tokenizer`.

    `held_out` is copied to each prompt.
    """
    return [
        Prompt(
            id=passage.id,
            owner=passage.owner,
            held_out=held_out,
            prompt=tokenizer.take_prefix(passage.text, token_count),
        )
        for passage in originals
    ]


def make_twin_prompts(
    pairs: Sequence[Pair],
    rewriter_logprobs: Sequence[PairLogprobs],
    tokenizer: KeyTokenizer,
    max_prompts_per_owner: int,
    *,
    are_sites: bool = False,
) -> Iterator[Prompt]:
    """Yield up to `max_prompts_per_owner` next-word prompts for each owner, from the twins in `pairs`.

    `rewriter_logprobs` has the rewriting model's log-probabilities for `pairs`, under `tokenizer`.
    `are_sites` specifies that the pairs are from the substitution scheme.
    """
    pair_ids_by_owner = defaultdict(list)
    gaps_by_owner = defaultdict(list)
    pair_gaps = find_pair_gaps(pairs, rewriter_logprobs, tokenizer, are_sites=are_sites)
    for pair, gaps in zip(pairs, pair_gaps, strict=True):
        pair_ids_by_owner[pair.owner].append(pair.id)
        gaps_by_owner[pair.owner].append(gaps)
    for owner, pair_ids in pair_ids_by_owner.items():
        prompts = select_gap_prompts(gaps_by_owner[owner], max_prompts_per_owner, are_sites=are_sites)
        for pair_index, prompt in prompts:
            yield Prompt(id=pair_ids[pair_index], owner=owner, prompt=prompt, marked=True)
