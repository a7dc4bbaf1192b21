"""Index arithmetic for groups of unequal size that are laid end to end in flat arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]


def offsets_of(counts: ArrayLike) -> Ints:
    """[2, 0, 3] -> [0, 2, 2, 5]"""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners_of(offsets: Ints) -> Ints:
    """[0, 2, 2, 5] -> [0, 0, 2, 2, 2]"""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def spans(starts: Ints, counts: Ints) -> Ints:
    """[10, 20], [2, 3] -> [10, 11, 20, 21, 22]"""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def join(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Every (i, j) with left[i] == right[j], ordered by i and then j."""
    order = np.argsort(right, kind="stable")
    keys = right[order]
    starts = np.searchsorted(keys, left, side="left")
    counts = np.searchsorted(keys, left, side="right") - starts
    return np.repeat(np.arange(len(left)), counts), order[spans(starts, counts)]


def ranks_within(groups: Ints, scores: ArrayLike | None = None) -> Ints:
    """Each item's place in its group, from 0: by falling score, and otherwise in the order given."""
    keys = (groups,) if scores is None else (-np.asarray(scores), groups)
    order = np.lexsort(keys)
    ordered = groups[order]
    ranks = np.empty(len(groups), dtype=np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return ranks


def group_ids(*columns: Ints) -> Ints:
    """Number the distinct rows of the columns from 0, in sorted order."""
    ids = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        shifted = column - column.min(initial=0)
        ids = np.unique(ids * (shifted.max(initial=0) + 1) + shifted, return_inverse=True)[1]
    return ids
