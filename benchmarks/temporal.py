"""Training HORL in batches of videos, against the thesis's one video a step."""

from copy import deepcopy
from functools import partial
from statistics import median

import numpy as np
import torch

from benchmarks.support.scenes import VOCABULARY, scored, true_graphs, video_lengths
from benchmarks.support.setup import HORL, Setup
from benchmarks.support.stepping import Stepper
from benchmarks.support.timing import Record, compared, device_clock, rates, require_agreement
from horl_hpc.data.clip_examples import ClipExamples
from horl_hpc.distributed.world import World
from horl_hpc.evaluation.recall import find_hits
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.pipeline.refining import BLEND_SHARES, Choice, Question
from horl_hpc.pipeline.registry import chosen_module
from horl_hpc.structures.clip_batch import ClipBatch
from horl_hpc.structures.graphs import Graphs

VALIDATION_BATCH_SIZE = 64


class OneVideoAStep:
    """The same model and fused Adam at its default rate, in float32. The videos are on the device already."""

    def __init__(self, model: TemporalModel, videos: list[ClipBatch]) -> None:
        self.model, self.videos, self.rng = model, videos, np.random.default_rng(0)
        self.optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def epoch(self) -> None:
        for video in self.rng.permutation(len(self.videos)):
            self.optimizer.zero_grad()
            self.model.losses(self.videos[video])["matrix"].backward()
            self.optimizer.step()


def measure(setup: Setup) -> Record:
    count = setup.pick(tiny=8, cpu=2000, gpu=7500)
    experiment, world, rng = setup.experiment(*HORL), setup.world, np.random.default_rng(0)
    train = experiment.training(experiment.temporal)
    torch.manual_seed(0)
    model = chosen_module("temporal", experiment.temporal).build(experiment.temporal, VOCABULARY).to(world.device)

    training, (validation, truth) = _question(count, rng)[0].examples, _question(count // 4, rng)
    videos = [training.batch(np.array([row]), None).to(world.device) for row in range(count)]
    with torch.no_grad():
        together = model.losses(training.batch(np.arange(8), None).to(world.device))["matrix"]
        apart = torch.cat([model.losses(video)["matrix"] for video in videos[:8]])
    require_agreement(torch.allclose(together, apart, rtol=1e-3), "a video's loss depends on its batch")

    # Both start from the same weights, take turns at an epoch, and are judged after each as the stage judges.
    thesis = OneVideoAStep(deepcopy(model).to(world.device), videos)  # `to` lays out the LSTM for cuDNN again
    stepper = Stepper(model, training, train, setup, train.epochs)
    sides = {"ours": partial(stepper.take, stepper.steps_per_epoch), "baseline": thesis.epoch}
    speeds, recalls = [], []
    for _ in range(train.epochs):
        speeds.append(rates(sides, count, 1, device_clock(setup), warm_up=False))
        recalls.append([_recall(trained, validation, truth, world) for trained in (model, thesis.model)])
    recall = dict(zip(sides, np.max(recalls, axis=0).tolist(), strict=True))
    recall["frame_model"] = find_hits(truth, validation.clips).validation_metrics()["recall"]
    more = {"validation_recall": recall, "training_videos": count, "epochs": train.epochs}
    return compared(*(median(speed[side] for speed in speeds) for side in sides), "videos/s") | {"more": more}


def _recall(model: TemporalModel, validation: Question, truth: Graphs, world: World) -> float:
    """The mean of R@10, R@20 and R@50 at the best blend."""
    answer = validation.answer(model.eval(), VALIDATION_BATCH_SIZE, world)
    model.train()
    options = (validation.fused(answer, Choice(borrow=False, blend=share)) for share in BLEND_SHARES)
    return max(find_hits(truth, option).validation_metrics()["recall"] for option in options)


def _question(videos: int, rng: np.random.Generator) -> tuple[Question, Graphs]:
    """PredCls clips, and their truth."""
    truth, examples = true_graphs(video_lengths(videos, rng), rng), ClipExamples()
    clips = scored(truth, truth, rng)
    examples.add(clips, truth)
    return Question(clips, np.zeros(len(clips.pairs), dtype=bool), examples), truth
