"""The training loop's own step, fed by its own loader, without validation or checkpoints between steps."""

from typing import Any

from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.support.setup import Setup
from horl_hpc.config.experiment import Train
from horl_hpc.storage.stage_folder import Outputs
from horl_hpc.training.batching import Examples, Request, load, split_into_batches
from horl_hpc.training.loop import Lesson, _Trainer
from horl_hpc.training.optimization import trainable
from horl_hpc.training.strategies import DataParallel

MANY = 100  # epochs: more than any benchmark uses
STILL = 1e-9  # a learning rate at which both sides keep the same weights, and so the same work


class Stepper:
    def __init__(
        self, model: nn.Module, examples: Examples[Any], train: Train, setup: Setup, epochs: int = MANY
    ) -> None:
        train, world = train.model_copy(update={"epochs": epochs}), setup.world
        outputs = Outputs(setup.scratch, setup.scratch / "curves.jsonl")
        self._trainer = _Trainer(Lesson(examples, examples, lambda _: {}), train, world, outputs)
        self._strategy = DataParallel(model.train(), train, world, None)
        groups = examples.groups
        requests = [
            Request(rows, seed) for seed in range(epochs) for rows in split_into_batches(groups, train.batch_size, seed)
        ]
        self._batches, self._sizes = load(examples, requests, world), (len(request.rows) for request in requests)
        self.steps_per_epoch = self._trainer.steps_per_epoch
        self.gradient_bytes = sum(tensor.nbytes for tensor in trainable(model).values())

    def take(self, steps: int) -> None:
        self._trainer.monitor.restart()
        for _ in range(steps):
            self._trainer._take_step(self._strategy, self._batches, next(self._sizes))

    def flops(self) -> int:
        """Of the convolutions and matrix products in one more step."""
        with FlopCounterMode(display=False) as counter:
            self.take(1)
        return counter.get_total_flops()

    def reading(self) -> dict[str, float]:
        """What training would log about the steps that were taken last."""
        return self._trainer.monitor.read(self._trainer.step)
