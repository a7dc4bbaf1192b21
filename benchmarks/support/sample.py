"""Stored frames and a detector for them: where the benchmarks of models that see pixels start."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from benchmarks.support.corpus import Corpus
from benchmarks.support.scenes import VOCABULARY
from benchmarks.support.setup import Setup
from benchmarks.support.stock import our_detector
from horl_hpc.data.frame_examples import DetectorExamples
from horl_hpc.data.frames import Frames
from horl_hpc.distributed.world import World
from horl_hpc.models.relations.base import FrameModel
from horl_hpc.models.relations.prior import count_prior
from horl_hpc.pipeline.registry import chosen_module
from horl_hpc.structures.batches import FrameBatch, Resize

SHARD_REPEATS = 8  # on a GPU these make a pass as long as a real shard's, which outweighs starting the loader


class Sample:
    def __init__(self, setup: Setup, frame_count: int, repeats: int = 1) -> None:
        self.experiment, self._world = setup.experiment(), setup.world
        settings = self.experiment.detector
        shards = Corpus(setup, frames=frame_count).prepare().shards("train")
        self.frames = Frames.of(shards * repeats, Resize(settings.short_side, settings.long_side))
        self.detector = our_detector(settings, self.batch(0, 1))

    def batch(self, start: int, stop: int) -> FrameBatch:
        return DetectorExamples(self.frames).batch(np.arange(start, stop), None).to(self._world.device)

    def batches(self, size: int) -> list[FrameBatch]:
        return [self.batch(start, start + size) for start in range(0, len(self.frames.truth), size)]

    def frame_model(self) -> FrameModel:
        """RelDN. Its last layers start at zero, which would hide any disagreement, and so are drawn anew."""
        settings = self.experiment.relations
        prior = torch.from_numpy(count_prior(self.frames.truth, VOCABULARY, settings.prior_smoothing))
        model = chosen_module("relations", settings).build(settings, VOCABULARY, prior, self.detector)
        for module in model.modules():
            if isinstance(module, torch.nn.Linear) and not module.weight.any():
                module.reset_parameters()
        return model.to(self._world.device).eval()

    @contextmanager
    def exactly(self) -> Iterator[World]:
        """For checks of agreement: true float32 on any device, and no gradients."""
        before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
        try:
            with torch.no_grad():
                yield replace(self._world, bf16=False)
        finally:
            torch.backends.cudnn.allow_tf32 = before
