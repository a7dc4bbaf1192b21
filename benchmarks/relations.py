"""Training RelDN on stored detections, in batches, against the usual way."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.support.sample import Sample
from benchmarks.support.scenes import VOCABULARY
from benchmarks.support.setup import Setup
from benchmarks.support.stepping import STILL, Stepper
from benchmarks.support.stock import as_graphs, stock_detector, stock_inputs
from benchmarks.support.timing import Record, compared, device_clock, rates, require_agreement
from horl_hpc.data.frame_examples import PairExamples
from horl_hpc.data.frames import Frames
from horl_hpc.models.relations.base import FrameModel
from horl_hpc.pipeline.stages.detector import detect
from horl_hpc.structures.batches import FrameBatch
from horl_hpc.training.optimization import build_optimizer

ANY_SUBJECT = replace(VOCABULARY, subject=None)
EVERY = 10**6


class UsualTraining:
    """For each image in turn, in float32: rerun the frozen detector, and score every ordered pair.

    The RelDN is ours, so that only the way of training differs. The images are on the device already.
    """

    def __init__(self, sample: Sample, model: FrameModel, batch_size: int) -> None:
        settings = sample.experiment.relations
        self.model, self.batch_size, self.frames = model, batch_size, sample.batches(1)
        self.truth = sample.frames.truth
        self.detector = stock_detector(sample.experiment.detector, sample.detector)
        self.detector.roi_heads.detections_per_img = settings.train_detections
        self.optimizer = build_optimizer(model, settings.train.model_copy(update={"lr": STILL}))

    def pairs(self, row: int) -> FrameBatch:
        frame, truth = self.frames[row], self.truth.take([row])
        with torch.no_grad():
            (found,) = self.detector(stock_inputs(frame)[0])
        examples = PairExamples(Frames(truth, None), as_graphs(found, truth), ANY_SUBJECT, EVERY)
        return replace(examples.batch(np.arange(1), None).to(frame.boxes.device), images=frame.images)

    def train(self) -> None:
        for row in range(len(self.frames)):
            (sum(self.model.losses(self.pairs(row)).values()) / self.batch_size).backward()
            if (row + 1) % self.batch_size == 0:
                self.optimizer.step()
                self.optimizer.zero_grad()


def measure(setup: Setup) -> Record:
    size, steps, rounds = setup.pick(tiny=(2, 1, 1), cpu=(4, 1, 3), gpu=(32, 16, 3))
    sample = Sample(setup, size * steps)
    settings, model = sample.experiment.relations, sample.frame_model()
    usual = UsualTraining(sample, deepcopy(model), size)
    sample.detector.max_detections = settings.train_detections
    with sample.exactly() as world:
        stored = detect(sample.detector, sample.frames, min(size, 8), world)["detections"]
        examples = PairExamples(sample.frames, stored, VOCABULARY, settings.train_pairs)
        batch = examples.batch(np.arange(2), None).to(world.device)
        usual_batches = [usual.pairs(row) for row in range(2)]
        _check(model, batch, usual_batches)

    stepper = Stepper(model, examples, settings.train.model_copy(update={"batch_size": size, "lr": STILL}), setup)
    speed = rates(
        {"ours": partial(stepper.take, steps), "usual": usual.train}, size * steps, rounds, device_clock(setup)
    )
    more = {
        "pairs_per_frame": {"ours": len(batch.pairs) / 2, "baseline": sum(len(b.pairs) for b in usual_batches) / 2},
        "gflop_per_frame": stepper.flops() / size / 1e9,
        "gradient_megabytes": stepper.gradient_bytes / 1e6,
    }
    return compared(speed["ours"], speed["usual"], "frames/s") | {"more": more}


def _check(model: FrameModel, ours: FrameBatch, usual: list[FrameBatch]) -> None:
    """Our pairs are among theirs, with the same logits and targets. Rounding may flip a near tie in NMS."""

    def described(batch: FrameBatch) -> Tensor:
        logits = model(batch, model.look(batch.images))
        return torch.cat([batch.boxes[batch.pairs].flatten(1) / 10, logits, batch.targets], dim=1)

    distances = (described(ours)[:, None] - torch.cat([described(batch) for batch in usual])).abs().amax(dim=2)
    share = (distances.amin(dim=1) < 0.02).float().mean().item()
    require_agreement(share > 0.9, f"only {share:.0%} of our pairs get the same logits and targets")
