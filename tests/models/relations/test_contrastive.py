from collections import defaultdict

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from horl_hpc.models.relations.contrastive import contrastive_losses
from horl_hpc.structures.batches import FrameBatch
from horl_hpc.structures.matching import candidate_pairs
from tests.support import ANIMALS, random_graphs

WEIGHTS = {"contrastive": 1.0, "contrastive_by_class": 0.5, "contrastive_by_predicate": 0.1}


def case(seed):
    graphs = random_graphs(seed, videos=2, most_boxes=6)
    graphs = graphs.with_pairs(candidate_pairs(graphs, ANIMALS))
    graphs.predicates[np.random.default_rng(seed).random(graphs.predicates.shape) < 0.2] = 1
    torch.manual_seed(seed)
    return graphs, (2 * torch.randn(graphs.predicates.shape) - 1).requires_grad_()


def by_loops(term, graphs, logits, frame, role):
    """The mean hinge of one frame's boxes in one role: 0 for subject, 1 for object."""
    related, unrelated = defaultdict(list), defaultdict(list)
    for row in np.flatnonzero(graphs.pair_frames == frame):
        box, other = graphs.pairs[row, role], graphs.pairs[row, 1 - role]
        true = np.flatnonzero(graphs.listed[row]).tolist()
        groups = {
            "contrastive": [None],
            "contrastive_by_class": [graphs.labels[other]],
            "contrastive_by_predicate": true or [int(logits[row].argmax())],
        }
        for group in groups[term]:
            (related if true else unrelated)[box, group].append(logits[row].sigmoid().max())
    hinges = [(0.2 - min(related[key]) + max(unrelated[key])).clamp(min=0) for key in related if key in unrelated]
    return sum(hinges, torch.zeros(())) / max(len(hinges), 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("term", WEIGHTS)
def test_a_term_and_its_gradient_agree_with_loops(term, seed):
    graphs, logits = case(seed)
    loss = contrastive_losses(logits, FrameBatch.of(graphs), classes=3, margin=0.2, weights=(*WEIGHTS.values(),))[term]
    frames = [sum(by_loops(term, graphs, logits, frame, role) for role in (0, 1)) for frame in range(len(graphs))]
    expected = WEIGHTS[term] * torch.stack(frames)
    assert expected.any()
    assert_close(loss, expected)
    assert_close(torch.autograd.grad(loss.sum(), logits), torch.autograd.grad(expected.sum(), logits))


def test_a_term_of_weight_zero_is_left_out():
    graphs, logits = case(0)
    losses = contrastive_losses(logits, FrameBatch.of(graphs), classes=3, margin=0.2, weights=(1, 0, 0.1))
    assert set(losses) == {"contrastive", "contrastive_by_predicate"}


def test_under_softmax_a_pairs_affinity_is_one_minus_its_background():
    graphs, logits = case(0)
    batch, options = FrameBatch.of(graphs), {"classes": 3, "margin": 0.2, "weights": (1, 0.5, 0)}
    background = 1 / (1 + logits.exp().sum(dim=1, keepdim=True))
    expected = contrastive_losses((1 - background).logit().expand_as(logits), batch, **options)
    assert_close(contrastive_losses(logits, batch, single_label=True, **options), expected)
