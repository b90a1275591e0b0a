"""Paraphrase by a chat model, as in the Watershed benchmark paper."""

from collections.abc import Sequence

from watershed.attack import Attack, Tools
from watershed.common.fields import Name, Sampling
from watershed.common.hub import DEFAULT_REWRITER
from watershed.contracts.v1 import stages_pb2

# This exact prompt is part of the benchmark's definition of the attack.
_INSTRUCTION = (
    "You are a careful paraphraser. Rewrite the user's text using different wording while preserving its "
    "meaning, length, and tone. Output only the paraphrase, with no preamble or explanation."
)


class Paraphrase(Attack):
    """Prompts the chat model `model` with `instruction` to rewrite each text.

    The attack fails on a text that exceeds the model's context, or whose rewrite reaches the token limit.
    """

    model: Name = DEFAULT_REWRITER
    instruction: Name = _INSTRUCTION
    sampling: Sampling = Sampling(temperature=0.7, top_p=0.95)

    def models(self) -> dict[str, str]:
        return {"model": self.model}

    def apply(self, texts: Sequence[str], seeds: Sequence[int], tools: Tools) -> list[str]:
        from watershed.engine.model import get_shared_model
        from watershed.engine.prompting import generate_continuations
        from watershed.engine.requests import compute_rewrite_token_limit

        model = get_shared_model(tools.models["model"])
        prompts = [model.encode_chat_prompt(self.instruction, text) for text in texts]
        token_limits = [compute_rewrite_token_limit(len(token_ids)) for token_ids in model.encode(texts)]
        sampling = stages_pb2.Sampling(**self.sampling.model_dump())
        completions = generate_continuations(model, prompts, token_limits, seeds, sampling)
        results = [""] * len(texts)
        for completed_count, (index, completion) in enumerate(completions, start=1):
            if completion.ended:
                results[index] = model.decode(completion.tokens).strip()
            tools.progress(completed_count / len(texts))
        return results
