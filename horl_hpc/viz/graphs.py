"""A frame with its boxes, beside scene graphs.

Each triplet has a row of its own, from its subject through its predicate to its object. So no label covers another
and no edges cross, however many there are. Lengths are in inches, and y runs down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from horl_hpc.viz.style import BOX_COLOURS, INK, RULE, SOFT, STROKES, WASH, Kind, short, verdict_handles

ROW, PILL, PAIR_GAP, REACH, GUTTER, TOP = 0.27, 0.215, 0.12, 0.36, 0.3, 1.3
FRAME_SIDE, LEGEND_HEIGHT = 3.3, 1.35
MOST_ROWS = 60


@dataclass(frozen=True, order=True)
class Node:
    number: int  # orders the rows, and gives a box its colour
    name: str
    box: tuple[float, ...] | None = None  # None for a detection that matches no true box

    @property
    def colour(self) -> str:
        return BOX_COLOURS[self.number % len(BOX_COLOURS)] if self.box else "white"


@dataclass(frozen=True)
class Edge:
    subject: Node
    predicate: str
    object: Node
    kind: Kind
    backward: bool = False  # it reads from the object to the subject


@dataclass(frozen=True)
class Panel:
    title: str
    remark: str
    edges: Sequence[Edge]


@dataclass(frozen=True, eq=False)
class Scene:
    title: str
    conditions: str
    size: tuple[int, int]  # of the frame, in pixels
    pixels: NDArray[np.uint8] | None
    boxes: Sequence[Node]
    panels: Sequence[Panel]


def draw_scene(scene: Scene) -> Figure:
    layouts = [_Layout(panel) for panel in scene.panels]
    scale = FRAME_SIDE / max(scene.size)
    frame_height = scale * scene.size[1]
    width = 2 * GUTTER + FRAME_SIDE + sum(layout.width + GUTTER for layout in layouts)
    height = TOP + max(frame_height + LEGEND_HEIGHT, *(layout.height for layout in layouts)) + 0.15
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
    axes.set_axis_off()
    axes.text(GUTTER, 0.36, short(scene.title, 90), size=14, weight="bold")
    axes.text(GUTTER, 0.6, scene.conditions, color=SOFT)
    _draw_frame(axes, scene, scale)
    below = TOP + frame_height + 0.1
    axes.legend(
        handles=verdict_handles(), loc="upper left", bbox_to_anchor=(GUTTER - 0.1, below), bbox_transform=axes.transData
    )
    if any(not node.box for panel in scene.panels for edge in panel.edges for node in (edge.subject, edge.object)):
        axes.text(GUTTER, below + 1.05, "A white node matches no true box.", color=SOFT)
    left = 2 * GUTTER + FRAME_SIDE
    for layout in layouts:
        layout.draw(axes, left)
        left += layout.width + GUTTER
    return figure


def _draw_frame(axes: Axes, scene: Scene, scale: float) -> None:
    width, height = (scale * side for side in scene.size)
    _heading(axes, GUTTER, FRAME_SIDE, "Frame", "" if scene.pixels is not None else "boxes only")
    if scene.pixels is None:
        axes.add_patch(Rectangle((GUTTER, TOP), width, height, facecolor=WASH, edgecolor=RULE))
    else:
        extent = (GUTTER, GUTTER + width, TOP + height, TOP)
        axes.imshow(scene.pixels, extent=extent, aspect="auto", interpolation="auto")
    tags: list[tuple[float, float, float]] = []
    for node in scene.boxes:
        x1, y1, x2, y2 = np.clip(node.box or (), 0, scene.size * 2) * scale + (GUTTER, TOP) * 2
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=node.colour, linewidth=2))
        span = _text_width(node.name) * 0.85 + 0.06
        x, y = max(min(x1, GUTTER + width - span), GUTTER), max(y1 - 0.17, TOP)
        while any(
            x < other_x + other_span and other_x < x + span and abs(y - other_y) < 0.169
            for other_x, other_y, other_span in tags
        ):
            y += 0.17
        tags.append((x, y, span))
        axes.add_patch(Rectangle((x, y), span, 0.17, facecolor=node.colour, linewidth=0, zorder=2))
        axes.text(x + 0.03, y + 0.09, short(node.name), size=8.5, va="center")


class _Layout:
    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        edges = sorted(panel.edges, key=lambda edge: edge.kind == "missed")[:MOST_ROWS]
        order = list(STROKES)
        edges.sort(key=lambda edge: (edge.subject, edge.object, order.index(edge.kind)))
        self.rows: list[tuple[Edge, float]] = []
        y = TOP + PILL / 2
        for _, of_pair in groupby(edges, key=lambda edge: (edge.subject, edge.object)):
            for edge in of_pair:
                self.rows.append((edge, y))
                y += ROW
            y += PAIR_GAP
        self.left_out = len(panel.edges) - len(edges)
        self.height = y - TOP + (ROW if self.left_out else -PAIR_GAP)
        columns = [e.subject.name for e in edges], [e.predicate for e in edges], [e.object.name for e in edges]
        self.widths = [max(map(_text_width, set(names)), default=0.5) + 0.18 for names in columns]
        self.width = max(
            sum(self.widths) + 2 * REACH, 1.25 * _text_width(panel.title) + _text_width(panel.remark) + 0.2
        )

    def draw(self, axes: Axes, left: float) -> None:
        _heading(axes, left, self.width, self.panel.title, self.panel.remark)
        subject_width, predicate_width, object_width = self.widths
        middle = left + (self.width + subject_width - object_width - predicate_width) / 2
        right = left + self.width - object_width
        for subject, rows in groupby(self.rows, key=lambda row: row[0].subject):
            of_subject = list(rows)
            subject_y = fmean(y for _, y in of_subject)
            _node(axes, subject, left, subject_y, subject_width)
            for obj, rows_of_pair in groupby(of_subject, key=lambda row: row[0].object):
                of_pair = list(rows_of_pair)
                object_y = fmean(y for _, y in of_pair)
                _node(axes, obj, right, object_y, object_width)
                for edge, y in of_pair:
                    _curve(axes, edge.kind, (left + subject_width, subject_y), (middle, y))
                    _curve(axes, edge.kind, (middle + predicate_width, y), (right, object_y))
                    _predicate(axes, edge, middle, y, predicate_width)
        if self.left_out or not self.rows:
            remark = f"and {self.left_out} more" if self.left_out else "no triplets"
            axes.text(left, TOP + self.height, remark, color=SOFT)


def _heading(axes: Axes, left: float, width: float, title: str, remark: str) -> None:
    axes.text(left, TOP - 0.24, short(title), size=11, weight="bold")
    axes.text(left + width, TOP - 0.24, remark, ha="right", color=SOFT)
    axes.plot([left, left + width], [TOP - 0.15] * 2, color=RULE, linewidth=1)


def _node(axes: Axes, node: Node, left: float, y: float, width: float) -> None:
    outline = "none" if node.box else SOFT
    corner, style = (left, y - ROW / 2), "round,pad=0,rounding_size=0.05"
    axes.add_patch(FancyBboxPatch(corner, width, ROW, boxstyle=style, fc=node.colour, ec=outline, zorder=2))
    axes.text(left + width / 2, y, short(node.name), ha="center", va="center_baseline", color=INK)


def _predicate(axes: Axes, edge: Edge, left: float, y: float, width: float) -> None:
    stroke, style = STROKES[edge.kind], f"round,pad=0,rounding_size={PILL / 2}"
    look = {"fc": stroke.wash, "ec": stroke.colour, "ls": stroke.dashes, "lw": 1, "zorder": 2}
    axes.add_patch(FancyBboxPatch((left, y - PILL / 2), width, PILL, boxstyle=style, **look))
    axes.text(left + width / 2, y, short(edge.predicate), ha="center", va="center_baseline", color=stroke.colour)
    x, head = (left - 0.035, "<") if edge.backward else (left + width + 0.035, ">")
    axes.plot(x, y, marker=head, markersize=4, color=stroke.colour)


def _curve(axes: Axes, kind: Kind, start: tuple[float, float], end: tuple[float, float]) -> None:
    middle, stroke = (start[0] + end[0]) / 2, STROKES[kind]
    path = Path([start, (middle, start[1]), (middle, end[1]), end], [Path.MOVETO, *[Path.CURVE4] * 3])
    width = 1 if kind in ("true", "wrong") else 1.5
    axes.add_artist(PathPatch(path, fill=False, edgecolor=stroke.colour, linestyle=stroke.dashes, linewidth=width))


def _text_width(text: str) -> float:
    return float(text_to_path.get_text_width_height_descent(short(text), FontProperties(size=10), False)[0]) / 72
