"""Scores every frame's pairs for all three tasks, and stores them as clips beside the truth."""

from pathlib import Path

from horl_hpc.config.experiment import ExtractSettings
from horl_hpc.data.frames import Frames
from horl_hpc.distributed.world import World
from horl_hpc.models.relations.base import FrameModel
from horl_hpc.models.relations.substitution import substitute
from horl_hpc.pipeline.frame_models import build_frame_model, score_pairs
from horl_hpc.pipeline.work import Work
from horl_hpc.progress import progress
from horl_hpc.storage.shards import read_tables, write_shard
from horl_hpc.storage.stage_folder import BEST
from horl_hpc.storage.weights import load_weights, read_weights
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.matching import candidate_pairs
from horl_hpc.structures.vocabulary import Vocabulary

TASK_OF_TABLE = {"classified": "sgcls", "detections": "sgdet"}


def run(work: Work) -> None:
    settings, prepared = work.experiment.extract, work.inputs["prepare"]
    file = work.inputs["relations"].result / BEST
    weights = read_weights(file)
    model = build_frame_model(work, weights["prior"])
    load_weights(model, weights, file)
    model.to(work.world.device).eval()

    def write(shard: Path) -> None:
        frames = Frames.of([prepared.result / shard.name], model.resize)
        found = read_tables(work.inputs.get("detector", prepared).result / shard.name, TASK_OF_TABLE)
        clips = score_tasks(model, frames, found, settings, work.vocabulary, work.world.alone())
        write_shard(shard, clips | {"truth": frames.truth})
        advance()

    names = [shard.name for shard in prepared.shards()]
    with progress("extracting shards", len(work.place.share(names))) as advance:
        if work.write_shards(names, write):
            work.publish({})


def score_tasks(
    model: FrameModel,
    frames: Frames,
    found: dict[str, Graphs],
    settings: ExtractSettings,
    vocabulary: Vocabulary,
    world: World,
) -> dict[str, Graphs]:
    """The scored pairs of PredCls, and of each task whose boxes the detector has `found`."""
    boxes = {"predcls": frames.truth} | {TASK_OF_TABLE[name]: graphs for name, graphs in found.items()}
    questions = [
        graphs.with_pairs(candidate_pairs(graphs, vocabulary, settings.max_pairs if task == "sgdet" else None))
        for task, graphs in boxes.items()
    ]
    answers = score_pairs(model, frames, questions, settings.batch_size, world)
    if settings.substitution is not None:
        answers = [substitute(graphs, settings.substitution) for graphs in answers]
    return dict(zip(boxes, answers, strict=True))
