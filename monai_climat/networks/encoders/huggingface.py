"""Image encoders from the Hugging Face hub, through the transformers package."""

import inspect
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from monai_climat.errors import UserError
from monai_climat.networks.ekagen.bert import import_transformers
from monai_climat.networks.encoders.timm_encoder import join_blocks, per_channel

OTHER_PREFIXES = ("monai/", "timm/")
UNUSED_CONFIG = ("_name_or_path", "id2label", "label2id", "transformers_version", "dtype", "torch_dtype")


def is_hugging_face_name(name: str) -> bool:
    """Whether this is a hub id such as "facebook/dinov2-small", or the folder of a downloaded model."""
    return ("/" in name and not name.startswith(OTHER_PREFIXES)) or Path(name, "config.json").is_file()


def read_preprocessor(name: str) -> dict[str, Any]:
    """The content of a model's preprocessor_config.json."""
    transformers = import_transformers(f"The encoder '{name}'")
    try:
        return transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    except (OSError, ValueError) as error:
        raise UserError(
            f"'{name}' could not be read as a Hugging Face image model ({str(error).splitlines()[0]}). Check the name, "
            "or download the model on a machine with a network and give its folder."
        ) from error


def hugging_face_image_size(name: str) -> int:
    """The side of the images that a model's own preprocessing gives it."""
    preprocessor = read_preprocessor(name)
    size = preprocessor.get("crop_size") if preprocessor.get("do_center_crop") else preprocessor.get("size")
    return max(size.values()) if isinstance(size, dict) else size or 224


class HuggingFaceEncoder(nn.Module):
    """A vision transformer or CNN of transformers, with the input normalisation that its weights expect.

    Of a model of images and text, such as CLIP, the image half is used.

    Args:
        name: the hub id or folder.
        pretrained: whether to load its weights.
        blocks: as in `make_encoder`.
        architecture: the attribute of this name of an earlier instance. With it, and without `pretrained`, nothing is
            downloaded, and the normalisation is expected from a state dict.
    """

    def __init__(
        self,
        name: str,
        *,
        pretrained: bool,
        blocks: Sequence[int] | None = None,
        architecture: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__()
        transformers = import_transformers(f"The encoder '{name}'")
        is_offline = architecture is not None and not pretrained
        preprocessor = {} if is_offline else read_preprocessor(name)
        if pretrained:
            model = transformers.AutoModel.from_pretrained(name).float()
        elif architecture is not None:
            model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**architecture))
        else:
            model = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(name)).float()
        self.architecture = {key: value for key, value in model.config.to_dict().items() if key not in UNUSED_CONFIG}
        self.model = getattr(model, "vision_model", model)
        config = getattr(model.config, "vision_config", model.config)
        self.patch_size = getattr(config, "patch_size", None)
        self.blocks = blocks
        if blocks and (hasattr(config, "depths") or not 0 < min(blocks) <= max(blocks) <= config.num_hidden_layers):
            raise UserError(f"blocks is {list(blocks)}, but '{name}' is not a plain vision transformer that has them.")
        width = config.hidden_sizes[-1] if hasattr(config, "hidden_sizes") else config.hidden_size
        self.out_channels = width * len(blocks) if blocks else width
        self.options = {"output_hidden_states": bool(blocks)}
        if "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters:
            self.options["interpolate_pos_encoding"] = True
        channels = getattr(config, "num_channels", 3)
        self.register_buffer("mean", per_channel(preprocessor.get("image_mean", [0.0]), channels))
        self.register_buffer("std", per_channel(preprocessor.get("image_std", [1.0]), channels))

    def forward(self, image: Tensor) -> Tensor:
        outputs = self.model(pixel_values=(image - self.mean) / self.std, **self.options)  # grey fills every colour
        if self.blocks:
            return join_blocks([self._as_grid(outputs.hidden_states[block], image) for block in self.blocks])
        return self._as_grid(outputs.last_hidden_state, image)

    def _as_grid(self, hidden: Tensor, image: Tensor) -> Tensor:
        """Tokens [batch, class tokens + patches, channels] as a grid. A model such as Swin has merged its patches."""
        if hidden.ndim == 4:
            return hidden
        rows, columns = (side // self.patch_size for side in image.shape[2:])
        while rows * columns > hidden.shape[1]:
            rows = math.ceil(rows / 2)
            columns = math.ceil(columns / 2)
        return hidden[:, -rows * columns :].mT.unflatten(2, (rows, columns))
