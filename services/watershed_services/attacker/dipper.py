"""DIPPER: Krishna et al., "Paraphrasing evades detectors of AI-generated text", 2023."""

from collections.abc import Sequence

from pydantic import Field

from watershed.attack import Attack, Tools
from watershed.common.digests import derive_seed
from watershed.common.fields import Name
from watershed.corpus.sentences import split_sentences

_MAX_CONTEXT_WORDS = 200


class Dipper(Attack):
    """Rewrites a text in windows of `sentences` sentences, each conditioned on the preceding output."""

    model: Name = "kalpeshk2011/dipper-paraphraser-xxl"
    tokenizer: Name = "google/t5-v1_1-xxl"
    lexical_diversity: int = Field(60, ge=0, le=100, multiple_of=20)
    order_diversity: int = Field(0, ge=0, le=100, multiple_of=20)
    sentences: int = Field(3, ge=1, le=20)
    top_p: float = Field(0.75, gt=0, le=1)

    def models(self) -> dict[str, str]:
        return {"model": self.model, "tokenizer": self.tokenizer}

    def apply(self, texts: Sequence[str], seeds: Sequence[int], tools: Tools) -> list[str]:
        from watershed.engine.seq2seq import get_shared_seq2seq

        model = get_shared_seq2seq(tools.models["model"], tools.models["tokenizer"])
        results = [""] * len(texts)
        # The sentences that have not been rewritten yet, by the index of their text.
        pending = {}
        for index, text in enumerate(texts):
            text_sentences = split_sentences(text)
            if text_sentences:
                pending[index] = text_sentences
        sentence_count = sum(map(len, pending.values()))

        while pending:
            pending_count = sum(map(len, pending.values()))
            tools.progress(1 - pending_count / sentence_count)
            indices = list(pending)
            prompts = [
                self._build_prompt(results[index], pending[index][: self.sentences]) for index in indices
            ]
            window_seeds = [derive_seed(seeds[index], len(pending[index])) for index in indices]
            rewrites = model.generate(prompts, lambda _: None, top_p=self.top_p, seeds=window_seeds)
            for index, rewrite in zip(indices, rewrites, strict=True):
                # An empty rewrite of one window fails the attack on the entire text.
                results[index] = f"{results[index]} {rewrite}".lstrip() if rewrite else ""
                pending[index] = pending[index][self.sentences :]
                if not rewrite or not pending[index]:
                    del pending[index]
        return results

    def _build_prompt(self, context: str, window: Sequence[str]) -> str:
        """Return the model input that rewrites the sentences in `window` as a continuation of `context`."""
        # The model was trained with similarity codes, which are 100 minus the diversity.
        control_codes = f"lexical = {100 - self.lexical_diversity}, order = {100 - self.order_diversity}"
        context_words = context.split()[-_MAX_CONTEXT_WORDS:]
        return " ".join([control_codes, *context_words, "<sent>", *window, "</sent>"])
