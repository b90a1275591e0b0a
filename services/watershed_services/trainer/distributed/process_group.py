"""Sharding and collective operations for the processes that train one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from watershed.engine.device import get_default_device
from watershed.engine.logprobs import TokenSequences, compute_packed_logprobs, pack_sequences
from watershed.engine.model import LanguageModel


@dataclass(frozen=True)
class ProcessGroup:
    """The `world_size` processes that train one model, as seen from the process `rank`.

    A single-process group runs without a launcher and without sharding.
    """

    rank: int = 0
    world_size: int = 1
    # Whether forward passes autocast to bfloat16.
    use_bfloat16: bool = False

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0, which writes all files."""
        return self.rank == 0

    def distribute_network(self, network: Any) -> None:
        """Move `network` to the training device. With several processes, shard every weight with FSDP."""
        if self.world_size == 1:
            network.to(get_default_device())
            return
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        mesh = init_device_mesh(get_default_device().type, (self.world_size,))
        block_class_names = set(network._no_split_modules or ())
        blocks = [module for module in network.modules() if type(module).__name__ in block_class_names]
        for block in blocks:
            fully_shard(block, mesh=mesh)
        fully_shard(network, mesh=mesh)

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        """Return the elementwise sum of `tensor` over all ranks. This may overwrite `tensor`."""
        if self.world_size > 1:
            tensor = tensor.to(get_default_device())
            dist.all_reduce(tensor)
        return tensor

    def all_reduce_any(self, flag: bool) -> bool:
        """Return whether `flag` is true on any rank."""
        return bool(self.all_reduce_sum(torch.tensor(float(flag))))

    def forward_micro_batches(
        self, model: LanguageModel, texts: TokenSequences
    ) -> Iterator[tuple[Sequence[int], Tensor]]:
        """Run `model` on this rank's shard of `texts`, one micro-batch at a time.

        Yield the indices in `texts` of each micro-batch, and their summed log-probabilities with shape
        [indices]. FSDP requires every rank to run the same number of passes, so a rank with fewer
        micro-batches runs padding passes, which yield no indices and an empty tensor.
        """
        batches_by_rank = [
            list(pack_sequences(model, texts[rank :: self.world_size])) for rank in range(self.world_size)
        ]
        local_batches = batches_by_rank[self.rank]
        local_indices = iter(range(self.rank, len(texts), self.world_size))
        for micro_batch in local_batches:
            indices = [next(local_indices) for _ in micro_batch]
            yield indices, self._compute_text_logprobs(model, micro_batch)

        pass_count = max(len(batches) for batches in batches_by_rank)
        for _ in range(pass_count - len(local_batches)):
            padding_batch = [texts[0][:2]]
            # The empty slice stays in the autograd graph, so this rank also joins the backward pass.
            yield [], self._compute_text_logprobs(model, padding_batch)[:0]

    def _compute_text_logprobs(self, model: LanguageModel, micro_batch: TokenSequences) -> Tensor:
        """Return the summed log-probability of each text in `micro_batch`, with shape [texts]."""
        with torch.autocast(model.device.type, torch.bfloat16, enabled=self.use_bfloat16):
            packed_logprobs = compute_packed_logprobs(model, micro_batch)
        token_counts = [len(token_ids) - 1 for token_ids in micro_batch]
        return torch.stack([segment.sum() for segment in packed_logprobs.split(token_counts)])


def gather_to_cpu(tensor: Any) -> Tensor:
    """Return the unsharded `tensor`, detached and on the CPU. If it is sharded, all ranks must call this."""
    full_tensor: Tensor = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    return full_tensor.detach().cpu().contiguous()


def shard_like(weight: Any, tensor: Tensor) -> Tensor:
    """Return a copy of the unsharded `tensor` that has the device and the sharding of `weight`."""
    tensor = tensor.to(weight.device, copy=True)
    if not hasattr(weight, "full_tensor"):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)
