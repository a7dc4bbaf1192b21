"""Generated graphs in the shape of Action Genome's: true ones, and what a frame model might make of them."""

from dataclasses import replace

import numpy as np

from horl_hpc.structures.graphs import NO_TRACK, Graphs
from horl_hpc.structures.matching import candidate_pairs, matching_pairs
from horl_hpc.structures.ragged import Floats, Ints, offsets_of, owners_of, ranks_within
from horl_hpc.structures.vocabulary import Vocabulary

WIDTH, HEIGHT = 480, 270
GROUP_SIZES = {"attention": 3, "spatial": 6, "contacting": 17}
GROUPS = {group: tuple(f"{group}{number}" for number in range(size)) for group, size in GROUP_SIZES.items()}
VOCABULARY = Vocabulary(("person", *(f"object{n}" for n in range(1, 36))), sum(GROUPS.values(), ()), GROUPS, "person")
CLASSES, PREDICATES = len(VOCABULARY.objects), len(VOCABULARY.predicates)
MEAN_LENGTH = 234_000 / 9_848  # labelled frames in a video
CHANGE_CHANCE = 0.15  # that a pair's predicate is drawn anew at the next labelled frame


def video_lengths(count: int, rng: np.random.Generator) -> Ints:
    return rng.gamma(2.8, MEAN_LENGTH / 2.8, count).round().clip(3, 121).astype(np.int64)


def true_graphs(lengths: Ints, rng: np.random.Generator, stride: int = 30) -> Graphs:
    """Each video has a person and one to five objects, with a predicate of each group that lasts a while."""
    frame_videos = owners_of(offsets_of(lengths))
    casts = np.stack([np.append(0, 1 + rng.permutation(CLASSES - 1)[:5]) for _ in lengths])
    box_offsets = offsets_of(rng.integers(2, 7, len(lengths))[frame_videos])
    box_frames = owners_of(box_offsets)
    videos, slots = frame_videos[box_frames], ranks_within(box_frames)
    graphs = Graphs(
        videos=np.array([f"{video:05d}.mp4" for video in range(len(lengths))], dtype=object)[frame_videos],
        frames=stride * (1 + ranks_within(frame_videos)),
        sizes=np.tile([WIDTH, HEIGHT], (len(frame_videos), 1)),
        box_offsets=box_offsets,
        boxes=_nudged(_random_boxes(casts.size, rng).reshape(*casts.shape, 4)[videos, slots], rng),
        labels=casts[videos, slots],
        scores=np.ones(len(slots), dtype=np.float32),
        tracks=np.full(len(slots), NO_TRACK),
        pair_offsets=np.zeros_like(box_offsets),
        pairs=np.empty((0, 2), dtype=np.int64),
        predicates=np.empty((0, PREDICATES), dtype=np.float32),
    )
    graphs = graphs.with_pairs(candidate_pairs(graphs, VOCABULARY))
    objects = graphs.pairs[:, 1]
    by_track = np.lexsort((slots[objects], videos[objects]))
    labels = graphs.labels[objects[by_track]]
    for first, size in zip(offsets_of(list(GROUP_SIZES.values())), GROUP_SIZES.values(), strict=False):
        drawn = (labels + rng.geometric(0.4, len(labels))) % size  # each class has its habits
        anew = (np.diff(labels, prepend=-1) != 0) | (rng.random(len(labels)) < CHANGE_CHANCE)
        graphs.predicates[by_track, first + drawn[np.flatnonzero(anew)[anew.cumsum() - 1]]] = 1
    return graphs


def crowd(videos: int, length: int, boxes: int, vocabulary: Vocabulary, rng: np.random.Generator) -> Graphs:
    """Frames with this many boxes each, the first of class 0, and a relation for every two boxes."""
    frames = true_graphs(np.full(videos, length), rng)
    frames = replace(frames, predicates=np.empty((0, len(vocabulary.predicates)), dtype=np.float32))
    box_frames, casts = (
        np.repeat(np.arange(len(frames)), boxes),
        rng.integers(1, len(vocabulary.objects), (videos, boxes)),
    )
    casts[:, 0] = 0
    places, scores = _random_boxes(len(box_frames), rng), np.ones(len(box_frames), dtype=np.float32)
    graphs = frames.with_boxes(box_frames, places, casts[frames.frame_videos].ravel(), scores)
    pairs = candidate_pairs(graphs, vocabulary)
    graphs = graphs.with_pairs(pairs[ranks_within(box_frames[pairs[:, 0]], rng.random(len(pairs))) < boxes // 2])
    graphs.predicates[
        np.arange(len(graphs.pairs)), rng.integers(len(vocabulary.predicates), size=len(graphs.pairs))
    ] = 1
    return graphs


def classified(truth: Graphs, rng: np.random.Generator) -> Graphs:
    """The true boxes, a fifth of the objects under a random label."""
    wrong = (truth.labels > 0) & (rng.random(len(truth.labels)) < 0.2)
    labels = np.where(wrong, rng.integers(1, CLASSES, len(wrong)), truth.labels)
    return truth.with_boxes(truth.box_frames, truth.boxes, labels, rng.uniform(0.4, 1, len(wrong)).astype(np.float32))


def detected(truth: Graphs, false_boxes: float, rng: np.random.Generator) -> Graphs:
    """Most true boxes, a little off, and on average this many false ones a frame, some of them persons."""
    found = classified(truth, rng).keep_boxes(rng.random(len(truth.boxes)) < 0.9)
    frames = owners_of(offsets_of(rng.poisson(false_boxes, len(truth))))
    labels = rng.integers(1, CLASSES, len(frames)) * (rng.random(len(frames)) > 0.07)
    scores = rng.uniform(0.05, 0.5, len(frames)).astype(np.float32)
    false = truth.with_boxes(frames, _random_boxes(len(frames), rng), labels, scores)
    return replace(found, boxes=_nudged(found.boxes, rng)).add_boxes(false)[0]


def scored(
    boxes: Graphs,
    truth: Graphs,
    rng: np.random.Generator,
    vocabulary: Vocabulary = VOCABULARY,
    limit: int | None = None,
) -> Graphs:
    """Every pair of the boxes, with noisy scores that lean to the truth and err independently in each frame."""
    graphs = boxes.with_pairs(candidate_pairs(boxes, vocabulary, limit))
    logits = 1.5 * rng.standard_normal(graphs.predicates.shape, dtype=np.float32) - 3
    true_pairs, pairs = matching_pairs(truth, graphs)
    logits[pairs] += 3 * truth.listed[true_pairs]
    return graphs.with_pairs(graphs.pairs, 1 / (1 + np.exp(-logits)))


def _random_boxes(count: int, rng: np.random.Generator) -> Floats:
    sides = rng.uniform(0.1, 0.7, (count, 2))
    corners = rng.uniform(0, 1 - sides)
    return (np.hstack([corners, corners + sides]) * [WIDTH, HEIGHT, WIDTH, HEIGHT]).astype(np.float32)


def _nudged(boxes: Floats, rng: np.random.Generator) -> Floats:
    shifts = rng.uniform(-0.06, 0.06, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return (boxes + shifts).clip(0, [WIDTH, HEIGHT, WIDTH, HEIGHT]).astype(np.float32)
