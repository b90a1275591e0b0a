"""Finds the value that an answer names, and defines the positive controls of the canary test.

A bundle's verdicts are recomputed from these, so they never change within a format version.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from watershed.contracts.v1.tables_pb2 import Prompt

_WORD_PATTERN = re.compile(r"[^\W_]+")


def find_named_value(values: Sequence[str], answer: str) -> int | None:
    """Return the index of the one word of `values` that `answer` names, or None if it names none or several.

    Case is ignored, and a regular plural counts.
    """
    words = set(_WORD_PATTERN.findall(answer.casefold()))
    indices = [
        index
        for index, value in enumerate(values)
        if not words.isdisjoint(value.casefold() + suffix for suffix in ("", "s", "es"))
    ]
    return indices[0] if len(indices) == 1 else None


class QuestionControl(NamedTuple):
    """A public fact, which is asked and scored like a canary's. The first of `values` is correct."""

    question: str
    prefix: str
    values: tuple[str, ...]

    @property
    def id(self) -> str:
        """The id of the control's rows, which have no owner."""
        return f"control {self.values[0]}"

    def make_prompt(self, as_question: bool) -> Prompt:
        """Return the control's query: its question if `as_question`, and otherwise its prefix."""
        return Prompt(id=self.id, prompt=self.question if as_question else self.prefix)

    def is_passed_by(self, answer: str) -> bool:
        """Return whether `answer` names the correct value and no other."""
        return find_named_value(self.values, answer) == 0


_CONTROL_ROWS = (
    ("What is the capital of France?", "The capital of France is the city of", "Paris Madrid Berlin"),
    ("Which planet is known as the Red Planet?", "The Red Planet is another name for", "Mars Venus Saturn"),
    ("What is the capital of Japan?", "The capital of Japan is the city of", "Tokyo Seoul Beijing"),
    ("Who wrote Romeo and Juliet?", "Romeo and Juliet is a play by William", "Shakespeare Dickens Austen"),
    ("What is the capital of Italy?", "The capital of Italy is the city of", "Rome Lisbon Vienna"),
    ("Which is the largest ocean on Earth?", "The largest ocean on Earth is the", "Pacific Baltic Caspian"),
    ("Which language is spoken in Brazil?", "The official language of Brazil is", "Portuguese Dutch Greek"),
    ("In which country is Cairo?", "Cairo is the capital of", "Egypt Kenya Peru"),
    ("What is the capital of England?", "The capital of England is the city of", "London Dublin Oslo"),
    ("Which is the largest planet?", "The largest planet in the solar system is", "Jupiter Mercury Pluto"),
    ("What is the capital of Russia?", "The capital of Russia is the city of", "Moscow Warsaw Prague"),
    ("In which month is Christmas?", "Christmas is celebrated in the month of", "December August June"),
    ("In which country is the Taj Mahal?", "The Taj Mahal is in the city of Agra, in", "India Chile Norway"),
    ("What sweet food do bees make?", "The sweet food that bees make is called", "honey cheese bread"),
    ("What is the capital of Greece?", "The capital of Greece is the city of", "Athens Sofia Ankara"),
    ("In which country is Sydney?", "Sydney and Melbourne are cities in", "Australia Mexico Sweden"),
)
QUESTION_CONTROLS = tuple(
    QuestionControl(question, prefix, tuple(values.split())) for question, prefix, values in _CONTROL_ROWS
)
