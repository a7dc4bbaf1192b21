"""Recall of the triplets that training never showed."""

from collections.abc import Sequence

import numpy as np

from horl_hpc.evaluation.recall import Hits
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.ragged import Ints

ZERO_SHOT = "zero_shot_recall"
_BASE = 1 << 21  # above any label or predicate


def triplet_classes(truth: Graphs) -> Ints:
    """(Q,) a number for each true relation's subject class, predicate and object class."""
    rows, predicates = np.nonzero(truth.listed)
    subjects, objects = truth.labels[truth.pairs[rows]].T
    return (subjects * _BASE + predicates) * _BASE + objects


def unseen_relations(truth: Graphs, seen: Ints) -> Ints:
    """Their places among the true relations."""
    return np.flatnonzero(~np.isin(triplet_classes(truth), seen))


def zero_shot_recall(hits: Hits, unseen: Ints, ks: Sequence[int]) -> dict[str, dict[int, float]]:
    """Recall by frame over the unseen relations alone. With none it is undefined, and left out."""
    narrowed = hits.only(unseen)
    return {ZERO_SHOT: {k: narrowed.by_frame(k) for k in ks}} if len(unseen) else {}
