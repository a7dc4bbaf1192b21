"""Which examples form each batch, and how a batch reaches the device."""

import sys
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from horl_hpc.distributed.stopping import ignore_in_helper
from horl_hpc.distributed.world import World
from horl_hpc.structures.batches import Batch
from horl_hpc.structures.ragged import Ints

B_co = TypeVar("B_co", bound=Batch, covariant=True)


class Examples(Protocol[B_co]):
    @property
    def groups(self) -> Ints:
        """One number for each example. A batch holds examples of one group."""

    def batch(self, rows: Ints, seed: int | None) -> B_co:
        """With a seed, examples may be sampled or augmented at random."""


@dataclass(frozen=True, eq=False)
class Request:
    rows: Ints
    seed: int | None = None
    filler: bool = False  # keeps a rank in step when a batch has nothing left for it; its loss counts for 0


def derive_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def split_into_batches(groups: Ints, size: int, seed: int | None = None) -> list[Ints]:
    """Every example once: in order, or shuffled by the seed."""
    rng = np.random.default_rng(seed)
    rows = np.arange(len(groups)) if seed is None else rng.permutation(len(groups))
    batches = [
        members[start : start + size]
        for members in (rows[groups[rows] == group] for group in np.unique(groups))
        for start in range(0, len(members), size)
    ]
    return batches if seed is None else [batches[i] for i in rng.permutation(len(batches))]


def rank_share(rows: Ints, seed: int, passes: int, world: World) -> list[Request]:
    """This rank's part of one global batch. Every rank makes the same number of passes."""
    pieces = world.share(np.array_split(rows, world.size * passes))
    return [Request(piece if len(piece) else rows[:1], seed, filler=not len(piece)) for piece in pieces]


class _Requested(Dataset[Any], Generic[B_co]):
    def __init__(self, examples: Examples[B_co]) -> None:
        self.examples = examples

    def __getitem__(self, request: Request) -> B_co:
        return self.examples.batch(request.rows, request.seed)


def load(
    examples: Examples[B_co], requests: Sequence[Request], world: World
) -> Generator[tuple[Request, B_co], None, None]:
    """Close it when done with it."""
    workers = min(world.loader_workers, len(requests) // 4)
    loader = DataLoader(
        _Requested(examples),
        batch_size=None,
        sampler=requests,
        num_workers=workers,
        # A rank that was spawned would spawn these too, and each would import torch and be sent the examples.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        pin_memory=world.device.type == "cuda",
        worker_init_fn=ignore_in_helper,
        generator=torch.Generator(),  # leaves the global random state alone
    )
    batches: Any = iter(loader)
    try:
        for request, batch in zip(requests, batches, strict=True):
            yield request, batch.to(world.device)
    finally:
        if workers:
            batches._shutdown_workers()  # they ignore SIGTERM, so a process that has failed would wait for ever
