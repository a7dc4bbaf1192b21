"""Box arithmetic on tensors of any leading shape (..., 4)."""

import math

import torch
from torch import Tensor

LARGEST_LOG_SCALE = math.log(1000 / 16)


def areas(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(first: Tensor, second: Tensor) -> Tensor:
    """(..., N, 4) and (..., M, 4) -> (..., N, M)"""
    a, b = first.movedim(-1, 0).contiguous()[..., None], second.movedim(-1, 0).contiguous()[..., None, :]
    width = torch.minimum(a[2], b[2]).sub_(torch.maximum(a[0], b[0])).clamp_(min=0)
    height = torch.minimum(a[3], b[3]).sub_(torch.maximum(a[1], b[1])).clamp_(min=0)
    return width.mul_(height)


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """(..., N, 4) and (..., M, 4) -> (..., N, M)"""
    shared = intersections(first, second)
    union = (areas(first)[..., None] + areas(second)[..., None, :]).sub_(shared)
    return shared.div_(union.clamp_(min=1e-9))


def unions(first: Tensor, second: Tensor) -> Tensor:
    low, high = torch.minimum(first[..., :2], second[..., :2]), torch.maximum(first[..., 2:], second[..., 2:])
    return torch.cat([low, high], dim=-1)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Keep (B, N, 4) boxes within (B, 2) widths and heights."""
    return boxes.clamp(min=0).minimum(sizes.repeat(1, 2)[:, None])


def has_sides(boxes: Tensor, at_least: float) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2] >= at_least).all(dim=-1)


def deltas_between(origins: Tensor, targets: Tensor) -> Tensor:
    """The shift of centre, in units of the origin's size, and the log ratio of sizes."""
    (centre, size), (target_centre, target_size) = _centre_and_size(origins), _centre_and_size(targets)
    return torch.cat([(target_centre - centre) / size, (target_size / size).log()], dim=-1)


def apply_deltas(origins: Tensor, deltas: Tensor) -> Tensor:
    centre, size = _centre_and_size(origins)
    centre = centre + deltas[..., :2] * size
    half = deltas[..., 2:].clamp(max=LARGEST_LOG_SCALE).exp() * size / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def pick(values: Tensor, indexes: Tensor) -> Tensor:
    """(B, N, D) and (B, K) -> (B, K, D)"""
    return values.gather(1, indexes[..., None].expand(-1, -1, values.shape[-1]))


def _centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    size = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3)  # padding has no size
    return boxes[..., :2] + size / 2, size
