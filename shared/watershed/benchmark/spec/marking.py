"""The spec sections that mark the text, attack it, and compare it with the original."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from watershed import plugins
from watershed.attack import Attack
from watershed.benchmark.spec.plugin_fields import make_name_validator, make_params_validator
from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_MAX_ATTEMPTS, DEFAULT_MIN_SIMILARITY
from watershed.common.fields import BOOL_AS_SECTION, ApiUrl, Fingerprint, Name, PositiveInt, RunName, Sampling
from watershed.common.hub import DEFAULT_EMBEDDER, DEFAULT_GATE_MODEL, DEFAULT_REWRITER

DEFAULT_INSTRUCTION = (
    "You are an AI assistant for text re-writing. "
    "Rewrite the input text in different words while keeping its full meaning."
)
STRICT_INSTRUCTION = (
    "You are an AI assistant for text re-writing. Rewrite the input text in slightly different words while "
    "keeping its full meaning. Copy every name, title, date and number exactly as it is written, in the same "
    "order. Add nothing and leave nothing out."
)
CODE_INSTRUCTION = (
    "You are an AI assistant for code re-writing. Rewrite the input {} code with other local names and "
    "another structure, so that it behaves exactly the same. Keep the name of every top-level function, "
    "class and variable. Answer with the code alone."
)

_SUBSTITUTION_SCHEME = "substitution"
# The fields of `Watermark` that only a rewriting scheme uses.
_REWRITING_FIELDS = ("instruction", "sampling", "gate", "run_tests", "twins")


class MarkSampling(Sampling):
    """The rewriter's sampling settings. They exclude greedy decoding, which a scheme cannot bias."""

    temperature: float = Field(0.7, ge=0.05, le=10)
    top_p: float = Field(0.95, ge=0.1, le=1)

    @field_validator("top_k")
    @classmethod
    def _check_top_k(cls, top_k: int) -> int:
        if top_k == 1:
            raise ValueError(
                "a scheme cannot bias a single candidate. Set top_k to 2 or more, or to 0 for all tokens."
            )
        return top_k


class Gate(Config):
    """The section `watermark.gate`: the checks that a rewrite must pass."""

    min_similarity: float = Field(DEFAULT_MIN_SIMILARITY, ge=-1, le=1)
    max_attempts: int = Field(DEFAULT_MAX_ATTEMPTS, ge=2, le=100)
    strict: bool = False


class Watermark(Config):
    """The section `watermark`: the scheme, the rewriter and the keys."""

    scheme: Annotated[str, make_name_validator("schemes")] = "kgw"
    params: Annotated[dict[str, Any], make_params_validator("schemes", "scheme")] = Field(
        {}, validate_default=True
    )
    model: Name = DEFAULT_REWRITER
    instruction: Name | None = None
    sampling: MarkSampling = MarkSampling()
    embedder: Name = DEFAULT_EMBEDDER
    gate: Annotated[Gate | None, BOOL_AS_SECTION] = Gate()
    run_tests: bool = False
    twins: bool = True
    keys: dict[Name, Fingerprint] = {}

    @property
    def uses_sites(self) -> bool:
        """Whether the scheme marks by substitution, so that each of its pairs is a site."""
        return self.scheme == _SUBSTITUTION_SCHEME

    @model_validator(mode="before")
    @classmethod
    def _apply_default_gate_model(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("scheme") == _SUBSTITUTION_SCHEME:
            return {"model": DEFAULT_GATE_MODEL} | fields
        return fields

    @model_validator(mode="after")
    def _check_rewriting_fields(self) -> Self:
        if not self.uses_sites:
            return self
        for name in _REWRITING_FIELDS:
            if getattr(self, name) != Watermark.model_fields[name].default:
                raise ValueError(
                    f"{name} applies only to the rewriting schemes, but scheme is {self.scheme!r}. Remove "
                    "it, or set it in the grid for the other schemes alone."
                )
        return self

    def get_instruction(self, language: str) -> str:
        """Return the rewriter's system prompt for code in `language`, or for prose if that is empty."""
        if self.instruction:
            return self.instruction
        if language:
            return CODE_INSTRUCTION.format(language)
        if self.gate and self.gate.strict:
            return STRICT_INSTRUCTION
        return DEFAULT_INSTRUCTION


class AttackSpec(Config):
    """One entry of `attacks`: an attack plugin, its parameters and the texts that it applies to."""

    name: Annotated[str, make_name_validator("attacks")]
    params: Annotated[dict[str, Any], make_params_validator("attacks")] = Field({}, validate_default=True)
    label: RunName | None = None
    target: Literal["release", "responses", "both"] = "release"
    min_similarity: float = Field(0.5, ge=-1, le=1)

    @property
    def title(self) -> str:
        """The name that identifies this attack in task labels and tables."""
        return self.label or self.name

    @property
    def models(self) -> dict[str, str]:
        """The models that the attack loads, keyed by parameter name."""
        attack: Attack = plugins.load("attacks", self.name).model_validate(self.params)
        return attack.models()


class Judge(Config):
    """The section `fidelity.judge`: a chat model that rates the faithfulness of rewrites."""

    model: Name
    url: ApiUrl | None = None


class Fidelity(Config):
    """The section `fidelity`: the optional measurements on a sample of the release."""

    judge: Judge | None = None
    perplexity_model: Name | None = None
    passages: PositiveInt = 300
