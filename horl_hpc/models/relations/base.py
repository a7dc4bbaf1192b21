"""What every frame model offers.

A model's module has a `Settings` class and `build(settings, vocabulary, prior, detector) -> FrameModel`.
`detector` is the trained one, or None for data without pixels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from horl_hpc.models.relations.regions import RegionFeatures, Sight
from horl_hpc.models.segments import segment_mean
from horl_hpc.structures.batches import FrameBatch, Images, Resize


class FrameModel(nn.Module):
    prior: Tensor  # (C, C, R) logits, stored with the weights

    def __init__(self, prior: Tensor) -> None:
        super().__init__()
        self.register_buffer("prior", prior)
        self.visual: RegionFeatures | None = None

    @property
    def resize(self) -> Resize | None:
        """None for a model that does not look at pixels."""
        return self.visual.resize if self.visual else None

    def look(self, images: Images | None) -> Sight | None:
        """The costly part, which does not depend on boxes, and so runs once for all three tasks."""
        return self.visual.look(images) if self.visual and images else None

    def pair_features(self, batch: FrameBatch, sight: Sight | None) -> Tensor | None:
        """(P, D): the visual features of subject, object and union, a third each. None without pixels."""
        if not (self.visual and sight):
            return None
        of_boxes, of_unions = self.visual.of_boxes_and_unions(batch, sight)
        return torch.cat([of_boxes[batch.pairs].flatten(1), of_unions], dim=1)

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
