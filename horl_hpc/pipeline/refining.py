"""Applies a temporal model to clips."""

from dataclasses import dataclass

import numpy as np

from horl_hpc.config.experiment import TemporalSettings
from horl_hpc.config.names import Task
from horl_hpc.data.clip_examples import ClipExamples
from horl_hpc.distributed.world import World
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.models.temporal.borrowing import borrow_boxes, original_pairs
from horl_hpc.models.temporal.fusion import add_input, blend
from horl_hpc.pipeline.registry import chosen_module
from horl_hpc.storage.pair_features import PairFeatures
from horl_hpc.structures.clip_batch import ClipBatch
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.ragged import Floats, Ints, Mask, spans
from horl_hpc.structures.vocabulary import Vocabulary
from horl_hpc.training.inference import infer, pass_size


@dataclass(frozen=True)
class Choice:
    borrow: bool
    blend: float | None  # None: the thesis's output + input


@dataclass(frozen=True, eq=False)
class Question:
    """Clips for a temporal model to refine."""

    clips: Graphs
    borrowed: Mask  # (P,)
    examples: ClipExamples

    def scores(self, model: TemporalModel, size: int, world: World) -> Floats:
        def compute(_: Ints, batch: ClipBatch) -> Floats:
            return model(batch).cpu().numpy()

        offsets = self.clips.pair_offsets[self.clips.video_offsets]
        scores = np.empty_like(self.clips.predicates)
        for videos, part in infer(self.examples, size, world, compute):
            scores[spans(offsets[videos], offsets[videos + 1] - offsets[videos])] = part
        return scores

    def fused(self, scores: Floats, share: float | None) -> Graphs:
        return add_input(self.clips, scores, self.borrowed) if share is None else blend(self.clips, scores, share)


def build_temporal_model(settings: TemporalSettings, vocabulary: Vocabulary, features: int) -> TemporalModel:
    """`features` is the width of the pair features that it will be given, or 0."""
    return chosen_module("temporal", settings).build(settings, vocabulary, features)


@dataclass(frozen=True, eq=False)
class Refiner:
    model: TemporalModel
    settings: TemporalSettings
    vocabulary: Vocabulary
    most_pairs: int  # in a frame, once it has borrowed boxes

    def refine(
        self, clips: Graphs, task: Task, choice: Choice, world: World, features: PairFeatures | None = None
    ) -> Graphs:
        """For clips that have no truth."""
        question = self.question(clips, clips.keep_boxes(clips.labels < 0), features, choice.borrow)
        return question.fused(question.scores(self.model, pass_size(self.settings.train, world), world), choice.blend)

    def question(self, clips: Graphs, truth: Graphs, features: PairFeatures | None, borrow: bool) -> Question:
        borrowed = np.zeros(len(clips.pairs), dtype=bool)
        if borrow:
            clips, borrowed = borrow_boxes(
                clips,
                self.vocabulary,
                subject_reach=self.settings.subject_reach,
                object_reach=self.settings.object_reach,
                most_pairs=self.most_pairs,
            )
            features = features and features.take(original_pairs(clips, borrowed))
        examples = ClipExamples(with_frames=self.model.reads_frames)
        examples.add(clips, truth, borrowed, features)
        return Question(clips, borrowed, examples)
