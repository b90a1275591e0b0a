"""Zhang et al., "Negative Preference Optimization", 2024."""

from typing import TYPE_CHECKING

from pydantic import Field

from watershed.unlearner import Unlearner

if TYPE_CHECKING:
    from torch import Tensor


class NPO(Unlearner):
    """Gradient ascent whose weight on a text decays, at a rate set by `beta`, as it becomes less likely."""

    beta: float = Field(0.1, gt=0)
    steps: int = Field(500, ge=1, le=10_000_000)
    retain_weight: float = Field(0.0, ge=0)

    needs_reference = True

    def forget_losses(self, logprobs: "Tensor", reference: "Tensor", mean_tokens: float) -> "Tensor":
        from torch.nn.functional import logsigmoid

        return -2 / self.beta * logsigmoid(-self.beta * (logprobs - reference))
