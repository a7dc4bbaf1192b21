"""Where one process stands among those of a stage."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Placement:
    cpus: int = 1
    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    rendezvous: str | None = None  # where the ranks meet, as torch.distributed spells it
    element: int = 0  # of a job array
    elements: int = 1

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's items, of work that needs no communication."""
        return items[self.element :: self.elements][self.rank :: self.ranks]


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
