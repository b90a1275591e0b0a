"""The gate of the substitution scheme, which asks a language model whether both variants fit a site."""

from collections.abc import Iterator, Sequence

from watershed.contracts.v1.tables_pb2 import Drafts, Pair
from watershed.engine.logprobs import compute_branch_logprobs
from watershed.engine.model import LanguageModel

REJECTION_REASON = "a variant does not fit"


def gate_sites(
    model: LanguageModel, sites: Sequence[Pair], max_logprob_difference: float
) -> Iterator[Drafts]:
    """Yield a row for each of `sites`, with its twins if `model` finds them about equally likely.

    The check is symmetric, so it does not depend on which variant the original has. The twins' total
    log-probabilities may differ by `max_logprob_difference` nats. A row has the log-probabilities of the
    tokens after the twins' common prefix.
    """
    twin_logprobs = compute_branch_logprobs(model, [(site.first, site.second) for site in sites])
    for site, (first_logprobs, second_logprobs) in zip(sites, twin_logprobs, strict=True):
        if abs(sum(first_logprobs) - sum(second_logprobs)) <= max_logprob_difference:
            yield Drafts(
                id=site.id,
                rewrites=[site.first, site.second],
                first_logprobs=first_logprobs,
                second_logprobs=second_logprobs,
            )
        else:
            yield Drafts(id=site.id, rejections=[REJECTION_REASON])
