"""A feature pyramid as one table of rows, so that a single lookup serves all levels and frames."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from horl_hpc.models.boxes import areas

POOLED_SIDE = 7
SAMPLES_PER_BIN = 2  # along each axis
FINEST_STRIDE = 4
POOLING_LEVELS = 4  # the fifth serves proposals only


@dataclass(frozen=True, eq=False)
class Pyramid:
    levels: list[Tensor]  # each (B, C, H, W), finest first
    table: Tensor  # (rows, C) float32, ordered by level, frame, y and x
    layout: Tensor  # (levels, 3) each level's first row, height and width

    @classmethod
    def of(cls, levels: list[Tensor]) -> Self:
        rows = [level.permute(0, 2, 3, 1).flatten(0, 2) for level in levels]
        firsts = accumulate((len(part) for part in rows), initial=0)
        layout = torch.tensor([(first, *level.shape[2:]) for first, level in zip(firsts, levels, strict=False)])
        return cls(levels, torch.cat(rows).float(), layout.to(levels[0].device, non_blocking=True))

    def pool(self, boxes: Tensor, frames: Tensor) -> Tensor:
        """RoIAlign of (K, 4) boxes in (K,) frames -> (K, C, 7, 7), as torchvision's MultiScaleRoIAlign does it.

        Each bin is a weighted sum of 16 rows of the table: 2 x 2 samples, each between 2 x 2 cells.
        """
        boxes = boxes.nan_to_num(0, 0, 0)  # a diverged model must reach the loss check, not an index error
        level = (2 + torch.log2(areas(boxes).clamp(min=1).sqrt() / 224) + 1e-6).floor()  # FPN's equation 1
        level = level.clamp(0, POOLING_LEVELS - 1).long()
        first, height, width = self.layout[level].unbind(dim=1)
        x1, y1, x2, y2 = (boxes / (FINEST_STRIDE * 2**level)[:, None]).unbind(dim=1)
        (xs, x_weights), (ys, y_weights) = _taps(x1, x2, width), _taps(y1, y2, height)
        line_starts = (first + frames * height * width)[:, None, None] + ys * width[:, None, None]
        rows = line_starts[:, :, None, :, None] + xs[:, None, :, None, :]  # (K, 7, 7, 4, 4)
        weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
        bins = F.embedding_bag(
            rows.flatten(3).flatten(0, 2), self.table, mode="sum", per_sample_weights=weights.flatten(3).flatten(0, 2)
        )
        return bins.view(len(boxes), POOLED_SIDE, POOLED_SIDE, self.table.shape[1]).permute(0, 3, 1, 2)

    def patches(self, cells: Tensor) -> Tensor:
        """The 3 x 3 neighbourhoods of (B, K) cells, numbered by level, y and x -> (B, K, 3, 3, C)."""
        frame_count = len(cells)
        first_cells = self.layout[:, 0] // frame_count
        level = torch.searchsorted(first_cells, cells, right=True) - 1
        first, height, width = self.layout[level][..., None, None].unbind(dim=2)
        within = (cells - first_cells[level])[..., None, None]
        steps = torch.arange(-1, 2, device=cells.device)
        ys, xs = within // width + steps[:, None], within % width + steps
        inside = (ys >= 0) & (ys < height) & (xs >= 0) & (xs < width)
        frames = torch.arange(frame_count, device=cells.device)[:, None, None, None]
        rows = first + (frames * height + ys) * width + xs
        return F.embedding(rows * inside, self.table) * inside[..., None]


def _taps(start: Tensor, stop: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """Along one axis, the four cells that each of seven bins reads, and their weights: both (K, 7, 4)."""
    count = POOLED_SIDE * SAMPLES_PER_BIN
    fractions = (torch.arange(count, device=start.device) + 0.5) / count
    points = start[:, None] + fractions * (stop - start).clamp(min=1)[:, None]
    share = ((points >= -1) & (points <= length[:, None])) / SAMPLES_PER_BIN
    last = length[:, None] - 1
    points = points.clamp(min=0).minimum(last)
    below = points.long()
    cells = torch.stack([below, (below + 1).minimum(last)], dim=-1)
    weights = torch.stack([1 - (points - below), points - below], dim=-1) * share[..., None]
    shape = (len(start), POOLED_SIDE, 2 * SAMPLES_PER_BIN)
    return cells.view(shape), weights.view(shape)
