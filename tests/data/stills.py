"""Small data sets of still images on disk."""

import json

import h5py
import numpy as np
from PIL import Image

from tests.data.samples import picture

SIZES = ((64, 48), (40, 56), (33, 47), (96, 32))


def write_image(file, index=0, size=SIZES[0], mode="RGB"):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(index, size)).convert(mode).save(file)
    return file


def vrd_relation(predicate=0, subject=(0, [2, 30, 3, 20]), obj=(1, [10, 25, 12, 30])):
    ends = {end: {"category": label, "bbox": box} for end, (label, box) in (("subject", subject), ("object", obj))}
    return {"predicate": predicate} | ends


def write_vrd(root, *, train=8, test=4, images=False, relations=None):
    """Image `SPLITn.jpg` has size `SIZES[n % 4]`, and shows the index n."""
    root.mkdir(parents=True, exist_ok=True)
    (root / "objects.json").write_text(json.dumps(["person", "cup", "hat"]))
    (root / "predicates.json").write_text(json.dumps(["hold", "wear"]))
    usual = [vrd_relation(), vrd_relation(1, obj=(2, [1, 9, 4, 18]))]
    for split, count in (("train", train), ("test", test)):
        annotations = {f"{split}{number}.jpg": relations or usual for number in range(count)}
        (root / f"annotations_{split}.json").write_text(json.dumps(annotations))
        for number, name in enumerate(annotations if images else ()):
            write_image(root / "sg_dataset" / f"sg_{split}_images" / name, number, SIZES[number % 4])
    return root


def write_vg(root, splits=(0, 0, 0, 2), **changes):
    """Each image has a dog that is on a cat."""
    root.mkdir(parents=True, exist_ok=True)
    rows = np.arange(len(splits))
    tables = {
        "split": splits,
        "img_to_first_box": 2 * rows,
        "img_to_last_box": 2 * rows + 1,
        "img_to_first_rel": rows,
        "img_to_last_rel": rows,
        "boxes_1024": [[256, 128, 512, 256], [64, 64, 129, 32]] * len(rows),
        "labels": [[2], [1]] * len(rows),
        "relationships": np.stack([2 * rows, 2 * rows + 1], axis=1),
        "predicates": [[1]] * len(rows),
    }
    with h5py.File(root / "VG-SGG.h5", "w") as file:
        file.update({name: np.array(values) for name, values in (tables | changes).items() if values is not None})
    dicts = {"label_to_idx": {"dog": 2, "cat": 1}, "predicate_to_idx": {"on": 1}}
    (root / "VG-SGG-dicts.json").write_text(json.dumps(dicts))
    return root
