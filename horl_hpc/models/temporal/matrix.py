"""Temporal models that give, for each subject in each frame, a matrix of object classes x predicates."""

from typing import Any

import torch
from torch import Tensor, nn

from horl_hpc.models.segments import segment_mean
from horl_hpc.models.temporal.base import START_LOGIT, TemporalModel
from horl_hpc.structures.clip_batch import ClipBatch


class _CrossEntropy(torch.autograd.Function):
    """(M, C, R) logits and the few true cells -> (M,). torch's binary one would take a third of a step on CPU."""

    @staticmethod
    def forward(context: Any, logits: Tensor, true: tuple[Tensor, ...]) -> Tensor:
        slopes = logits.sigmoid()
        likelihoods = (1 - slopes).index_put_(true, slopes[true])
        context.save_for_backward(slopes.index_put_(true, slopes[true] - 1))
        return -likelihoods.clamp_(min=1e-30).log_().sum(dim=(1, 2))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient[:, None, None] * context.saved_tensors[0], None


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
        errors = _CrossEntropy.apply(self.logits(batch), batch.true_cells.unbind(dim=1))
        return {"matrix": segment_mean(errors, batch.sequence_videos[batch.step_sequences], batch.video_count)}
