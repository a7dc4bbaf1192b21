from collections import defaultdict
from itertools import permutations

import numpy as np
import pytest

from horl_hpc.models.temporal.borrowing import borrow_boxes
from horl_hpc.structures.graphs import Graphs
from tests.models.support import identity, video_of, without_boxes, without_pairs
from tests.support import ANIMALS, PEOPLE, random_graphs

PERSON, CUP = ("person", (0, 0, 9, 9)), ("cup", (5, 5, 9, 9))


def borrow(clips, vocabulary, subject_reach=30, object_reach=1, most_pairs=1000):
    return borrow_boxes(
        clips, vocabulary, subject_reach=subject_reach, object_reach=object_reach, most_pairs=most_pairs
    )


def described(graphs, box):
    return graphs.labels[box], graphs.tracks[box], graphs.scores[box], *graphs.boxes[box]


def pairs_of(graphs, chosen):
    return sorted(
        (graphs.pair_frames[row], *(described(graphs, box) for box in graphs.pairs[row]), *graphs.predicates[row])
        for row in np.flatnonzero(chosen)
    )


def nearest(frames, frame):
    return min(frames, key=lambda other: (abs(other - frame), other))


def borrowed_by_loops(clips, vocabulary, subject_reach, object_reach):
    seen, scored = defaultdict(lambda: defaultdict(list)), defaultdict(dict)
    for box, frame in enumerate(clips.box_frames):
        seen[identity(clips, box)][frame].append(box)
    for row in np.argsort(-clips.pair_scores, kind="stable")[::-1]:  # a frame's first best pair is written last
        scored[tuple(identity(clips, box) for box in clips.pairs[row])][clips.pair_frames[row]] = clips.predicates[row]

    new_pairs, box_count = [], 0
    for frame, video in enumerate(clips.videos):
        boxes = []
        for frames in (frames for (owner, _), frames in seen.items() if owner == video):
            lender = nearest(frames, frame)
            is_subject = clips.labels[frames[lender][0]] == vocabulary.subject_label
            boxes += frames[lender] if abs(lender - frame) <= (subject_reach if is_subject else object_reach) else []
        box_count += len(boxes)
        for subject, obj in permutations(boxes, 2):
            allowed = not vocabulary.subject or clips.labels[subject] == vocabulary.subject_label != clips.labels[obj]
            if allowed and {clips.box_frames[subject], clips.box_frames[obj]} != {frame}:
                history = scored[identity(clips, subject), identity(clips, obj)]
                scores = history[nearest(history, frame)] if history else [0] * len(vocabulary.predicates)
                new_pairs.append((frame, described(clips, subject), described(clips, obj), *scores))
    return sorted(new_pairs), box_count


@pytest.mark.parametrize("reaches", [(30, 1), (2, 0), (1, 3)])
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("vocabulary", [PEOPLE, ANIMALS])
def test_borrowing_agrees_with_loops(vocabulary, tracked, reaches):
    clips = random_graphs(3, vocabulary, videos=5, frames=10, scored=True, tracked=tracked)
    filled, borrowed = borrow(clips, vocabulary, *reaches)
    assert (pairs_of(filled, borrowed), len(filled.boxes)) == borrowed_by_loops(clips, vocabulary, *reaches)
    assert borrowed.any() == (vocabulary is PEOPLE or reaches[1] > 0)
    assert pairs_of(filled, ~borrowed) == pairs_of(clips, np.ones(len(clips.pairs)))


def test_a_person_is_lent_for_30_frames_and_an_object_for_1_and_neither_to_another_video():
    lender = video_of([([PERSON, CUP] if frame == 35 else [], []) for frame in range(40)], PEOPLE, "a")
    filled, _ = borrow(Graphs.concat([lender, video_of([([], [])] * 3, PEOPLE, "b")]), PEOPLE)
    assert filled.box_frames[filled.labels == 0].tolist() == list(range(5, 40))
    assert filled.box_frames[filled.labels == 1].tolist() == [34, 35, 36]


def test_a_new_pair_must_be_among_its_frames_best():
    clips = video_of([([PERSON], []), ([(*CUP, 0.3), (*CUP, 0.9), (*CUP, 0.6)], [])], PEOPLE)
    filled, _ = borrow(clips, PEOPLE, most_pairs=2)
    assert filled.pair_scores.tolist() == pytest.approx([0.9, 0.6] * 2)


def test_clips_with_no_box_have_nothing_to_lend():
    filled, borrowed = borrow(without_boxes(random_graphs(0)), ANIMALS)
    assert (len(filled), len(filled.boxes), len(borrowed)) == (12, 0, 0)


def test_new_pairs_score_zero_where_the_frame_model_scored_none():
    filled, borrowed = borrow(without_pairs(random_graphs(0)), ANIMALS)
    assert borrowed.all()
    assert np.unique(filled.predicates).tolist() == [0]
