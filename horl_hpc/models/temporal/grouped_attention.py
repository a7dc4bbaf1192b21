"""Attention within groups of rows that are laid end to end, and that may differ widely in size."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


class GroupedAttention:
    """Groups within a factor of two in size are padded and run together, so one crowded group pads no other.

    `order` lists the rows group by group, if they do not stand so. `bias` gives, for (G, K) rows, what to add to
    their (G, heads, K, K) attention logits.
    """

    def __init__(
        self, sizes: Tensor, *, order: Tensor | None = None, bias: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        starts = (sizes.cumsum(dim=0) - sizes)[sizes > 0]
        sizes = sizes[sizes > 0]
        octaves = sizes.float().log2().ceil()
        self._buckets = []  # (G, K) rows, and the mask that hides their padding
        places, used = sizes.new_empty(int(sizes.sum())), 0
        for octave in octaves.unique():
            own_starts, own_sizes = starts[octaves == octave, None], sizes[octaves == octave, None]
            slots = torch.arange(int(own_sizes.max()), device=sizes.device)
            real = slots < own_sizes
            rows = own_starts + slots * real
            rows = rows if order is None else order[rows]
            places[rows[real]] = used + real.flatten().nonzero()[:, 0]
            used += rows.numel()
            mask = real[:, None, None]
            self._buckets.append((rows, mask if bias is None else bias(rows).where(mask, -torch.inf)))
        self._places = places  # of each row among all the padded ones

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each is (N, heads, D)."""
        if not self._buckets:
            return queries + keys + values  # empty, yet a gradient reaches all three
        attended = []
        for rows, mask in self._buckets:
            query, key, value = (
                part.index_select(0, rows.flatten()).unflatten(0, rows.shape).transpose(1, 2)
                for part in (queries, keys, values)
            )
            result = F.scaled_dot_product_attention(query, key, value, mask)
            attended.append(result.transpose(1, 2).flatten(0, 1))
        return torch.cat(attended).index_select(0, self._places)
