"""Reads a task's clips for a temporal model, from the stages that stored their parts."""

from collections.abc import Sequence
from pathlib import Path

from horl_hpc.config.names import Task
from horl_hpc.pipeline.refining import Clips
from horl_hpc.pipeline.work import Work
from horl_hpc.storage.pair_features import PairFeatures
from horl_hpc.storage.shards import read_graphs, read_tables
from horl_hpc.structures.graphs import Graphs


def stored_clips(work: Work, shards: Sequence[Path], task: Task) -> Clips:
    """`shards` are of `extract`."""
    wanted = work.experiment.temporal.wants_features and work.inputs["extract"].summary().get("features")
    features = PairFeatures.of(shards, task) if wanted else None
    return Clips(read_graphs(shards, task), read_graphs(shards, "truth"), features, tracks_between(work, shards, task))


def tracks_between(work: Work, shards: Sequence[Path], task: Task) -> Graphs | None:
    """True tracks serve PredCls alone, and the data set's detected ones only where no detector took their place."""
    if task != "predcls" and "detector" in work.inputs:
        return None
    prepared, table = work.inputs["prepare"].result, "true_tracks" if task == "predcls" else "detected_tracks"
    parts = [graphs for shard in shards for graphs in read_tables(prepared / shard.name, [table]).values()]
    return Graphs.concat(parts) if parts else None
