"""A box's place in its frame, and the relative position of a pair's boxes, as RelDN encodes it."""

import torch
from torch import Tensor

from horl_hpc.models.boxes import areas, deltas_between, unions
from horl_hpc.structures.batches import FrameBatch

BOX_FEATURES = 9
GEOMETRY_FEATURES = 28


def box_geometry(batch: FrameBatch) -> Tensor:
    """(N, 9): corners, centre, sides and area, as shares of the frame, spread over -2 to 2."""
    corners = batch.boxes / batch.sizes[batch.box_frames].repeat(1, 2)
    low, high = corners.chunk(2, dim=1)
    return 4 * torch.cat([corners, (low + high) / 2, high - low, areas(corners)[:, None]], dim=1) - 2


def pair_geometry(batch: FrameBatch) -> Tensor:
    """(P, 28): deltas between subject, object and their union, then each box's place in the frame."""
    subjects, objects = batch.boxes[batch.pairs].unbind(dim=1)
    sizes = batch.sizes[batch.pair_frames]
    union = unions(subjects, objects)
    parts = []
    for first, second in ((subjects, objects), (subjects, union), (union, objects)):
        # A tiny box far from the other gives a shift of hundreds, which asinh tames.
        parts += [deltas_between(first, second).asinh(), deltas_between(second, first)[:, :2].asinh()]
    for boxes in (subjects, objects):
        parts += [boxes / sizes.repeat(1, 2), (areas(boxes) / sizes.prod(dim=1))[:, None]]
    return torch.cat(parts, dim=1)
