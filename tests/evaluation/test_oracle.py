import json

import pytest

from horl_hpc.config.names import TASKS
from horl_hpc.data.json_lines import read_graphs, read_vocabulary
from horl_hpc.evaluation.average_precision import ap50
from horl_hpc.evaluation.recall import find_hits
from tests.support import shared


def oracle_case(name, task):
    folder = shared("oracle") / name
    vocabulary = read_vocabulary(folder / "vocabulary.json")
    truth, _ = read_graphs(folder / "truth.jsonl.gz", vocabulary, "truth")
    predicted, _ = read_graphs(folder / f"predictions-{task}.jsonl.gz", vocabulary, "predictions")
    return truth, predicted.aligned_to(truth), json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("task", TASKS)
def test_unconstrained_recall_equals_the_published_evaluators(task):
    truth, predicted, expected = oracle_case("video", task)
    found = find_hits(truth, predicted).metrics([10, 20, 50, 100])
    assert set(found) == set(expected["unconstrained"][task])
    for metric, values in expected["unconstrained"][task].items():
        assert found[metric] == pytest.approx({int(k): value for k, value in values.items()}, abs=1e-6), metric


@pytest.mark.parametrize("task", TASKS)
def test_recall_on_images_equals_vg_no_which_differs_only_beyond_100(task):
    truth, predicted, expected = oracle_case("image", task)
    hits, values = find_hits(truth, predicted), expected["vg-no"][task]["recall_by_frame"]
    assert {k: hits.by_frame(int(k)) for k in values} == pytest.approx(values, abs=1e-6)


@pytest.mark.parametrize("name", ["video", "image"])
def test_ap50_equals_pycocotools(name):
    truth, predicted, expected = oracle_case(name, "sgdet")
    assert ap50(truth, predicted) == pytest.approx(expected["detection"]["ap50"], abs=1e-6)
