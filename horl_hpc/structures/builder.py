"""Collects frames, objects and relations one at a time, as readers meet them."""

from array import array
from collections.abc import Sequence

import numpy as np

from horl_hpc.errors import InputError
from horl_hpc.structures.graphs import NO_TRACK, Graphs
from horl_hpc.structures.ragged import group_ids, ranks_within
from horl_hpc.structures.vocabulary import Vocabulary


class GraphsBuilder:
    """Objects and relations go to the frame that was added last."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._videos: list[str] = []
        self._frames = array("q")  # number, width, height, first box
        self._objects = array("q")  # label, track
        self._boxes = array("f")  # x1, y1, x2, y2, score
        self._relations = array("i")  # subject box, object box, predicate
        self._relation_scores = array("f")
        self._first_box = self._box_count = 0

    def add_frame(self, video: str, frame: int, width: int = 0, height: int = 0) -> None:
        self._first_box = self._box_count
        self._videos.append(video)
        self._frames.extend((frame, width, height, self._first_box))

    def add_object(self, label: str, box: Sequence[float], score: float = 1, track: int = NO_TRACK) -> int:
        """Returns the object's index within its frame."""
        x1, y1, x2, y2 = box
        self._objects.extend((self._vocabulary.label(label), track))
        self._boxes.extend((x1, y1, x2, y2, score))
        self._box_count += 1
        return self._box_count - 1 - self._first_box

    def add_relation(self, subject: int, predicate: str, obj: int, score: float = 1) -> None:
        first = self._first_box
        count = self._box_count - first
        if not (0 <= subject < count and 0 <= obj < count):
            raise InputError(
                f"a relation joins objects {subject} and {obj}, but the frame has {count}. "
                "Number them from 0, in the order listed."
            )
        self._relations.extend((first + subject, first + obj, self._vocabulary.predicate(predicate)))
        self._relation_scores.append(score)

    def build(self) -> Graphs:
        frames = np.array(self._frames, dtype=np.int64).reshape(-1, 4)
        objects = np.array(self._objects, dtype=np.int64).reshape(-1, 2)
        boxes = np.array(self._boxes, dtype=np.float32).reshape(-1, 5)
        relations = np.array(self._relations, dtype=np.int64).reshape(-1, 3)
        predicate_count = len(self._vocabulary.predicates)

        pair_ids = group_ids(relations[:, 0], relations[:, 1])
        repeats = ranks_within(pair_ids * predicate_count + relations[:, 2])
        _, firsts, ids = np.unique(group_ids(pair_ids, repeats), return_index=True, return_inverse=True)
        rows = np.argsort(np.argsort(firsts))[ids]  # pairs keep the order in which they first appear
        predicates = np.full((len(firsts), predicate_count), np.nan, dtype=np.float32)
        predicates[rows, relations[:, 2]] = self._relation_scores

        return Graphs(
            videos=np.array(self._videos, dtype=object),
            frames=frames[:, 0].copy(),
            sizes=frames[:, 1:3].copy(),
            box_offsets=np.append(frames[:, 3], len(boxes)),
            boxes=boxes[:, :4].copy(),
            labels=objects[:, 0].copy(),
            scores=boxes[:, 4].copy(),
            tracks=objects[:, 1].copy(),
            pair_offsets=np.zeros(len(frames) + 1, dtype=np.int64),
            pairs=np.empty((0, 2), dtype=np.int64),
            predicates=predicates[:0],
        ).with_pairs(relations[np.sort(firsts), :2], predicates)
