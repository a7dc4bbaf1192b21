"""The same-class substitution in Algorithm 1 of the thesis."""

import numpy as np

from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.ragged import group_ids, ranks_within


def substitute(graphs: Graphs, gamma: float) -> Graphs:
    """Replace each box that scores over `gamma` below the best of its class in its frame with that best one.

    Pairs that become equal are merged, and keep the higher score of each predicate.
    """
    groups = group_ids(graphs.box_frames, graphs.labels)
    leaders = np.flatnonzero(ranks_within(groups, graphs.scores) == 0)
    best = leaders[np.argsort(groups[leaders])][groups]
    replaced = graphs.scores < graphs.scores[best] - gamma
    moved = np.where(replaced, best, np.arange(len(best)))[graphs.pairs]
    apart = moved[:, 0] != moved[:, 1]
    pairs, merged_rows = np.unique(moved[apart], axis=0, return_inverse=True)
    predicates = np.full((len(pairs), graphs.predicates.shape[1]), np.nan, dtype=np.float32)
    np.fmax.at(predicates, merged_rows.ravel(), graphs.predicates[apart])
    return graphs.with_pairs(pairs, predicates).keep_boxes(~replaced)
