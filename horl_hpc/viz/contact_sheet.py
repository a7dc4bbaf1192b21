"""A grid of annotated frames, in which shifted boxes and reversed relations show at a glance.

Lengths are in inches, and y runs down.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from horl_hpc.viz.graphs import Node
from horl_hpc.viz.style import DOTS_PER_INCH, RULE, SOFT, WASH, short

COLUMNS, MOST_RELATIONS, MOST_TAGS = 4, 5, 30
SIDE, GUTTER, HEADING, LINE, TAG = 3.3, 0.25, 0.32, 0.16, 0.15
LETTER = 0.068  # the mean width of one, in a tag
LONGEST_SIDE = round(2 * SIDE * DOTS_PER_INCH)  # of the pixels that are worth passing


@dataclass(frozen=True, eq=False)
class Tile:
    title: str
    remark: str
    size: tuple[int, int]  # of the source frame, in which the boxes are given
    pixels: NDArray[np.uint8] | None
    boxes: Sequence[Node]
    relations: Sequence[str]

    @property
    def scale(self) -> float:
        return SIDE / max(self.size)

    @property
    def lines(self) -> list[str]:
        if len(self.relations) <= MOST_RELATIONS:
            return list(self.relations)
        return [*self.relations[: MOST_RELATIONS - 1], f"and {len(self.relations) - MOST_RELATIONS + 1} more pairs"]


def draw_contact_sheet(tiles: Sequence[Tile]) -> Figure:
    rows = [tiles[start : start + COLUMNS] for start in range(0, len(tiles), COLUMNS)]
    heights = [max(HEADING + tile.scale * tile.size[1] + LINE * len(tile.lines) for tile in row) for row in rows]
    tops = np.cumsum([GUTTER, *np.add(heights, GUTTER)])
    width = GUTTER + len(rows[0]) * (SIDE + GUTTER)
    figure = Figure(figsize=(width, tops[-1]))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(tops[-1], 0), autoscale_on=False)
    axes.set_axis_off()
    for row, top in zip(rows, tops, strict=False):
        for column, tile in enumerate(row):
            _draw_tile(axes, tile, GUTTER + column * (SIDE + GUTTER), top + HEADING)
    return figure


def _draw_tile(axes: Axes, tile: Tile, left: float, top: float) -> None:
    width, height = (tile.scale * side for side in tile.size)
    axes.text(left, top - 0.21, short(tile.title, 40), size=8.5, weight="bold")
    axes.text(left, top - 0.06, tile.remark, size=8, color=SOFT)
    if tile.pixels is None:
        axes.add_patch(Rectangle((left, top), width, height, facecolor=WASH, edgecolor=RULE))
    else:
        axes.imshow(tile.pixels, extent=(left, left + width, top + height, top), aspect="auto")
    tags: list[Bbox] = []
    for node in tile.boxes:
        x1, y1, x2, y2 = np.clip(node.box or (), 0, tile.size * 2) * tile.scale + (left, top) * 2
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=node.colour, linewidth=1.6))
        if len(tags) == MOST_TAGS:
            continue
        span = LETTER * (len(short(node.name)) + 1)
        x = max(min(x1, left + width - span), left)
        # Above the box, so as not to hide a small one, or else at the nearest free height.
        heights = sorted(np.arange(top, top + max(height - TAG, 0) + 0.01, 0.01), key=lambda y: abs(y + TAG - y1))
        free = (y for y in heights if not any(tag.overlaps(Bbox.from_bounds(x, y, span, TAG)) for tag in tags))
        y = next(free, heights[0])
        tags.append(Bbox.from_bounds(x, y, span, TAG))
        axes.add_patch(Rectangle((x, y), span, TAG, facecolor=node.colour, linewidth=0, zorder=3))
        axes.text(x + 0.025, y + TAG / 2, short(node.name), size=7.5, va="center_baseline")
    for number, line in enumerate(tile.lines, start=1):
        axes.text(left, top + height + LINE * number, short(line, 58), size=7.5)
