import pytest
import torch
from torchvision.ops import batched_nms, nms

from horl_hpc.models.detector.selection import balanced_sample, best, suppress


def falling(count):
    return -torch.arange(count).float()


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7])
@pytest.mark.parametrize("classes", [None, 3])
def test_suppression_keeps_what_torchvision_keeps(threshold, classes):
    torch.manual_seed(0)
    corners = 60 * torch.rand(3, 300, 2)
    boxes = torch.cat([corners, corners + 20 + 30 * torch.rand(3, 300, 2)], dim=2)
    valid, labels = torch.rand(3, 300) > 0.1, torch.randint(classes or 1, (3, 300))
    kept = suppress(boxes, valid, threshold, labels if classes else None)
    for group in range(3):
        rows = valid[group].nonzero()[:, 0]
        expected = rows[batched_nms(boxes[group, rows], falling(len(rows)), labels[group, rows], threshold)]
        assert len(expected) < len(rows)
        assert kept[group].nonzero()[:, 0].tolist() == expected.tolist()


@pytest.mark.parametrize("count", [1, 2, 16, 17, 33, 301])
def test_a_long_chain_in_which_each_box_clashes_with_the_next_is_settled(count):
    boxes = torch.tensor([0.0, 0, 10, 10]) + torch.arange(count)[:, None] * torch.tensor([2.0, 0, 2, 0])
    kept = suppress(boxes[None], torch.ones(1, count, dtype=torch.bool), 0.5)[0].nonzero()[:, 0]
    assert kept.tolist() == nms(boxes, falling(count), 0.5).tolist() == list(range(0, count, 2))


def test_an_overlap_equal_to_the_threshold_suppresses_nothing():
    boxes = torch.tensor([[[0.0, 0, 12, 10], [0, 0, 6, 10]]])
    assert suppress(boxes, torch.ones(1, 2, dtype=torch.bool), 0.5).tolist() == [[True, True]]


def test_the_best_are_valid_and_padded_where_there_are_too_few():
    indexes, real = best(torch.tensor([[1.0, 9, 3, 2]]), torch.tensor([[True, False, True, False]]), 3)
    assert real.tolist() == [[True, True, False]]
    assert indexes[real].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("positives", "negatives", "expected"),
    [(20, 50, (4, 12)), (2, 50, (2, 14)), (0, 50, (0, 16)), (20, 3, (4, 3)), (0, 0, (0, 0))],
)
def test_a_sample_has_positives_up_to_their_share_and_negatives_for_the_rest(positives, negatives, expected):
    torch.manual_seed(0)
    places = torch.randperm(100).repeat(200, 1)
    positive, negative = places < positives, places >= 100 - negatives
    drawn, real = balanced_sample(positive, negative, 16, 0.25)
    times = torch.zeros_like(places).scatter_add(1, drawn, real.long())
    assert times.max() <= 1
    for mask, count in zip((positive, negative), expected, strict=True):
        assert (times * mask).sum(dim=1).unique().tolist() == [count]
    assert torch.equal(times.any(dim=0), (positive | negative)[0])  # each has its chance, and no other
