"""HORL-CNN: a small U-Net over the matrix, with the BiLSTM at its bottleneck."""

from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from horl_hpc.config.base import Count
from horl_hpc.config.experiment import TemporalSettings, Train
from horl_hpc.models.temporal.attention_lstm import AttentionBiLSTM
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.models.temporal.horl import HORL
from horl_hpc.structures.clip_batch import ClipBatch
from horl_hpc.structures.vocabulary import Vocabulary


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
        fine = self.fine(padded).contiguous(memory_format=torch.channels_last).relu()
        middle = self.middle(fine).relu()
        coarse = self.coarse(middle).relu()
        x = self.decode(self.context(self.encode(coarse), batch)).view(coarse.shape)
        x = self.up_to_middle(x.contiguous(memory_format=torch.channels_last)).relu()
        x = self.up_to_fine(torch.cat([x, middle], dim=1)).relu()
        logits: Tensor = self.output(torch.cat([x, fine], dim=1))
        return logits[:, 0, :classes, :predicates]


def build(settings: Settings, vocabulary: Vocabulary, features: int = 0) -> TemporalModel:
    shape = {"classes": len(vocabulary.objects), "predicates": len(vocabulary.predicates)}
    refiner = UNetRefiner(**shape, channels=settings.channels, bottleneck=settings.bottleneck, hidden=settings.hidden)
    return HORL(refiner, **shape)
