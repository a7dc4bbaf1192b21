"""How far a recall depends on the videos that happen to be in the set. Frames of one video are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from horl_hpc.errors import InputError
from horl_hpc.evaluation.recall import Tally
from horl_hpc.structures.ragged import Doubles

RESAMPLES = 2000
SWAPS = 10_000
DRAWS_AT_A_TIME = 250


@dataclass(frozen=True)
class Comparison:
    difference: float  # first less second
    low: float  # its 95% bootstrap interval
    high: float
    p: float  # two-sided: how often chance would give so large a difference if the two were alike
    videos: int
    better: int  # videos on which the first is ahead
    worse: int


def mean_of(tallies: Sequence[Tally]) -> Tally:
    """Over repeats with other seeds, on the same truth."""
    return Tally(np.mean([tally.found for tally in tallies], axis=0), _shared_total(tallies))


def interval(tally: Tally) -> tuple[float, float]:
    """The 95% percentile bootstrap interval, from videos drawn with replacement. Always the same draws."""
    used = tally.total.any(axis=1)
    found, total, count = tally.found[used], tally.total[used], int(used.sum())
    rng, values = np.random.default_rng(0), []
    for _ in range(RESAMPLES // DRAWS_AT_A_TIME):
        drawn = rng.integers(count, size=(DRAWS_AT_A_TIME, count)) + count * np.arange(DRAWS_AT_A_TIME)[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)
        totals = times @ total
        # A rare predicate that a draw lacks keeps its recall; counting it as 0 would bias mean recall.
        recalls = np.divide(times @ found, totals, out=np.tile(tally.by_group, (len(times), 1)), where=totals > 0)
        values.append(recalls.mean(axis=1))
    low, high = np.quantile(np.concatenate(values), [0.025, 0.975])
    return float(low), float(high)


def compare(first: Tally, second: Tally) -> Comparison:
    """A paired permutation test, which swaps the two models' results within videos."""
    gain = Tally(first.found - second.found, _shared_total([first, second]))
    totals = gain.total.sum(axis=0)
    shares = (gain.found / np.where(totals > 0, totals, 1)).mean(axis=1)[gain.total.any(axis=1)]
    moved = shares[np.abs(shares) > 1e-14]
    better = int((moved > 0).sum())
    return Comparison(gain.value, *interval(gain), _p_value(moved), len(shares), better, len(moved) - better)


def _p_value(shares: Doubles) -> float:
    """Exact where there are few enough videos to try every swap."""
    count, observed = len(shares), abs(shares.sum()) * (1 - 1e-9)

    def as_large(swapped: np.ndarray) -> int:
        return int((np.abs((1 - 2.0 * swapped) @ shares) >= observed).sum())

    if 2**count <= SWAPS:
        return as_large((np.arange(2**count)[:, None] >> np.arange(count)) & 1) / 2**count
    rng = np.random.default_rng(0)
    rounds = (rng.integers(2, size=(DRAWS_AT_A_TIME, count)) for _ in range(SWAPS // DRAWS_AT_A_TIME))
    return (1 + sum(map(as_large, rounds))) / (1 + SWAPS)


def _shared_total(tallies: Sequence[Tally]) -> Doubles:
    total = tallies[0].total
    if not all(np.array_equal(tally.total, total) for tally in tallies):
        raise InputError("These results were scored on different truth. Use the same data, split and filters for all.")
    return total
