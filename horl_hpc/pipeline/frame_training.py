"""Trains an experiment's frame model on true boxes and stored detections."""

from dataclasses import dataclass

import numpy as np
import torch

from horl_hpc.config.names import Split
from horl_hpc.data.frame_examples import PairExamples
from horl_hpc.data.frames import Frames
from horl_hpc.evaluation.recall import find_hits
from horl_hpc.models.relations.base import FrameModel
from horl_hpc.models.relations.objects import relabels
from horl_hpc.models.relations.prior import count_prior
from horl_hpc.pipeline.frame_model_hooks import hooks
from horl_hpc.pipeline.frame_models import frame_model_of, score_pairs
from horl_hpc.pipeline.head_start import give_head_start
from horl_hpc.pipeline.work import Work
from horl_hpc.storage.shards import read_graphs, table_names
from horl_hpc.structures.batches import FrameBatch
from horl_hpc.structures.matching import candidate_pairs
from horl_hpc.structures.ragged import Ints, ranks_within
from horl_hpc.training.inference import pass_size
from horl_hpc.training.loop import Lesson, fit


@dataclass(frozen=True, eq=False)
class _Some:
    examples: PairExamples
    rows: Ints

    @property
    def groups(self) -> Ints:
        return self.examples.groups[self.rows]

    def batch(self, rows: Ints, seed: int | None) -> FrameBatch:
        return self.examples.batch(self.rows[rows], seed)


def train_frame_model(work: Work, rows: Ints | None = None, name: str = "") -> tuple[FrameModel, dict[str, float]]:
    """On these rows of the training frames, or on all. Also gives the best step and its score."""
    settings, prepared, vocabulary = work.experiment.relations, work.inputs["prepare"], work.vocabulary
    train, taught = work.experiment.training(settings), read_graphs(prepared.shards("train"), "truth")
    rows = np.arange(len(taught)) if rows is None else rows
    prior = count_prior(taught.take(rows), vocabulary, settings.prior_smoothing)
    torch.manual_seed(train.seed)
    model = frame_model_of(work, torch.from_numpy(prior), work.folder.inputs)
    for start in hooks(settings, "start"):
        start(settings, model, work.folder.inputs)
    give_head_start(model, work)

    def examples(split: Split) -> PairExamples:
        shards, detections = work.inputs.get("detector", prepared).shards(split), None
        if "detections" in table_names(shards[0]):
            detections = read_graphs(shards, "detections")
            places = ranks_within(detections.box_frames, detections.scores)
            detections = detections.keep_boxes(places < settings.train_detections)
        classified = read_graphs(shards, "classified") if relabels(model) else None
        frames = Frames.of(prepared.shards(split), model.resize)
        return PairExamples(frames, detections, vocabulary, settings.train_pairs, classified)

    validation = examples("validation")
    truth = validation.frames.truth
    questions = truth.with_pairs(candidate_pairs(truth, vocabulary))

    def judge(trained: FrameModel) -> dict[str, float]:
        (answers,) = score_pairs(trained, validation.frames, [questions], pass_size(train, work.world), work.world)
        return find_hits(truth, answers).validation_metrics()

    lesson = Lesson(_Some(examples("train"), rows), validation, judge, name)
    return model, fit(model, lesson, train, work.world, work.outputs)
