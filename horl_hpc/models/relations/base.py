"""What every frame model offers.

A model's module has a `Settings` class and `build(settings, vocabulary, prior, detector) -> FrameModel`.
`detector` is the trained one, or None for data without pixels.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from horl_hpc.models.detector.pyramid import Pyramid
from horl_hpc.models.segments import segment_mean
from horl_hpc.structures.batches import FrameBatch, Images, Resize

Sight = tuple[Pyramid, Tensor]  # features, and (B, 4) factors from source pixels to theirs


class FrameModel(nn.Module):
    prior: Tensor  # (C, C, R) logits, stored with the weights
    resize: Resize | None = None  # None for a model that does not look at pixels

    def __init__(self, prior: Tensor) -> None:
        super().__init__()
        self.register_buffer("prior", prior)

    def look(self, images: Images | None) -> Sight | None:
        """The costly part, which does not depend on boxes, and so runs once for all three tasks."""
        return None

    def forward(self, batch: FrameBatch, sight: Sight | None) -> Tensor:
        """(P, R) float32 logits."""
        raise NotImplementedError

    def losses(self, batch: FrameBatch) -> dict[str, Tensor]:
        """Each term for each frame, (B,)."""
        return self.losses_of(self(batch, self.look(batch.images)), batch)

    def losses_of(self, logits: Tensor, batch: FrameBatch) -> dict[str, Tensor]:
        errors = F.binary_cross_entropy_with_logits(logits, batch.targets.float(), reduction="none").sum(dim=1)
        return {"predicates": segment_mean(errors, batch.box_frames[batch.pairs[:, 0]], len(batch))}

    def prior_logits(self, batch: FrameBatch) -> Tensor:
        subjects, objects = batch.labels[batch.pairs].unbind(dim=1)
        return self.prior[subjects, objects]
