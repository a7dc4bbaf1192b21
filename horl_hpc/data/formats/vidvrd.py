"""ImageNet-VidVRD, as a folder or a zip file, with detected tracks where there are any."""

import gzip
import json
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from horl_hpc.config.base import Count, FilePath
from horl_hpc.config.experiment import DataSettings
from horl_hpc.config.names import Split
from horl_hpc.data.dataset import DataSet, Survey, Video, reading, require
from horl_hpc.data.media import Media
from horl_hpc.errors import InputError
from horl_hpc.structures.builder import GraphsBuilder
from horl_hpc.structures.graphs import Graphs
from horl_hpc.structures.vocabulary import Vocabulary

TRACK_FILES = "test_object_trajectories_meta.json*"
FOLDERS: dict[str, Split] = {"train": "train", "test": "test"}  # a split in a video's id is ImageNet's
LAYOUT = "data.root should be VidVRD's zip file, or the folder that holds its train/ and test/."


class Settings(DataSettings):
    root: FilePath
    detections: FilePath | None = None  # None: TRACK_FILES in or beside the root, if it is there
    stride: Count = 15


def survey(settings: Settings) -> Survey:
    root = require(settings.root, LAYOUT)
    files = {"zip": root} if root.is_file() else {f"{f.parent.name}/{f.name}": f for f in _json_files(root)}
    if tracks := _tracks_file(settings):
        files["detections"] = tracks
    media = Media(root)
    return Survey(files | media.files(), pixels=media.present, detections=tracks is not None)


def read(settings: Settings, scratch: Path) -> DataSet:
    records = _records(settings.root)
    if not records:
        raise InputError(f"{settings.root}: has no train/*.json or test/*.json. {LAYOUT}")
    vocabulary = _vocabulary(records)
    tracks_file, tracks = _tracks_file(settings), {}
    if tracks_file:
        with reading(tracks_file):
            raw = tracks_file.read_bytes()
            tracks = dict(json.loads(gzip.decompress(raw) if tracks_file.suffix == ".gz" else raw))
    media = Media(settings.root)
    videos: dict[str, Video] = {}
    dropped: Counter[tuple[Split, str]] = Counter()
    for place, split, record in records:
        with reading(place):
            name = record["video_id"]
            if name in videos:
                raise InputError(f"video {name} is annotated twice. Keep one file.")
            boxes, truth = _true_graphs(record, vocabulary, settings.stride)
        with reading(f"{tracks_file}: video {name}"):
            detected = _detected_graphs(record, tracks[name], vocabulary) if name in tracks else None
        with_boxes = np.count_nonzero(boxes.frames % settings.stride == 0)
        dropped[split, "sampled frames with boxes but no relation"] += int(with_boxes) - len(truth)
        origin = partial("{}: frame {}".format, place)
        videos[name] = Video(name, split, truth, origin, media.find(name), detected, boxes, detected)
    if tracks_file and not tracks.keys() & videos.keys():
        raise InputError(f"{tracks_file}: has tracks for none of these videos. Check data.detections.")
    return DataSet(vocabulary, list(videos.values()), dropped=dropped)


def _true_graphs(record: dict[str, Any], vocabulary: Vocabulary, stride: int) -> tuple[Graphs, Graphs]:
    """The boxes of every frame that has any, and the graphs of the sampled frames that have a relation."""
    categories = {entry["tid"]: entry["category"] for entry in record["subject/objects"]}
    relations: dict[int, dict[tuple[int, str, int], None]] = defaultdict(dict)  # overlapping ones count once
    for relation in record["relation_instances"]:
        begin, end = relation["begin_fid"], relation["end_fid"]  # the end is exclusive
        if end > len(record["trajectories"]):
            raise InputError(f"a relation lasts to frame {end}, past the last boxes. Correct its end_fid.")
        for frame in range(begin + -begin % stride, end, stride):
            relations[frame][relation["subject_tid"], relation["predicate"], relation["object_tid"]] = None
    builder = GraphsBuilder(vocabulary)
    for frame, entries in enumerate(record["trajectories"]):
        if entries:
            builder.add_frame(record["video_id"], frame, record["width"], record["height"])
        indexes = {}
        for entry in entries:
            box = [entry["bbox"][corner] for corner in ("xmin", "ymin", "xmax", "ymax")]
            indexes[entry["tid"]] = builder.add_object(categories[entry["tid"]], box, track=entry["tid"])
        for subject, predicate, obj in relations.get(frame, ()):
            if not indexes.keys() >= {subject, obj}:
                raise InputError(f"frame {frame}: track {subject} or {obj} has a relation but no box. Add it.")
            builder.add_relation(indexes[subject], predicate, indexes[obj])
    graphs = builder.build()
    # Training videos are labelled in part: a frame without a relation is unknown, not a negative.
    return graphs.with_pairs(graphs.pairs[:0]), graphs.take(np.unique(graphs.pair_frames))


def _detected_graphs(record: dict[str, Any], tracks: list[dict[str, Any]], vocabulary: Vocabulary) -> Graphs:
    frames = defaultdict(list)
    for identity, track in enumerate(tracks):
        for frame, box in track["trajectory"].items():
            frames[int(frame)].append((track["category"], box, track["score"], identity))
    builder = GraphsBuilder(vocabulary)
    for frame, entries in sorted(frames.items()):
        builder.add_frame(record["video_id"], frame, record["width"], record["height"])
        for entry in entries:
            builder.add_object(*entry)
    return builder.build()


def _vocabulary(records: list[tuple[str, Split, dict[str, Any]]]) -> Vocabulary:
    """There is no class list: as in the authors' code, the names that occur are sorted."""
    objects, predicates = set(), set()
    for place, _, record in records:
        with reading(place):
            objects |= {str(entry["category"]) for entry in record["subject/objects"]}
            predicates |= {str(relation["predicate"]) for relation in record["relation_instances"]}
    return Vocabulary(tuple(sorted(objects)), tuple(sorted(predicates)))


def _records(root: Path) -> list[tuple[str, Split, dict[str, Any]]]:
    if root.is_dir():
        return [_record(str(file), file, Path.read_bytes) for file in _json_files(root)]
    with reading(root):
        archive = zipfile.ZipFile(root)
    with archive:
        names = filter(_is_annotation, map(Path, sorted(archive.namelist())))
        return [_record(f"{root}: {name}", name, lambda name: archive.read(name.as_posix())) for name in names]


def _record(place: str, name: Path, read_bytes: Callable[[Path], bytes]) -> tuple[str, Split, dict[str, Any]]:
    with reading(place):
        return place, FOLDERS[name.parent.name], json.loads(read_bytes(name))


def _json_files(root: Path) -> list[Path]:
    """In the root, or else in the folder that unpacking the zip file makes."""
    direct, nested = ([f for f in root.glob(p) if _is_annotation(f)] for p in ("*/*.json", "*/*/*.json"))
    return sorted(direct or nested)


def _is_annotation(name: Path) -> bool:
    return name.suffix == ".json" and name.parent.name in FOLDERS and not name.name.startswith(".")


def _tracks_file(settings: Settings) -> Path | None:
    if settings.detections:
        return require(settings.detections, "Check data.detections.")
    nearby = [file for folder in (settings.root, settings.root.parent) for file in sorted(folder.glob(TRACK_FILES))]
    return next((file for file in nearby if file.suffix in (".json", ".gz")), None)
