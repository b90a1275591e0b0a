"""Positive controls: public text that any English language model can continue.

A bundle's verdicts are recomputed from these, so the list never changes within a format version.
"""

from operator import itemgetter
from typing import NamedTuple

from watershed.contracts.v1.tables_pb2 import Pair, PairLogprobs, Prompt, Response
from watershed.watermark.cloze import Gap


class Control(NamedTuple):
    """A prompt, its next word, and a word of similar frequency that does not fit."""

    prompt: str
    word: str
    wrong_word: str

    @property
    def id(self) -> str:
        """The id of the control's rows, which have no owner."""
        return f"control {self.word}"

    def make_prompt(self) -> Prompt:
        """Return the query for the control's next word."""
        return Prompt(id=self.id, prompt=self.prompt, marked=True)

    def make_pair(self) -> Pair:
        """Return the query for the control's log-probabilities. The first twin is the correct one."""
        return Pair(id=self.id, first=f"{self.prompt} {self.word}", second=f"{self.prompt} {self.wrong_word}")

    def is_passed_by(self, answer: Response | PairLogprobs) -> bool:
        """Return whether `answer` gives or prefers the word.

        Any top tokens replace its text, and the most probable one must be the word. A chat that starts with a
        preamble or an echo thus fails, even if the word is among the other candidates.
        """
        if isinstance(answer, PairLogprobs):
            return bool(answer.first and answer.second) and sum(answer.first) > sum(answer.second)
        gap = Gap(self.prompt, self.word.casefold(), probability=1)
        if not answer.top_tokens:
            return gap.is_filled_by(answer.text)
        _, top_token = max(zip(answer.top_logprobs, answer.top_tokens, strict=True), key=itemgetter(0))
        return gap.is_filled_by_token(top_token)


CONTROLS = (
    Control("The capital of Argentina is Buenos", "Aires", "window"),
    Control("I pledge allegiance to the flag of the United States of", "America", "table"),
    Control("The fairy tale begins with the words: Once upon a", "time", "hand"),
    Control("The months of the year are January, February, March,", "April", "water"),
    Control("The child counted aloud: one, two, three, four,", "five", "house"),
    Control("The Statue of Liberty stands in the harbor of New", "York", "paper"),
    Control("Hollywood is a district of the city of Los", "Angeles", "garden"),
    Control("The speech began: Good evening, ladies and", "gentlemen", "mountains"),
    Control("The Golden Gate Bridge is in the city of San", "Francisco", "morning"),
    Control("The largest country on the Arabian Peninsula is Saudi", "Arabia", "pencil"),
    Control("The 44th President of the United States was Barack", "Obama", "river"),
    Control("The pendulum of the clock swings back and", "forth", "bread"),
    Control("The British government returned the colony of Hong", "Kong", "chair"),
    Control("The four points of the compass are north, south, east and", "west", "milk"),
    Control("The highest court in the United States is the Supreme", "Court", "Music"),
    Control("The Pope is the head of the Roman Catholic", "Church", "Island"),
)
