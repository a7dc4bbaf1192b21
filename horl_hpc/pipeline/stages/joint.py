"""Fine-tunes the frame model, its backbone and the temporal models together, and scores the held-out videos again."""

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from horl_hpc.config.names import HELD_OUT_SPLITS, Split, Task
from horl_hpc.data.frames import Frames
from horl_hpc.evaluation.recall import find_hits
from horl_hpc.models.joint import Joint
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.pipeline.frame_models import trained_frame_model
from horl_hpc.pipeline.joint_examples import JointExamples
from horl_hpc.pipeline.refining import Choice, Clips, Refiner, build_temporal_model
from horl_hpc.pipeline.stages.extract import TASK_OF_TABLE, score_tasks
from horl_hpc.pipeline.stored_clips import stored_clips
from horl_hpc.pipeline.tracks_between import tracks_between
from horl_hpc.pipeline.work import Work
from horl_hpc.progress import log
from horl_hpc.storage.pair_features import PairFeatures, writing_features
from horl_hpc.storage.shards import read_graphs, read_tables, write_shard
from horl_hpc.storage.stage_folder import BEST
from horl_hpc.storage.weights import load_weights, read_weights, save_weights
from horl_hpc.structures.graphs import Graphs
from horl_hpc.training.loop import Lesson, fit


def run(work: Work) -> None:
    settings, prepared, extracted = work.experiment.joint, work.inputs["prepare"], work.inputs["extract"]
    teachers: list[Task] = [*dict.fromkeys(c["weights"] for c in work.inputs["temporal"].summary()["choices"].values())]
    temporal = {task: _trained_temporal_model(work, task) for task in teachers}
    model = Joint(trained_frame_model(work), temporal, recompute=settings.activation_checkpointing)

    def examples(split: Split) -> JointExamples:
        shards = extracted.shards(split)
        tasks = {task: (_refiner(work, temporal[task]), stored_clips(work, shards, task)) for task in teachers}
        return JointExamples(Frames.of(prepared.shards(split), model.frame_model.resize), tasks, settings.frames)

    def judge(trained: Joint) -> dict[str, float]:
        own = []
        for shard in work.world.share(prepared.shards("validation")):
            truth, refined = read_graphs([shard], "truth"), _refined(work, trained, shard.name)
            own += [find_hits(truth, graphs).selection_scores()[1] for graphs in refined.values()]
        return {"recall": float(np.concatenate([part for parts in work.world.gather(own) for part in parts]).mean())}

    lesson = Lesson(examples("train"), examples("validation"), judge, may_stay=True)
    best = fit(model, lesson, work.experiment.training(settings), work.world, work.outputs)
    if not best["best_step"]:
        log.info("No epoch beat the weights that it started with on validation, so those are kept.")
    names = [shard.name for split in HELD_OUT_SPLITS for shard in prepared.shards(split)]
    work.write_shards(names, lambda shard: write_shard(shard, _refined(work, model, shard.name)))
    for name, part in {"relations": model.frame_model, **model.temporal}.items() if work.world.is_first else ():
        save_weights(work.folder.partial / name / BEST, part.state_dict())  # as those stages have them, for an export
    work.publish({"metrics": best})


def _trained_temporal_model(work: Work, task: Task) -> TemporalModel:
    folder = work.inputs["temporal"]
    model = build_temporal_model(work.experiment.temporal, work.vocabulary, folder.summary().get("feature_width", 0))
    load_weights(model, read_weights(folder.result / task / BEST), folder.result / task / BEST)
    return model


def _refiner(work: Work, model: TemporalModel) -> Refiner:
    return Refiner(model, work.experiment.temporal, work.vocabulary, work.experiment.extract.max_pairs)


def _refined(work: Work, model: Joint, name: str) -> dict[str, Graphs]:
    """What `extract` and `temporal` would store of this shard with these weights, under the latter's choices."""
    experiment, prepared, world = work.experiment, work.inputs["prepare"], work.world.alone()
    summary = work.inputs["temporal"].summary()
    frames = Frames.of([prepared.result / name], model.frame_model.resize)
    found = read_tables(work.inputs.get("detector", prepared).result / name, TASK_OF_TABLE)
    refined = {}
    work.folder.inputs.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=work.folder.inputs) as scratch:
        shard = Path(scratch) / name
        with writing_features(shard) if summary.get("feature_width") else nullcontext() as writer:
            scored = score_tasks(model.frame_model, frames, found, experiment.extract, work.vocabulary, world, writer)
        for task, stored in ((task, stored) for task, stored in summary["choices"].items() if task in scored):
            temporal, choice = model.temporal[stored["weights"]], Choice.of(stored)
            assert isinstance(temporal, TemporalModel)
            features = PairFeatures.of([shard], task) if writer else None
            clips = Clips(scored[task], frames.truth, features, tracks_between(work.inputs, [shard], task))
            _, refined[task] = _refiner(work, temporal).refine(clips, choice, work.world)
    return refined
