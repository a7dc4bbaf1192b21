"""Reductions over groups of rows, of a fixed output size."""

import torch
from torch import Tensor


def segment_sum(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add(0, groups, values)


def segment_mean(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean of each group's values; 0 for a group that has none."""
    return segment_sum(values, groups, count) / segment_sum(torch.ones_like(values), groups, count).clamp(min=1)


def segment_max(values: Tensor, groups: Tensor, count: int, empty: float) -> Tensor:
    """(N, D) -> (count, D). No value may be below `empty`."""
    start = values.new_full((count, values.shape[1]), empty)
    return start.scatter_reduce(0, groups[:, None].expand_as(values), values, "amax")


def segment_softmax(logits: Tensor, groups: Tensor, count: int) -> Tensor:
    """(N, D) -> (N, D) float32, summing to 1 over each group's rows."""
    logits = logits.float()
    weights = (logits - segment_max(logits.detach(), groups, count, -torch.inf)[groups]).exp()
    return weights / segment_sum(weights, groups, count)[groups]
