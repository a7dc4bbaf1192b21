"""The training loop of every model.

A model has `losses(batch)`, which gives each term for each example. A step's loss is their sum over the
global batch, divided by the batch size, so it is the same however ranks and passes divide the batch.
"""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from horl_hpc.config.experiment import Train
from horl_hpc.distributed.world import World
from horl_hpc.progress import log, progress
from horl_hpc.storage.metrics import MetricsLog
from horl_hpc.storage.stage_folder import BEST
from horl_hpc.storage.weights import load_weights, read_weights, save_weights
from horl_hpc.training.batching import Examples, derive_seed, load, rank_share, split_into_batches
from horl_hpc.training.checkpoints import Position, resume, save_last
from horl_hpc.training.inference import infer, pass_size
from horl_hpc.training.monitor import Monitor, named_losses
from horl_hpc.training.optimization import learning_rate
from horl_hpc.training.strategies import DataParallel, Objective

STEPS_BETWEEN_READINGS = 20
SECONDS_BETWEEN_CHECKPOINTS = 900


@dataclass(frozen=True)
class Lesson:
    """What a model learns from, and what it is judged by."""

    training: Examples[Any]
    validation: Examples[Any]
    judge: Callable[[Any], dict[str, float]]  # validation metrics of a model; the first picks the best weights
    name: str = ""  # tells apart the curves of several models in one stage


def fit(model: nn.Module, lesson: Lesson, settings: Train, world: World, folder: Path, metrics: Path) -> Position:
    """Train, or go on training, and leave the best weights in `folder` and in `model`."""
    model.to(world.device)
    trainer = _Trainer(model, lesson, settings, world, folder, metrics)
    if trainer.strategy:
        trainer.train(trainer.strategy)
    else:
        trainer.keep_if_best(model.eval(), {})
    world.barrier()
    load_weights(model.eval(), read_weights(folder / BEST), folder / BEST)
    return trainer.position


class _Trainer:
    def __init__(
        self, model: nn.Module, lesson: Lesson, settings: Train, world: World, folder: Path, metrics: Path
    ) -> None:
        self.lesson, self.settings, self.world, self.folder = lesson, settings, world, folder
        self.seed = settings.seed or 0
        self.groups = lesson.training.groups
        self.steps_per_epoch = len(split_into_batches(self.groups, settings.batch_size))
        self.total_steps = min(settings.epochs * self.steps_per_epoch, settings.max_steps or 2**62)
        self.curves = MetricsLog(metrics) if world.is_first else None
        learns = any(parameter.requires_grad for parameter in model.parameters())
        self.strategy = DataParallel(model, settings, world) if learns else None
        self.position = resume(folder, self.strategy) if self.strategy else Position()
        self.saved_at = time.monotonic()

    def train(self, strategy: DataParallel) -> None:
        if self.position.step:
            log.info("resuming at step %d of %d", self.position.step, self.total_steps)
        with progress(f"training {self.lesson.name}".strip(), self.total_steps, self.position.step) as advance:
            while self.position.step < self.total_steps:
                self._finish_epoch(strategy, advance)
                self.keep_if_best(strategy.model.eval(), self._validation_losses(strategy.model))
                self._save(strategy)

    def keep_if_best(self, model: nn.Module, losses: dict[str, float]) -> None:
        position, metrics = self.position, self.lesson.judge(model)
        self._record("validation", losses | metrics)
        name, score = next(iter(metrics.items()))
        if losses:
            epoch, epochs = (-(-steps // self.steps_per_epoch) for steps in (position.step, self.total_steps))
            title = f"{self.lesson.name} epoch {epoch}/{epochs}".strip()
            log.info("%s: validation loss %.3f, %s %.1f", title, losses["loss"], name, 100 * score)
        if score >= position.best_score:
            position.best_step, position.best_score, position.best_metrics = position.step, score, metrics
            if self.world.is_first:
                save_weights(self.folder / BEST, model.state_dict())

    def _finish_epoch(self, strategy: DataParallel, advance: Callable[..., None]) -> None:
        settings, world, position = self.settings, self.world, self.position
        epoch, done = divmod(position.step, self.steps_per_epoch)
        epoch_seed = derive_seed(self.seed, epoch)
        steps = split_into_batches(self.groups, settings.batch_size, epoch_seed)[done:]
        steps = steps[: self.total_steps - position.step]
        requests = [part for rows in steps for part in rank_share(rows, epoch_seed, settings.accumulation, world)]
        weight = 1 / min(settings.batch_size, len(self.groups))  # a short batch does not weigh its examples up
        monitor = Monitor(world)
        strategy.model.train()
        with closing(load(self.lesson.training, requests, world)) as batches:
            for number, rows in enumerate(steps, start=1):
                torch.manual_seed(derive_seed(self.seed, position.step, world.rank, 1))
                passes = []
                for passes_left in reversed(range(settings.accumulation)):
                    with monitor.waiting_for_data():
                        request, batch = next(batches)
                    passes.append(strategy.accumulate(batch, 0 if request.filler else weight, last=not passes_left))
                rate = learning_rate(settings, position.step, self.total_steps)
                monitor.record(passes, strategy.step(rate), len(rows))
                position.step += 1
                advance()
                if position.step % STEPS_BETWEEN_READINGS == 0 or number == len(steps):
                    reading = monitor.read(position.step)
                    self._record("train", reading | {"lr": rate})
                    advance(0, f"loss {reading['loss']:.3f}")
                    if number < len(steps) and self._checkpoint_is_due():
                        self._save(strategy)
                    monitor.restart()

    def _validation_losses(self, model: nn.Module) -> dict[str, float]:
        objective, examples = Objective(model), self.lesson.validation
        torch.manual_seed(self.seed)

        def losses(_: object, batch: Any) -> dict[str, float]:
            return {name: total.item() for name, total in objective(batch).items()}

        parts = [part for _, part in infer(examples, pass_size(self.settings, self.world), self.world, losses)]
        count = len(examples.groups)
        return named_losses({name: sum(part[name] for part in parts) / count for name in parts[0]})

    def _checkpoint_is_due(self) -> bool:
        return self.world.gather(time.monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS)[0]

    def _save(self, strategy: DataParallel) -> None:
        save_last(self.folder, strategy, self.position, self.world)
        self.saved_at = time.monotonic()

    def _record(self, split: str, values: dict[str, float]) -> None:
        if self.curves:
            prefix = f"{self.lesson.name}/{split}".lstrip("/")
            self.curves.append(self.position.step, {f"{prefix}/{name}": value for name, value in values.items()})
