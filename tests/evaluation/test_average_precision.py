from dataclasses import replace

import numpy as np
import pytest
from faster_coco_eval import COCO, COCOeval_faster

from horl_hpc.evaluation.average_precision import ap50
from tests.support import random_graphs


def annotations(graphs):
    columns = (graphs.box_frames, graphs.labels, graphs.scores, graphs.boxes)
    return [
        {"id": row + 1, "image_id": frame + 1, "category_id": label + 1, "score": score, "iscrowd": 0}
        | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        for row, (frame, label, score, (x1, y1, x2, y2)) in enumerate(zip(*(c.tolist() for c in columns), strict=True))
    ]


def coco_ap50(truth, detections):
    images, categories = ([{"id": number + 1} for number in range(count)] for count in (len(truth), 3))
    true = COCO({"images": images, "categories": categories, "annotations": annotations(truth)})
    evaluation = COCOeval_faster(true, true.loadRes(annotations(detections)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    precisions = evaluation.eval["precision"][0, :, :, 0, -1]  # IoU 0.5, all areas, 100 detections
    return precisions[precisions >= 0].mean()


@pytest.mark.parametrize("seed", range(10))
def test_ap50_agrees_with_coco_where_scores_and_overlaps_tie(seed):
    truth = random_graphs(seed, most_boxes=6)
    detections = random_graphs(seed + 100, most_boxes=9, scored=True)
    detections = replace(detections, scores=detections.scores.round(1))
    if seed % 2:  # one class has no true box, and another no detection
        truth, detections = truth.keep_boxes(truth.labels != 0), detections.keep_boxes(detections.labels != 1)
    assert 0 < ap50(truth, detections) == pytest.approx(coco_ap50(truth, detections), abs=1e-9)


@pytest.mark.parametrize(("false_ones", "expected"), [(99, 0.01), (100, 0)])
def test_only_the_best_100_of_a_frame_and_class_count(false_ones, expected):
    def frame_of(boxes):
        zeros, scores = np.zeros(len(boxes), dtype=np.int64), np.linspace(1, 0.1, len(boxes), dtype=np.float32)
        return random_graphs(0, videos=1, frames=1).with_boxes(zeros, np.float32(boxes), zeros, scores)

    truth, detections = frame_of([(0, 0, 9, 9)]), frame_of([(20, 20, 30, 30)] * false_ones + [(0, 0, 9, 9)])
    assert ap50(truth, detections) == pytest.approx(expected) == coco_ap50(truth, detections)


def test_the_truth_scores_1_and_no_detections_score_0():
    truth = random_graphs(0)
    assert ap50(truth, truth) == 1
    assert ap50(truth, truth.take([]).aligned_to(truth)) == 0
