from collections import defaultdict
from dataclasses import astuple, replace

import numpy as np
import pytest

from horl_hpc.structures.builder import GraphsBuilder
from horl_hpc.structures.intervals import Interval, Linking, Track, link_relations, link_video
from tests.support import ANIMALS, random_graphs


def chase(scores, *, tracked=True, labels=None):
    """A dog and a cat that drift right. `scores` has, by frame, that of the chase or None."""
    builder = GraphsBuilder(ANIMALS)
    for frame, score in scores.items():
        builder.add_frame("v", frame, 640, 480)
        builder.add_object((labels or {}).get(frame, "dog"), (frame, 0, frame + 100, 100), 1, 7 if tracked else -1)
        builder.add_object("cat", (frame, 300, frame + 100, 400), 1, 3 if tracked else -1)
        if score is not None:
            builder.add_relation(0, "chase", 1, score)
    return builder.build()


def spans(clip, *linking, **options):
    return sorted((found.start, found.end) for found in link_relations(clip, ANIMALS, *linking, **options))


def plainly_linked(clip, linking):
    sightings = defaultdict(dict)
    for row in range(len(clip)):
        frame = clip.take([row])
        triplets = [
            (float(frame.scores[s]) * float(frame.scores[o]) * float(score), frame.tracks[s], name, frame.tracks[o])
            for (s, o), scores in zip(frame.pairs, frame.predicates, strict=True)
            for name, score in zip(ANIMALS.predicates, scores, strict=True)
        ]
        for score, *triplet in sorted(triplets, reverse=True)[: linking.per_frame]:
            if score >= linking.min_score:
                sightings[tuple(triplet)][row] = score
    for triplet, scores in sightings.items():
        runs = []
        for row in scores:
            if not runs or row - runs[-1][-1] - 1 > linking.max_gap:
                runs.append([])
            runs[-1].append(row)
        for run in runs:
            own = {row: scores[row] for row in run}
            segments = [own.get(row, 0) + own.get(row + 1, 0) for row in range(run[0] - 1, run[-1] + 1)]
            yield *triplet, 3 * run[0], 3 * run[-1] + 3, np.mean(segments) / 2


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_following_each_triplet(seed):
    clip = random_graphs(seed, videos=1, frames=20, scored=True, tracked=True)
    linking = Linking((3, 12, 100)[seed % 3], (0, 0.1)[seed % 2], seed // 6)
    found, expected = link_relations(clip, ANIMALS, linking), sorted(plainly_linked(clip, linking))
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    rows = sorted(astuple(one)[:6] for one in found)
    assert [row[:5] for row in rows] == [row[:5] for row in expected] != []
    assert [row[5] for row in rows] == pytest.approx([row[5] for row in expected])


def test_boxes_without_tracks_are_linked_first():
    video = link_video(chase({0: 0.5, 10: 0.5, 20: 0.5}, tracked=False), ANIMALS)
    (interval,) = video.intervals
    assert (interval.start, interval.end, interval.score, video.size) == (0, 30, 1.5 / 4, (640, 480))
    assert (video.tracks[interval.subject].label, video.tracks[interval.object].label) == ("dog", "cat")
    assert video.tracks[interval.object].boxes[:, 0].tolist() == [0, 10, 20]


def test_a_frame_stands_for_those_up_to_the_next_within_step_and_the_video():
    clip = chase({0: 1, 10: 1, 50: 1, 60: 1})
    assert spans(clip) == [(0, 70)]
    assert spans(clip, step=10) == [(0, 20), (50, 70)]
    assert spans(clip, frame_count=64) == [(0, 64)]
    assert spans(chase({5: 1})) == [(5, 6)]


def test_times_follow_a_variable_frame_rate():
    clip = chase({0: None, 10: 1, 20: None, 30: None, 40: 1})
    found = link_relations(clip, ANIMALS, times=[0, 1, 3, 3.5, 4], frame_count=45)
    assert [(one.start_time, one.end_time) for one in found] == [(1, 3), (4, 4.5)]


def test_a_track_keeps_its_main_class_and_only_the_relations_seen_with_it():
    video = link_video(chase({0: 1, 10: 1, 20: 1}, labels={0: "ball"}), ANIMALS)
    assert (video.tracks[7].label, video.intervals) == ("dog", [Interval(7, "chase", 3, 10, 30, 2 / 3)])


def test_a_triplet_listed_twice_in_a_frame_counts_once():
    clip = chase({0: 0.25})
    twice = clip.with_pairs(clip.pairs[[0, 0]], np.concatenate([clip.predicates, 2 * clip.predicates]))
    assert [one.score for one in link_relations(twice, ANIMALS)] == [0.25]


def test_nothing_to_link():
    clip = chase({0: 0.1, 10: None})
    empty = clip.keep_boxes(clip.labels < 0)
    for nothing in (empty, replace(clip, predicates=clip.predicates * 0)):
        video = link_video(nothing, ANIMALS, times=[0, 1])
        assert (video.tracks, video.intervals) == ({}, [])
    assert spans(clip, Linking(min_score=0.2)) == []


def test_boxes_move_evenly_between_frames_and_rest_outside():
    track = Track("dog", np.array([2, 4]), np.array([[0, 0, 10, 10], [4, 2, 14, 20]], dtype=np.float32))
    assert track.boxes_during(1, 6).tolist() == [[0, 0, 10, 10]] * 2 + [[2, 1, 12, 15]] + [[4, 2, 14, 20]] * 2
