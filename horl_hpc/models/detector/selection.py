"""Choosing among boxes, for a whole batch at once and with results of a fixed shape."""

import torch
from torch import Tensor

from horl_hpc.models.boxes import areas, intersections

ROWS_AT_A_TIME = 128
ROUNDS_BETWEEN_CHECKS = 16


def suppress(boxes: Tensor, valid: Tensor, threshold: float, labels: Tensor | None = None) -> Tensor:
    """Greedy non-maximum suppression of (G, N, 4) boxes, each group in falling order of score.

    Returns (G, N), which are kept. With `labels`, a box suppresses only those of its own label.
    """
    count = boxes.shape[1]
    # IoU > t  <=>  intersection > t / (1 + t) x the sum of the areas
    bars = (areas(boxes) * (threshold / (1 + threshold))).masked_fill(~valid, torch.inf)
    clashes = torch.zeros((*valid.shape, count), dtype=torch.bool, device=boxes.device)
    for start in range(0, count, ROWS_AT_A_TIME):
        rows = slice(start, start + ROWS_AT_A_TIME)
        block = intersections(boxes[:, rows], boxes[:, start:]).sub_(bars[:, rows, None]) > bars[:, None, start:]
        if labels is not None:
            block &= labels[:, rows, None] == labels[:, None, start:]
        clashes[:, rows, start:] = block
    return valid & _survivors(clashes)


def settle_clashes(clashes: Tensor) -> Tensor:
    """A box survives unless an earlier survivor clashes with it. Each round settles one more link of a chain."""
    groups, count, _ = clashes.shape
    group, earlier, later = clashes.nonzero().unbind(dim=1)
    counts = (earlier < later).int()
    earlier, later = group * count + earlier, group * count + later
    alive = torch.ones(groups * count, dtype=torch.bool, device=clashes.device)
    while True:
        for _ in range(ROUNDS_BETWEEN_CHECKS):
            before = alive
            alive = counts.new_zeros(len(alive)).index_add_(0, later, counts * alive[earlier]) == 0
        if torch.equal(alive, before):
            return alive.view(groups, count)


# An operator of its own, because its work depends on the data, which a compiled graph's cannot.
_survivors = torch.library.custom_op("horl::survivors", settle_clashes, mutates_args=())


@_survivors.register_fake
def _(clashes: Tensor) -> Tensor:
    return clashes.new_empty(clashes.shape[:2])


def best(scores: Tensor, valid: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The indexes of each row's `count` best valid entries, best first, and which of them are real."""
    values, indexes = scores.masked_fill(~valid, -torch.inf).topk(min(count, scores.shape[1]))
    return indexes, values > -torch.inf


def balanced_sample(positive: Tensor, negative: Tensor, count: int, share: float) -> tuple[Tensor, Tensor]:
    """Draw `count` of each row's entries: positives up to `share` of them, and negatives for the rest."""
    lots = torch.rand(positive.shape, device=positive.device)
    drawn, real = best(lots, positive, int(count * share))
    chosen = torch.zeros_like(positive).scatter(1, drawn, real)
    return best(lots + chosen, chosen | negative, count)
