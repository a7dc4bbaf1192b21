"""How ranks share the work of a step. Models know nothing of it."""

from contextlib import nullcontext
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from horl_hpc.config.experiment import Train
from horl_hpc.distributed.world import World
from horl_hpc.structures.batches import Batch
from horl_hpc.training.optimization import build_optimizer

# Buffers never change, so DDP need not send them at each step. The option's name depends on torch's version.
_SYNC_BUFFERS = next(
    name
    for name in ("forward_sync_buffers", "broadcast_buffers")
    if name in signature(DistributedDataParallel).parameters
)


class Objective(nn.Module):
    """Makes a model's losses its forward pass, which is what a parallel wrapper hooks into."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each term, summed over the batch."""
        return {name: values.sum() for name, values in self.model.losses(batch).items()}


class DataParallel:
    def __init__(self, model: nn.Module, settings: Train, world: World) -> None:
        self.model, self._world, self._clip_norm = model, world, settings.clip_norm
        self._optimizer = build_optimizer(model, settings)
        self._objective: nn.Module = Objective(model)
        if world.size > 1:
            self._objective = DistributedDataParallel(
                self._objective, **{_SYNC_BUFFERS: False}, gradient_as_bucket_view=True
            )

    def accumulate(self, batch: Batch, weight: float, *, last: bool) -> dict[str, Tensor]:
        """Add the gradient of weight x the batch's losses to the sum over all ranks. Returns those terms."""
        wrapper = self._objective
        with wrapper.no_sync() if isinstance(wrapper, DistributedDataParallel) and not last else nullcontext():
            with self._world.autocast():
                terms = {name: weight * term for name, term in wrapper(batch).items()}
            (torch.stack(list(terms.values())).sum() * self._world.size).backward()  # DDP takes the mean
        return terms

    def step(self, learning_rate: float) -> Tensor:
        """Update the weights. Returns the gradient's norm before clipping."""
        (group,) = self._optimizer.param_groups
        group["lr"] = learning_rate
        norm = nn.utils.clip_grad_norm_(group["params"], self._clip_norm or torch.inf)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return norm

    def state(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "optimizer": self._optimizer.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
