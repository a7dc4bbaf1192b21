"""Runs a model over examples without training it."""

from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

import numpy as np
import torch

from horl_hpc.config.experiment import Train
from horl_hpc.distributed.world import World
from horl_hpc.structures.batches import Batch
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.ragged import Ints
from horl_hpc.training.batching import Examples, Request, load, split_into_batches

B = TypeVar("B", bound=Batch)
Result = TypeVar("Result")


def pass_size(settings: Train, world: World) -> int:
    """How many examples one rank holds at a time in training, and so can hold outside it."""
    return -(-settings.batch_size // (world.size * settings.accumulation))


def infer(
    examples: Examples[B], size: int, world: World, compute: Callable[[Ints, B], Result]
) -> list[tuple[Ints, Result]]:
    """The rows and result of every batch, on every rank. Each example is computed once, by one rank."""
    requests = [Request(rows) for rows in world.share(split_into_batches(examples.groups, size))]
    with torch.no_grad(), world.autocast(), closing(load(examples, requests, world)) as batches:
        results = [(request.rows, compute(request.rows, batch)) for request, batch in batches]
    return [result for part in world.gather(results) for result in part]


def infer_graphs(
    examples: Examples[B], size: int, world: World, compute: Callable[[Ints, B], list[Graphs]]
) -> list[Graphs]:
    """As `infer`, for results that are tables with a graph for each frame: each table whole, and in order."""
    rows, results = zip(*infer(examples, size, world, compute), strict=True)
    order = np.argsort(np.concatenate(rows))
    return [Graphs.concat(parts).take(order) for parts in zip(*results, strict=True)]
