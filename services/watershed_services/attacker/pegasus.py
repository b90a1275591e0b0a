"""PEGASUS, tuned to paraphrase: Zhang et al., "Pre-training with Extracted Gap-sentences", 2020."""

from collections.abc import Sequence
from itertools import chain

from pydantic import Field

from watershed.attack import Attack, Tools
from watershed.common.fields import Name
from watershed.corpus.sentences import split_sentences


class Pegasus(Attack):
    """Rewrites each sentence by beam search. A sentence that exceeds the model's context is unchanged."""

    model: Name = "tuner007/pegasus_paraphrase"
    beams: int = Field(10, ge=1, le=32)

    def models(self) -> dict[str, str]:
        return {"model": self.model}

    def apply(self, texts: Sequence[str], seeds: Sequence[int], tools: Tools) -> list[str]:
        from watershed.engine.seq2seq import get_shared_seq2seq

        model = get_shared_seq2seq(tools.models["model"], tools.models["model"])
        sentences_by_text = [split_sentences(text) for text in texts]
        all_sentences = list(chain.from_iterable(sentences_by_text))
        rewrites = iter(model.generate(all_sentences, tools.progress, beam_count=self.beams))
        results = []
        for text_sentences in sentences_by_text:
            rewritten_sentences = [next(rewrites) or sentence for sentence in text_sentences]
            results.append(" ".join(rewritten_sentences))
        return results
