import hashlib
import os
import time

import pytest

from horl_hpc.errors import InputError
from horl_hpc.storage.fingerprints import Fingerprints, digest


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").write_text("one")
    return tmp_path / "a"


def fingerprint(file, name="data"):
    fingerprints = Fingerprints(file.parent / "runs")
    found = fingerprints.of({name: file})
    fingerprints.save()
    return found


def test_a_digest_depends_on_values_but_not_on_the_order_of_keys():
    assert digest({"a": 1, "b": [2, 3]}) == digest({"b": [2, 3], "a": 1}) != digest({"a": 1, "b": [3, 2]})


def test_moving_or_touching_a_file_keeps_its_fingerprint_but_another_role_does_not(file):
    before = fingerprint(file)
    moved = file.rename(file.with_name("b"))
    os.utime(moved, (0, 0))
    assert fingerprint(moved) == before != fingerprint(moved, "other")


def test_an_edit_that_keeps_size_and_modification_time_is_noticed(file):
    before, status = fingerprint(file), file.stat()
    time.sleep(0.02)  # file times advance in ticks
    file.write_text("two")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(file) != before


def test_an_unchanged_file_is_not_read_again(file, monkeypatch):
    before = fingerprint(file)
    monkeypatch.delattr(hashlib, "file_digest")
    assert fingerprint(file) == before


def test_a_damaged_cache_is_rebuilt(file):
    before = fingerprint(file)
    (file.parent / "runs" / "fingerprints.json").write_text("{")
    assert fingerprint(file) == before


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        fingerprint(tmp_path / "absent")
