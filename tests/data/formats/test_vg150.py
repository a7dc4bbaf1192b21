import json
import shutil

import h5py
import numpy as np
import pytest

from horl_hpc.data.cleaning import clean
from horl_hpc.data.formats import vg150
from horl_hpc.errors import InputError
from tests.data.samples import plain, triplets
from tests.data.stills import write_image, write_vg
from tests.support import shared


def settings(root, **changes):
    return vg150.Settings(format="vg150", root=root, **changes)


def read(root, **changes):
    return vg150.read(settings(root, **changes), root)


def names(dataset, split):
    return [video.name for video in dataset.videos if video.split == split]


def write_image_data(root, identifiers):
    entries = [{"image_id": identifier, "width": 128, "height": 64} for identifier in identifiers]
    (root / "image_data.json").write_text(json.dumps(entries))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The real sample, with its first 700 images marked for training."""
    root = tmp_path_factory.mktemp("vg")
    for file in shared("data/vg150").iterdir():
        shutil.copyfile(file, root / file.name)
    with h5py.File(root / "mini_VG-SGG.h5", "r+") as file:
        file["split"][:700] = 0
        return read(root), {name: file[name][()] for name in file}, root


def test_real_images_agree_with_a_plain_reading(sample):
    dataset, tables, _ = sample
    assert (len(dataset.vocabulary.objects), len(dataset.vocabulary.predicates)) == (150, 50)
    for video in dataset.videos:
        row = int(video.name.removeprefix("row-"))
        first, last = tables["img_to_first_box"][row], tables["img_to_last_box"][row]
        ((_, _, _, objects, pairs),) = plain(video.truth)
        assert [box for _, box, _, _ in objects] == [
            [max(x - w / 2, 0), max(y - h / 2, 0), min(x + w / 2, 1024), min(y + h / 2, 1024)]
            for x, y, w, h in tables["boxes_1024"][first : last + 1].tolist()
        ]
        assert [label + 1 for label, *_ in objects] == tables["labels"][first : last + 1, 0].tolist()
        rows = range(tables["img_to_first_rel"][row], tables["img_to_last_rel"][row] + 1)
        assert sorted((s + first, o + first, p + 1) for s, o, predicates in pairs for p in predicates) == sorted(
            (*tables["relationships"][r], tables["predicates"][r, 0]) for r in rows
        )


def test_real_images_with_negative_rows_are_dropped_and_repeated_relations_stay(sample):
    dataset = clean(sample[0], settings(sample[2]))
    assert sample[1]["img_to_first_rel"].min() < -1
    assert {reason for _, reason in dataset.dropped} == {"images without a relation"}
    assert (dataset.dropped.total(), len(dataset.videos)) == (249, 751)
    assert sum(video.truth.listed.sum() for video in dataset.videos) == 4045
    assert sum(len(set(triplets(v.truth, dataset.vocabulary))) for v in dataset.videos) <= 4045 - 603


def test_the_real_sample_as_it_is_has_nothing_to_train_on():
    with pytest.raises(InputError, match=r"mini_VG-SGG\.h5: has 0 training images"):
        read(shared("data/vg150"))


def test_validation_takes_the_first_training_images_that_have_a_relation(tmp_path, monkeypatch):
    write_vg(tmp_path, [2] + [0] * 41, img_to_first_rel=[0, -7, *range(2, 42)])
    assert names(read(tmp_path), "validation") == [f"row-{row:06d}" for row in (2, 3, 4, 5)]
    assert len(names(read(tmp_path, validation_images=30), "train")) == 10
    monkeypatch.setattr(vg150, "STANDARD_VALIDATION", 3)
    assert len(names(clean(read(tmp_path), settings(tmp_path)), "validation")) == 3
    with pytest.raises(InputError, match=r"only 40 training images .* Lower data\.validation_images"):
        read(tmp_path, validation_images=40)


def test_image_data_pairs_by_position_less_the_corrupt_images(tmp_path):
    write_image_data(write_vg(tmp_path), [1591, 1592, 1593, 4616, 4617, 9, 1722, 7])
    dataset = read(tmp_path / "VG-SGG.h5")
    assert (names(dataset, "validation"), names(dataset, "train"), names(dataset, "test")) == (
        ["1591"],
        ["1593", "9"],
        ["7"],
    )
    assert dataset.videos[0].truth.boxes.tolist() == [[0, 0, 64, 32], [0, 6, 16.0625, 10]]
    assert triplets(dataset.videos[0].truth, dataset.vocabulary) == [(0, "dog", "on", "cat")]
    write_image_data(tmp_path, range(5))
    with pytest.raises(InputError, match=r"image_data\.json: lists 5 usable images and the HDF5 file has 4"):
        read(tmp_path)


def test_an_images_own_size_wins_and_images_need_image_data(tmp_path):
    write_vg(tmp_path)
    for identifier in range(4):
        write_image(tmp_path / ("VG_100K", "VG_100K_2")[identifier % 2] / f"{identifier}.jpg", size=(32, 64))
    with pytest.raises(InputError, match=r"image_data\.json: does not exist\. Only it tells"):
        vg150.survey(settings(tmp_path))
    write_image_data(tmp_path, range(4))
    video = read(tmp_path).videos[-1]
    assert vg150.survey(settings(tmp_path)).pixels
    assert video.pixels[0].path.endswith("VG_100K_2/3.jpg")
    assert (video.truth.sizes.tolist(), video.truth.boxes[0].tolist()) == ([[32, 64]], [0, 0, 32, 16])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": np.zeros((8, 1), int)}, "row 0 of labels is 0"),
        ({"predicates": [[1], [1], [2], [1]]}, "row 2 of predicates is 2"),
        ({"img_to_last_box": [1, 3, 5, 8]}, "row 3 of img_to_last_box is 8"),
        ({"relationships": [[0, 1]] * 4}, "image row-000001: a relation joins objects -2 and -1"),
        ({"boxes_1024": None}, "lacks 'boxes_1024'"),
    ],
)
def test_a_bad_table_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"VG-SGG\.h5: {message}"):
        read(write_vg(tmp_path, **changes))


def test_a_cut_file_or_a_choice_of_files_is_refused(tmp_path):
    file = write_vg(tmp_path) / "VG-SGG.h5"
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(InputError, match=r"VG-SGG\.h5: is malformed"):
        read(tmp_path)
    (tmp_path / "VG-SGG-with-attri.h5").touch()
    with pytest.raises(InputError, match=r"Set data\.root to one of them"):
        read(tmp_path)
