from math import asinh, log

import pytest

from horl_hpc.models.relations.geometry import GEOMETRY_FEATURES, pair_geometry
from horl_hpc.structures.batches import FrameBatch
from tests.models.support import video_of
from tests.support import ANIMALS


def geometry_of(subject, obj):
    graphs = video_of([([], []), ([("cat", obj), ("dog", subject)], [(1, "left", 0)])], ANIMALS)
    graphs.sizes[0] = 1  # the other frame's size must play no part
    return pair_geometry(FrameBatch.of(graphs))[0]


def test_geometry_of_a_worked_example():
    # Centres and sizes: subject (5, 10) and 10 x 20; object (30, 15) and 20 x 10; union (20, 10) and 40 x 20.
    subject_and_object = [25 / 10, 5 / 20, log(2), log(1 / 2), -25 / 20, -5 / 10]
    subject_and_union = [15 / 10, 0, log(4), 0, -15 / 40, 0]
    union_and_object = [10 / 40, 5 / 20, log(1 / 2), log(1 / 2), -10 / 20, -5 / 10]
    places = [0, 0, 10 / 64, 20 / 48, 200 / 3072, 20 / 64, 10 / 48, 40 / 64, 20 / 48, 200 / 3072]
    expected = [*map(asinh, subject_and_object + subject_and_union + union_and_object), *places]
    assert len(expected) == GEOMETRY_FEATURES
    assert geometry_of((0, 0, 10, 20), (20, 10, 40, 20)).tolist() == pytest.approx(expected, abs=1e-6)


def test_a_speck_far_from_the_other_box_gives_moderate_numbers():
    assert geometry_of((0, 0, 0, 0), (60, 40, 64, 48)).abs().max() < 15
