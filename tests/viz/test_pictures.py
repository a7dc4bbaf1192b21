from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from horl_hpc.viz.graphs import Edge, Node, Panel, Scene, draw_scene
from horl_hpc.viz.style import STROKES, render
from horl_hpc.viz.timeline import Lane, Timeline, draw_timeline

NODES = [Node(i, name, (10, 10, 40 + i, 40)) for i, name in enumerate(["person", "cup/glass/bottle", "W" * 50])]
KINDS = ("correct", "wrong", "missed")


def scene(count, predicate="have it on the back", pixels=None):
    nodes = [*NODES, Node(3, "sofa?")]
    edges = [Edge(nodes[i % 2], f"{predicate} {i}", nodes[1 + i % 3], KINDS[i % 3], i % 5 == 0) for i in range(count)]
    return Scene("video", "conditions", (64, 48), pixels, NODES, [Panel("a", "R@20 = 1", edges), Panel("b", "", [])])


def assert_legible(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    texts = [text for text in [*figure.texts, *figure.axes[0].texts] if text.get_text()]
    extents = [text.get_window_extent(renderer) for text in texts]
    assert all(figure.bbox.contains(*corner) for extent in extents for corner in extent.corners())
    assert not any(first.overlaps(second) for first, second in combinations(extents, 2))
    return [text.get_text() for text in texts]


@pytest.mark.parametrize("count", [20, 70])
def test_no_label_covers_another_or_leaves_the_picture(count):
    texts = assert_legible(draw_scene(scene(count)))
    assert sum(text.startswith("have it") for text in texts) == min(count, 60)
    assert ("and 10 more" in texts) == (count == 70)


def test_verdicts_differ_in_both_colour_and_line():
    assert len({STROKES[kind].colour for kind in KINDS}) == len({STROKES[kind].dashes for kind in KINDS}) == 3


@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_any_label_is_drawn_and_the_bytes_repeat(kind, start):
    awkward = scene(2, "$\\nope{$ 猫\n", np.zeros((48, 64, 3), dtype=np.uint8))
    first, second = (render(lambda: draw_scene(awkward), kind) for _ in range(2))
    assert first.startswith(start)
    assert first == second


def test_a_timeline_joins_neighbouring_frames_of_one_verdict():
    kinds = {(0, 0): "correct", (0, 1): "correct", (0, 2): "missed", (1, 2): "wrong"}
    triplets = [("person → cup", "holding"), ("person → cup", "near")]
    figure = draw_timeline(Timeline("v", "conditions", [3, 9, 12], triplets, [Lane("a", "", kinds)]))
    assert "holding" in assert_legible(figure)
    assert [[line.tolist() for line in lines.get_segments()] for lines in figure.axes[0].collections] == [
        [[[-0.5, 0], [1.5, 0]]],
        [[[1.5, 1], [2.5, 1]]],
        [[[1.5, 0], [2.5, 0]]],
    ]
