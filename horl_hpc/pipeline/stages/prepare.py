"""Annotations are read and checked at submission; the array job then adds each shard's frames."""

import shutil
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from horl_hpc.config.experiment import Experiment
from horl_hpc.config.names import SPLITS
from horl_hpc.data.cleaning import clean
from horl_hpc.data.dataset import DataSet, Video
from horl_hpc.data.decoding import FrameSource
from horl_hpc.data.json_lines import write_vocabulary
from horl_hpc.errors import InputError, abridge
from horl_hpc.pipeline.registry import chosen_module
from horl_hpc.pipeline.work import Work
from horl_hpc.progress import log, progress
from horl_hpc.storage.files import atomic, read_record, write_record
from horl_hpc.storage.shards import read_tables, write_shard
from horl_hpc.storage.stage_folder import VOCABULARY
from horl_hpc.structures.graphs import Graphs

PLAN = "plan.json"
FEWEST_FRAMES_PER_SHARD = 1000


def stage_in(experiment: Experiment, inputs: Path) -> None:
    settings = experiment.data
    dataset = clean(chosen_module("data", settings).read(settings, inputs / "source"), settings)
    _check_pixels(dataset)
    detected_splits = {video.split for video in dataset.videos if video.detections is not None}
    shards = dict(_shards(dataset.videos, settings.shards))
    for name, videos in shards.items():
        write_shard(inputs / name, _tables(videos, videos[0].split in detected_splits))
    write_vocabulary(inputs / VOCABULARY, dataset.vocabulary)
    plan = {
        "first_frame": dataset.first_frame,
        "sources": {name: [str(v.pixels) for v in videos if v.pixels] for name, videos in shards.items()},
        "summary": {
            "pixels": dataset.videos[0].pixels is not None,
            "detections": "test" in detected_splits,
            "metrics": _counts(dataset),
        },
    }
    write_record(inputs / PLAN, plan)


def run(work: Work) -> None:
    inputs = work.folder.inputs
    plan: Any = read_record(inputs / PLAN)
    missing = [name for name in work.place.share(list(plan["sources"])) if not work.folder.has(name)]
    video_count = sum(len(plan["sources"][name]) for name in missing)

    def encode(source: FrameSource) -> list[bytes] | InputError:
        try:
            return source.encoded(work.experiment.data.encoding)
        except InputError as error:
            return error

    def encoded_videos(sources: list[FrameSource]) -> Iterator[list[bytes]]:
        problems = []
        for result in pool.map(encode, sources):
            advance()
            if isinstance(result, InputError):
                problems.append(str(result))
            else:
                yield result
        if problems:
            raise InputError("\n".join(problems))

    def write(shard: Path) -> None:
        tables = read_tables(inputs / shard.name)
        videos = zip(plan["sources"][shard.name], tables["truth"].clips(), strict=False)  # none without pixels
        sources = [FrameSource(Path(path), truth, plan["first_frame"]) for path, truth in videos]
        write_shard(shard, tables, encoded_videos(sources))

    with atomic(work.folder.partial / VOCABULARY) as temporary:
        shutil.copyfile(inputs / VOCABULARY, temporary)
    with ThreadPoolExecutor(work.place.cpus) as pool, progress("decoding videos", video_count) as advance:
        if work.write_shards(list(plan["sources"]), write):
            work.publish(plan["summary"])


def _check_pixels(dataset: DataSet) -> None:
    sources = [FrameSource(v.pixels, v.truth, dataset.first_frame) for v in dataset.videos if v.pixels]
    problems = []
    with ThreadPoolExecutor(8) as pool, progress("checking videos", len(sources)) as advance:
        for check in [pool.submit(source.check) for source in sources]:
            try:
                check.result()
            except InputError as error:
                problems.append(str(error))
            advance()
    if problems:
        raise InputError(abridge(problems, 50, "\n"))


def _shards(videos: list[Video], most: int) -> Iterator[tuple[str, list[Video]]]:
    """Runs of whole videos of one split, with about equally many frames."""
    frames_per_shard = max(sum(len(video.truth) for video in videos) / most, FEWEST_FRAMES_PER_SHARD)
    for split in SPLITS:
        members = [video for video in videos if video.split == split]
        ends = np.cumsum([len(video.truth) for video in members])
        shards = (ends - 1) * max(round(ends[-1] / frames_per_shard), 1) // ends[-1]
        for number, shard in enumerate(np.unique(shards)):
            yield f"{split}-{number:03d}.h5", [members[i] for i in np.flatnonzero(shards == shard)]


def _tables(videos: list[Video], with_detections: bool) -> dict[str, Graphs]:
    tables = {}
    for name in ("truth", "detections", "true_tracks", "detected_tracks"):
        if parts := [graphs for video in videos if (graphs := getattr(video, name)) is not None]:
            tables[name] = Graphs.concat(parts)
    if with_detections:  # a video that has none gets empty frames, and its relations count as missed
        tables["detections"] = tables.get("detections", tables["truth"].take([])).aligned_to(tables["truth"])
    return tables


def _counts(dataset: DataSet) -> dict[str, int]:
    counts: dict[str, int] = {}
    for split in SPLITS:
        kept: Counter[str] = Counter()
        for truth in (video.truth for video in dataset.videos if video.split == split):
            kept.update(videos=1, frames=len(truth), boxes=len(truth.boxes), relations=int(truth.listed.sum()))
        dropped = {reason: count for (where, reason), count in sorted(dataset.dropped.items()) if where == split}
        counts |= {f"{split}/{name}": count for name, count in kept.items()}
        counts |= {f"{split}/dropped/{reason}": count for reason, count in dropped.items()}
        log.info("%s: %s", split, ", ".join(f"{count:,} {name}" for name, count in kept.items()))
        if dropped:
            log.info("  dropped: %s", ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()))
    return counts
