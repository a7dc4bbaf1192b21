"""Recall@K, for whole splits at once and without sorting.

A true relation's rank is the place, in its frame, of the best candidate that hits it. Every recall is
then a mean of `rank < K`. Equal scores keep the order of the pairs, and within a pair that of the predicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.matching import matching_pairs
from horl_hpc.structures.ragged import Doubles, Ints, join, ranks_within

MISSED = np.iinfo(np.int64).max
SELECTION_KS = (10, 20, 50)
SCORES_AT_A_TIME = 1 << 18  # small enough to stay in cache


@dataclass(frozen=True, eq=False)
class Hits:
    """How each of the Q true relations fared. Frames that have none take no part in any mean."""

    truth: Graphs
    frames: Ints  # (Q,) rows of `truth`
    predicates: Ints  # (Q,)
    ranks: Ints  # (Q,) from 0, or MISSED

    def by_frame(self, k: int) -> float:
        return float(self._frame_recalls(k)[1].mean())

    def by_video(self, k: int) -> float:
        return float(np.mean(list(self.for_each_video(k).values())))

    def for_each_video(self, k: int) -> dict[str, float]:
        frames, recalls = self._frame_recalls(k)
        videos, means = _group_means(self.truth.frame_videos[frames], recalls)
        names = self.truth.video_names
        return {names[video]: mean for video, mean in zip(videos, means.tolist(), strict=True)}

    def mean_recall(self, k: int) -> float:
        """Pooled recall of each predicate, averaged over the vocabulary: an absent predicate counts as 0."""
        _, recalls = _group_means(self.predicates, (self.ranks < k).astype(np.float64))
        return float(recalls.sum() / self.truth.predicates.shape[1])

    def metrics(self, ks: Sequence[int]) -> dict[str, dict[int, float]]:
        measures = {"recall_by_frame": self.by_frame, "recall_by_video": self.by_video, "mean_recall": self.mean_recall}
        return {name: {k: measure(k) for k in ks} for name, measure in measures.items()}

    def validation_metrics(self) -> dict[str, float]:
        """Recall by frame at several K, after their mean."""
        recalls = {f"R@{k}": self.by_frame(k) for k in SELECTION_KS}
        return {"recall": sum(recalls.values()) / len(recalls)} | recalls

    def selection_scores(self) -> tuple[Ints, Doubles]:
        """What checkpoints and settings are chosen by: each frame's video, and its mean recall over K."""
        recalls = [self._frame_recalls(k) for k in SELECTION_KS]
        return self.truth.frame_videos[recalls[0][0]], np.mean([values for _, values in recalls], axis=0)

    def _frame_recalls(self, k: int) -> tuple[Ints, Doubles]:
        return _group_means(self.frames, (self.ranks < k).astype(np.float64))


def find_hits(truth: Graphs, predicted: Graphs) -> Hits:
    """Score predictions that hold the same frames as the truth, in the same order."""
    true_pairs, true_predicates = np.nonzero(truth.listed)
    matched_true_pairs, matched_pairs = matching_pairs(truth, predicted)
    relations, matches = join(true_pairs, matched_true_pairs)
    pairs, predicates = matched_pairs[matches], true_predicates[relations]

    box_scores = predicted.scores.astype(np.float64)[predicted.pairs]
    pair_scores = box_scores[:, 0] * box_scores[:, 1]
    scores = pair_scores[pairs] * predicted.predicates[pairs, predicates]
    by_pair = np.flatnonzero(~np.isnan(scores))
    by_pair = by_pair[np.argsort(pairs[by_pair], kind="stable")]
    best = by_pair[ranks_within(relations[by_pair], scores[by_pair]) == 0]

    ranks = np.full(len(true_pairs), MISSED)
    ranks[relations[best]] = _ranks(predicted, pair_scores, pairs[best], predicates[best])
    return Hits(truth, truth.pair_frames[true_pairs], true_predicates, ranks)


def _ranks(predicted: Graphs, pair_scores: Doubles, pairs: Ints, predicates: Ints) -> Ints:
    """How many candidates of its frame come before each given one. `pairs` ascends."""
    width = predicted.predicates.shape[1]
    frames = predicted.pair_frames[pairs]
    first_pairs = predicted.pair_offsets[frames]
    pair_counts = predicted.pair_offsets[frames + 1] - first_pairs
    positions = (pairs - first_pairs) * width + predicates
    ranks = np.empty(len(pairs), dtype=np.int64)
    for count in np.unique(pair_counts):  # frames with equally many pairs form one dense block
        alike = np.flatnonzero(pair_counts == count)
        step = max(SCORES_AT_A_TIME // (count * width), 1)
        for chunk in np.split(alike, range(step, len(alike), step)):
            starts, block_rows = np.unique(first_pairs[chunk], return_inverse=True)
            rows = starts[:, None] + np.arange(count)
            block = (pair_scores[rows][..., None] * predicted.predicates[rows]).reshape(len(starts), -1)
            rivals = block[block_rows]
            own = block[block_rows, positions[chunk]][:, None]
            earlier = np.arange(count * width) < positions[chunk, None]
            ranks[chunk] = np.count_nonzero((rivals > own) | ((rivals == own) & earlier), axis=1)
    return ranks


def _group_means(groups: Ints, values: Doubles) -> tuple[Ints, Doubles]:
    counts = np.bincount(groups)
    present = np.flatnonzero(counts)
    return present, np.bincount(groups, values)[present] / counts[present]
