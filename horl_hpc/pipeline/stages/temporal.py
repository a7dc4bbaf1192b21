"""Trains a temporal model for each task, chooses how to use it, and stores the refined clips."""

from dataclasses import asdict, replace
from pathlib import Path

import torch

from horl_hpc.config.names import HELD_OUT_SPLITS, Task
from horl_hpc.data.clip_examples import ClipExamples
from horl_hpc.distributed.world import World
from horl_hpc.evaluation.comparison import surest_gain
from horl_hpc.evaluation.recall import Hits, find_hits
from horl_hpc.models.temporal.base import TemporalModel
from horl_hpc.pipeline.refining import Choice, Refiner, build_temporal_model
from horl_hpc.pipeline.work import Work
from horl_hpc.progress import log
from horl_hpc.storage.pair_features import PairFeatures
from horl_hpc.storage.shards import read_graphs, read_tables, table_names, write_shard
from horl_hpc.structures.graphs import Graphs
from horl_hpc.training.batching import split_into_batches
from horl_hpc.training.inference import pass_size
from horl_hpc.training.loop import Lesson, fit

BLEND_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)


def run(work: Work) -> None:
    extracted, settings = work.inputs["extract"], work.experiment.temporal
    size = pass_size(settings.train, work.world)
    tasks = [task for task in work.experiment.evaluate.tasks if task in table_names(extracted.shards("test")[0])]
    learnable = set(table_names(extracted.shards("train")[0])) & set(table_names(extracted.shards("validation")[0]))
    teachers: dict[Task, Task] = {task: task if task in learnable else "predcls" for task in tasks}
    learnt = {task: _learn(work, task, size) for task in dict.fromkeys(teachers.values())}
    choices = {task: learnt[teacher][1] for task, teacher in teachers.items()}
    for task in (task for task in tasks if task not in learnable):
        # Nothing can tell whether borrowing helps, so it is done, as in the thesis, unless it is turned off.
        choices[task] = replace(choices[task], borrow=settings.borrow is not False)

    def write(shard: Path) -> None:
        tables = read_tables(extracted.result / shard.name)
        refined: dict[str, Graphs] = {}
        for task in (task for task in tasks if task in tables):
            refiner, features = learnt[teachers[task]][0], _features(work, [extracted.result / shard.name], task)
            question = refiner.question(tables[task], tables["truth"], features, choices[task].borrow)
            scores = question.scores(refiner.model, size, work.world.alone())
            refined[task] = question.fused(scores, choices[task].blend)
            if choices[task].borrow:
                refined[f"{task}+borrowing"] = question.clips
        write_shard(shard, refined)

    work.write_shards([shard.name for split in HELD_OUT_SPLITS for shard in extracted.shards(split)], write)
    metrics: dict[str, float] = {}
    for task, choice in choices.items():
        fusion = "output + input" if choice.blend is None else f"blend {choice.blend:g}"
        log.info("%s: %s, %s borrowed boxes", task, fusion, "with" if choice.borrow else "without")
        metrics |= {f"{task}/{name}": float(value) for name, value in asdict(choice).items() if value is not None}
    stored = _features(work, extracted.shards("validation"), "predcls")
    width = stored.width if stored else 0
    described = {task: asdict(choice) | {"weights": teachers[task]} for task, choice in choices.items()}
    work.publish({"choices": described, "feature_width": width, "metrics": metrics})


def _learn(work: Work, task: Task, size: int) -> tuple[Refiner, Choice]:
    extracted, settings, world = work.inputs["extract"], work.experiment.temporal, work.world
    train, features = work.experiment.training(settings), _features(work, extracted.shards("validation"), task)
    torch.manual_seed(train.seed)
    model = build_temporal_model(settings, work.vocabulary, features.width if features else 0)
    refiner = Refiner(model, settings, work.vocabulary, work.experiment.extract.max_pairs)
    training = ClipExamples(with_frames=model.reads_frames)
    for shard in extracted.shards("train"):
        tables = read_tables(shard, [task, "truth"])
        training.add(tables[task], tables["truth"], features=_features(work, [shard], task))
    _calibrate(model, training, settings.train.batch_size, world)
    clips, truth = (read_graphs(extracted.shards("validation"), table) for table in (task, "truth"))
    plain = refiner.question(clips, truth, features, borrow=False)
    shares: tuple[float | None, ...] = BLEND_SHARES if settings.blend is None else (settings.blend,)
    if settings.fusion == "thesis":
        shares = (None,)

    def judge(model: TemporalModel) -> dict[str, float]:
        scores = plain.scores(model, size, world)
        options = [find_hits(truth, plain.fused(scores, share)).validation_metrics() for share in shares]
        return max(options, key=lambda metrics: metrics["recall"])

    fit(model, Lesson(training, plain.examples, judge, task), train, world, work.outputs)

    options: dict[Choice, Hits] = {}
    borrowing = (False,) if task == "predcls" else (False, True)  # PredCls is given every box that can score
    for borrow in borrowing if settings.borrow is None else (settings.borrow,):
        question = refiner.question(clips, truth, features, borrow)
        scores = question.scores(model, size, world)
        options |= {Choice(borrow, share): find_hits(truth, question.fused(scores, share)) for share in shares}
    return refiner, surest_gain(options)


def _calibrate(model: TemporalModel, training: ClipExamples, size: int, world: World) -> None:
    """On one rank for all, since unlike processors could choose other signs for principal components."""
    if world.is_first:
        model.calibrate(training.batch(rows, None) for rows in split_into_batches(training.groups, size))
    model.load_state_dict(world.gather(dict(model.named_buffers()))[0], strict=False)


def _features(work: Work, shards: list[Path], task: Task) -> PairFeatures | None:
    wanted = work.experiment.temporal.wants_features and work.inputs["extract"].summary().get("features")
    return PairFeatures.of(shards, task) if wanted else None
