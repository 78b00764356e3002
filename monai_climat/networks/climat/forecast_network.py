"""What CLIMAT and the paper's baselines share: the encoders before them and the calibration after them."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from monai_climat.networks.climat.transition_model import TransitionPrior
from monai_climat.networks.climat.variables import VariableScaler, VariableTokens
from monai_climat.networks.encoders.factory import make_encoder

ABSENT = -1e4  # the logit of a class that a target does not have
NARROW = 256  # token width


def both_modes(grades: Tensor) -> Tensor:
    """Each row twice: first all with today's grades hidden, then all with them shown."""
    return torch.cat([torch.full_like(grades, -1), grades])


def both_modes_labels(grades: Tensor, labels: Tensor) -> Tensor:
    """The labels for `both_modes`. A row that is shown today's grade is not asked for it."""
    asked = (grades >= 0).any(dim=1)[:, None, None] & (torch.arange(labels.shape[2], device=labels.device) > 0)
    return torch.cat([labels, torch.where(asked, labels, -1)])


class ForecastNetwork(nn.Module):
    """Encodes one visit into tokens; a subclass's `forecast` turns them into logits.

    Args:
        num_classes: the number of grades, or one number for each target.
        num_horizons: the number of future horizons T. Output 0 is today.
        variables: a number of numeric columns, or for each variable `{"size": n}` or `{"categories": n}`, with
            `"imaging": True` for an imaging measurement and `"history": True` for one that is hidden with the grades.
        use_grades: also take today's grades, which any row may hide.
        backbone: an encoder's name (see `make_encoder`), a module with `out_channels`, or None for no image.
        backbone_options: further arguments for a timm backbone, such as `drop_path_rate`.
        frozen: keep the backbone's weights and statistics as they are.
        image_size: the side of the image.
        image_rows: its height, if that is less. `ForecastInferer` cuts this band from the middle of a square image.
        image_width: the width Cx of imaging tokens; by default the backbone's own.
        context_width: the width Cm of variable tokens.
        bins: classes for each number, as the paper has for knees; 0 gives z-scores.
        prior: start from a transition table shifted along the grade order, and learn a correction. Needs `fit`.
        readout: add a linear map of the backbone's mean features to the logits. A backbone that trains learns much
            sooner through it than through the transformers alone.
    """

    def __init__(
        self,
        num_classes: int | Sequence[int],
        num_horizons: int = 0,
        *,
        variables: int | Sequence[Mapping[str, Any]] = 0,
        use_grades: bool = False,
        backbone: Any = "resnet18",
        pretrained: bool = True,
        backbone_weights: str | Path | None = None,
        backbone_options: Mapping[str, Any] | None = None,
        frozen: bool = False,
        spatial_dims: int = 2,
        in_channels: int = 1,
        image_size: int = 256,
        image_rows: int | None = None,
        image_width: int | None = None,
        context_width: int = 128,
        bins: int = 0,
        log_skewed: bool = False,
        prior: bool = False,
        readout: bool = False,
    ) -> None:
        super().__init__()
        self.single_target = isinstance(num_classes, int)
        self.num_classes = [num_classes] if isinstance(num_classes, int) else list(num_classes)
        self.num_outputs, self.use_grades, self.frozen = num_horizons + 1, use_grades, frozen
        self.output_shape = (len(self.num_classes), self.num_outputs, max(self.num_classes))
        self.image_shape = (in_channels, image_rows or image_size, *[image_size] * (spatial_dims - 1))

        if isinstance(backbone, str):
            backbone = make_encoder(
                backbone,
                spatial_dims=spatial_dims,
                in_channels=in_channels,
                pretrained=pretrained,
                weights=backbone_weights,
                image_size=self.image_shape[1:],
                **backbone_options or {},
            )
        self.encoder = backbone
        self.grid: tuple[int, ...] = (0,)
        self.image_width = image_width or (context_width if backbone is None else backbone.out_channels)
        self.context_width = context_width
        if backbone is not None:
            with torch.no_grad():
                self.grid = tuple(backbone.eval()(torch.zeros(1, *self.image_shape)).shape[2:])
            if frozen:
                backbone.requires_grad_(False)
            same = self.image_width == backbone.out_channels
            self.projection = nn.Identity() if same else nn.Linear(backbone.out_channels, self.image_width)
            self.no_image = nn.Parameter(torch.zeros(1, 1, self.image_width))

        self.readout: Any = None
        if readout and backbone is not None:  # with today's grade hidden, and with it known
            self.readout = nn.Linear(backbone.out_channels, 2 * torch.Size(self.output_shape).numel(), bias=False)
            nn.init.zeros_(self.readout.weight)

        specs = [{"size": 1}] * variables if isinstance(variables, int) else list(variables)
        history = [bool(spec.get("history")) for spec in specs for _ in range(spec.get("size", 1))]
        self.register_buffer("history", torch.tensor(history, dtype=torch.bool), persistent=False)
        self.num_columns = len(history)
        specs += [{"categories": count} for count in self.num_classes if use_grades]
        self.scaler = VariableScaler(specs, bins=bins, log_skewed=log_skewed)
        self.measured = torch.tensor([bool(spec.get("imaging")) for spec in specs], dtype=torch.bool)
        self.measurement_tokens = VariableTokens(self.scaler.membership[self.measured], self.image_width)
        self.context_tokens = VariableTokens(self.scaler.membership[~self.measured], context_width)
        self.num_patches = torch.Size(self.grid).numel()
        self.num_imaging = self.num_patches + int(self.measured.sum())
        self.num_context = int((~self.measured).sum())

        self.prior = TransitionPrior(self.num_classes, self.num_outputs, self.scaler.width) if prior else None
        absent = torch.arange(self.output_shape[2]) >= torch.tensor(self.num_classes)[:, None]
        self.register_buffer("absent", absent[:, None], persistent=False)
        self.register_buffer("tau", torch.ones(self.output_shape[:2]))
        # The first axis of both is: grade hidden, grade known. `trust` is the share of the correction that is kept.
        self.register_buffer("temperature", torch.ones(2, *self.output_shape[:2]))
        self.register_buffer("trust", torch.ones(2, *self.output_shape[:2]))
        self.train()

    def forecast(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits `B x targets x (T+1) x classes`, and any second opinion on today, `B x targets x classes`.

        `imaging` is `B x num_imaging x image_width`, patches first; `context` is `B x num_context x context_width`.
        Either may have no tokens.
        """
        raise NotImplementedError

    def attention(self, imaging: Tensor, context: Tensor) -> tuple[Tensor, Tensor] | None:
        """Attention `B x (T+1) x num_imaging` and `B x num_context`, for a network that has them."""
        return None

    def train(self, mode: bool = True) -> "ForecastNetwork":
        super().train(mode)
        if self.frozen and self.encoder is not None:
            self.encoder.eval()
        return self

    def columns(self, variables: Tensor, grades: Tensor) -> Tensor:
        """The scaler's input: the variables, then today's grades if the network takes them."""
        if not self.use_grades:
            return variables
        variables = torch.where(self.history & (grades < 0).all(dim=1, keepdim=True), torch.nan, variables.float())
        return torch.cat([variables, torch.where(grades < 0, torch.nan, grades.float())], dim=1)

    def fit(self, variables: Tensor, grades: Tensor, labels: Tensor, people: Tensor | None = None) -> None:
        """Before training, fit the variables' scaling and the prior to the training rows.

        `labels` is `N x targets x (T+1)` and `people` numbers each row's person. Without this, numbers are taken as
        they come.
        """
        people = torch.arange(len(labels)) if people is None else people
        labels = labels.reshape(-1, *self.output_shape[:2])
        grades = grades.reshape(labels.shape[:2]) if self.use_grades else torch.full(labels.shape[:2], -1)
        if self.use_grades:
            variables, people = variables.repeat(2, 1), people.repeat(2)
            grades, labels = both_modes(grades), both_modes_labels(grades, labels)
        columns = self.columns(variables, grades)
        self.scaler.fit(columns)
        if self.prior is not None:
            self.prior.fit(self.scaler(columns), grades, labels, people)

    def resume(self, labelled: Tensor | bool = True) -> None:
        """Before fine-tuning, undo the calibration, and switch on a correction that could otherwise never learn.

        `labelled` says which of the `targets x (T+1)` outputs the new data can teach.
        """
        self.temperature.fill_(1)
        self.trust[(self.trust == 0) & labelled] = 1

    def encode(self, image: Tensor | None) -> Tensor | None:
        if image is None or self.encoder is None:
            return None
        if tuple(image.shape[1:]) != self.image_shape:
            raise ValueError(f"The network takes images of shape {self.image_shape}, not {tuple(image.shape[1:])}.")
        return self.encoder(image.as_tensor() if hasattr(image, "as_tensor") else image)

    def tokens(self, features: Tensor | None, design: Tensor, image_index: Tensor | None) -> tuple[Tensor, Tensor]:
        imaging = self.measurement_tokens(design)
        if self.encoder is not None:
            patches = self.no_image.expand(design.shape[0], self.num_patches, -1)
            if features is not None:
                seen = self.projection(features.flatten(2).transpose(1, 2))
                if image_index is not None:
                    has_image = (image_index >= 0)[:, None, None]
                    seen = torch.where(
                        has_image, seen.index_select(0, image_index.clamp(min=0)), patches.to(seen.dtype)
                    )
                patches = seen
            imaging = torch.cat([patches, imaging.to(patches.dtype)], dim=1)
        return imaging, self.context_tokens(design)

    def logits(
        self, features: Tensor | None, design: Tensor, grades: Tensor, image_index: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Uncalibrated logits and the second opinion on today, which is the first where there is no imaging."""
        logits, diagnosis = self.forecast(*self.tokens(features, design, image_index))
        logits, usual, known = logits.float(), 0, (grades >= 0).any(dim=1)
        if self.readout is not None and features is not None:
            hidden, shown = self._read_out(features, image_index).unbind(1)
            logits = logits + torch.where(known[:, None, None, None], shown, hidden)
            diagnosis = None if diagnosis is None else diagnosis + hidden[:, :, 0]
        if self.prior is not None:
            trust = self.trust[known.long()][..., None]
            logits, usual = self.prior(design, grades) + trust * logits, self.prior.table[:, 0, 0]
        only_patches = self.num_imaging == self.num_patches
        if diagnosis is None or (only_patches and features is None):
            diagnosis = logits[:, :, 0]
        elif only_patches and image_index is not None:
            diagnosis = torch.where((image_index >= 0)[:, None, None], usual + diagnosis.float(), logits[:, :, 0])
        else:
            diagnosis = usual + diagnosis.float()
        return logits.masked_fill(self.absent, ABSENT), diagnosis.masked_fill(self.absent[:, 0], ABSENT)

    def _read_out(self, features: Tensor, image_index: Tensor | None) -> Tensor:
        """`B x modes x targets x (T+1) x classes`; zeros for a row without an image."""
        with torch.autocast(features.device.type, enabled=False):
            read = self.readout(features.flatten(2).float().mean(2))
        if image_index is not None:
            read = read.index_select(0, image_index.clamp(min=0)) * (image_index >= 0)[:, None]
        return read.unflatten(1, (2, *self.output_shape))

    def calibrate(self, logits: Tensor, grades: Tensor) -> Tensor:
        known = (grades >= 0).any(dim=1).long()
        return (logits * (self.tau / self.temperature[known])[..., None]).masked_fill(self.absent, ABSENT)

    def forward(
        self,
        image: Tensor | None = None,
        variables: Tensor | None = None,
        grades: Tensor | None = None,
        image_index: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Forecast from one visit a row.

        Args:
            image: `M x channels x size...` in 0..1.
            variables: `B x columns` of raw values; NaN is missing.
            grades: `B x targets` of today's class indices; -1 is hidden.
            image_index: `B` positions in `image`, -1 for a row without one. By default row i has image i.
            features: the encoder's output, in place of `image`.

        Returns:
            In evaluation mode, calibrated logits `B x targets x (T+1) x classes`. In training mode, the raw logits and
            the radiologist's `B x targets x classes`, as `CLUBLoss` takes them. An integer `num_classes` drops the
            targets axis.
        """
        given = [tensor for tensor in (variables, grades, image_index, image, features) if tensor is not None]
        if not given:
            raise ValueError("Give the network an image, variables or grades.")
        rows, device = given[0].shape[0], given[0].device
        if variables is None:
            variables = torch.full((rows, self.num_columns), torch.nan, device=device)
        if grades is None or not self.use_grades:
            grades = torch.full((rows, len(self.num_classes)), -1, device=device)
        grades = grades.reshape(rows, len(self.num_classes)).long()
        design = self.scaler(self.columns(variables, grades))
        features = self.encode(image) if features is None else features
        # In bfloat16 a product's rounding depends on the batch. Where float32 costs next to nothing, predict in that.
        exact = not self.training and self.image_width <= NARROW and torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, enabled=False) if exact else nullcontext():
            features = features.float() if exact and features is not None else features
            logits, diagnosis = self.logits(features, design, grades, image_index)
        if not self.training:
            logits = self.calibrate(logits, grades)
        if self.single_target:
            logits, diagnosis = logits[:, 0], diagnosis[:, 0]
        return (logits, diagnosis) if self.training else logits
