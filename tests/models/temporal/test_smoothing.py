from math import ceil, exp

import numpy as np
import pytest

from horl_hpc.models.temporal import smoothing
from tests.models.support import clip_batch, identity, without_pairs
from tests.support import ANIMALS, random_graphs


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("sigma", [0.2, 1.5, 50.0])
def test_smoothing_agrees_with_loops(sigma, tracked):
    clips = random_graphs(0, videos=2, frames=9, scored=True, tracked=tracked).take(range(15))
    tracks = [(identity(clips, subject), identity(clips, obj)) for subject, obj in clips.pairs]
    expected = []
    for track, frame in zip(tracks, clips.pair_frames, strict=True):
        weights = [
            exp(-0.5 * (gap / sigma) ** 2) * score if other == track and abs(gap) <= ceil(3 * sigma) else 0
            for other, gap, score in zip(tracks, clips.pair_frames - frame, clips.pair_scores, strict=True)
        ]
        expected.append(np.average(clips.predicates, axis=0, weights=weights))
    model = smoothing.build(smoothing.Settings(sigma=sigma), ANIMALS)
    np.testing.assert_allclose(model(clip_batch(clips)), expected, atol=1e-4)


def test_videos_with_no_pair_have_no_scores():
    assert smoothing.Smoothing(1.5)(clip_batch(without_pairs(random_graphs(0)))).shape == (0, 4)
