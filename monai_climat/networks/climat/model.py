"""A forecasting network with the parts that the bundles put around it."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from monai_climat.networks.climat.forecast_network import ForecastNetwork, missing_values
from monai_climat.networks.climat.grade_known import doubled_grades, doubled_labels, is_known
from monai_climat.networks.climat.readout import LinearReadout
from monai_climat.networks.climat.torchscript import TracedForecast, refuse_partial_trace
from monai_climat.networks.climat.transition_model import TransitionModel

WIDEST_IN_FLOAT32 = 256  # token width


class LogitCalibration(nn.Module):
    """What is fitted on validation data after training. Each buffer is `grade_known x targets x (T+1)`.

    Attributes:
        residual_scale: the share of the network's correction to the transition model that is kept.
        temperature: divides the logits.
    """

    def __init__(self, targets: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("residual_scale", torch.ones(2, targets, outputs))
        self.register_buffer("temperature", torch.ones(2, targets, outputs))

    def reset(self, labelled: Tensor | bool = True) -> None:
        """Before fine-tuning, undo the temperature, and switch on a correction that could otherwise never learn.

        Args:
            labelled: which of the `targets x (T+1)` outputs the new data can teach.
        """
        self.temperature.fill_(1)
        self.residual_scale[(self.residual_scale == 0) & labelled] = 1


class ForecastModel(nn.Module):
    """Adds a transition model, a linear readout, today's grades and calibration to a forecasting network.

    `logits = (transition model + residual_scale * (network + readout)) * tau / temperature`

    Args:
        network: `CLIMAT` or one of the paper's baselines. With `use_grades`, its last variables must be one category
            for each target, which this model fills with today's grades.
        use_grades: also take today's grades, which any row may hide.
        history_columns: how many of the last columns of `variables` describe earlier visits. They are hidden with the
            grades.
        transition_model: start from a `TransitionModel`, to which the network learns a correction. It needs `fit`.
        readout: add a `LinearReadout` of the backbone's features.

    Example:
        >>> from monai_climat.networks import CLIMAT
        >>> network = CLIMAT([3], 2, variables=[{"size": 1}, {"categories": 3}], backbone=None)
        >>> model = ForecastModel(network, use_grades=True)
        >>> model(variables=torch.tensor([[61.0]]), grades=torch.tensor([[2]])).shape
        torch.Size([1, 1, 3, 3])
    """

    def __init__(
        self,
        network: ForecastNetwork,
        *,
        use_grades: bool = False,
        history_columns: int = 0,
        transition_model: bool = False,
        readout: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(network, ForecastNetwork):
            raise TypeError(f"the network is a {type(network).__name__}, not a subclass of ForecastNetwork")
        tokeniser = network.tokeniser
        targets, outputs, _ = network.output_shape
        self.network = network
        self.use_grades = use_grades
        self.image_shape = network.image_shape
        self.num_columns = tokeniser.scaler.num_columns - (targets if use_grades else 0)
        is_history = torch.arange(self.num_columns) >= self.num_columns - history_columns
        self.register_buffer("is_history", is_history, persistent=False)
        self.calibration = LogitCalibration(targets, outputs)
        self.transition_model: TransitionModel | None = None
        self.readout: LinearReadout | None = None
        if transition_model:
            self.transition_model = TransitionModel(network.num_classes, outputs, tokeniser.scaler.width)
        if readout and tokeniser.encoder is not None:
            self.readout = LinearReadout(tokeniser.feature_channels, network.output_shape)

    def fit(self, variables: Tensor, grades: Tensor, labels: Tensor, people: Tensor) -> None:
        """Before training, fit the variables' scaling and the transition model to the training rows.

        Args:
            variables: `N x num_columns`.
            grades: `N x targets`, with -1 where missing.
            labels: `N x targets x (T+1)`, with -1 where missing.
            people: the number of each row's person.
        """
        if self.use_grades:
            variables = variables.repeat(2, 1)
            people = people.repeat(2)
            labels = doubled_labels(grades, labels)
            grades = doubled_grades(grades)
        else:
            grades = torch.full_like(grades, -1)
        self.network.tokeniser.scaler.fit(self._columns(variables, grades))
        if self.transition_model is not None:
            self.transition_model.fit(self.design(variables, grades), grades, labels, people)

    def todays_frequencies(self) -> Tensor:
        """The share `targets x classes` of each grade in training. Without a transition model all are equal."""
        logits = torch.zeros_like(self.network.absent[:, 0], dtype=torch.float)
        if self.transition_model is not None:
            logits = self.transition_model.todays_frequencies
        return logits.masked_fill(self.network.absent[:, 0], -torch.inf).softmax(-1)

    def adjust_today(self, scale: float, bias: Tensor) -> None:
        """Turn the first target's logits z for today into `scale * z + bias`. The transition model takes the bias."""
        if self.transition_model is None:
            raise ValueError("Only a model with a transition model can take a bias.")
        temperature = self.calibration.temperature[0, 0, 0]
        temperature /= scale
        self.transition_model.table[0, 0, 0, : len(bias)] += bias.to(temperature) * temperature / self.network.tau[0, 0]

    def design(self, variables: Tensor, grades: Tensor) -> Tensor:
        """The design matrix of the variables and today's grades."""
        return self.network.tokeniser.scaler(self._columns(variables, grades))

    def _columns(self, variables: Tensor, grades: Tensor) -> Tensor:
        if not self.use_grades:
            return variables
        variables = torch.where(self.is_history & ~is_known(grades)[:, None], torch.nan, variables.float())
        return torch.cat([variables, torch.where(grades < 0, torch.nan, grades.float())], dim=1)

    def forward(
        self,
        image: Tensor | None = None,
        variables: Tensor | None = None,
        grades: Tensor | None = None,
        image_index: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Tensor:
        """Calibrated logits, shaped like the network's. `image`, `variables` and `image_index` are as it takes them.

        Args:
            grades: `B x targets` of today's class indices, with -1 for a hidden one.
            features: the backbone's output, in place of `image`.
        """
        if (variables is None and self.num_columns) or (grades is None and self.use_grades):
            refuse_partial_trace()
        if variables is None:
            variables = missing_values(self.num_columns, grades, image_index, image, features)
        shape = (variables.shape[0], len(self.network.num_classes))
        if grades is None or not self.use_grades:
            grades = torch.full(shape, -1, device=variables.device)
        grades = grades.reshape(shape).long()
        if features is None:
            features = self.network.tokeniser.encode(image)
        with self._precision(variables.device):
            return self.from_design(features, self.design(variables, grades), grades, image_index)

    def __prepare_scriptable__(self) -> nn.Module:
        return TracedForecast(self, self.num_columns, len(self.network.num_classes))

    def from_design(
        self, features: Tensor | None, design: Tensor, grades: Tensor, image_index: Tensor | None
    ) -> Tensor:
        """`forward`, from the backbone's features and the design matrix."""
        if features is not None and not torch.is_autocast_enabled(features.device.type):
            features = features.float()
        known = is_known(grades)
        logits, diagnosis = self.network.forecast(*self.network.tokeniser(features, design, image_index))
        logits = logits.float()
        if self.readout is not None and features is not None:
            if_hidden, if_known = self.readout(features, image_index)
            logits = logits + torch.where(known[:, None, None, None], if_known, if_hidden)
            diagnosis = None if diagnosis is None else diagnosis + if_hidden[:, :, 0]
        if self.transition_model is not None:
            residual_scale = self.calibration.residual_scale[known.long()][..., None]
            logits = self.transition_model(design, grades) + residual_scale * logits
            diagnosis = None if diagnosis is None else diagnosis + self.transition_model.todays_frequencies
        temperature = self.calibration.temperature[known.long()]
        return self.network.finish(logits, diagnosis, features, image_index, temperature)

    def _precision(self, device: torch.device) -> AbstractContextManager[object]:
        """In bfloat16 a product's rounding depends on the batch, so narrow transformers predict in float32."""
        is_cheap = not self.training and self.network.tokeniser.image_width <= WIDEST_IN_FLOAT32
        if is_cheap and torch.is_autocast_enabled(device.type):
            return torch.autocast(device.type, enabled=False)
        return nullcontext()
