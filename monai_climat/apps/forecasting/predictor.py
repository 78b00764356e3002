"""The one prediction path, shared by evaluation, inference, Python and the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from monai_climat.apps.config import Config
from monai_climat.apps.fitting import cache_images
from monai_climat.apps.forecasting.examples import make_example
from monai_climat.apps.forecasting.predictions import predictions_table
from monai_climat.apps.forecasting.task import ForecastTask
from monai_climat.apps.format1_baselines import upgrade_baselines
from monai_climat.apps.trained_bundle import load_arrays
from monai_climat.apps.trained_model import TrainedModel
from monai_climat.baselines.forecast import Baselines
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.cohort.visits import VISIT, Cohort, Source, read_cohort
from monai_climat.data.knees.localiser import is_bilateral
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.samples import Samples
from monai_climat.errors import UserError
from monai_climat.files import read_json
from monai_climat.visualize.case_page import Example


class Forecaster(TrainedModel):
    """A trained forecasting bundle, ready for a table or one case. `monai_climat.load` makes one.

    Example:
        >>> forecaster = monai_climat.load("RUN/bundle")  # doctest: +SKIP
        >>> forecaster.predict({"image": "knee.png", "side": "L", "kl": 2, "age": 61})  # doctest: +SKIP
    """

    kind = "forecast"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        saved = read_json(self.bundle / "models/forecast.json")
        self.task = ForecastTask.from_dict(saved["task"])
        self.schema, self.horizons = self.task.schema, self.task.horizons
        self.calibrations = [Calibration.from_dict(item) for item in saved["calibrations"]]
        self.members = list(getattr(self.network, "members", [self.network]))

    @cached_property
    def baselines(self) -> dict[str, Baselines]:
        groups = load_arrays(self.bundle / "models/baselines.npz")
        return {
            name: Baselines.from_arrays(arrays if "trees" in arrays else upgrade_baselines(arrays))
            for name, arrays in groups.items()
        }

    def predict(self, source: Source) -> pd.DataFrame:
        """Forecasts for a table (a path or a frame), one case (a dictionary), or a list of cases.

        A row that cannot be answered raises `UserError`.
        """
        with self._answerable(source) as samples:
            return self.forecast(samples).drop(columns="observed")

    def explain(self, source: Source) -> Example:
        """The forecast for the last visit given, with what the network attended to."""
        with self._answerable(source) as samples:
            last = samples.select(np.array([len(samples) - 1]))
            return make_example(self, samples, len(samples) - 1, self.forecast(last).drop(columns="observed"))

    @contextmanager
    def _answerable(self, source: Source) -> Iterator[Samples]:
        with TemporaryDirectory() as cache:
            samples, problems = self.prepare(read_cohort(source), Path(cache))
            raise_problems(problems)
            yield samples

    def prepare(self, cohort: Cohort, cache: Path, *, strict: bool = True) -> tuple[Samples, list[Problem]]:
        """The samples that can be answered, and the problems. A row with a fatal problem has no sample.

        Without `strict`, as for held-out data, a value or image unlike those of training earns only a warning.
        """
        problems = self.schema.problems(cohort, strict=strict)
        raise_problems(problem for problem in problems if problem.fatal and problem.row is None)
        cohort = self._both_knees(cohort.select(_unaffected(cohort, problems)))
        visits, name = cohort.visits, cohort.name
        images = cache_images(cache, self.preprocessing, self.task.cases(cohort))
        rows = visits["row"].tolist()
        found = [Problem(name, rows[at], "image", "", error) for at, error in images.errors.items()]
        if self.task.needs_image:
            blank = visits[visits["image"] == ""]
            found += at_rows(name, blank, "image", "this model needs an image.", "Give its path.", fatal=strict)
        if self.task.needs_side:
            sideless = visits[images.present & (visits["side"] == "")]
            found += at_rows(name, sideless, "side", "this model mirrors right knees.", "Write L or R.")
        # A knee that the localiser found on a film is a knee, even if the training knees were cut otherwise.
        odd = self.odd_images(name, visits, images, fatal=strict)
        found += [problem for problem in odd if not (self._cuts_knees and _bilateral(problem.value))]
        return self.task.samples(cohort, images).select(_unaffected(cohort, found)), problems + found

    @property
    def _cuts_knees(self) -> bool:
        return self.task.uses_images and getattr(self.preprocessing, "knee", False)

    def _both_knees(self, cohort: Cohort) -> Cohort:
        """A film of both knees without a side stands for a visit of each."""
        if not self._cuts_knees:
            return cohort
        visits = cohort.visits
        both = np.array([not case["side"] and _bilateral(case["image"]) for case in self.task.cases(cohort)], bool)
        if not both.any():
            return cohort
        parts = [visits[~both], visits[both].assign(side="L"), visits[both].assign(side="R")]
        return replace(cohort, visits=pd.concat(parts).sort_values(VISIT, ignore_index=True))

    def forecast(self, samples: Samples) -> pd.DataFrame:
        """The predictions table of prepared samples, with `observed` from the person's later visits."""
        logits = self.config.fork(dataset=samples, network=self.network)["evaluator"].run()["logits"]
        return predictions_table(self.task, samples, logits.double().softmax(-1).numpy(), self.calibrations)


def _unaffected(cohort: Cohort, problems: list[Problem]) -> np.ndarray:
    return ~cohort.visits["row"].isin([problem.row for problem in problems if problem.fatal]).to_numpy()


def _bilateral(path: str) -> bool:
    try:
        return bool(path) and is_bilateral(path)
    except UserError:  # reported with its row when the image is prepared
        return False
