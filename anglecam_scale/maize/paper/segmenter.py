"""Mask R-CNN with one class: the region where a leaf meets the stem."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.transforms.v2.functional import resize

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.maize.paper.resnet import ResNetName, resnet, scaled

Mask = NDArray[np.bool_]
COLLAR = 1  # class 0 is the background
MIN_SCORE = 0.5
_ANCHOR_SHARES = (0.04, 0.08, 0.16, 0.32, 0.64)  # of the short side: 32 to 512 px at 800


@dataclass(frozen=True)
class SegmenterSize:
    backbone: ResNetName = "resnet50"
    width: int = 256  # of the feature pyramid
    short_side_px: int = 800
    proposals: int = 1000
    regions_a_step: int = 512  # in training
    instances: int = 20


class Segmenter(MaskRCNN):
    def __init__(self, size: SegmenterSize) -> None:
        body, channels = resnet(size.backbone)
        stages = {f"layer{level + 1}": str(level) for level in range(4)}
        anchors_px = tuple((share * size.short_side_px,) for share in _ANCHOR_SHARES)
        super().__init__(
            BackboneWithFPN(body, stages, channels, size.width),
            num_classes=2,
            min_size=size.short_side_px,
            max_size=2 * size.short_side_px,
            rpn_anchor_generator=AnchorGenerator(anchors_px, ((0.5, 1, 2),) * len(anchors_px)),
            rpn_post_nms_top_n_train=2 * size.proposals,
            rpn_post_nms_top_n_test=size.proposals,
            box_batch_size_per_image=size.regions_a_step,
            box_score_thresh=MIN_SCORE,
            box_detections_per_img=size.instances,
        )
        self.size = size

    @torch.inference_mode()
    def largest_instance(self, photo: Pixels) -> tuple[Mask, float] | None:
        """Its mask at the photo's size, and its score."""
        # Scaled here, or torchvision would draw every instance's mask at the photo's size.
        small = scaled(photo, self.size.short_side_px).to(next(self.parameters()).device)
        (found,) = self([small])
        areas = (found["masks"] > 0.5).flatten(1).sum(dim=1)
        if not areas.any():
            return None
        largest = areas.argmax()
        mask = resize(found["masks"][largest], list(photo.shape[:2]))[0] > 0.5
        return mask.cpu().numpy(), float(found["scores"][largest])
