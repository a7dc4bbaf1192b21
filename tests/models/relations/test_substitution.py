import numpy as np
import pytest

from horl_hpc.models.relations.substitution import substitute
from tests.models.support import without_boxes, without_pairs
from tests.support import ANIMALS, PEOPLE, random_graphs


def described(graphs, box):
    return graphs.box_frames[box], graphs.labels[box], graphs.scores[box], *graphs.boxes[box]


def triplets_after(graphs, stand_in):
    triplets = {}
    for pair, scores in zip(graphs.pairs, graphs.predicates, strict=True):
        subject, obj = (described(graphs, stand_in(box)) for box in pair)
        for predicate, score in enumerate(scores if subject != obj else ()):
            triplets[subject, predicate, obj] = max(score, triplets.get((subject, predicate, obj), 0))
    return triplets


@pytest.mark.parametrize("vocabulary", [ANIMALS, PEOPLE])
@pytest.mark.parametrize("gamma", [0, 0.2, 1])
def test_substitution_agrees_with_algorithm_1_as_loops(vocabulary, gamma):
    graphs = random_graphs(2, vocabulary, most_boxes=8, scored=True)

    def stand_in(box):
        alike = [
            other for other in range(len(graphs.boxes)) if described(graphs, other)[:2] == described(graphs, box)[:2]
        ]
        best = max(alike, key=graphs.scores.__getitem__)
        return best if graphs.scores[box] < graphs.scores[best] - gamma else box

    result, expected = substitute(graphs, gamma), triplets_after(graphs, stand_in)
    assert triplets_after(result, lambda box: box) == expected
    assert result.listed.sum() == len(expected)
    assert len(result.boxes) == len(set(map(stand_in, range(len(graphs.boxes)))))
    assert (len(result.boxes) < len(graphs.boxes)) == (gamma < 1)
    np.testing.assert_array_equal(result.pair_frames, result.box_frames[result.pairs[:, 0]])


@pytest.mark.parametrize("emptied", [without_pairs, without_boxes])
def test_frames_with_no_pair_stay_so(emptied):
    result = substitute(emptied(random_graphs(0, scored=True)), 0.2)
    assert (len(result), result.pairs.shape, result.predicates.shape) == (12, (0, 2), (0, 4))
