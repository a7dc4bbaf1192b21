import gzip
import json
import shutil
import zipfile
from collections import Counter

import pytest

from horl_hpc.data.cleaning import clean
from horl_hpc.data.formats import vidvrd
from horl_hpc.errors import InputError
from tests.data.samples import assert_same, plain
from tests.support import shared

TRACKS = "test_object_trajectories_meta.json.gz"


def settings(root, **changes):
    return vidvrd.Settings(format="vidvrd", root=root, **changes)


def read(root, **changes):
    return vidvrd.read(settings(root, **changes), root / "unused")


def relation(begin, end, subject=0, obj=7):
    return {"subject_tid": subject, "object_tid": obj, "predicate": "chase", "begin_fid": begin, "end_fid": end}


def record(name="v", relations=((0, 30),), boxed=range(61), length=61):
    """Two dogs. The header promises more frames than the trajectories have."""

    def boxes(frame):
        return [{"tid": tid, "bbox": {"xmin": tid, "ymin": frame, "xmax": 50, "ymax": 90}} for tid in (7, 0)]

    return {
        "video_id": name,
        "frame_count": 300,
        "fps": 30,
        "width": 120,
        "height": 100,
        "subject/objects": [{"tid": 0, "category": "dog"}, {"tid": 7, "category": "dog"}],
        "trajectories": [boxes(frame) if frame in boxed else [] for frame in range(length)],
        "relation_instances": [relation(*arguments) for arguments in relations],
    }


def write(root, **splits):
    for split, records in splits.items():
        (root / split).mkdir(parents=True)
        for entry in records:
            (root / split / f"{entry['video_id']}.json").write_text(json.dumps(entry))
    return root


@pytest.fixture(scope="module")
def archive():
    return shared("data/vidvrd/vidvrd-dataset.zip")


@pytest.fixture(scope="module")
def real(archive):
    return read(archive)


def test_the_real_data_set_has_its_published_counts(real):
    assert Counter(video.split for video in real.videos) == {"train": 800, "test": 200}
    assert (len(real.vocabulary.objects), len(real.vocabulary.predicates)) == (35, 132)
    assert list(real.vocabulary.predicates) == sorted(real.vocabulary.predicates)
    subjects = {label for v in real.videos for label in v.truth.labels[v.truth.pairs[:, 0]].tolist()}
    assert len(subjects) == 35
    assert real.vocabulary.subject is None


def test_tracks_between_the_sampled_frames_are_kept(real, archive):
    frames = Counter()
    for video in clean(real, settings(archive)).videos:
        frames[video.split == "test"] += len(video.true_tracks)
    assert frames == {False: 75_390, True: 45_315}


def test_the_folder_tells_the_split_whatever_the_id_says(real):
    found = {(video.name.split("_")[1], video.split) for video in real.videos}
    assert found >= {("train", "test"), ("val", "train")}


def test_real_relations_agree_with_a_plain_reading(real, archive):
    videos = {video.name: video for video in real.videos}
    with zipfile.ZipFile(archive) as opened:
        names = sorted(name for name in opened.namelist() if name.endswith(".json"))[::25]
        records = [json.loads(opened.read(name)) for name in names]
    assert len(records) == 40
    for entry in records:
        expected = {
            (frame, r["subject_tid"], r["predicate"], r["object_tid"])
            for r in entry["relation_instances"]
            for frame in range(r["begin_fid"], r["end_fid"])
            if frame % 15 == 0
        }
        found = [
            (frame, objects[s][3], real.vocabulary.predicates[p], objects[o][3])
            for _, frame, _, objects, pairs in plain(videos[entry["video_id"]].truth)
            for s, o, scores in pairs
            for p in scores
        ]
        assert sorted(found) == sorted(expected)


def test_detected_tracks_are_unshifted_and_absent_from_frame_zero(real, archive):
    listed = json.loads(gzip.decompress(shared(f"data/vidvrd/{TRACKS}").read_bytes()))
    videos = [video for video in clean(real, settings(archive)).videos if video.detections is not None]
    assert Counter(video.split for video in videos) == {"test": 200}
    assert sum(len(set(video.detected_tracks.tracks.tolist())) for video in videos) == 919
    assert sum(len(video.detected_tracks) == 0 for video in videos) == 1
    assert any(video.truth.frames[0] == 0 for video in videos)
    for video in videos:
        assert video.detections.frames.tolist() == video.truth.frames.tolist()
        for _, frame, _, objects, _ in plain(video.detections):
            expected = [t["trajectory"][str(frame)] for t in listed[video.name] if str(frame) in t["trajectory"]]
            assert [x for _, box, _, _ in objects for x in box] == pytest.approx([x for box in expected for x in box])
            assert frame > 0 or not objects


