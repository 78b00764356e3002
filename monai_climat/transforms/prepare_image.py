"""The usual preprocessing in one call."""

from collections.abc import Sequence

import torch
from monai.transforms import Compose, Transform

from monai_climat import transforms
from monai_climat.data.images.cache import compact
from monai_climat.errors import UserError, causes
from monai_climat.transforms.warp import Data, side_of


class PrepareImage(Transform):
    """Preprocess a case, ``{"image": path, "side": "L" | "R" | ""}``, into the compact array that a run caches.

    A 2D image becomes uint8 [channels, size, size], and a volume float16 [1, size, size, size] in 0..1. `steps` is the
    `Compose` of dictionary transforms that does the work, and `compose_config` is its config, for use in a bundle.

    Args:
        size: the side of the result.
        spatial_dims: 2 or 3. The other kind of image is refused.
        colour: give three channels, keeping a photograph's colours (2D).
        spacing: the voxel's side in mm (3D).
        mirror_right: mirror the cases whose side is "R", so that both sides look alike (2D).
        knee: cut the knee of the case's side out of a whole film. A knee that is already cut stays as it is (2D).
        knee_span: the cut's side in tibial widths, to match knees that were cut by another rule. None is 140 mm.
        percentiles: clip to these, such as (5, 99), and stretch to the full range. A knee cut from a film always is.

    Example:
        >>> [type(step).__name__ for step in PrepareImage(256, knee=True, mirror_right=True).steps.transforms]
        ['LoadRadiographd', 'CutKneed', 'FitToSquared', 'MirrorRightd']
    """

    def __init__(
        self,
        size: int,
        *,
        spatial_dims: int = 2,
        colour: bool = False,
        spacing: float = 1.5,
        mirror_right: bool = False,
        knee: bool = False,
        knee_span: float | None = None,
        percentiles: Sequence[float] | None = None,
    ) -> None:
        if spatial_dims not in (2, 3):
            raise UserError(f"An image's spatial_dims is {spatial_dims}. Give 2 or 3.")
        steps: dict[str, dict[str, object]] = {}
        if spatial_dims == 3:
            steps["LoadVolumed"] = {"spacing": spacing, "size": size}
        else:
            steps["LoadRadiographd"] = {"colour": colour}
            if knee:
                steps["CutKneed"] = {"size": size, "span": knee_span}
            steps["FitToSquared"] = {"size": size}
            if percentiles is not None:
                steps["StretchPercentilesd"] = {"percentiles": list(percentiles), "skip_cut_knees": knee}
            if mirror_right:
                steps["MirrorRightd"] = {}
        self.steps = Compose([getattr(transforms, name)("image", **options) for name, options in steps.items()])
        self.compose_config = {
            "_target_": "Compose",
            "transforms": [{"_target_": name, "keys": "image", **options} for name, options in steps.items()],
        }

    def __call__(self, case: Data) -> torch.Tensor:
        side_of(case, "side")
        try:
            image = self.steps(case)["image"]
        except RuntimeError as error:  # Compose wraps every error
            for cause in causes(error):
                if isinstance(cause, UserError):
                    raise cause from None
            raise
        return torch.from_numpy(compact(image.numpy()))
