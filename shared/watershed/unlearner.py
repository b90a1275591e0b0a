"""The base class of unlearning plugins."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from watershed.common.config import Config

if TYPE_CHECKING:
    from torch import Tensor


class Unlearner(Config):
    """An unlearning method.

    Each step minimizes `forget_losses` on a batch of the forget set, plus `retain_weight` times the
    cross-entropy on a batch of the retain set.
    """

    steps: int = Field(200, ge=1, le=10_000_000)
    learning_rate: float = Field(1e-5, gt=0, le=1)
    # The number of texts that a step takes from each of the two sets.
    batch_size: int = Field(128, ge=1, le=100_000)
    retain_weight: float = Field(1.0, ge=0)

    # Whether `forget_losses` uses its `reference` argument.
    needs_reference: ClassVar[bool] = False

    @abstractmethod
    def forget_losses(self, logprobs: "Tensor", reference: "Tensor", mean_tokens: float) -> "Tensor":
        """Return the loss of each text, with shape [texts]. The step minimizes their mean.

        `logprobs` [texts] holds each text's summed log-probability under the current weights. `reference`
        [texts] holds those values before unlearning if `needs_reference` is true, and zeros otherwise.
        `mean_tokens` is the mean number of predicted tokens in the step's texts.
        """
