"""The last state of training, to resume from, and the best weights, to use."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from horl_hpc.distributed.world import World
from horl_hpc.storage.files import FORMAT_VERSION, atomic, check_version
from horl_hpc.training.strategies import DataParallel

LAST = "last.pt"


@dataclass
class Position:
    """Data order, learning rate and random draws all follow from the step."""

    step: int = 0  # how many are done
    best_step: int = 0
    best_score: float = -math.inf
    best_metrics: dict[str, float] = field(default_factory=dict)


def save_last(folder: Path, strategy: DataParallel, position: Position, world: World) -> None:
    state = {"format_version": FORMAT_VERSION, "position": asdict(position), **strategy.state()}
    if world.is_first:
        with atomic(folder / LAST) as temporary, temporary.open("wb") as opened:
            torch.save(state, opened)


def resume(folder: Path, strategy: DataParallel) -> Position:
    if not (folder / LAST).exists():
        return Position()
    state = torch.load(folder / LAST, map_location="cpu", weights_only=True)
    check_version(state["format_version"], folder / LAST)
    strategy.restore(state)
    return Position(**state["position"])
