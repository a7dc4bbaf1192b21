"""HORL, the Human-Object Relationship LSTM: it refines each frame's matrix of objects x predicates."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from horl_hpc.models.segments import segment_max, segment_mean
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.structures.clip_batch import ClipBatch

START_LOGIT = -4.0  # nearly all cells are false


class HORL(TemporalModel):
    """`refiner` takes (M, C, R) matrices and the batch, and gives logits of the same shape."""

    def __init__(self, refiner: nn.Module, *, classes: int, predicates: int) -> None:
        super().__init__()
        self.refiner = refiner
        self.cell_bias = nn.Parameter(torch.full((classes, predicates), START_LOGIT))

    def matrices(self, batch: ClipBatch) -> Tensor:
        """(M, C, R): for each step, the best triplet score of each object class and predicate."""
        classes, predicates = self.cell_bias.shape
        scores = batch.pair_scores[:, None] * batch.predicates
        best = segment_max(scores, batch.pair_steps * classes + batch.pair_objects, batch.step_count * classes, 0)
        return best.view(batch.step_count, classes, predicates)

    def logits(self, batch: ClipBatch) -> Tensor:
        return self.cell_bias + self.refiner(self.matrices(batch), batch)

    def forward(self, batch: ClipBatch) -> Tensor:
        return self.logits(batch)[batch.pair_steps, batch.pair_objects].sigmoid()

    def losses(self, batch: ClipBatch) -> dict[str, Tensor]:
        logits = self.logits(batch)
        signs = torch.ones_like(logits).index_put_(batch.true_cells.unbind(dim=1), logits.new_full((), -1))
        errors = F.softplus(signs * logits).sum(dim=(1, 2))  # binary cross-entropy, in half the time of torch's
        return {"matrix": segment_mean(errors, batch.sequence_videos[batch.step_sequences], batch.video_count)}
