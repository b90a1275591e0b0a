"""The spec sections that configure training, unlearning and the queries to models."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from watershed.benchmark.spec.plugin_fields import make_name_validator, make_params_validator
from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_ALPHA
from watershed.common.fields import (
    NAME_AS_SECTION,
    Name,
    Names,
    PositiveInt,
    Sampling,
    TrainingPrecision,
    Url,
    require_pattern,
)
from watershed.statistics.verdict import DEFAULT_MAX_PERPLEXITY_RATIO

PAPER_TASKS = ["arc_easy", "arc_challenge", "hellaswag", "winogrande", "truthfulqa_mc2", "mmlu"]


class Train(Config):
    """The section `train`: the base model and the fine-tuning hyperparameters."""

    model: Name
    method: Literal["full", "lora"] = "full"
    epochs: int = Field(3, ge=1, le=1000)
    learning_rate: float = Field(2e-5, gt=0, le=1)
    batch_size: PositiveInt = 8
    max_tokens: int = Field(2048, ge=2, lt=2**31)
    lora_rank: int = Field(16, ge=1, le=1024)
    precision: TrainingPrecision = "auto"
    processes: int = Field(1, ge=1, le=64)
    attack: str | None = None
    clean_control: bool = True


class Method(Config):
    """One entry of `unlearn.methods`: an unlearner plugin and its parameters."""

    name: Annotated[str, make_name_validator("unlearners")]
    params: Annotated[dict[str, Any], make_params_validator("unlearners")] = Field({}, validate_default=True)


class Unlearn(Config):
    """The section `unlearn`: the members to forget, and the methods to compare."""

    forget: PositiveInt | Annotated[Names, Field(min_length=1)] = 1
    methods: list[Annotated[Method, NAME_AS_SECTION]] = Field(
        default_factory=lambda: [Method(name="gradient_difference")], min_length=1
    )
    max_perplexity_ratio: float = Field(DEFAULT_MAX_PERPLEXITY_RATIO, gt=1)

    @field_validator("methods")
    @classmethod
    def _check_unique_names(cls, methods: list[Method]) -> list[Method]:
        names = [method.name for method in methods]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(
                    f"the unlearning method {name!r} is duplicated. Use a grid to compare its settings."
                )
        return methods


class Membership(Config):
    """The section `membership`: membership inference on the original passages."""

    k: float = Field(0.2, gt=0, le=1)
    passages: PositiveInt = 1000


class Utility(Config):
    """The section `utility`: zero-shot tasks from lm-evaluation-harness."""

    tasks: list[
        Annotated[str, require_pattern(r"\w[\w-]*", "must be a task name. Put task files in utility.folder.")]
    ] = Field(PAPER_TASKS, min_length=1)
    folder: Name | None = None
    limit: PositiveInt | None = None


class Server(Config):
    """The settings of an inference server that serves one model."""

    api: Literal["tgi", "openai"]
    url: Url
    logprobs: bool = True
    name: str = ""
    wait_seconds: float = Field(1800, ge=0, le=86_400)


class Servers(Config):
    """The section `audit.servers`. A model without a server is queried in process."""

    base: Server | None = None
    trained: Server | None = None
    clean: Server | None = None


class Audit(Config):
    """The section `audit`: the significance level, and the queries to each model."""

    alpha: float = Field(DEFAULT_ALPHA, gt=0, lt=1)
    prompts: PositiveInt = 300
    prompt_tokens: PositiveInt = 50
    twin_prompts: PositiveInt = 2000
    max_new_tokens: PositiveInt = 200
    sampling: Sampling = Sampling()
    servers: Servers = Servers()
