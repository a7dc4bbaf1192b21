"""What every temporal model offers.

A model's module has a `Settings` class and `build(settings, vocabulary) -> TemporalModel`.
"""

from torch import Tensor, nn

from horl_hpc.structures.clip_batch import ClipBatch


class TemporalModel(nn.Module):
    def forward(self, batch: ClipBatch) -> Tensor:
        """(P, R) float32 relation scores in [0, 1], for each pair of the batch."""
        raise NotImplementedError

    def losses(self, batch: ClipBatch) -> dict[str, Tensor]:
        """Each term for each video, (V,). A model without parameters needs none."""
        raise NotImplementedError
