"""When each relation of one video holds, and when each model says that it does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from horl_hpc.viz.style import RULE, SOFT, STROKES, WASH, Kind, short, verdict_handles

ROW, TOP, BOTTOM, LANE_WIDTH = 0.235, 1.15, 1.0, 4.6  # inches
MOST_TICKS = 8
THICKNESS: dict[Kind, float] = {"correct": 6, "wrong": 1.5, "missed": 3}


@dataclass(frozen=True)
class Lane:
    title: str
    remark: str
    kinds: Mapping[tuple[int, int], Kind]  # by the triplet's row and the frame's position


@dataclass(frozen=True)
class Timeline:
    title: str
    conditions: str
    frames: Sequence[int]
    triplets: Sequence[tuple[str, str]]  # the pair, and the predicate
    lanes: Sequence[Lane]


def draw_timeline(timeline: Timeline) -> Figure:
    triplets = [(short(pair, 44), short(predicate)) for pair, predicate in timeline.triplets]
    left = 0.6 + 0.082 * sum(max(map(len, names)) for names in zip(*triplets, strict=True))
    width, height = left + (LANE_WIDTH + 0.3) * len(timeline.lanes), TOP + ROW * len(triplets) + BOTTOM
    figure = Figure(figsize=(width, height))
    figure.text(0.3 / width, 1 - 0.36 / height, short(timeline.title, 90), size=14, weight="bold")
    figure.text(0.3 / width, 1 - 0.6 / height, timeline.conditions, color=SOFT)
    figure.legend(handles=verdict_handles(), loc="lower center", ncols=3)
    positions = range(len(timeline.frames))
    ticks = positions[:: -(-len(positions) // MOST_TICKS)]
    pairs = [(pair, list(rows)) for pair, rows in groupby(range(len(triplets)), key=lambda row: triplets[row][0])]

    for number, lane in enumerate(timeline.lanes):
        x = left + number * (LANE_WIDTH + 0.3)
        axes = figure.add_axes((x / width, BOTTOM / height, LANE_WIDTH / width, ROW * len(triplets) / height))
        axes.set(xlim=(-0.5, len(positions) - 0.5), ylim=(len(triplets) - 0.5, -0.5), yticks=[], xlabel="frame")
        axes.set_xticks(ticks, [str(timeline.frames[tick]) for tick in ticks])
        axes.spines["left"].set_color(RULE)
        axes.set_title(short(lane.title), loc="left", weight="bold")
        axes.set_title(lane.remark, loc="right", color=SOFT, size=10)
        for _, rows in pairs[::2]:
            axes.axhspan(rows[0] - 0.5, rows[-1] + 0.5, color=WASH, linewidth=0, zorder=0)
        for kind, thickness in THICKNESS.items():
            spans = [span for row in range(len(triplets)) for span in _spans(lane, row, positions, kind)]
            stroke = STROKES[kind]
            look: dict[str, Any] = {
                "colors": stroke.colour,
                "linestyles": [stroke.dashes],
                "linewidths": thickness,
                "capstyle": "butt",
            }
            axes.add_collection(LineCollection(spans, **look))
        if number == 0:
            beside = blended_transform_factory(figure.dpi_scale_trans, axes.transData)
            for row, (_, predicate) in enumerate(triplets):
                figure.text(left - 0.1, row, predicate, transform=beside, ha="right", va="center_baseline")
            for pair, rows in pairs:
                figure.text(0.3, rows[0], pair, transform=beside, va="center_baseline", color=SOFT)
    return figure


def _spans(lane: Lane, row: int, positions: range, kind: Kind) -> list[list[tuple[float, float]]]:
    runs = (list(run) for own, run in groupby(positions, key=lambda at: lane.kinds.get((row, at))) if own == kind)
    return [[(run[0] - 0.5, row), (run[-1] + 0.5, row)] for run in runs]
