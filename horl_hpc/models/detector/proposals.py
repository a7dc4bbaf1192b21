"""The region proposal network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection.rpn import RPNHead

from horl_hpc.models.boxes import apply_deltas, clip, deltas_between, has_sides, pairwise_iou, pick
from horl_hpc.models.detector.pyramid import Pyramid
from horl_hpc.models.detector.selection import balanced_sample, best, suppress

ASPECT_RATIOS = (0.5, 1.0, 2.0)
POSITIVE_IOU, NEGATIVE_IOU = 0.7, 0.3
NMS_IOU = 0.7


class ProposalNetwork(nn.Module):
    anchor_shapes: Tensor

    def __init__(self, *, channels: int, smallest_anchor: int, anchors_per_image: int) -> None:
        super().__init__()
        self.head = RPNHead(channels, len(ASPECT_RATIOS))
        self.anchors_per_image = anchors_per_image
        heights = torch.tensor(ASPECT_RATIOS).sqrt()
        unit = torch.stack([-1 / heights, -heights, 1 / heights, heights], dim=1) / 2
        sides = smallest_anchor * 2 ** torch.arange(5)
        self.register_buffer("anchor_shapes", (sides[:, None, None] * unit).round(), persistent=False)

    def anchors(self, pyramid: Pyramid, canvas: tuple[int, int]) -> list[Tensor]:
        """For each level (H x W x 3, 4), ordered by y, x and shape."""
        anchors = []
        for level, shapes in zip(pyramid.levels, self.anchor_shapes, strict=True):
            ys, xs = (
                torch.arange(cells, device=level.device) * (pixels // cells)
                for cells, pixels in zip(level.shape[2:], canvas, strict=True)
            )
            y, x = torch.meshgrid(ys, xs, indexing="ij")
            anchors.append((torch.stack([x, y, x, y], dim=-1)[:, :, None] + shapes).view(-1, 4))
        return anchors

    @torch.no_grad()
    def propose(self, pyramid: Pyramid, anchors: list[Tensor], sizes: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """(B, count, 4) boxes within each frame's size, best first, and (B, count) which of them are real."""
        width = min(count, len(anchors[0]))
        level_boxes, level_scores = [], []
        for logits, deltas, level_anchors in zip(*self.head(pyramid.levels), anchors, strict=True):
            logits = logits.permute(0, 2, 3, 1).flatten(1).float()
            scores, top = logits.topk(min(count, len(level_anchors)))
            deltas = pick(deltas.permute(0, 2, 3, 1).reshape(len(sizes), -1, 4), top).float()
            padding = width - top.shape[1]
            level_boxes.append(F.pad(clip(apply_deltas(level_anchors[top], deltas), sizes), (0, 0, 0, padding)))
            level_scores.append(F.pad(scores, (0, padding)))
        boxes, scores = torch.cat(level_boxes, dim=1), torch.cat(level_scores, dim=1)
        by_level = boxes.view(-1, width, 4)
        kept = suppress(by_level, has_sides(by_level, 1e-3), NMS_IOU)
        chosen, real = best(scores, kept.view_as(scores), count)
        return pick(boxes, chosen), real

    def losses(self, pyramid: Pyramid, anchors: list[Tensor], true_boxes: Tensor) -> dict[str, Tensor]:
        """`true_boxes` is (B, G, 4), padded with boxes of no area."""
        all_anchors = torch.cat(anchors)
        ious = pairwise_iou(true_boxes, all_anchors)
        nearest_iou = ious.amax(dim=1)
        best_for_a_box = (ious == ious.amax(dim=2, keepdim=True).clamp(min=1e-9)).any(dim=1)
        positive = (nearest_iou >= POSITIVE_IOU) | best_for_a_box
        negative = (nearest_iou < NEGATIVE_IOU) & ~positive
        drawn, real = balanced_sample(positive, negative, self.anchors_per_image, 0.5)
        positive, drawn_anchors = positive.gather(1, drawn) & real, all_anchors[drawn]
        nearest = pairwise_iou(drawn_anchors, true_boxes).argmax(dim=2)
        targets = deltas_between(drawn_anchors, pick(true_boxes, nearest))

        logits, deltas = self._head_at(pyramid, drawn)
        objectness = F.binary_cross_entropy_with_logits(logits, positive.float(), reduction="none")
        regression = F.smooth_l1_loss(deltas, targets, beta=1 / 9, reduction="none").sum(dim=2)
        count = real.sum(dim=1).clamp(min=1)
        return {
            "objectness": (objectness * real).sum(dim=1) / count,
            "rpn_box_reg": (regression * positive).sum(dim=1) / count,
        }

    def _head_at(self, pyramid: Pyramid, drawn: Tensor) -> tuple[Tensor, Tensor]:
        """The head's outputs at (B, K) anchors. Only these have a gradient, so the dense pass needs none."""
        shape_count = len(ASPECT_RATIOS)
        conv, scorer, regressor = self.head.conv[0][0], self.head.cls_logits, self.head.bbox_pred
        patches = pyramid.patches(drawn // shape_count).flatten(2)
        hidden = F.linear(patches, conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias).relu()
        logits = F.linear(hidden, scorer.weight.flatten(1), scorer.bias)
        deltas = F.linear(hidden, regressor.weight.flatten(1), regressor.bias).unflatten(2, (shape_count, 4))
        shapes = (drawn % shape_count)[..., None]
        deltas = deltas.gather(2, shapes[..., None].expand(-1, -1, 1, 4))
        return logits.gather(2, shapes).squeeze(2).float(), deltas.squeeze(2).float()
