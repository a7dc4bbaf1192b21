from dataclasses import replace

import numpy as np
import pytest

from horl_hpc.structures import linking
from horl_hpc.structures.linking import PATIENCE, link_tracks
from tests.models.support import video_of
from tests.support import ANIMALS, random_graphs


def tracks_of(*frames):
    """Each frame lists (class, x) of boxes 20 wide."""
    clip = video_of([([(name, (x, 0, x + 20, 20)) for name, x in boxes], []) for boxes in frames], ANIMALS)
    return [part.tolist() for part in np.split(link_tracks(clip).tracks, clip.box_offsets[1:-1])]


def test_two_of_a_class_are_told_apart():
    assert tracks_of([("dog", 0), ("dog", 30)], [("dog", 34), ("dog", 5)]) == [[0, 1], [1, 0]]


def test_a_wrong_label_in_the_same_place_stays_on_the_track():
    assert tracks_of([("dog", 0)], [("cat", 2)], [("dog", 4), ("cat", 30)]) == [[0], [0], [0, 1]]


def test_a_track_ends_at_a_long_jump_or_a_long_absence():
    assert tracks_of([("dog", 0)], [("dog", 300)]) == [[0], [1]]
    assert tracks_of([("dog", 0)], *[[]] * PATIENCE, [("dog", 0)])[-1] == [0]
    assert tracks_of([("dog", 0)], *[[]] * (PATIENCE + 1), [("dog", 0)])[-1] == [1]


def test_given_tracks_stay():
    graphs = random_graphs(0, tracked=True)
    assert np.array_equal(link_tracks(graphs).tracks, graphs.tracks)


def by_loops(clip):
    ends, tracks = {}, []
    for frame in range(len(clip)):
        boxes = range(*clip.box_offsets[frame : frame + 2])
        links = [(old, new) for old in ends.values() if frame - clip.box_frames[old] <= 1 + PATIENCE for new in boxes]
        values = {link: linking._affinity(clip, *np.array([link]).T)[0] for link in links}
        taken = {}
        for old, new in sorted(links, key=values.get, reverse=True):
            if values[old, new] > 0 and new not in taken and old not in taken.values():
                taken[new] = old
        for box in boxes:
            tracks.append(tracks[taken[box]] if box in taken else len(ends))
            ends[tracks[-1]] = box
    return tracks


@pytest.mark.parametrize("seed", range(8))
def test_all_videos_at_once_agree_with_greedy_loops(seed):
    graphs = random_graphs(seed, frames=9, scored=True)
    graphs = replace(graphs, boxes=graphs.boxes + np.random.default_rng(seed).random(graphs.boxes.shape, "f"))
    assert link_tracks(graphs).tracks.tolist() == [track for clip in graphs.clips() for track in by_loops(clip)]
