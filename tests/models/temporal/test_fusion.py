import numpy as np
import pytest

from horl_hpc.models.temporal.borrowing import borrow_boxes
from horl_hpc.models.temporal.fusion import add_input, blend
from tests.models.support import identity, without_pairs
from tests.support import ANIMALS, random_graphs


def temporal_scores(clips):
    return np.random.default_rng(0).random(clips.predicates.shape, dtype=np.float32)


def test_a_blend_runs_from_exactly_the_frame_model_to_exactly_the_temporal_one():
    clips = random_graphs(0, scored=True)
    temporal = temporal_scores(clips)
    np.testing.assert_array_equal(blend(clips, temporal, 0.0).predicates, clips.predicates, strict=True)
    np.testing.assert_array_equal(blend(clips, temporal, 1.0).predicates, temporal, strict=True)
    np.testing.assert_allclose(blend(clips, temporal, 0.25).predicates, (3 * clips.predicates + temporal) / 4, 1e-6)


@pytest.mark.parametrize("tracked", [False, True])
def test_the_thesis_adds_the_input_matrix_to_the_output(tracked):
    clips = random_graphs(0, scored=True, tracked=tracked)
    clips, borrowed = borrow_boxes(clips, ANIMALS, subject_reach=30, object_reach=1, most_pairs=100)
    assert borrowed.any()
    cells = [(clips.box_frames[pair[0]], *(identity(clips, box) for box in pair)) for pair in clips.pairs]
    inputs = dict.fromkeys(cells, np.zeros(4))
    for row in np.flatnonzero(~borrowed):
        triplet_scores = clips.scores[clips.pairs[row]].prod() * clips.predicates[row]
        inputs[cells[row]] = np.maximum(inputs[cells[row]], triplet_scores)
    temporal = temporal_scores(clips)
    expected = temporal + np.array([inputs[cell] for cell in cells])
    np.testing.assert_allclose(add_input(clips, temporal, borrowed).predicates, expected, rtol=1e-6)


def test_clips_with_no_pair_fuse_to_none():
    clips = without_pairs(random_graphs(0))
    assert add_input(clips, temporal_scores(clips), np.zeros(0, dtype=bool)).predicates.shape == (0, 4)
