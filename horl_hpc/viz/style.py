"""The look that all pictures share. Colours stay apart for colour-blind readers, and line styles repeat them."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

Kind = Literal["true", "correct", "wrong", "missed"]

INK, SOFT, RULE, WASH = "#1c2430", "#5b6675", "#dde2e9", "#f5f7fa"
BOX_COLOURS = ("#56b4e9", "#f0c05a", "#c9a0dc", "#9bd3ae", "#f4a3a8", "#b5c46b", "#8fd6d8", "#d9b38c")
LONGEST_NAME = 28
DOTS_PER_INCH = 130


@dataclass(frozen=True)
class Stroke:
    colour: str
    dashes: Any
    wash: str


STROKES: dict[Kind, Stroke] = {
    "true": Stroke(INK, "-", "#ffffff"),
    "correct": Stroke("#00855f", "-", "#e0f5ee"),
    "wrong": Stroke("#c85200", (0, (3.5, 2)), "#ffffff"),
    "missed": Stroke("#3f46b5", (0, (1, 1.4)), "#e9eafb"),
}
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a label with dollar signs stays text
    "text.usetex": False,
    "font.size": 10,
    "text.color": INK,
    "axes.edgecolor": SOFT,
    "axes.labelcolor": SOFT,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": SOFT,
    "ytick.color": SOFT,
    "legend.frameon": False,
    "svg.hashsalt": "horl",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def render(draw: Callable[[], Figure], kind: str) -> bytes:
    """The figure as png, svg or pdf."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box, which says as much
        file = io.BytesIO()
        draw().savefig(file, format=kind, dpi=DOTS_PER_INCH, metadata=_UNDATED[kind], facecolor="white")
    return file.getvalue()


def verdict_handles() -> list[Line2D]:
    meanings: dict[Kind, str] = {
        "correct": "correct: true, and in the top K",
        "wrong": "wrong: in the top K, not true",
        "missed": "missed: true, not in the top K",
    }
    return [
        Line2D([], [], color=STROKES[kind].colour, linestyle=STROKES[kind].dashes, linewidth=2, label=meaning)
        for kind, meaning in meanings.items()
    ]


def short(name: str, limit: int = LONGEST_NAME) -> str:
    name = " ".join("".join(character if character.isprintable() else " " for character in name).split())
    return name if len(name) <= limit else name[: limit - 1] + "…"
