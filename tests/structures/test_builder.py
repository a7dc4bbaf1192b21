import numpy as np
import pytest

from horl_hpc.errors import InputError
from horl_hpc.structures.builder import GraphsBuilder
from tests.data.samples import plain
from tests.support import ANIMALS


@pytest.mark.parametrize("seed", range(5))
def test_relations_share_their_pairs_row_unless_repeated(seed):
    rng = np.random.default_rng(seed)
    builder, expected = GraphsBuilder(ANIMALS), []
    for number in range(6):
        builder.add_frame("v", number, 64, 48)
        objects = [(i % 3, [i, number, 20, 30], 0.5, 9 - i) for i in range(rng.integers(4))]
        for index, (label, *rest) in enumerate(objects):
            assert builder.add_object(ANIMALS.objects[label], *rest) == index
        pairs = []
        for score in range(rng.integers(15) if objects else 0):
            subject, obj, predicate = rng.integers((len(objects), len(objects), 4)).tolist()
            builder.add_relation(subject, ANIMALS.predicates[predicate], obj, score)
            free = [scores for s, o, scores in pairs if (s, o) == (subject, obj) and predicate not in scores]
            if free:
                free[0][predicate] = score
            else:
                pairs.append((subject, obj, {predicate: score}))
        expected.append(("v", number, [64, 48], objects, pairs))
    assert plain(builder.build()) == expected


def test_nothing_builds_empty_graphs_of_the_right_shapes():
    graphs = GraphsBuilder(ANIMALS).build()
    assert (len(graphs), graphs.boxes.shape, graphs.pairs.shape, graphs.predicates.shape) == (0, (0, 4), (0, 2), (0, 4))


def test_a_relation_cannot_reach_into_an_earlier_frame():
    builder = GraphsBuilder(ANIMALS)
    for number in range(2):
        builder.add_frame("v", number)
        builder.add_object("dog", (0, 0, 1, 1))
    with pytest.raises(InputError, match="joins objects 0 and -1, but the frame has 1"):
        builder.add_relation(0, "chase", -1)
