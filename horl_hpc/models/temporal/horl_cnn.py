"""HORL-CNN: a small U-Net over the matrix, with the BiLSTM at its bottleneck."""

from functools import partial
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from horl_hpc.config.base import Count
from horl_hpc.config.experiment import TemporalSettings, Train
from horl_hpc.models.temporal.attention_lstm import AttentionBiLSTM
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.models.temporal.horl import HORL
from horl_hpc.structures.clip_batch import ClipBatch
from horl_hpc.structures.vocabulary import Vocabulary

# Both count the numbers in the finest feature map. Training needs about 35 bytes for each.
MOST_KEPT = 2**25
RECOMPUTED_AT_A_TIME = 2**21


class Settings(TemporalSettings):
    channels: Count = 8
    bottleneck: Count = 256
    hidden: Count = 128
    train: Train = Train(epochs=10, batch_size=16, optimizer="adam", lr=3e-3, weight_decay=0)


class UNetRefiner(nn.Module):
    def __init__(self, *, classes: int, predicates: int, channels: int, bottleneck: int, hidden: int) -> None:
        super().__init__()
        self.fine = nn.Conv2d(1, channels, 3, padding=1)
        self.middle = nn.Conv2d(channels, 2 * channels, 3, stride=2, padding=1)
        self.coarse = nn.Conv2d(2 * channels, 2 * channels, 3, stride=2, padding=1)
        coarse_cells = 2 * channels * ceil(classes / 4) * ceil(predicates / 4)
        self.encode = nn.Sequential(nn.Flatten(), nn.Linear(coarse_cells, bottleneck), nn.LayerNorm(bottleneck))
        self.context = AttentionBiLSTM(bottleneck, hidden)
        self.decode = nn.Linear(self.context.out_features, coarse_cells)
        self.up_to_middle = nn.ConvTranspose2d(2 * channels, 2 * channels, 2, stride=2)
        self.up_to_fine = nn.ConvTranspose2d(4 * channels, channels, 2, stride=2)
        self.output = nn.Conv2d(2 * channels, 1, 1)

    def forward(self, matrices: Tensor, batch: ClipBatch) -> Tensor:
        classes, predicates = matrices.shape[1:]
        padded = F.pad(matrices, (0, -predicates % 4, 0, -classes % 4))[:, None]
        width = self.fine.out_channels * padded.shape[2] * padded.shape[3]
        if len(padded) * width <= MOST_KEPT:
            fine, middle = self._skips(padded)
            logits = self._ascend(self._across_time(self._descend(middle), batch), fine, middle)
        else:
            logits = self._in_parts(padded, batch, steps=ceil(RECOMPUTED_AT_A_TIME / width))
        return logits[:, 0, :classes, :predicates]

    def _in_parts(self, padded: Tensor, batch: ClipBatch, steps: int) -> Tensor:
        """Convolves a few steps at a time, and again in the backward pass, so as to keep only the coarsest maps."""

        def down(part: Tensor) -> Tensor:
            return self._descend(self._skips(part)[1])

        def up(part: Tensor, coarse: Tensor) -> Tensor:
            return self._ascend(coarse, *self._skips(part))

        parts, recomputed = padded.split(steps), partial(checkpoint, use_reentrant=False, preserve_rng_state=False)
        coarse = self._across_time(torch.cat([recomputed(down, part) for part in parts]), batch)
        return torch.cat([recomputed(up, *inputs) for inputs in zip(parts, coarse.split(steps), strict=True)])

    def _across_time(self, coarse: Tensor, batch: ClipBatch) -> Tensor:
        decoded: Tensor = self.decode(self.context(self.encode(coarse), batch))
        return decoded.view(coarse.shape)

    # These call `forward` itself, to pass by ZeRO-3's hooks, which every rank must meet equally often.

    def _skips(self, padded: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine.forward(padded).contiguous(memory_format=torch.channels_last).relu()
        return fine, self.middle.forward(fine).relu()

    def _descend(self, middle: Tensor) -> Tensor:
        return self.coarse.forward(middle).relu()

    def _ascend(self, coarse: Tensor, fine: Tensor, middle: Tensor) -> Tensor:
        x = self.up_to_middle.forward(coarse.contiguous(memory_format=torch.channels_last)).relu()
        x = self.up_to_fine.forward(torch.cat([x, middle], dim=1)).relu()
        return self.output.forward(torch.cat([x, fine], dim=1))


def build(settings: Settings, vocabulary: Vocabulary, features: int = 0) -> TemporalModel:
    shape = {"classes": len(vocabulary.objects), "predicates": len(vocabulary.predicates)}
    refiner = UNetRefiner(**shape, channels=settings.channels, bottleneck=settings.bottleneck, hidden=settings.hidden)
    return HORL(refiner, **shape)
