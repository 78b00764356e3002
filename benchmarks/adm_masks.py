"""ADM masks for a batch of 300-pixel images, from a ResNet-34 locator with all 13 findings on.

Baseline: MONAI's `GradCAM` for each finding, each map scaled to a peak of 1, summed, thresholded and dilated.
Ours: `ADMMask.masks`. Both run in float32, and the masks must be the same.
"""

from pathlib import Path

import torch
from monai.visualize import GradCAM
from torch import Tensor
from torch.nn import functional

from benchmarks.paper_reporter import SIDE, timed
from monai_climat.networks import FindingClassifier
from monai_climat.networks.encoders.factory import make_encoder
from monai_climat.transforms import ADMMask

IMAGES = {"small": 2, "large": 8}
FINDINGS, THETA = 13, 0.4


def prepare(folder: Path, size: str, device: str) -> None:
    noise = torch.randn(IMAGES[size], 1, 6, 6, generator=torch.Generator().manual_seed(0))
    torch.save(functional.interpolate((noise**3).relu(), SIDE, mode="bilinear"), folder / "images.pt")


def _case(folder: Path, device: str) -> tuple[FindingClassifier, Tensor]:
    torch.manual_seed(0)
    locator = FindingClassifier(make_encoder("resnet34", pretrained=False), FINDINGS)
    return locator.eval().to(device), torch.load(folder / "images.pt").to(device)


def _gradcam_masks(locator: FindingClassifier, images: Tensor, findings: int = FINDINGS) -> Tensor:
    cam = GradCAM(locator, "encoder.model.layer4")
    maps = torch.cat([cam.compute_map(images, class_idx=finding).detach() for finding in range(findings)], 1)
    heat = (maps / maps.amax((2, 3), keepdim=True)).nan_to_num().sum(1, keepdim=True)
    inside = functional.interpolate(heat, SIDE, mode="bilinear") > THETA
    return functional.max_pool2d(inside.float(), 5, 1, 2).bool()


def baseline(folder: Path, size: str, device: str) -> float:
    locator, images = _case(folder, device)
    _gradcam_masks(locator, images, 1)
    masks = []
    seconds = timed(lambda: masks.append(_gradcam_masks(locator, images)), device)
    differing = (masks[0] != _transform(_case(folder, device)[0]).masks(images)).float().mean()
    if differing > 1e-4:
        raise RuntimeError(f"The masks differ in {differing:.2%} of the pixels.")
    return seconds


def _transform(locator: FindingClassifier) -> ADMMask:
    return ADMMask(locator, target_layer="encoder", fc_layer="head", thresholds=0, theta=THETA)


def ours(folder: Path, size: str, device: str) -> float:
    locator, images = _case(folder, device)
    transform = _transform(locator)
    transform.masks(images)
    return timed(lambda: transform.masks(images), device)