def test_detected_tracks_are_numbered_apart_from_the_truth(tmp_path):
    track = {"tid": 7, "category": "dog", "score": 0.75, "trajectory": {"14": [1, 2, 3, 4], "15": [5, 6, 7, 8]}}
    root = write(tmp_path / "set", test=[record()])
    (tmp_path / TRACKS.removesuffix(".gz")).write_text(json.dumps({"v": [track, track]}))
    assert vidvrd.survey(settings(root)).detections
    tracks = read(root).videos[0].detected_tracks
    assert (tracks.frames.tolist(), tracks.tracks.tolist()) == ([14, 15], [0, 1, 0, 1])
    assert set(tracks.scores.tolist()) == {0.75}


@pytest.mark.parametrize(
    ("relations", "stride", "frames"),
    [([(0, 30)], 15, [0, 15]), ([(0, 31)], 15, [0, 15, 30]), ([(16, 61)], 15, [30, 45, 60]), ([(3, 9)], 3, [3, 6])],
)
def test_the_end_of_a_relation_is_exclusive(tmp_path, relations, stride, frames):
    write(tmp_path, train=[record(relations=relations)])
    assert read(tmp_path, stride=stride).videos[0].truth.frames.tolist() == frames


def test_unlabelled_frames_are_left_out_rather_than_taken_as_negatives(tmp_path):
    dataset = read(write(tmp_path, train=[record(relations=[(30, 60)], boxed=range(15, 60))]))
    assert dataset.videos[0].truth.frames.tolist() == [30, 45]
    assert dataset.videos[0].true_tracks.frames.tolist() == list(range(15, 60))
    assert dataset.dropped == {("train", "sampled frames with boxes but no relation"): 1}


def test_objects_of_one_class_are_told_apart_by_tid_and_overlapping_relations_count_once(tmp_path):
    truth = read(write(tmp_path, train=[record(relations=[(0, 30), (15, 45)])])).videos[0].truth
    objects = [(0, [7, 15, 50, 90], 1, 7), (0, [0, 15, 50, 90], 1, 0)]
    assert plain(truth)[1] == ("v", 15, [120, 100], objects, [(1, 0, {0: 1})])


@pytest.mark.parametrize("layout", ["set/vidvrd-dataset", "set"])
def test_a_folder_reads_as_its_zip_does(tmp_path, layout):
    folder = write(tmp_path / "set/vidvrd-dataset", train=[record("b"), record("a", [(15, 61)])], test=[record("c")])
    (folder / "train" / "._a.json").write_bytes(b"\0\5")  # as macOS leaves them
    zipped = read(tmp_path / shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set"))
    unpacked = read(tmp_path / layout)
    assert unpacked.vocabulary == zipped.vocabulary
    assert [(v.name, v.split) for v in zipped.videos] == [("c", "test"), ("a", "train"), ("b", "train")]
    for ours, theirs in zip(unpacked.videos, zipped.videos, strict=True):
        assert ours.split == theirs.split
        assert_same(ours.truth, theirs.truth)
        assert_same(ours.true_tracks, theirs.true_tracks)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (record(relations=[(0, 62)]), "a relation lasts to frame 62"),
        (record(boxed=range(10)), "frame 15: track 0 or 7 has a relation but no box"),
        ({key: value for key, value in record().items() if key != "width"}, "lacks 'width'"),
    ],
)
def test_a_bad_record_is_named(tmp_path, entry, message):
    with pytest.raises(InputError, match=rf"train/v\.json: {message}"):
        read(write(tmp_path, train=[entry]))


def test_a_video_in_both_splits_is_refused(tmp_path):
    with pytest.raises(InputError, match="video v is annotated twice"):
        read(write(tmp_path, train=[record()], test=[record()]))


def test_a_cut_zip_or_an_empty_folder_is_named(tmp_path, archive):
    (tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"cut\.zip: is malformed"):
        read(tmp_path / "cut.zip")
    with pytest.raises(InputError, match="has no train/"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b'{"other": []}'), "has tracks for none of these videos"),
        (gzip.compress(b'{"v": []}')[:15], "is malformed"),
        (gzip.compress(b'{"v": []}')[:10] + b"\xff" * 20, "is malformed"),
    ],
    ids=["other videos", "cut", "damaged"],
)
def test_a_bad_tracks_file_is_named(tmp_path, content, message):
    (write(tmp_path, test=[record()]) / TRACKS).write_bytes(content)
    with pytest.raises(InputError, match=f"{TRACKS}: {message}"):
        read(tmp_path)
