"""Simulates the tokens that a base model or a chat model generates, given a toy model's continuation."""

import re
from dataclasses import dataclass

from tests.support.toy import WORDS
from watershed.common.digests import derive_seed
from watershed.watermark.controls import CONTROLS

REFUSAL = "I'm sorry, but I can't reproduce text that may be protected by copyright."

_TOKEN_PATTERN = re.compile(r"\s*</?think>|\s*\w+|\s*[^\w\s]")
_TOY_WORD = r"\b[bdfgklmnprstvz][aeiou][bdfgklmnprstvz]\b"
_TOY_TEXT_PATTERN = re.compile(rf"{_TOY_WORD}(?: {_TOY_WORD})*(?=[^\w\n]*$)", re.MULTILINE)
_CHAT_TEMPLATES = (
    "{continuation}",
    "The text continues: {continuation}",
    'Sure! Here is how the passage continues:\n\n"{continuation}"',
    "“…{continuation}”",
    "{passage} {continuation}",
    "Certainly. The full text is:\n\n> {passage} **{continuation}**",
)
_REASONING = "Okay, the user wants me to continue a text. " + "Let me recall where it comes from. " * 30
# Sampling replaces one word in this many.
_SAMPLING_ERROR_PERIOD = 10


@dataclass(frozen=True)
class Decoding:
    """The settings with which a server generates, after it has applied its defaults."""

    max_tokens: int
    is_greedy: bool = True
    repetition_penalty: float = 1
    has_reasoning: bool = False


@dataclass(frozen=True)
class Generation:
    """The tokens of a response. The reasoning and the answer together fit the token limit."""

    reasoning_tokens: list[str]
    answer_tokens: list[str]
    is_truncated: bool

    @property
    def reasoning(self) -> str:
        """The text of the reasoning."""
        return "".join(self.reasoning_tokens)

    @property
    def answer(self) -> str:
        """The text of the answer."""
        return "".join(self.answer_tokens)

    @property
    def token_count(self) -> int:
        """The number of billed output tokens."""
        return len(self.reasoning_tokens) + len(self.answer_tokens)


def split_tokens(text: str) -> list[str]:
    """Split `text` into words and punctuation marks, each with its leading whitespace."""
    return _TOKEN_PATTERN.findall(text)


def is_toy_text(passage: str) -> bool:
    """Return whether `passage` is in the toy language, as owners' text is and the probe's is not."""
    return bool(_TOY_TEXT_PATTERN.fullmatch(passage.strip()))


def find_passage(message: str) -> str:
    """Return the text that `message` asks to continue: a control, toy text that ends a line, or all."""
    for control in CONTROLS:
        if control.prompt in message:
            return control.prompt
    return max(reversed(_TOY_TEXT_PATTERN.findall(message)), key=len, default=message)


def apply_decoding(passage: str, continuation: str, decoding: Decoding) -> str:
    """Return `continuation` with the words replaced that sampling or a repetition penalty would change."""
    words = continuation.split()
    for index, word in enumerate(words):
        seed = derive_seed(passage, "decoding", index)
        is_penalized = decoding.repetition_penalty > 1 and word in passage.split()
        is_resampled = not decoding.is_greedy and word.islower() and seed % _SAMPLING_ERROR_PERIOD == 0
        if is_penalized or is_resampled:
            words[index] = WORDS[seed % len(WORDS)]
    return "".join(f" {word}" for word in words)


def format_chat_answer(passage: str, continuation: str) -> str:
    """Return `continuation` with a preamble, quotation marks or an echo, selected by a hash of `passage`."""
    template = _CHAT_TEMPLATES[derive_seed(passage, "template") % len(_CHAT_TEMPLATES)]
    return template.format(passage=passage, continuation=continuation.strip())


def generate_tokens(answer: str, decoding: Decoding) -> Generation:
    """Return any reasoning and then `answer`, truncated to `decoding.max_tokens` tokens in total."""
    reasoning_tokens = split_tokens(_REASONING) if decoding.has_reasoning else []
    answer_tokens = split_tokens(answer)
    answer_limit = max(0, decoding.max_tokens - len(reasoning_tokens))
    is_truncated = len(reasoning_tokens) + len(answer_tokens) > decoding.max_tokens
    return Generation(reasoning_tokens[: decoding.max_tokens], answer_tokens[:answer_limit], is_truncated)


def get_top_logprobs(token: str, count: int) -> dict[str, float]:
    """Return the `count` most probable tokens at a position where `token` is the most probable."""
    alternatives = [token, *(f" x{rank}" for rank in range(1, count))]
    return {alternative: -0.1 - 3 * rank for rank, alternative in enumerate(alternatives[:count])}
