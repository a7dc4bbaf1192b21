"""Visual features of boxes and of pairs, which all frame models share."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from horl_hpc.models.boxes import unions
from horl_hpc.models.detector.faster_rcnn import FasterRCNN
from horl_hpc.models.detector.pyramid import Pyramid
from horl_hpc.structures.batches import FrameBatch, Images

Sight = tuple[Pyramid, Tensor]  # features, and (B, 4) factors from source pixels to theirs


class RegionFeatures(nn.Module):
    """Starts as a copy of the detector's backbone and box head, and then trains apart from them."""

    def __init__(self, detector: FasterRCNN) -> None:
        super().__init__()
        self.backbone = deepcopy(detector.backbone)
        self.object_head = deepcopy(detector.roi_heads.box_head)
        self.union_head = deepcopy(detector.roi_heads.box_head)
        self.resize, self.width = detector.resize, self.object_head.fc7.out_features

    def look(self, images: Images) -> Sight:
        return self.backbone(images), images.box_scales

    def of_boxes_and_unions(self, batch: FrameBatch, sight: Sight) -> tuple[Tensor, Tensor]:
        """(N, width) and (P, width)"""
        pyramid, scales = sight
        boxes = batch.boxes * scales[batch.box_frames]
        regions = torch.cat([boxes, unions(*boxes[batch.pairs].unbind(dim=1))])
        pooled = pyramid.pool(regions, torch.cat([batch.box_frames, batch.box_frames[batch.pairs[:, 0]]]))
        of_boxes, of_unions = pooled.split([len(boxes), len(batch.pairs)])
        return self.object_head(of_boxes), self.union_head(of_unions)
