from collections import defaultdict
from dataclasses import replace
from statistics import mean

import numpy as np
import pytest

from horl_hpc.evaluation import recall
from horl_hpc.evaluation.recall import MISSED, find_hits
from horl_hpc.structures.builder import GraphsBuilder
from horl_hpc.structures.vocabulary import Vocabulary
from tests.support import ANIMALS, random_graphs

TWO_CLASSES = Vocabulary(("dog", "cat"), ANIMALS.predicates)  # so that random boxes often match


def pixels(box):
    x1, y1, x2, y2 = map(int, box)
    return {(x, y) for x in range(x1, x2 + 1) for y in range(y1, y2 + 1)}


def triplets_of(graphs, frame):
    """(score, subject row, predicate, object row), in the order listed."""
    return [
        (float(graphs.scores[subject]) * float(graphs.scores[obj]) * float(score), subject, predicate, obj)
        for (subject, obj), scores, owner in zip(graphs.pairs, graphs.predicates, graphs.pair_frames, strict=True)
        for predicate, score in enumerate(scores if owner == frame else ())
        if not np.isnan(score)
    ]


def ranks_by_sorting(truth, predicted):
    """(video, frame, predicate, rank) of each true relation."""
    true_pixels, found_pixels = ([pixels(box) for box in graphs.boxes] for graphs in (truth, predicted))

    def same(true_box, box):
        a, b = true_pixels[true_box], found_pixels[box]
        return truth.labels[true_box] == predicted.labels[box] and 2 * len(a & b) >= len(a | b)

    rows = []
    for frame, video in enumerate(truth.videos):
        ranked = sorted(triplets_of(predicted, frame), key=lambda triplet: -triplet[0])
        for _, subject, predicate, obj in triplets_of(truth, frame):
            hits = (i for i, (_, s, p, o) in enumerate(ranked) if p == predicate and same(subject, s) and same(obj, o))
            rows.append((video, frame, predicate, next(hits, MISSED)))
    return rows


def awkward_case(seed):
    """Scores tie and are sometimes 0; triplets repeat or are not listed; some frames have no prediction."""
    rng = np.random.default_rng(seed)

    def with_repeats(graphs):
        rows = np.repeat(np.arange(len(graphs.pairs)), rng.integers(1, 3, len(graphs.pairs)))
        return graphs.with_pairs(graphs.pairs[rows], graphs.predicates[rows])

    truth = with_repeats(random_graphs(seed, TWO_CLASSES, frames=6))
    predicted = with_repeats(random_graphs(seed + 1000, TWO_CLASSES, frames=6, most_boxes=7, scored=True))
    predicted = replace(
        predicted,
        scores=rng.choice(np.float32([0.5, 1]), len(predicted.scores)),
        predicates=rng.choice(np.float32([np.nan, 0, 0.25, 0.5, 1]), predicted.predicates.shape),
    )
    return truth, predicted.take(np.flatnonzero(rng.random(len(truth)) < 0.8)).aligned_to(truth)


@pytest.mark.parametrize("seed", range(12))
def test_ranks_and_recalls_agree_with_sorting_and_looping(seed, monkeypatch):
    monkeypatch.setattr(recall, "SCORES_AT_A_TIME", (1, 500, 1 << 18)[seed % 3])
    truth, predicted = awkward_case(seed)
    rows, hits = ranks_by_sorting(truth, predicted), find_hits(truth, predicted)
    assert hits.ranks.tolist() == [rank for *_, rank in rows]
    assert 0 < (hits.ranks == MISSED).mean() < 1
    for k in (1, 10, 50):
        by_frame, by_predicate = defaultdict(lambda: defaultdict(list)), defaultdict(list)
        for video, frame, predicate, rank in rows:
            by_frame[video][frame].append(rank < k)
            by_predicate[predicate].append(rank < k)
        by_video = {video: mean(map(mean, frames.values())) for video, frames in by_frame.items()}
        assert hits.for_each_video(k) == pytest.approx(by_video)
        assert {name: values[k] for name, values in hits.metrics([k]).items()} == pytest.approx(
            {
                "recall_by_frame": mean(mean(found) for frames in by_frame.values() for found in frames.values()),
                "recall_by_video": mean(by_video.values()),
                "mean_recall": sum(map(mean, by_predicate.values())) / 4,
            }
        )


def test_no_predictions_recall_nothing():
    truth = random_graphs(0)
    hits = find_hits(truth, truth.take([]).aligned_to(truth))
    assert list(hits.metrics([100]).values()) == [{100: 0}] * 3


def chase(box):
    builder = GraphsBuilder(ANIMALS)
    builder.add_frame("v", 0)
    builder.add_relation(builder.add_object("dog", box), "chase", builder.add_object("cat", (20, 20, 30, 30)))
    return builder.build()


@pytest.mark.parametrize(("bottom", "expected"), [(4, 1), (3.99, 0)])
def test_an_iou_of_one_half_with_the_extra_pixel_is_a_hit(bottom, expected):
    hits = find_hits(chase((0, 0, 9, 9)), chase((0, 0, 9, bottom)))
    assert hits.by_frame(1) == expected
    assert hits.mean_recall(1) == expected / 4  # absent predicates count as 0


def test_checkpoints_and_settings_are_chosen_by_the_mean_of_three_recalls():
    hits = find_hits(*awkward_case(0))
    expected = mean(hits.by_frame(k) for k in (10, 20, 50))
    assert next(iter(hits.validation_metrics().items())) == ("recall", pytest.approx(expected))
    assert hits.selection_scores()[1].mean() == pytest.approx(expected)
