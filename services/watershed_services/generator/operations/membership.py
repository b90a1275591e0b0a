"""Computes four membership inference scores for each text from one forward pass.

Loss: Yeom et al., 2018. The zlib ratio: Carlini et al., 2021.
Min-K%: Shi et al., 2024. Min-K%++: Zhang et al., 2025.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Likelihood, Passage
from watershed.contracts.v1.task_pb2 import Summary
from watershed.engine.logprobs import compute_token_moments
from watershed.execution.stage import StageContext
from watershed_services.generator.backends.local import LocalModel
from watershed_services.generator.operations.sampling import sample_passages

_MIN_VARIANCE = 1e-6


def compute_membership_scores(passage: Passage, moments: Sequence[Sequence[float]], k: float) -> Likelihood:
    """Return the membership scores of `passage`.

    `moments` has shape [tokens, 3]. A row holds a token's log-probability, and the mean and the variance of
    the log-probability under the model's distribution at that position. The Min-K% scores average the
    fraction `k` of the tokens with the lowest values.
    """
    if not moments:
        return Likelihood(id=passage.id, owner=passage.owner)
    logprobs, means, variances = np.array(moments).T
    z_scores = (logprobs - means) / np.sqrt(variances.clip(_MIN_VARIANCE))
    lowest_count = max(int(k * len(logprobs)), 1)
    return Likelihood(
        id=passage.id,
        owner=passage.owner,
        tokens=len(logprobs),
        loss=logprobs.mean(),
        zlib_ratio=logprobs.mean() / len(zlib.compress(passage.text.encode())),
        min_k=np.sort(logprobs)[:lowest_count].mean(),
        min_k_pp=np.sort(z_scores)[:lowest_count].mean(),
    )


def score_membership(params: GenerateParams, context: StageContext) -> Summary:
    """Score the fraction `params.likelihood.share` of the texts in `context`, as `likelihoods.parquet`."""
    passages = sample_passages(read_rows(context.inputs / "texts.parquet", Passage), params.likelihood.share)
    model = LocalModel(params, context.inputs / "weights").model
    texts = [passage.text for passage in passages]
    rows = []
    for passage, moments in zip(passages, compute_token_moments(model, texts), strict=True):
        rows.append(compute_membership_scores(passage, moments, params.likelihood.k))
        context.progress(len(rows) / len(passages))
    write_rows(context.outputs / "likelihoods.parquet", Likelihood, rows)
    return Summary(counts={"texts": len(rows), "tokens": sum(row.tokens for row in rows)})
