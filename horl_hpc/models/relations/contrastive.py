"""The graphical contrastive losses of Zhang et al. (CVPR 2019).

For each box, as subject and again as object, the least convincing of its related pairs should beat the
most convincing of its unrelated ones by a margin. A pair's affinity is its highest predicate probability or,
under softmax, one minus that of the background.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from horl_hpc.models.segments import segment_max, segment_sum
from horl_hpc.structures.batches import FrameBatch

TERMS = ("contrastive", "contrastive_by_class", "contrastive_by_predicate")
ABSENT = -2.0  # below any affinity, and any negated one


def contrastive_losses(
    logits: Tensor,
    batch: FrameBatch,
    *,
    classes: int,
    margin: float,
    weights: tuple[float, ...],
    single_label: bool = False,
) -> dict[str, Tensor]:
    """The terms whose weight is not 0, weighted, for each frame."""
    top_logits, top_predicates = logits.max(dim=1)
    affinity = (logits.logsumexp(dim=1) if single_label else top_logits).sigmoid()[:, None]
    related = batch.targets.any(dim=1, keepdim=True)
    predicted = _one_hot(top_predicates, logits.shape[1])
    losses: dict[str, Tensor] = {}
    for boxes, others in (batch.pairs.unbind(dim=1), batch.pairs.flip(1).unbind(dim=1)):
        other_class = _one_hot(batch.labels[others], classes)
        contrasts = (  # which groups a pair is a positive of, and which a negative
            (related, ~related),
            (other_class & related, other_class & ~related),
            (batch.targets, predicted & ~related),
        )
        for name, weight, (positive, negative) in zip(TERMS, weights, contrasts, strict=True):
            if weight:
                loss = weight * _margin_loss(affinity, positive, negative, boxes, batch, margin)
                losses[name] = losses.get(name, 0) + loss
    return losses


def _margin_loss(
    affinity: Tensor, positive: Tensor, negative: Tensor, boxes: Tensor, batch: FrameBatch, margin: float
) -> Tensor:
    count = len(batch.boxes)
    negated_worst = segment_max(torch.where(positive, -affinity, ABSENT), boxes, count, ABSENT)
    best_rival = segment_max(torch.where(negative, affinity, ABSENT), boxes, count, ABSENT)
    has_both = (negated_worst > ABSENT) & (best_rival > ABSENT)
    hinges = F.relu(margin + negated_worst + best_rival) * has_both
    totals, groups = (segment_sum(x.sum(dim=1), batch.box_frames, len(batch)) for x in (hinges, has_both))
    return totals / groups.clamp(min=1)


def _one_hot(indexes: Tensor, count: int) -> Tensor:
    return indexes[:, None] == torch.arange(count, device=indexes.device)
