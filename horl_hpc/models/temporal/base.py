"""What every temporal model offers.

A model's module has a `Settings` class and `build(settings, vocabulary, features) -> TemporalModel`.
`features` is the width of the stored pair features, or 0 unless the settings want them and there are some.
"""

from collections.abc import Iterable
from typing import ClassVar

from torch import Tensor, nn

from horl_hpc.structures.clip_batch import ClipBatch

START_LOGIT = -4.0  # nearly all triplets are false


class TemporalModel(nn.Module):
    reads_frames: ClassVar[bool] = False  # whether it calls `ClipBatch.whole_frames`

    def calibrate(self, batches: Iterable[ClipBatch]) -> None:
        """Fill buffers from the training videos, before training."""

    def forward(self, batch: ClipBatch) -> Tensor:
        """(P, R) float32 relation scores in [0, 1], for each pair of the batch."""
        raise NotImplementedError

    def losses(self, batch: ClipBatch) -> dict[str, Tensor]:
        """Each term for each video, (V,). A model without parameters needs none."""
        raise NotImplementedError
