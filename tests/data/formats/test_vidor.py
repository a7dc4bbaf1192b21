import json
import shutil

import pytest

from horl_hpc.data.formats import vidor
from horl_hpc.errors import InputError
from tests.data.samples import plain
from tests.support import shared

FILES = ("training/0009/11566930393", "training/0001/2793806282", "validation/0001/3598080384")


def settings(root):
    return vidor.Settings(format="vidor", root=root)


@pytest.fixture
def root(tmp_path):
    for file in (tmp_path / "vidor" / f"{name}.json" for name in FILES):
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(shared("data/vidor") / file.name, file)
    return tmp_path / "vidor"


@pytest.mark.parametrize("zipped", [False, True])
def test_real_videos_agree_with_a_plain_reading(root, zipped):
    dataset = vidor.read(settings(shutil.make_archive(str(root), "zip", root) if zipped else root), root)
    videos, unseen = {video.name: video for video in dataset.videos}, 0
    for name, split in zip(FILES, ("train", "train", "test"), strict=True):
        record = json.loads((root / f"{name}.json").read_text())
        video, sampled = videos[record["video_id"]], range(0, record["frame_count"], 30)
        held = [
            {
                (f, r["subject_tid"], r["predicate"], r["object_tid"])
                for f in sampled
                if r["begin_fid"] <= f < r["end_fid"]
            }
            for r in record["relation_instances"]
        ]
        unseen += held.count(set())
        assert set().union(*held) == {
            (frame, objects[s][3], dataset.vocabulary.predicates[p], objects[o][3])
            for _, frame, _, objects, pairs in plain(video.truth)
            for s, o, predicates in pairs
            for p in predicates
        }
        assert video.split == split
        assert len(video.true_tracks.boxes) == sum(map(len, record["trajectories"]))  # a tracker's boxes too
    assert dataset.dropped["train", "relations between two sampled frames"] == unseen > 0


def test_videos_lie_where_their_records_say(root):
    assert not vidor.survey(settings(root)).pixels
    files = [root / "video" / json.loads((root / f"{name}.json").read_text())["video_path"] for name in FILES]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert set(files) < set(vidor.survey(settings(root)).files.values())
    assert {video.pixels for video in vidor.read(settings(root), root).videos} == set(files)


def test_files_outside_a_splits_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no training/\*\.json or validation/\*\.json\. data\.root should"):
        vidor.read(settings(shared("data/vidor")), tmp_path)
