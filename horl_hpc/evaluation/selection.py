"""The choices that make up a protocol, and which candidates of each pair they let through."""

from dataclasses import dataclass

import numpy as np

from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.ragged import Floats, Ints, Mask, ranks_within


@dataclass(frozen=True)
class Quota:
    """What one pair may offer from one set of predicates: its `best` few, or all that score `above` a level."""

    predicates: tuple[int, ...]
    best: int | None = None
    above: float = -np.inf


@dataclass(frozen=True)
class Protocol:
    name: str
    quotas: tuple[Quota, ...] = ()  # with none, every candidate is ranked
    per_frame: int | None = None  # how many of a frame's best survive, whatever K is
    mean_per_image: bool = False  # a predicate's recall is a mean over frames, not pooled
    pooled: bool = False  # also gives the two pooled recalls


UNCONSTRAINED = Protocol("unconstrained")


def select(predicted: Graphs, protocol: Protocol) -> Floats:
    """(P, R) the relation scores, with NaN for each candidate that the protocol leaves out."""
    if not protocol.quotas:
        return predicted.predicates
    repeated_rows, their_pairs = _repeated_pairs(predicted)
    picked = np.zeros(predicted.predicates.shape, dtype=bool)
    for quota in protocol.quotas:
        columns = _as_index(quota.predicates)
        scores = predicted.predicates[:, columns]
        if quota.best is None:
            picked[:, columns] |= scores > np.float32(quota.above)
            continue
        best = _best_of_each_row(scores, quota.best)
        owners = np.repeat(their_pairs, scores.shape[1])
        places = ranks_within(owners, scores[repeated_rows].ravel())  # NaN sorts last
        best[repeated_rows] = places.reshape(-1, scores.shape[1]) < quota.best
        picked[:, columns] |= best
    return np.where(picked, predicted.predicates, np.float32(np.nan))


def _as_index(columns: tuple[int, ...]) -> slice | list[int]:
    """Adjacent columns become a slice, which copies nothing."""
    span = range(columns[0], columns[-1] + 1)
    return slice(span.start, span.stop) if columns == tuple(span) else list(columns)


def _best_of_each_row(scores: Floats, count: int) -> Mask:
    """Of equal scores, the first."""
    filled = np.fmax(scores, np.float32(-np.inf))
    if count == 1:
        best = np.zeros(scores.shape, dtype=bool)
        best[np.arange(len(scores)), filled.argmax(axis=1)] = True
        return best
    last = np.sort(filled, axis=1)[:, -min(count, scores.shape[1]), None]
    best = scores >= last
    tied = np.flatnonzero(np.count_nonzero(best, axis=1) > count)
    best[tied] = np.argsort(np.argsort(-filled[tied], axis=1, kind="stable"), axis=1) < count
    return best


def _repeated_pairs(predicted: Graphs) -> tuple[Ints, Ints]:
    """The rows that share their pair with another, as a triplet is listed twice, and a number for each one's pair."""
    pairs = predicted.pairs[:, 0] * len(predicted.boxes) + predicted.pairs[:, 1]
    ordered = np.sort(pairs)
    rows = np.flatnonzero(np.isin(pairs, ordered[1:][ordered[1:] == ordered[:-1]]))
    return rows, pairs[rows]
