"""Why each true relation was missed."""

from dataclasses import replace

import numpy as np

from horl_hpc.evaluation.recall import candidate_ranks, find_hits
from horl_hpc.evaluation.selection import Protocol, select
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.matching import matching_boxes, matching_pairs
from horl_hpc.structures.ragged import Mask, join


def account(truth: Graphs, predicted: Graphs, protocol: Protocol, k: int) -> dict[str, int]:
    """How many true relations had each outcome at K. A miss takes the first cause that applies."""
    true_pairs, true_predicates = np.nonzero(truth.listed)
    unlabelled = [replace(graphs, labels=np.zeros_like(graphs.labels)) for graphs in (truth, predicted)]
    outcomes = {
        "hit": find_hits(truth, predicted, protocol).within(k),
        "object not found": ~_both_ends_match(*unlabelled)[true_pairs],
        "wrong label": ~_both_ends_match(truth, predicted)[true_pairs],
        "wrong predicate": _prefers_a_false_predicate(truth, predicted, protocol, k)[true_pairs, true_predicates],
        "ranked too low": np.ones(len(true_pairs), dtype=bool),
    }
    counts = np.bincount(np.argmax(list(outcomes.values()), axis=0), minlength=len(outcomes))
    return dict(zip(outcomes, counts.tolist(), strict=True))


def _both_ends_match(truth: Graphs, predicted: Graphs) -> Mask:
    matched = np.bincount(matching_boxes(truth, predicted)[0], minlength=len(truth.boxes)) > 0
    return np.asarray(matched[truth.pairs].all(axis=1))


def _prefers_a_false_predicate(truth: Graphs, predicted: Graphs, protocol: Protocol, k: int) -> Mask:
    """(true P, R) the pair is scored, and either puts a false predicate in the top K or does not offer this one."""
    predicted = replace(predicted, predicates=select(predicted, protocol))
    true_pairs, pairs = matching_pairs(truth, predicted)
    offered, holds = np.zeros_like(truth.listed), np.zeros_like(predicted.listed)
    np.logical_or.at(offered, true_pairs, predicted.listed[pairs])
    np.logical_or.at(holds, pairs, truth.listed[true_pairs])

    matched = np.unique(pairs)
    false_scores = np.where(holds[matched], -np.inf, np.fmax(predicted.predicates[matched], -np.inf))
    errs = np.isfinite(false_scores).any(axis=1)
    ranks = candidate_ranks(predicted, matched[errs], false_scores[errs].argmax(axis=1))
    misleading = matched[errs][ranks < min(k, protocol.per_frame or k)]

    def true_pairs_among(matches: np.ndarray) -> Mask:
        return np.bincount(true_pairs[matches], minlength=len(truth.pairs))[:, None] > 0

    return true_pairs_among(join(pairs, misleading)[0]) | (true_pairs_among(np.arange(len(pairs))) & ~offered)
