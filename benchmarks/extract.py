"""One pass of each backbone for all three tasks, against one pass of both for each task."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.support.sample import SHARD_REPEATS, Sample
from benchmarks.support.scenes import VOCABULARY
from benchmarks.support.setup import Setup
from benchmarks.support.stock import as_graphs, stock_detector, stock_inputs
from benchmarks.support.timing import Record, compared, device_clock, rates, require_agreement
from horl_hpc.config.names import TASKS, Task
from horl_hpc.distributed.world import World
from horl_hpc.models.relations.base import FrameModel
from horl_hpc.pipeline.stages.detector import detect
from horl_hpc.pipeline.stages.extract import score_tasks
from horl_hpc.structures.batches import FrameBatch
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.matching import candidate_pairs, matching_pairs

UNIT = "frames/s"


class UsualExtraction:
    """One model for any task: torchvision's detector gives or labels the boxes, and then RelDN scores their pairs.

    The RelDN is ours, with the same pairs, batches and precision. The images are on the device already.
    """

    def __init__(self, sample: Sample, model: FrameModel, batch_size: int) -> None:
        self.model, self.most_pairs = model, sample.experiment.extract.max_pairs
        self.detector = stock_detector(sample.experiment.detector, sample.detector)
        self.batches = sample.batches(batch_size)
        rows = np.arange(len(sample.frames.truth)).reshape(-1, batch_size)
        self.truths = [sample.frames.truth.take(part) for part in rows]

    @torch.no_grad()
    def __call__(self, world: World) -> dict[Task, Graphs]:
        with world.autocast():
            return {
                task: Graphs.concat(list(map(partial(self._score, task), self.batches, self.truths))) for task in TASKS
            }

    def _score(self, task: Task, batch: FrameBatch, truth: Graphs) -> Graphs:
        boxes = self._boxes(task, batch, truth)
        graphs = boxes.with_pairs(candidate_pairs(boxes, VOCABULARY, self.most_pairs if task == "sgdet" else None))
        logits = self.model(FrameBatch.of(graphs).to(batch.boxes.device), self.model.look(batch.images))
        return graphs.with_pairs(graphs.pairs, logits.sigmoid().cpu().numpy())

    def _boxes(self, task: Task, batch: FrameBatch, truth: Graphs) -> Graphs:
        images, targets = stock_inputs(batch)
        if task == "sgdet":
            return Graphs.concat(
                [as_graphs(found, truth.take([row])) for row, found in enumerate(self.detector(images))]
            )
        resized, targets = self.detector.transform(images, targets)
        features, heads = self.detector.backbone(resized.tensors), self.detector.roi_heads
        if task == "predcls":
            return truth
        pooled = heads.box_roi_pool(features, [target["boxes"] for target in targets], resized.image_sizes)
        scores, labels = heads.box_predictor(heads.box_head(pooled))[0][:, 1:].float().softmax(dim=1).max(dim=1)
        return truth.with_boxes(truth.box_frames, truth.boxes, labels.cpu().numpy(), scores.cpu().numpy())


def measure(setup: Setup) -> Record:
    size, batches, rounds = setup.pick(tiny=(2, 1, 1), cpu=(2, 1, 2), gpu=(16, 16, 3))
    setup = replace(setup, halved_on_cpu=False)  # without a backward pass, a CPU can time the real size
    sample = Sample(setup, size * batches, setup.pick(tiny=1, cpu=1, gpu=SHARD_REPEATS))
    settings, model = sample.experiment.extract.model_copy(update={"batch_size": size}), sample.frame_model()
    usual = UsualExtraction(sample, model, size)

    def extract(found: dict[str, Graphs], world: World) -> dict[str, Graphs]:
        return score_tasks(model, sample.frames, found, settings, VOCABULARY, world)

    with sample.exactly() as world:
        stored = detect(sample.detector, sample.frames, size, world)
        _check(extract(stored, world), usual(world))
    world = setup.world
    sides = {
        "ours": lambda: extract(detect(sample.detector, sample.frames, size, world), world),
        "usual": partial(usual, world),
        "stage": partial(extract, stored, world),
    }
    speed = rates(sides, len(sample.frames.truth), rounds, device_clock(setup), warm_up=setup.on_gpu)
    more = {"from_stored_detections": compared(speed["stage"], speed["usual"], UNIT)}
    return compared(speed["ours"], speed["usual"], UNIT) | {"more": more}


def _check(ours: dict[str, Graphs], usual: dict[Task, Graphs]) -> None:
    """Rounding may flip a near tie among detections, so a few pairs are allowed to differ."""
    for task in TASKS:
        own, theirs = matching_pairs(ours[task], usual[task])
        same = abs(ours[task].predicates[own] - usual[task].predicates[theirs]).max(axis=1) < 1e-3
        shared, count = len(np.unique(own[same])), max(len(ours[task].pairs), len(usual[task].pairs))
        require_agreement(shared > 0.9 * count, f"only {shared} of {count} pairs of {task} are the same")
