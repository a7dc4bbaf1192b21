"""Scene graphs as flat arrays with offsets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from horl_hpc.structures.ragged import Floats, Ints, Mask, group_ids, offsets_of, owners_of, spans

NO_TRACK = -1


@dataclass(frozen=True, eq=False)
class Graphs:
    """The scene graphs of F frames, with N boxes and P pairs in all, over R predicates.

    The same type holds one frame, a clip (one video's frames, in order) or a whole split, true or
    predicted. A triplet that is listed twice takes a second row of `pairs`.
    """

    videos: NDArray[np.object_]  # (F,) names; one video's frames are adjacent
    frames: Ints  # (F,) the data set's own frame numbers
    sizes: Ints  # (F, 2) width and height of the source frame, 0 where unknown
    box_offsets: Ints  # (F + 1,) frame f owns boxes[box_offsets[f]:box_offsets[f + 1]]
    boxes: Floats  # (N, 4) x1, y1, x2, y2 in pixels of the source frame
    labels: Ints  # (N,)
    scores: Floats  # (N,) 1 in the truth
    tracks: Ints  # (N,) an object's identity within its video, or NO_TRACK
    pair_offsets: Ints  # (F + 1,)
    pairs: Ints  # (P, 2) rows of `boxes`, as subject and object
    predicates: Floats  # (P, R) relation scores, 1 in the truth; NaN where a triplet is not listed

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def box_frames(self) -> Ints:
        """(N,) the row of each box's frame."""
        return owners_of(self.box_offsets)

    @cached_property
    def pair_frames(self) -> Ints:
        """(P,) the row of each pair's frame."""
        return owners_of(self.pair_offsets)

    @cached_property
    def video_offsets(self) -> Ints:
        """(V + 1,) video v owns frames[video_offsets[v]:video_offsets[v + 1]]."""
        changes = np.flatnonzero(self.videos[1:] != self.videos[:-1]) + 1
        return np.unique(np.concatenate([[0], changes, [len(self)]]))

    @cached_property
    def frame_videos(self) -> Ints:
        """(F,) the number of each frame's video, from 0."""
        return owners_of(self.video_offsets)

    @property
    def video_names(self) -> list[str]:
        return list(self.videos[self.video_offsets[:-1]])

    @property
    def listed(self) -> Mask:
        """(P, R) which triplets are listed."""
        return ~np.isnan(self.predicates)

    @property
    def pair_scores(self) -> Floats:
        """(P,) subject score x object score."""
        return self.scores[self.pairs[:, 0]] * self.scores[self.pairs[:, 1]]

    @property
    def identities(self) -> Ints:
        """(N,) equal for the boxes of one track in one video or, without tracks, of one class in it."""
        own = np.where(self.tracks == NO_TRACK, -1 - self.labels, self.tracks)
        return group_ids(self.frame_videos[self.box_frames], own)

    def take(self, frame_rows: ArrayLike) -> Self:
        """The frames at these rows, in this order."""
        rows = np.asarray(frame_rows, dtype=np.int64)
        box_starts, pair_starts = self.box_offsets[rows], self.pair_offsets[rows]
        box_counts = self.box_offsets[rows + 1] - box_starts
        pair_counts = self.pair_offsets[rows + 1] - pair_starts
        box_rows, pair_rows = spans(box_starts, box_counts), spans(pair_starts, pair_counts)
        box_offsets = offsets_of(box_counts)
        return replace(
            self,
            videos=self.videos[rows],
            frames=self.frames[rows],
            sizes=self.sizes[rows],
            box_offsets=box_offsets,
            boxes=self.boxes[box_rows],
            labels=self.labels[box_rows],
            scores=self.scores[box_rows],
            tracks=self.tracks[box_rows],
            pair_offsets=offsets_of(pair_counts),
            pairs=self.pairs[pair_rows] + np.repeat(box_offsets[:-1] - box_starts, pair_counts)[:, None],
            predicates=self.predicates[pair_rows],
        )

    def clips(self) -> Iterator[Self]:
        """Each video. Its arrays are views where they can be, as there may be 100,000 videos."""
        ends = self.video_offsets
        offsets = (ends, self.box_offsets[ends], self.pair_offsets[ends])
        for (start, stop), box_ends, pair_ends in zip(*(pairwise(own.tolist()) for own in offsets), strict=True):
            boxes, pairs = slice(*box_ends), slice(*pair_ends)
            yield type(self)(
                videos=self.videos[start:stop],
                frames=self.frames[start:stop],
                sizes=self.sizes[start:stop],
                box_offsets=self.box_offsets[start : stop + 1] - boxes.start,
                boxes=self.boxes[boxes],
                labels=self.labels[boxes],
                scores=self.scores[boxes],
                tracks=self.tracks[boxes],
                pair_offsets=self.pair_offsets[start : stop + 1] - pairs.start,
                pairs=self.pairs[pairs] - boxes.start,
                predicates=self.predicates[pairs],
            )

    def by_video(self) -> dict[str, Self]:
        return {clip.videos[0]: clip for clip in self.clips()}

    @classmethod
    def concat(cls, parts: Sequence["Graphs"]) -> Self:
        first_boxes = offsets_of([len(part.boxes) for part in parts])
        plain = ("videos", "frames", "sizes", "boxes", "labels", "scores", "tracks", "predicates")
        return cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in plain},
            box_offsets=offsets_of(np.concatenate([np.diff(part.box_offsets) for part in parts])),
            pair_offsets=offsets_of(np.concatenate([np.diff(part.pair_offsets) for part in parts])),
            pairs=np.concatenate([part.pairs + first_boxes[i] for i, part in enumerate(parts)]),
        )

    def with_boxes(
        self, frame_rows: Ints, boxes: Floats, labels: Ints, scores: Floats, tracks: Ints | None = None
    ) -> Self:
        """The same frames with these boxes, whose `frame_rows` must ascend, and no pairs."""
        return replace(
            self,
            box_offsets=self._offsets(frame_rows),
            boxes=boxes,
            labels=labels,
            scores=scores,
            tracks=np.full(len(boxes), NO_TRACK) if tracks is None else tracks,
            pair_offsets=np.zeros_like(self.pair_offsets),
            pairs=np.empty((0, 2), dtype=np.int64),
            predicates=np.empty((0, self.predicates.shape[1]), dtype=np.float32),
        )

    def with_pairs(self, pairs: Ints, predicates: Floats | None = None) -> Self:
        """The same boxes with these pairs, ordered by frame. By default no triplet is listed."""
        if predicates is None:
            predicates = np.full((len(pairs), self.predicates.shape[1]), np.nan, dtype=np.float32)
        offsets = self._offsets(self.box_frames[pairs[:, 0]])
        return replace(self, pair_offsets=offsets, pairs=pairs, predicates=predicates)

    def keep_boxes(self, keep: Mask) -> Self:
        """Only these boxes, and the pairs between them."""
        kept = self.with_boxes(
            self.box_frames[keep], self.boxes[keep], self.labels[keep], self.scores[keep], self.tracks[keep]
        )
        whole = keep[self.pairs].all(axis=1)
        return kept.with_pairs((np.cumsum(keep) - 1)[self.pairs[whole]], self.predicates[whole])

    def without_boxes(self) -> Self:
        return self.keep_boxes(np.zeros(len(self.boxes), dtype=bool))

    def add_boxes(self, other: "Graphs") -> tuple[Self, Ints]:
        """Append the boxes that `other` has for the same frames. Also gives where each of them went."""
        order = np.argsort(np.concatenate([self.box_frames, other.box_frames]), kind="stable")
        columns = ("box_frames", "boxes", "labels", "scores", "tracks")
        merged = self.with_boxes(
            *(np.concatenate([getattr(self, name), getattr(other, name)])[order] for name in columns)
        )
        new_rows = np.argsort(order)
        return merged.with_pairs(new_rows[self.pairs], self.predicates), new_rows[len(self.boxes) :]

    def aligned_to(self, other: "Graphs") -> Self:
        """One graph for each frame of `other`: ours of that video and number, or else an empty one."""
        ours = {key: row for row, key in enumerate(zip(self.videos, self.frames.tolist(), strict=True))}
        wanted = zip(other.videos, other.frames.tolist(), strict=True)
        rows = [ours.get(key, len(self) + row) for row, key in enumerate(wanted)]
        blanks = other.without_boxes()
        return replace(self.concat([self, blanks]).take(rows), sizes=other.sizes)

    def _offsets(self, frame_rows: Ints) -> Ints:
        return offsets_of(np.bincount(frame_rows, minlength=len(self)))
