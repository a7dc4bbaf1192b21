"""Finds each model's stored predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open

from horl_hpc.config.names import Split, Stage, Task
from horl_hpc.models.relations.prior import score_by_prior
from horl_hpc.storage.shards import read_graphs, table_names
from horl_hpc.storage.stage_folder import BEST, StageFolder
from horl_hpc.structures.graphs import Graphs


@dataclass(frozen=True)
class Predictor:
    stage: Stage  # the one that trained it
    read: Callable[[], Graphs]


def predictors(
    folders: Mapping[Stage, StageFolder], frame_model: str, temporal_model: str, split: Split, task: Task
) -> dict[str, Predictor]:
    """By model name, from the simplest to the last in the pipeline. Empty if the split lacks the task."""
    extracted = folders["extract"].shards(split)
    if task not in table_names(extracted[0]):
        return {}

    def by_prior() -> Graphs:
        with safe_open(folders["relations"].result / BEST, "numpy") as weights:
            return score_by_prior(read_graphs(extracted, task), weights.get_tensor("prior"))

    def stored(stage: Stage, shards: list[Path], table: str) -> Predictor:
        return Predictor(stage, lambda: read_graphs(shards, table))

    found = {"frequency": Predictor("relations", by_prior), frame_model: stored("relations", extracted, task)}
    if folders["temporal"].done:
        refined = folders["temporal"].shards(split)
        for name, table in ((f"{frame_model}+borrowing", f"{task}+borrowing"), (temporal_model, task)):
            if table in table_names(refined[0]):
                found[name] = stored("temporal" if table == task else "relations", refined, table)
    return found
