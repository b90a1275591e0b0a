"""Gradient difference: Liu et al., "Continual Learning and Private Unlearning", 2022."""

from typing import TYPE_CHECKING

from watershed.unlearner import Unlearner

if TYPE_CHECKING:
    from torch import Tensor


class GradientDifference(Unlearner):
    """Minimizes the cross-entropy on the retain set minus the cross-entropy on the forget set."""

    def forget_losses(self, logprobs: "Tensor", reference: "Tensor", mean_tokens: float) -> "Tensor":
        return logprobs / mean_tokens
