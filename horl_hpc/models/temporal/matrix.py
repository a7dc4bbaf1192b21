"""Temporal models that give, for each subject in each frame, a matrix of object classes x predicates."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from horl_hpc.models.segments import segment_mean
from horl_hpc.models.temporal.base import START_LOGIT, TemporalModel
from horl_hpc.structures.clip_batch import ClipBatch


class MatrixModel(TemporalModel):
    def __init__(self, *, classes: int, predicates: int) -> None:
        super().__init__()
        self.cell_bias = nn.Parameter(torch.full((classes, predicates), START_LOGIT))

    def logits(self, batch: ClipBatch) -> Tensor:
        """(M, C, R), with `cell_bias` added."""
        raise NotImplementedError

    def forward(self, batch: ClipBatch) -> Tensor:
        return self.logits(batch)[batch.pair_steps, batch.pair_objects].sigmoid()

    def losses(self, batch: ClipBatch) -> dict[str, Tensor]:
        logits = self.logits(batch)
        signs = torch.ones_like(logits).index_put_(batch.true_cells.unbind(dim=1), logits.new_full((), -1))
        errors = F.softplus(signs * logits).sum(dim=(1, 2))  # binary cross-entropy, in half the time of torch's
        return {"matrix": segment_mean(errors, batch.sequence_videos[batch.step_sequences], batch.video_count)}
