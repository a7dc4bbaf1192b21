"""A temporal model of your own: horl run demo temporal.model=examples/temporal_model.py temporal.hidden=32"""

import torch
import torch.nn.functional as F
from torch import nn

from horl_hpc.config.experiment import TemporalSettings, Train
from horl_hpc.models.bilstm import BiLSTM
from horl_hpc.models.segments import segment_mean
from horl_hpc.models.temporal.base import TemporalModel


class Settings(TemporalSettings):
    hidden: int = 64  # each field is a config key
    train: Train = Train(epochs=20, batch_size=8, lr=0.01)


class SubjectContext(TemporalModel):
    """Corrects each pair's scores by what its subject does before and after."""

    reads_frames = True  # for the pairs' targets

    def __init__(self, classes, predicates, hidden):
        super().__init__()
        self.scores, self.objects = nn.Linear(predicates, hidden), nn.Embedding(classes, hidden)
        self.context = BiLSTM(hidden, hidden)
        self.correct = nn.Sequential(nn.Linear(3 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, predicates))

    def logits(self, batch):
        pairs = (self.scores(batch.predicates) * self.objects(batch.pair_objects)).relu()  # (P, hidden)
        steps = segment_mean(pairs * batch.pair_scores[:, None], batch.pair_steps, batch.step_count)
        context = self.context(steps, batch)[batch.pair_steps]  # (P, 2 x hidden)
        return batch.predicates.logit(eps=1e-4) + self.correct(torch.cat([pairs, context], dim=1))

    def forward(self, batch):
        return self.logits(batch).sigmoid()  # (pairs, predicates)

    def losses(self, batch):
        targets = batch.whole_frames().frames.targets.float()
        errors = F.binary_cross_entropy_with_logits(self.logits(batch), targets, reduction="none").sum(dim=1)
        videos = batch.sequence_videos[batch.step_sequences[batch.pair_steps]]
        return {"predicates": segment_mean(errors, videos, batch.video_count)}  # (videos,)


def build(settings, vocabulary, features):
    return SubjectContext(len(vocabulary.objects), len(vocabulary.predicates), settings.hidden)
