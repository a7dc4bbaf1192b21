"""Writes generated graphs in the layout of Action Genome's annotations."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.support.scenes import GROUPS, VOCABULARY
from horl_hpc.data.formats import action_genome as layout
from horl_hpc.structures.graphs import Graphs

TEST_EVERY = 5  # videos


def write_annotations(root: Path, truth: Graphs) -> None:
    objects: dict[str, list[dict[str, Any]]] = {}
    persons = {}
    boxes, listed = truth.boxes.tolist(), truth.listed
    for row, (video, number) in enumerate(zip(truth.videos, truth.frames.tolist(), strict=True)):
        key = f"{video}/{number:06d}.png"
        split = "train" if truth.frame_videos[row] % TEST_EVERY else "test"
        persons[key] = {
            "bbox": truth.boxes[truth.box_offsets[row]][None],
            "bbox_score": np.ones(1, dtype=np.float32),
            "bbox_size": tuple(truth.sizes[row].tolist()),
            "bbox_mode": "xyxy",
            "keypoints": np.zeros((1, 17, 3), dtype=np.float32),
            "keypoints_logits": np.zeros((1, 17), dtype=np.float32),
        }
        objects[key] = []
        for pair in range(*truth.pair_offsets[row : row + 2]):
            box = truth.pairs[pair, 1]
            x1, y1, x2, y2 = boxes[box]
            name = VOCABULARY.objects[truth.labels[box]]
            held = [VOCABULARY.predicates[predicate] for predicate in listed[pair].nonzero()[0]]  # one of each group
            objects[key].append(
                {"class": name, "bbox": (x1, y1, x2 - x1, y2 - y1), "visible": True}
                | {f"{group}_relationship": [predicate] for group, predicate in zip(GROUPS, held, strict=True)}
                | {"metadata": {"tag": f"{video}/{name}/{number:06d}", "set": split}}
            )
    folder = root / "annotations"
    folder.mkdir(parents=True)
    for name, records in ((layout.OBJECTS, objects), (layout.PERSONS, persons)):
        with (folder / name).open("wb") as file:
            pickle.dump(records, file, protocol=3)
    lists = {layout.CLASSES: VOCABULARY.objects, layout.PREDICATES: VOCABULARY.predicates, layout.FRAMES: objects}
    for name, lines in lists.items():
        (folder / name).write_text("\n".join(lines))
