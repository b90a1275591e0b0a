"""One cell of a spec's grid: a single corpus, scheme, model and seed."""

from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from watershed.benchmark.spec.data import Corpus, Owners, Splits, Start
from watershed.benchmark.spec.marking import AttackSpec, Fidelity, Watermark
from watershed.benchmark.spec.models import Audit, Membership, Train, Unlearn, Utility
from watershed.benchmark.table_titles import TABLE_TITLES
from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_PRECISION
from watershed.common.fields import BOOL_AS_SECTION, NAME_AS_SECTION, Name, PositiveInt, Precision, RunName
from watershed.errors import format_suggestion


class ReferenceTable(Config):
    """Published reference values that the report displays next to one result table."""

    columns: list[Name]
    # Each key is a comma-separated subset of a row's labels.
    rows: dict[Name, list[float | None]]

    @model_validator(mode="after")
    def _check_row_lengths(self) -> Self:
        for labels, values in self.rows.items():
            if len(values) != len(self.columns):
                raise ValueError(
                    f"row {labels!r} has {len(values)} values for {len(self.columns)} columns. Specify a "
                    "number or null for each column."
                )
        return self


class GlobalFields(Config):
    """The fields that apply to the entire spec, and that a grid cannot vary."""

    name: RunName = "run"
    grid: dict[str, Any] = Field({}, exclude=True)
    reference: dict[str, ReferenceTable] = Field({}, exclude=True)

    @field_validator("reference")
    @classmethod
    def _check_table_names(cls, reference: dict[str, ReferenceTable]) -> dict[str, ReferenceTable]:
        unknown_names = sorted(reference.keys() - TABLE_TITLES.keys())
        if unknown_names:
            raise ValueError(
                f"unknown table {unknown_names[0]!r}. {format_suggestion(unknown_names[0], TABLE_TITLES)}"
            )
        return reference


class Cell(GlobalFields):
    """The validated settings of one experiment, with all defaults applied."""

    seed: int = Field(0, ge=0, lt=2**53)
    corpus: Corpus
    background: Corpus | None = None
    owners: Owners = Owners()
    splits: Splits = Splits()
    start: Start = Start()
    watermark: Watermark = Watermark()
    attacks: list[Annotated[AttackSpec, NAME_AS_SECTION]] = []
    fidelity: Fidelity = Fidelity()
    train: Train
    unlearn: Annotated[Unlearn | None, BOOL_AS_SECTION] = None
    audit: Audit = Audit()
    membership: Annotated[Membership | None, BOOL_AS_SECTION] = None
    utility: Annotated[Utility | None, BOOL_AS_SECTION] = None
    precision: Precision = DEFAULT_PRECISION
    shard_size: PositiveInt = 512

    @property
    def corpora(self) -> list[Corpus]:
        """The owners' corpus, followed by the background corpus if there is one."""
        return [self.corpus, self.background] if self.background else [self.corpus]

    @property
    def files(self) -> list[str]:
        """The paths of the input files, directories and glob patterns, except for models."""
        paths = [path for corpus in self.corpora for path in corpus.path]
        if self.start.release:
            paths.append(self.start.release)
        if self.start.responses:
            paths.append(self.start.responses)
        if self.utility and self.utility.folder:
            paths.append(self.utility.folder)
        return paths

    @property
    def models(self) -> list[str]:
        """The Hub ids and directories of the models that the stages load."""
        names = [self.watermark.model, self.watermark.embedder, self.train.model]
        for attack in self.attacks:
            names.extend(attack.models.values())
        judge = self.fidelity.judge
        if judge and not judge.url:
            names.append(judge.model)
        if self.fidelity.perplexity_model:
            names.append(self.fidelity.perplexity_model)
        return names

    @property
    def urls(self) -> list[str]:
        """The URLs of the model servers and of the judge's endpoint."""
        urls = [server.url for _, server in self.audit.servers if server]
        judge = self.fidelity.judge
        if judge and judge.url:
            urls.append(judge.url)
        return urls

    @field_validator("attacks")
    @classmethod
    def _check_attack_titles(cls, attacks: list[AttackSpec]) -> list[AttackSpec]:
        used_titles = {"release"}
        for attack in attacks:
            if attack.title in used_titles:
                raise ValueError(
                    f"the label {attack.title!r} is duplicated or reserved. Set a unique label for the "
                    "attack."
                )
            used_titles.add(attack.title)
        return attacks

    @field_validator("train")
    @classmethod
    def _check_train_attack(cls, train: Train, info: ValidationInfo) -> Train:
        # `attacks` is absent if it failed validation, which is reported separately.
        if not train.attack or "attacks" not in info.data:
            return train
        titles = [attack.title for attack in info.data["attacks"] if attack.target != "responses"]
        if train.attack not in titles:
            raise ValueError(
                f"attack must name an attack on the release, got {train.attack!r}. "
                f"{format_suggestion(train.attack, titles)}"
            )
        return train

    @model_validator(mode="after")
    def _check_sections_are_compatible(self) -> Self:
        if self.background and not (self.splits.background or self.splits.background_share):
            raise ValueError("background is unused. Set splits.background or splits.background_share.")
        if self.watermark.uses_sites and self.corpus.code_language:
            raise ValueError(
                f"watermark.scheme {self.watermark.scheme!r} marks English prose, but the corpus is "
                f"{self.corpus.code_language} code. Use a rewriting scheme, such as 'kgw'."
            )
        if self.watermark.run_tests and self.corpus.layout == "text":
            raise ValueError(
                "watermark.run_tests needs a corpus with tests, but corpus.layout is 'text'. Set "
                "corpus.layout to 'mbpp' or 'mbjsp'."
            )
        if (self.unlearn or self.membership) and not self.splits.held_out:
            raise ValueError("unlearn and membership require held-out passages. Set splits.held_out above 0.")
        if self.unlearn and self.start.responses:
            raise ValueError(
                "unlearn requires the weights of the trained model. Set start.weights instead of "
                "start.responses."
            )
        return self
