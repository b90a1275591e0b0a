"""A toy language, a fast rewriter for it, and a suspect that has memorized only the originals."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from watershed.common.tokenizer import KeyTokenizer
from watershed.contracts.v1.tables_pb2 import Pair, PairLogprobs, Passage, Prompt, Response
from watershed.jit import Floats
from watershed.watermark.embedding import Draft, apply_watermark, sample_candidates
from watershed_services.watermarker.selection import RewriteAttempts

_CONSONANTS = "bdfgklmnprstvz"
WORDS = [onset + vowel + coda for onset in _CONSONANTS for vowel in "aeiou" for coda in _CONSONANTS]
# The number of words in a passage.
WORDS_PER_PASSAGE = 12
_FOOTER_COUNT = 30
# A rewrite keeps a word, or replaces it with one of the three that follow it in WORDS.
_CANDIDATE_PROBABILITIES = np.array([0.55, 0.15, 0.15, 0.15])
_WORD_ARRAY = np.array(WORDS)
_WORD_IDS = {word: index for index, word in enumerate(WORDS)}


def _build_tokenizer() -> KeyTokenizer:
    backend = Tokenizer(models.WordLevel(_WORD_IDS, unk_token=WORDS[0]))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    data = backend.to_str().encode()
    return KeyTokenizer(hashlib.sha256(data).hexdigest(), data)


TOKENIZER = _build_tokenizer()


def _encode_words(text: str) -> list[int]:
    return [_WORD_IDS[word] for word in text.split()]


def make_corpus(owner: str, size: int, seed: int = 0) -> list[Passage]:
    """Return `size` distinct passages of `owner` from `seed`, followed by copies of one footer."""
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(_WORD_ARRAY, WORDS_PER_PASSAGE)) for _ in range(size + 1)]
    indexes = [*range(size), *[size] * _FOOTER_COUNT]
    return [Passage(id=str(index), owner=owner, text=texts[index]) for index in indexes]


def embed_texts(texts: Sequence[str]) -> Floats:
    """Return the normalized bag-of-words vectors of `texts`, with shape [len(texts), len(WORDS)]."""
    word_counts = np.array([np.bincount(_encode_words(text), minlength=len(WORDS)) for text in texts])
    return word_counts / np.linalg.norm(word_counts, axis=1, keepdims=True)


class Rewriter:
    """A fake of the chat model only. The watermark is applied by the production code."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._queue: list[tuple[RewriteAttempts, list[Draft]]] = []

    def request_drafts(self, attempts: RewriteAttempts, count: int) -> bool:
        drafts: list[Draft] = []
        for _ in range(count):
            drafts.append(Draft(attempts.key, duplicates=[*attempts.drafts, *drafts], ended=True))
        self._queue.append((attempts, drafts))
        return True

    def iter_finished_drafts(self) -> Iterator[list[tuple[RewriteAttempts, list[Draft]]]]:
        while self._queue:
            batch = self._queue
            self._queue = []
            drafts = [draft for _, passage_drafts in batch for draft in passage_drafts]
            originals = np.array(
                [
                    _encode_words(attempts.passage.text)
                    for attempts, passage_drafts in batch
                    for _ in passage_drafts
                ]
            )
            for words in originals.T:
                candidates = (words[:, None] + np.arange(len(_CANDIDATE_PROBABILITIES))) % len(WORDS)
                weights = apply_watermark(
                    drafts, candidates, np.tile(_CANDIDATE_PROBABILITIES, (len(drafts), 1))
                )
                tokens = sample_candidates(candidates, weights, self._rng.random(len(drafts)))
                for draft, token in zip(drafts, tokens, strict=True):
                    draft.tokens.append(token)
            yield batch

    def decode_draft(self, draft: Draft) -> str:
        return " ".join(WORDS[token] for token in draft.tokens)


def compute_rewriter_logprobs(pair: Pair) -> PairLogprobs:
    """Return log-probabilities of the twins of `pair` under a unigram model."""

    def score_twin(twin: str) -> list[float]:
        return [-1.0 - token % 5 for token in _encode_words(twin)[1:]]

    return PairLogprobs(
        id=pair.id, owner=pair.owner, first=score_twin(pair.first), second=score_twin(pair.second)
    )


class Suspect:
    """A model that has memorized `passages`."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._memorized_words = {passage.id: passage.text.split() for passage in passages}
        self._suffix_words = WORDS[::90]

    def answer_prompt(self, prompt: Prompt) -> Response:
        """Return a response that echoes `prompt`, completes its passage, and appends a fixed suffix."""
        prompt_words = prompt.prompt.split()
        words = prompt_words + self._memorized_words[prompt.id][len(prompt_words) :] + self._suffix_words
        return Response(id=prompt.id, owner=prompt.owner, prompt=prompt.prompt, text=" ".join(words))

    def score_pair(self, pair: Pair) -> PairLogprobs:
        """Return log-probabilities of the twins of `pair`, which are high for the memorized words."""

        def score_twin(twin: str) -> list[float]:
            word_pairs = zip(twin.split(), self._memorized_words[pair.id], strict=True)
            return [-1.0 if word == memorized_word else -5.0 for word, memorized_word in word_pairs]

        return PairLogprobs(
            id=pair.id, owner=pair.owner, first=score_twin(pair.first), second=score_twin(pair.second)
        )
