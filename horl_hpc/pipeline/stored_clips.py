"""Reads a task's clips for a temporal model, from the stages that stored their parts."""

from collections.abc import Sequence
from pathlib import Path

from horl_hpc.config.names import Task
from horl_hpc.pipeline.refining import Clips
from horl_hpc.pipeline.tracks_between import tracks_between
from horl_hpc.pipeline.work import Work
from horl_hpc.storage.pair_features import PairFeatures
from horl_hpc.storage.shards import read_graphs


def stored_clips(work: Work, shards: Sequence[Path], task: Task) -> Clips:
    """`shards` are of `extract`."""
    wanted = work.experiment.temporal.wants_features and work.inputs["extract"].summary().get("features")
    features = PairFeatures.of(shards, task) if wanted else None
    between = tracks_between(work.inputs, shards, task)
    return Clips(read_graphs(shards, task), read_graphs(shards, "truth"), features, between)
