"""Loads tiny models into the engine, and decodes requests with them."""

from collections import deque

import numpy as np
import torch

from watershed.contracts.v1.stages_pb2 import ModelRef, Sampling
from watershed.engine import decoder
from watershed.engine.cpu.layers import freeze_for_inference
from watershed.engine.model import LanguageModel
from watershed.engine.requests import SamplingRequest

GREEDY = Sampling(temperature=0, top_p=1)
UNTRUNCATED = Sampling(temperature=1, top_p=1)


def load_model(directory, dtype=torch.float32, int8=False):
    model = LanguageModel.load(ModelRef(name=str(directory)), dtype)
    if dtype == torch.float32:
        freeze_for_inference(model.network, torch.device("cpu"), int8)
    return model


def run_requests(model, requests, sampling):
    """Decode `requests`, and return the tokens of all their drafts."""
    list(decoder.decode(model, deque(requests), sampling))
    return [draft.tokens for request in requests for draft in request.get_finished_drafts()]


def make_prompts(count, prefix=()):
    rng = np.random.default_rng(0)
    return [[*prefix, *rng.integers(1, 400, rng.integers(1, 15)).tolist()] for _ in range(count)]


def make_sampling_requests(count):
    return [SamplingRequest(prompt, 12, [seed]) for seed, prompt in enumerate(make_prompts(count))]
