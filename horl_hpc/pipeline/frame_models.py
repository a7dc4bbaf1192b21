"""Builds an experiment's frame model, and scores pairs with it."""

from collections.abc import Callable, Sequence

import torch

from horl_hpc.data.frame_examples import TaskExamples
from horl_hpc.data.frames import Frames
from horl_hpc.distributed.world import World
from horl_hpc.models.detector.faster_rcnn import FasterRCNN
from horl_hpc.models.relations.base import FrameModel
from horl_hpc.models.relations.regions import Sight
from horl_hpc.pipeline.mapped_model import build_mapped
from horl_hpc.pipeline.registry import chosen_module
from horl_hpc.pipeline.work import Work
from horl_hpc.storage.stage_folder import BEST
from horl_hpc.storage.weights import load_weights, read_weights
from horl_hpc.structures.batches import TaskBatch
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.ragged import Ints
from horl_hpc.training.inference import infer_graphs

Finish = Callable[[Ints, list[Graphs], Sight | None], list[Graphs]]


def build_frame_model(work: Work, prior: torch.Tensor) -> FrameModel:
    if work.experiment.relations.model == "vg-mapping":
        return build_mapped(
            work.inputs["relations"].result if "relations" in work.inputs else work.folder.inputs, prior
        )
    detector = None
    if "detector" in work.inputs:
        detector = FasterRCNN.build(work.experiment.detector, len(work.vocabulary.objects))
        file = work.inputs["detector"].result / BEST
        load_weights(detector, read_weights(file), file)
    settings = work.experiment.relations
    model: FrameModel = chosen_module("relations", settings).build(settings, work.vocabulary, prior, detector)
    return model


def score_pairs(
    model: FrameModel, frames: Frames, tasks: Sequence[Graphs], size: int, world: World, finish: Finish | None = None
) -> list[Graphs]:
    """Each task's graphs with their pairs scored. The model looks at a frame once for all tasks.

    `finish` may change each batch's graphs, given their frames' rows and what the model saw of them.
    """

    def compute(rows: Ints, batch: TaskBatch) -> list[Graphs]:
        sight = model.look(batch.images)
        scores = [model.scores(part, sight) for part in batch.tasks]
        parts = [graphs.take(rows) for graphs in tasks]
        scored = [part.with_pairs(part.pairs, s.cpu().numpy()) for part, s in zip(parts, scores, strict=True)]
        return finish(rows, scored, sight) if finish else scored

    return infer_graphs(TaskExamples(frames, tasks), size, world, compute)
