"""What tests of several packages share."""

import os
from pathlib import Path

import numpy as np
import pytest

from horl_hpc.structures.builder import GraphsBuilder
from horl_hpc.structures.vocabulary import Vocabulary

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"

PEOPLE = Vocabulary(
    ("person", "cup", "book", "sofa"), ("holding", "near", "on", "looking_at", "under"), subject="person"
)
ANIMALS = Vocabulary(("dog", "cat", "ball"), ("chase", "left", "watch", "play"))


def unavailable(reason):
    """Skips the test, except in CI, where nothing may be skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        unavailable(f"needs {path}")
    return path


def random_graphs(seed, vocabulary=ANIMALS, *, videos=3, frames=4, most_boxes=4, scored=False, tracked=False):
    """Boxes on a coarse grid, so that two draws often overlap. Some frames have no box or no pair."""
    rng = np.random.default_rng(seed)
    builder = GraphsBuilder(vocabulary)
    for video in range(videos):
        track_labels = rng.choice(vocabulary.objects, most_boxes)
        for frame in range(frames):
            builder.add_frame(f"v{video}", 3 * frame, 64, 48)
            tracks = rng.permutation(most_boxes)[: rng.integers(0, most_boxes + 1)]
            labels = [str(track_labels[track] if tracked else rng.choice(vocabulary.objects)) for track in tracks]
            for track, label in zip(tracks, labels, strict=True):
                x, y, width, height = 6 * rng.integers((0, 0, 4, 4), (3, 3, 6, 6))
                score = rng.uniform(0.1, 1) if scored else 1
                builder.add_object(label, (x, y, x + width, y + height), score, int(track) if tracked else -1)
            for subject, obj in np.ndindex(len(labels), len(labels)):
                directed = vocabulary.subject is None or labels[subject] == vocabulary.subject != labels[obj]
                for predicate in vocabulary.predicates if subject != obj and directed else ():
                    if scored or rng.random() < 0.3:
                        builder.add_relation(subject, predicate, obj, rng.uniform(0.01, 1) if scored else 1)
    return builder.build()
