"""Reads single videos out of shards."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from horl_hpc.storage.shards import opened
from horl_hpc.structures.graphs import Graphs


class ShardClips:
    """The videos of one table, numbered end to end. It holds no open file, so any worker process can read."""

    def __init__(self, files: Sequence[Path], table: str) -> None:
        self._table = table
        self._places: list[tuple[Path, int, int]] = []  # with the range of the video's frame rows
        self.videos: list[str] = []
        self.pair_counts: list[int] = []
        for file in files:
            with opened(file) as shard:
                ends = shard[table]["video_offsets"][()]
                self.videos += shard[table]["video_names"].asstr()[()].tolist()
                self.pair_counts += np.diff(shard[table]["pair_offsets"][()][ends]).tolist()
            self._places += [(file, start, stop) for start, stop in pairwise(ends.tolist())]

    def __getitem__(self, index: int) -> Graphs:
        file, start, stop = self._places[index]
        with opened(file) as shard:
            group = shard[self._table]
            box_offsets, pair_offsets = (group[name][start : stop + 1] for name in ("box_offsets", "pair_offsets"))
            boxes, pairs = (slice(offsets[0], offsets[-1]) for offsets in (box_offsets, pair_offsets))
            return Graphs(
                videos=np.full(stop - start, self.videos[index], dtype=object),
                **{name: group[name][start:stop] for name in ("frames", "sizes")},
                box_offsets=box_offsets - boxes.start,
                **{name: group[name][boxes] for name in ("boxes", "labels", "scores", "tracks")},
                pair_offsets=pair_offsets - pairs.start,
                pairs=group["pairs"][pairs] - boxes.start,
                predicates=group["predicates"][pairs],
            )
