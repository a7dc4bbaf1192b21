import numpy as np
import pytest

from horl_hpc.structures.ragged import group_ids, join, offsets_of, owners_of, ranks_within, spans

pytestmark = pytest.mark.parametrize("length", [0, 1, 7, 40])


def draws(length, count, low=-3, high=4):
    return np.random.default_rng(length).integers(low, high, (count, length))


def test_offsets_owners_and_spans_agree_with_loops(length):
    starts, counts = draws(length, 2, low=0)
    assert offsets_of(counts).tolist() == [sum(counts[:i]) for i in range(length + 1)]
    assert owners_of(offsets_of(counts)).tolist() == [i for i in range(length) for _ in range(counts[i])]
    assert spans(starts, counts).tolist() == [starts[i] + j for i in range(length) for j in range(counts[i])]


def test_join_lists_every_equal_pair_in_order(length):
    left, right = draws(length, 2)
    right = right[1:]
    expected = [(i, j) for i, a in enumerate(left) for j, b in enumerate(right) if a == b]
    assert list(zip(*join(left, right), strict=True)) == expected


def test_a_rank_counts_the_better_items_of_the_group_with_ties_in_given_order(length):
    groups, scores = draws(length, 2)
    peers = [[j for j in range(length) if groups[j] == groups[i]] for i in range(length)]
    assert ranks_within(groups).tolist() == [peers[i].index(i) for i in range(length)]
    expected = [sum((-scores[j], j) < (-scores[i], i) for j in peers[i]) for i in range(length)]
    assert ranks_within(groups, scores).tolist() == expected


@pytest.mark.parametrize("scale", [1, 2**40])
def test_group_ids_number_distinct_rows_in_sorted_order(length, scale):
    columns = draws(length, 3) * scale
    rows = list(map(tuple, columns.T.tolist()))
    assert group_ids(*columns).tolist() == [sorted(set(rows)).index(row) for row in rows]
