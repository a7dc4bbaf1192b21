"""Graphs as JSON Lines, one frame a line, and the vocabulary file that goes with them."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from pydantic import TypeAdapter, ValidationError

from horl_hpc.data.dataset import reading
from horl_hpc.errors import InputError
from horl_hpc.storage.files import atomic
from horl_hpc.structures.builder import GraphsBuilder
from horl_hpc.structures.graphs import NO_TRACK, Graphs
from horl_hpc.structures.ragged import Floats
from horl_hpc.structures.vocabulary import Vocabulary

MAX_LINE_CHARACTERS = 64_000_000
CHARACTERS_AT_A_TIME = 4_000_000
SEE_FORMAT = "docs/data.md describes the format."

Kind = Literal["truth", "predictions", "detections"]
Lines = dict[tuple[str, int], int]  # the line on which each video's frame stands
_Number = Annotated[float, msgspec.Meta(gt=-1e30, lt=1e30)]
_Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Object(msgspec.Struct, gc=False):
    label: str
    box: tuple[_Number, _Number, _Number, _Number]
    score: _Number = 1
    track: _Whole | None = None


class _Relation(msgspec.Struct, gc=False):
    subject: int
    predicate: str
    object: int


class _ScoredRelation(_Relation, gc=False):
    score: _Number


class _Line(msgspec.Struct, kw_only=True):
    video: Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")] | int
    frame: _Whole
    width: _Whole = 0
    height: _Whole = 0
    objects: list[_Object]


class _TrueLine(_Line, kw_only=True):
    relations: list[_Relation]


class _PredictedLine(_Line, kw_only=True):
    relations: list[_ScoredRelation]


_LINES: dict[Kind, type[_Line]] = {"truth": _TrueLine, "predictions": _PredictedLine, "detections": _Line}


def read_vocabulary(file: Path) -> Vocabulary:
    with reading(file):
        try:
            return TypeAdapter(Vocabulary).validate_json(file.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            problem = error.errors()[0]
            message = "unknown key" if problem["type"] == "unexpected_keyword_argument" else problem["msg"]
            where = ".".join(map(str, problem["loc"]))
            raise InputError(f"{where}{': ' if where else ''}{message}. {SEE_FORMAT}") from None


def write_vocabulary(file: Path, vocabulary: Vocabulary) -> None:
    with atomic(file) as temporary:
        temporary.write_text(json.dumps({k: v for k, v in asdict(vocabulary).items() if v}, indent=1) + "\n")


def read_graphs(file: Path, vocabulary: Vocabulary, kind: Kind) -> tuple[Graphs, Lines]:
    """The file's graphs, ordered by video and frame."""
    lines: Lines = {}
    graphs = Graphs.concat(list(read_batches(file, vocabulary, kind, lines)))
    keys = list(lines)
    return graphs.take(sorted(range(len(keys)), key=keys.__getitem__)), lines


def read_batches(file: Path, vocabulary: Vocabulary, kind: Kind, lines: Lines) -> Iterator[Graphs]:
    """A few megabytes at a time, in the file's order, so a video's frames may lie apart. Fills in `lines`."""
    decoder = msgspec.json.Decoder(_LINES[kind], strict=False)
    builder, characters = GraphsBuilder(vocabulary), 0
    for number, text in _numbered_lines(file):
        with reading(f"{file}, line {number}"):
            line = _decode(decoder, text)
            first = lines.setdefault((str(line.video), line.frame), number)
            if first != number:
                raise InputError(f"frame {line.frame} of {line.video} is on line {first} too. Keep one.")
            _add_line(builder, line)
        characters += len(text)
        if characters > CHARACTERS_AT_A_TIME:
            yield builder.build()
            builder, characters = GraphsBuilder(vocabulary), 0
    yield builder.build()


def write_graphs(file: Path, clips: Iterable[Graphs], vocabulary: Vocabulary, kind: Kind) -> None:
    with atomic(file) as temporary, _opener(file)(temporary, "wt", encoding="utf-8") as opened:
        for clip in clips:
            opened.writelines(json.dumps(line) + "\n" for line in lines_of(clip, vocabulary, kind != "truth"))


def _opener(file: Path) -> Any:
    return gzip.open if file.suffix.lower() == ".gz" else open


def _numbered_lines(file: Path) -> Iterator[tuple[int, str]]:
    with reading(file), _opener(file)(file, "rt", encoding="utf-8-sig", errors="surrogateescape") as opened:
        for number, text in enumerate(iter(lambda: opened.readline(MAX_LINE_CHARACTERS), ""), start=1):
            if len(text) == MAX_LINE_CHARACTERS:
                raise InputError(f"line {number} is over {len(text):,} characters. Put one frame on a line.")
            if not text.isspace():
                yield number, text


def _decode(decoder: msgspec.json.Decoder[_Line], text: str) -> _Line:
    try:
        return decoder.decode(text)
    except UnicodeEncodeError:  # the bytes were let through, so that their line is known
        raise InputError("is not UTF-8 text. Save the file as UTF-8.") from None
    except msgspec.ValidationError as error:
        cause, _, where = str(error).replace("`", "'").partition(" - at '$.")
        cause = cause.replace("Object missing required field", "lacks")
        raise InputError(f"{where[:-1]}{': ' if where else ''}{cause}. {SEE_FORMAT}") from None
    except msgspec.DecodeError as error:
        place = re.search(r"\(byte (\d+)\)", str(error))
        at = int(place[1]) if place else len(text.encode())
        near = text.encode()[max(at - 30, 0) : at + 10].decode(errors="ignore").strip()
        if re.search(r"\b(NaN|Infinity)", near):
            raise InputError(f"a number is not finite, near {near!r}. Check what produced it.") from None
        raise InputError(f"Invalid JSON near {near!r}. Put one whole frame on each line.") from None


def _add_line(builder: GraphsBuilder, line: _Line) -> None:
    builder.add_frame(str(line.video), line.frame, line.width, line.height)
    for entry in line.objects:
        score = 1 if isinstance(line, _TrueLine) else entry.score
        builder.add_object(entry.label, entry.box, score, NO_TRACK if entry.track is None else entry.track)
    if isinstance(line, _TrueLine | _PredictedLine):
        relations = line.relations
        builder.add_relations(
            [relation.subject for relation in relations],
            [relation.predicate for relation in relations],
            [relation.object for relation in relations],
            [r.score for r in line.relations] if isinstance(line, _PredictedLine) else [1.0] * len(relations),
        )


def lines_of(clip: Graphs, vocabulary: Vocabulary, scored: bool) -> Iterator[dict[str, Any]]:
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
