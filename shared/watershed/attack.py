"""The base class of attack plugins."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from watershed.common.config import Config
from watershed.contracts.v1.stages_pb2 import ModelRef


@dataclass(frozen=True)
class Tools:
    """The resources that the attacker stage passes to `Attack.apply`."""

    # The models that `Attack.models` named, by role, each pinned to a revision.
    models: Mapping[str, ModelRef] = field(default_factory=dict)
    # Reports the fraction of the texts that is complete.
    progress: Callable[[float], None] = lambda _: None


class Attack(Config):
    """A text transformation that tries to remove a watermark without the key."""

    def models(self) -> dict[str, str]:
        """Return the Hub id or the directory of each model that the attack loads, keyed by role."""
        return {}

    @abstractmethod
    def apply(self, texts: Sequence[str], seeds: Sequence[int], tools: Tools) -> list[str]:
        """Return the attacked version of each of `texts`, or "" for a text on which the attack failed.

        Each result must depend only on its own text and the corresponding element of `seeds`. `tools`
        provides the pinned models and the progress callback.
        """
