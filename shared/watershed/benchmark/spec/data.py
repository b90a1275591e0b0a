"""The spec sections that select the input text and split it among owners."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_TEXT_COLUMN
from watershed.common.fields import Count, Name, Names, PositiveInt, require_pattern
from watershed.contracts.v1.stages_pb2 import PartitionParams

BUILT_IN_DATASET = "sotu"
_DEFAULT_OWNER_COUNT = 4
_LANGUAGE_BY_LAYOUT: dict[str, Literal["python", "javascript"]] = {"mbpp": "python", "mbjsp": "javascript"}

Dataset = Annotated[
    str, require_pattern(r"sotu|\w[\w.-]*/\w[\w.-]*", "must be sotu, or a Hub id such as allenai/c4.")
]


class Corpus(Config):
    """The sections `corpus` and `background`: a document source and its passage-splitting settings."""

    path: Names = []
    dataset: Dataset | None = None
    subset: str = ""
    split: Names = Field(["train"], min_length=1)
    max_documents: PositiveInt | None = None
    layout: Literal["text", "mbpp", "mbjsp"] = "text"
    language: Literal["python", "javascript"] | None = None
    text_column: Name = DEFAULT_TEXT_COLUMN
    unit: Literal["document", "paragraph", "sentences"] = "document"
    min_words: PositiveInt = 20
    max_words: PositiveInt = 2500

    @property
    def code_language(self) -> str:
        """The programming language that `layout` or `language` implies. It is empty for prose."""
        return _LANGUAGE_BY_LAYOUT.get(self.layout, self.language) or ""

    @property
    def hub_dataset(self) -> str | None:
        """The Hub id of the data set, or None for local files and the built-in data set."""
        return None if self.dataset == BUILT_IN_DATASET else self.dataset

    @model_validator(mode="after")
    def _check_fields_are_compatible(self) -> Self:
        if bool(self.path) == bool(self.dataset):
            raise ValueError("set exactly one of path and dataset.")
        if self.min_words > self.max_words:
            raise ValueError(f"min_words ({self.min_words}) must not exceed max_words ({self.max_words}).")
        if self.code_language and self.unit != "document":
            raise ValueError(f"unit must be 'document' for a {self.code_language} corpus, got {self.unit!r}.")
        return self


class Owners(Config):
    """The section `owners`: how documents map to owners, and which owners are excluded from training."""

    by: Literal["column", "domain", "synthetic"] = "column"
    column: Name | None = None
    names: list[Name] = []
    count: Annotated[int, Field(ge=1, le=10_000)] | None = None
    non_members: Count | list[Name] = 1

    @property
    def label_column(self) -> str:
        """The corpus column that identifies a document's owner."""
        return self.column or ("url" if self.by == "domain" else "owner")

    @property
    def owner_count(self) -> int:
        """The total number of owners, including non-members."""
        return len(self.names) or self.count or _DEFAULT_OWNER_COUNT

    @model_validator(mode="after")
    def _check_fields_are_compatible(self) -> Self:
        duplicates = [name for name, count in Counter(self.names).items() if count > 1]
        if duplicates:
            raise ValueError(
                f"names contains the duplicate owner name {duplicates[0]!r}. Remove the duplicate."
            )
        if self.names and self.count not in (None, len(self.names)):
            raise ValueError(
                f"count is {self.count}, but names has {len(self.names)} entries. Set only one of them."
            )
        non_members = self.non_members
        non_member_count = non_members if isinstance(non_members, int) else len(set(non_members))
        if non_member_count >= self.owner_count:
            raise ValueError(
                f"non_members excludes {non_member_count} of {self.owner_count} owners, which leaves no "
                "owner to train on. Reduce non_members, or add owners."
            )
        return self


class Splits(Config):
    """The section `splits`: the passage counts of each owner, and the amount of background text."""

    train: PositiveInt = 100
    held_out: Count = 30
    background: Count = 0
    background_share: float = Field(0, ge=0, le=0.9999)

    @model_validator(mode="after")
    def _check_single_background_size(self) -> Self:
        if self.background and self.background_share:
            raise ValueError("set at most one of background and background_share.")
        return self


def estimate_background_rows(splits: Splits | PartitionParams.Splits, owner_count: int) -> int:
    """Return the approximate number of background passages that `splits` needs for `owner_count` owners.

    The estimate assumes that background passages are as long as the owners' passages.
    """
    share = splits.background_share
    return splits.background + round(owner_count * splits.train * share / (1 - share))


class Start(Config):
    """The section `start`: files that replace the output of a stage."""

    release: Name | None = None
    weights: Name | None = None
    responses: Name | None = None

    @model_validator(mode="after")
    def _check_single_suspect(self) -> Self:
        if self.weights and self.responses:
            raise ValueError("set at most one of weights and responses.")
        return self
