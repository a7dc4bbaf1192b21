"""Each benchmark refuses to time two sides that disagree, so a run that succeeds has also checked agreement."""

import json
import subprocess
import sys

import pytest

from horl_hpc.config.names import PROTOCOLS
from horl_hpc.pipeline.registry import FRAME_MODELS, TEMPORAL_MODELS
from tests.support import ROOT

ON_ONE_CORE = ("prepare", "loader", "detector", "relations", "extract", "temporal", "tracks")


def run(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments, "--tiny", "--json", "--device=cpu"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {record["name"]: record for record in map(json.loads, done.stdout.splitlines())}


def assert_is_a_comparison(record):
    assert record["ratio"] == pytest.approx(record["ours"] / record["baseline"])
    assert "/s" in record["unit"]


@pytest.fixture(scope="module")
def records():
    return run(*ON_ONE_CORE)


@pytest.mark.parametrize("name", ON_ONE_CORE)
def test_both_sides_agree_and_are_compared(records, name):
    assert_is_a_comparison(records[name])
    assert records[name]["more"]


def test_png_encoding_loses_nothing(records):
    more = records["prepare"]["more"]
    assert more["lossless"]["lowest_psnr_db"] > more["mean_psnr_db"] + 6


def test_the_detectors_step_does_not_grow_with_its_batch_as_torchvisions_does(records):
    more = records["detector"]["more"]
    calls = more["calls"]
    assert more["graph_breaks"] == 0
    assert calls["ours, batch of 2"] == calls["ours, batch of 4"]
    assert 1 <= calls["ours, batch of 4"]["host_synchronisations"] <= 3
    for count in ("operators", "host_synchronisations"):
        assert calls["stock, batch of 2"][count] < calls["stock, batch of 4"][count]


def test_every_protocol_agrees_with_sgbench():
    pytest.importorskip("sgbench", reason="pip install --no-deps sgbench")
    record = run("evaluate")["evaluate"]
    assert_is_a_comparison(record)
    for protocol in set(PROTOCOLS) - {"unconstrained"}:
        assert_is_a_comparison(record["more"][protocol])


def test_the_rehearsal_reports_the_recall_that_a_plain_loop_finds():
    record = run("scale")["scale"]
    assert_is_a_comparison(record)
    assert_is_a_comparison(record["more"]["two_ranks"])
    assert record["more"]["horl_tracks"]["peak_memory_gb"] > 0
    assert record["more"]["frames"] > record["more"]["tenth"]["frames"]


def test_every_model_in_the_registry_is_timed():
    record = run("models")["models"]
    assert_is_a_comparison(record)
    timed = record["more"]["vg150, 64 boxes"]
    assert timed.keys() == FRAME_MODELS.keys() | TEMPORAL_MODELS.keys()
    assert timed.keys() - {name for name in timed if "training" in timed[name]} == {
        "frequency",
        "smoothing",
        "vg-mapping",
    }
    assert timed["reldn"]["training"]["peak_mb"] > timed["frequency"]["inference"]["peak_mb"] > 0
