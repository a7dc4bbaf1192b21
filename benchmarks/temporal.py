"""Training HORL in batches of videos, against the thesis's one video a step."""

from copy import deepcopy
from functools import partial

import numpy as np
import torch

from benchmarks.support.scenes import VOCABULARY, scored, true_graphs, video_lengths
from benchmarks.support.setup import Setup
from benchmarks.support.stepping import Stepper
from benchmarks.support.timing import Record, compared, device_clock, rates, require_agreement
from horl_hpc.data.clip_examples import ClipExamples
from horl_hpc.evaluation.recall import find_hits
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.pipeline.registry import chosen_module
from horl_hpc.pipeline.stages.temporal import BLEND_SHARES, Question
from horl_hpc.structures.clip_batch import ClipBatch
from horl_hpc.structures.graphs import Graphs
from horl_hpc.training.loop import Lesson, Outputs, fit

TIMED_VIDEOS = 512


class OneVideoAStep:
    """The same model and fused Adam at its default rate, in float32. The videos are on the device already."""

    def __init__(self, model: TemporalModel, videos: list[ClipBatch]) -> None:
        self.model, self.videos, self.rng = model, videos, np.random.default_rng(0)
        self.optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def epoch(self) -> None:
        self.model.train()
        for video in self.rng.permutation(len(self.videos)):
            self.optimizer.zero_grad()
            self.model.losses(self.videos[video])["matrix"].backward()
            self.optimizer.step()


def measure(setup: Setup) -> Record:
    count, timed_count, rounds = setup.pick(tiny=(8, 8, 1), cpu=(2000, TIMED_VIDEOS, 3), gpu=(7500, 7500, 3))
    experiment, world, rng = setup.experiment(), setup.world, np.random.default_rng(0)
    train = experiment.training(experiment.temporal)
    torch.manual_seed(0)
    model = chosen_module("temporal", experiment.temporal).build(experiment.temporal, VOCABULARY).to(world.device)

    def one_by_one(examples: ClipExamples) -> list[ClipBatch]:
        return [examples.batch(np.array([row]), None).to(world.device) for row in range(len(examples.groups))]

    timed = _question(timed_count, rng)[0].examples
    with torch.no_grad():
        together = model.losses(timed.batch(np.arange(8), None).to(world.device))["matrix"]
        apart = torch.cat([model.losses(video)["matrix"] for video in one_by_one(timed)[:8]])
    require_agreement(torch.allclose(together, apart, rtol=1e-3), "a video's loss depends on its batch")
    stepper, thesis = Stepper(deepcopy(model), timed, train, setup), OneVideoAStep(deepcopy(model), one_by_one(timed))
    sides = {"ours": partial(stepper.take, stepper.steps_per_epoch), "thesis": thesis.epoch}
    speed = rates(sides, timed_count, rounds, device_clock(setup))

    # Both start from the same weights, see the videos equally often, and keep their best epoch.
    training, (validation, truth) = _question(count, rng)[0].examples, _question(count // 4, rng)

    def judge(trained: TemporalModel) -> dict[str, float]:
        scores = validation.scores(trained.eval(), train.batch_size, world)
        fused = (validation.fused(scores, share) for share in BLEND_SHARES)
        return {"recall": max(find_hits(truth, clips).validation_metrics()["recall"] for clips in fused)}

    thesis, thesis_recalls = OneVideoAStep(deepcopy(model), one_by_one(training)), []
    for _ in range(train.epochs):
        thesis.epoch()
        thesis_recalls.append(judge(thesis.model)["recall"])
    outputs = Outputs(setup.scratch / "fit", setup.scratch / "fit.jsonl")
    recall = {
        "ours": fit(model, Lesson(training, validation.examples, judge), train, world, outputs)["best_score"],
        "baseline": max(thesis_recalls),
        "frame_model": find_hits(truth, validation.clips).validation_metrics()["recall"],
    }
    more = {"validation_recall": recall, "training_videos": count, "epochs": train.epochs}
    return compared(speed["ours"], speed["thesis"], "videos/s") | {"more": more}


def _question(videos: int, rng: np.random.Generator) -> tuple[Question, Graphs]:
    """PredCls clips, and their truth."""
    truth, examples = true_graphs(video_lengths(videos, rng), rng), ClipExamples()
    clips = scored(truth, truth, rng)
    examples.add(clips, truth)
    return Question(clips, np.zeros(len(clips.pairs), dtype=bool), examples), truth
