"""Graphs as JSON Lines, one frame a line, and the vocabulary file that goes with them."""

import gzip
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from horl_hpc.data.dataset import reading
from horl_hpc.errors import InputError
from horl_hpc.storage.files import atomic
from horl_hpc.structures.builder import GraphsBuilder
from horl_hpc.structures.graphs import NO_TRACK, Graphs
from horl_hpc.structures.ragged import Floats
from horl_hpc.structures.vocabulary import Vocabulary

MAX_LINE_CHARACTERS = 64_000_000

Kind = Literal["truth", "predictions", "detections"]
_Number = Annotated[float, Field(allow_inf_nan=False, gt=-1e30, lt=1e30)]
_Whole = Annotated[int, Field(ge=0, lt=2**31)]


class _Object(TypedDict):
    label: str
    box: tuple[_Number, _Number, _Number, _Number]
    score: NotRequired[_Number]
    track: NotRequired[_Whole | None]


class _Relation(TypedDict):
    subject: int
    predicate: str
    object: int
    score: NotRequired[_Number]


class _Line(TypedDict):
    video: Annotated[str, Field(pattern=r"^[^\x00]+$", coerce_numbers_to_str=True)]
    frame: _Whole
    width: NotRequired[_Whole]
    height: NotRequired[_Whole]
    objects: list[_Object]
    relations: NotRequired[list[_Relation]]


_LINE = TypeAdapter(_Line)
_VOCABULARY = TypeAdapter(Vocabulary)


def read_vocabulary(file: Path) -> Vocabulary:
    with reading(file):
        return _parse(_VOCABULARY, file.read_text(encoding="utf-8-sig"))


def write_vocabulary(file: Path, vocabulary: Vocabulary) -> None:
    with atomic(file) as temporary:
        temporary.write_text(json.dumps({k: v for k, v in asdict(vocabulary).items() if v}, indent=1) + "\n")


def read_graphs(file: Path, vocabulary: Vocabulary, kind: Kind) -> tuple[Graphs, dict[tuple[str, int], int]]:
    """The file's graphs, ordered by video and frame, and the line on which each frame stands."""
    builder = GraphsBuilder(vocabulary)
    lines: dict[tuple[str, int], int] = {}
    for number, text in _numbered_lines(file):
        with reading(f"{file}, line {number}"):
            line = _parse(_LINE, text)
            first = lines.setdefault((line["video"], line["frame"]), number)
            if first != number:
                raise InputError(f"frame {line['frame']} of {line['video']} is on line {first} too. Keep one.")
            _add_line(builder, line, kind)
    keys = list(lines)
    return builder.build().take(sorted(range(len(keys)), key=keys.__getitem__)), lines


def write_graphs(file: Path, clips: Iterable[Graphs], vocabulary: Vocabulary, kind: Kind) -> None:
    with atomic(file) as temporary, _opener(file)(temporary, "wt", encoding="utf-8") as opened:
        for clip in clips:
            opened.writelines(json.dumps(line) + "\n" for line in _lines_of(clip, vocabulary, kind != "truth"))


def _opener(file: Path) -> Any:
    return gzip.open if file.suffix.lower() == ".gz" else open


def _numbered_lines(file: Path) -> Iterator[tuple[int, str]]:
    with reading(file), _opener(file)(file, "rt", encoding="utf-8-sig") as opened:
        for number, text in enumerate(iter(lambda: opened.readline(MAX_LINE_CHARACTERS), ""), start=1):
            if len(text) == MAX_LINE_CHARACTERS:
                raise InputError(f"line {number} is over {len(text):,} characters. Put one frame on a line.")
            if text.strip():
                yield number, text.rstrip()


def _parse(adapter: TypeAdapter[Any], text: str) -> Any:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        message = "unknown key" if problem["type"] == "unexpected_keyword_argument" else problem["msg"]
        cause = f"{where.lstrip('.')}: {message}" if where else message
        raise InputError(f"{cause.replace(' at line 1 ', ' at ')}. docs/data.md describes the format.") from None


def _add_line(builder: GraphsBuilder, line: _Line, kind: Kind) -> None:
    builder.add_frame(line["video"], line["frame"], line.get("width", 0), line.get("height", 0))
    for entry in line["objects"]:
        score, track = 1 if kind == "truth" else entry.get("score", 1), entry.get("track")
        builder.add_object(entry["label"], entry["box"], score, NO_TRACK if track is None else track)
    for relation in () if kind == "detections" else line["relations"]:
        score = 1 if kind == "truth" else relation["score"]
        builder.add_relation(relation["subject"], relation["predicate"], relation["object"], score)


def _lines_of(clip: Graphs, vocabulary: Vocabulary, scored: bool) -> Iterator[dict[str, Any]]:
    objects: list[dict[str, Any]] = [
        {"label": vocabulary.objects[label], "box": box}
        | ({"score": score} if scored else {})
        | ({} if track == NO_TRACK else {"track": track})
        for label, box, score, track in zip(
            clip.labels.tolist(), _shortest(clip.boxes), _shortest(clip.scores), clip.tracks.tolist(), strict=True
        )
    ]
    rows, predicates = np.nonzero(clip.listed)
    ends = clip.pairs[rows] - clip.box_offsets[clip.pair_frames[rows], None]
    relations: list[dict[str, Any]] = [
        {"subject": subject, "predicate": vocabulary.predicates[predicate], "object": obj}
        | ({"score": score} if scored else {})
        for (subject, obj), predicate, score in zip(
            ends.tolist(), predicates.tolist(), _shortest(clip.predicates[rows, predicates]), strict=True
        )
    ]
    relation_offsets = np.searchsorted(rows, clip.pair_offsets)
    for row, (width, height) in enumerate(clip.sizes.tolist()):
        yield {
            "video": clip.videos[row],
            "frame": int(clip.frames[row]),
            "width": width,
            "height": height,
            "objects": objects[clip.box_offsets[row] : clip.box_offsets[row + 1]],
            "relations": relations[relation_offsets[row] : relation_offsets[row + 1]],
        }


def _shortest(values: Floats) -> list[Any]:
    """Numbers that print briefly, and read back as exactly these float32 values."""
    return list(values.astype(str).astype(np.float64).tolist())
