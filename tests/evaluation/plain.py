"""Every protocol written the obvious way, with sorts and loops, and cases that are hard for the fast way."""

from collections import defaultdict, namedtuple
from dataclasses import replace

import numpy as np

from horl_hpc.structures.vocabulary import Vocabulary
from tests.support import random_graphs

GROUPS = {"attention": ("a", "e"), "spatial": ("b", "c", "d"), "contacting": ("f", "g", "h", "i")}
GROUPED = Vocabulary(("dog", "cat"), tuple("abcdefghi"), GROUPS)  # two classes, so that random boxes often match

Triplet = namedtuple("Triplet", "score own subject predicate object")


def awkward_case(seed, frames=4):
    """Scores tie and are sometimes 0; triplets repeat or are not listed; some frames have no prediction."""
    rng = np.random.default_rng(seed)

    def with_repeats(graphs):
        rows = np.repeat(np.arange(len(graphs.pairs)), rng.choice([1, 1, 2], len(graphs.pairs)))
        return graphs.with_pairs(graphs.pairs[rows], graphs.predicates[rows])

    truth = with_repeats(random_graphs(seed, GROUPED, frames=frames))
    predicted = with_repeats(random_graphs(seed + 1000, GROUPED, frames=frames, most_boxes=7, scored=True))
    predicted = replace(
        predicted,
        scores=rng.choice(np.float32([0.5, 1]), len(predicted.scores)),
        predicates=rng.choice(np.float32([np.nan, 0, 0.25, 0.5, 0.9, 0.95, 1]), predicted.predicates.shape),
    )
    return truth, predicted.take(np.flatnonzero(rng.random(len(truth)) < 0.8)).aligned_to(truth)


def triplets_of(graphs, frame):
    """In the order listed."""
    rows = range(*graphs.pair_offsets[frame : frame + 2])
    return [
        Triplet(float(graphs.scores[subject]) * float(graphs.scores[obj]) * own, own, subject, predicate, obj)
        for row in rows
        for subject, obj in [graphs.pairs[row].tolist()]
        for predicate, own in enumerate(graphs.predicates[row].tolist())
        if own == own
    ]


def ranked(predicted, frame, protocol):
    listed, pairs, kept = triplets_of(predicted, frame), defaultdict(list), []
    for place, triplet in enumerate(listed):
        pairs[triplet.subject, triplet.object].append(place)
    for places in pairs.values():
        places.sort(key=lambda place: -listed[place].own)
        groups = [[p for p in places if GROUPED.predicates[listed[p].predicate] in names] for names in GROUPS.values()]
        if protocol == "sttran-with":
            kept += [group[0] for group in groups if group]
        elif protocol == "sttran-semi":
            kept += groups[0][:1] + [p for p in groups[1] + groups[2] if round(listed[p].own, 5) > 0.9]
        else:
            kept += places[: {"trace": 7, "vg-with": 1}.get(protocol)]
    best_first = sorted((listed[place] for place in sorted(kept)), key=lambda triplet: -triplet.score)
    return best_first[: 100 if protocol in ("sttran-no", "trace", "vg-no") else None]


def close(first, second):
    """By counting columns and rows of pixels."""
    (ax, ay), (bx, by) = (
        [set(range(int(box[axis]), int(box[axis + 2]) + 1)) for axis in (0, 1)] for box in (first, second)
    )
    shared = len(ax & bx) * len(ay & by)
    return 2 * shared >= len(ax) * len(ay) + len(bx) * len(by) - shared


def same_box(truth, true_box, predicted, box):
    return truth.labels[true_box] == predicted.labels[box] and close(truth.boxes[true_box], predicted.boxes[box])


def same_pair(truth, true, predicted, found):
    return same_box(truth, true.subject, predicted, found.subject) and same_box(
        truth, true.object, predicted, found.object
    )


def is_hit(truth, true, predicted, found):
    return true.predicate == found.predicate and same_pair(truth, true, predicted, found)
