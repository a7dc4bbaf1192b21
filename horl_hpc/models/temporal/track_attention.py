"""Attention along tracks, in which time counts in frames and not in steps."""

from torch import Tensor

from horl_hpc.models.temporal.grouped_attention import GroupedAttention

# For each head: the gap in frames at which attention has fallen to a quarter, and the side that it looks to.
HEADS = ((16, 0), (16, -1), (16, 1), (1000, 0))
BLIND = -1e4


def along_tracks(tracks: Tensor, times: Tensor) -> GroupedAttention:
    """For (N,) rows in any order. Heads prefer the near present, the past, the future, and nothing."""
    reaches, sides = times.new_tensor(HEADS).T[..., None, None]

    def bias(rows: Tensor) -> Tensor:
        gaps = (times[rows][:, None, :] - times[rows][:, :, None])[:, None]
        return -2 * (gaps.abs() / reaches).log1p() + BLIND * (gaps * sides < 0)

    return GroupedAttention(tracks.bincount(), order=tracks.argsort(stable=True), bias=bias)
