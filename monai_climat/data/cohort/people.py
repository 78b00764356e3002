"""The record of the people that a model was trained on, which lets an evaluation refuse to score them."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.data.cohort.matching import comparable, matching_people
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.tables.cells import each, fold_case
from monai_climat.data.tables.table import read_table
from monai_climat.files import read_json, write_json

FILE_NAME = "training_people.json"

ImageDigests = Collection[str | bytes | None]


@dataclass(frozen=True)
class RecordedTable:
    """The rows of one training table, column by column, and the names of the columns that the model reads."""

    cells: dict[str, list[str]]
    model_columns: list[str]


@dataclass(frozen=True)
class TrainingPeople:
    """The rows and images that a model was trained or calibrated on.

    The record holds personal data, so it is kept in the run folder and never in the bundle. Add two records to get that
    of a fine-tuned model.

    Attributes:
        tables: the rows of each table that was trained on.
        images: a digest of each training image.
        ids: people known by their id alone, from a run folder that has no record but its split.csv.

    Example:
        >>> studies = Cohort.of_rows("studies", pd.DataFrame({"subject": ["1", "2"], "report": "Clear lungs."}))
        >>> people = TrainingPeople.of(studies, ["report"], ["digest-a", "digest-b"])
        >>> people.overlap(studies, ["digest-c", "digest-a"])
        ['2']
    """

    tables: list[RecordedTable] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, cohort: Cohort, columns: Sequence[str], image_digests: ImageDigests | None = None) -> "TrainingPeople":
        """Record the people of a cohort.

        Args:
            cohort: the visits or studies used for training or calibration.
            columns: the columns that the model reads, which a later table will hold even if it lacks the others.
            image_digests: a digest of each row's image, empty or None where the row has no image.
        """
        cells = {str(name): column.tolist() for name, column in comparable(cohort).items()}
        images = set(_as_text(image_digests, len(cohort))) - {""}
        return cls([RecordedTable(cells, list(columns))], sorted(images))

    @classmethod
    def read(cls, run_dir: str | Path) -> "TrainingPeople | None":
        """The record in a run folder, or else the ids in its split.csv. None if the folder has neither."""
        path = Path(run_dir) / FILE_NAME
        if path.is_file():
            saved = read_json(path)
            return cls([RecordedTable(**table) for table in saved["tables"]], saved["images"], saved["ids"])
        path = Path(run_dir) / "split.csv"
        if path.is_file():
            split = read_table(path, expected=["subject", "split"])
            trained = split["subject"][split["split"] != "test"].dropna()
            return cls(ids=sorted(set(map(fold_case, trained))))
        return None

    def write(self, run_dir: str | Path) -> None:
        """Save the record in a run folder."""
        write_json(Path(run_dir) / FILE_NAME, asdict(self))

    def __add__(self, other: "TrainingPeople") -> "TrainingPeople":
        return TrainingPeople(self.tables + other.tables, self.images + other.images, self.ids + other.ids)

    def overlap(self, cohort: Cohort, image_digests: ImageDigests | None = None) -> list[str]:
        """The subjects of a cohort that were seen in training.

        One repeated image is proof. Rows count where they agree with the training rows far beyond chance, under the
        same id or a new one. An id alone proves nothing, since many cohorts number their people 1, 2, 3.

        Args:
            cohort: the visits or studies that are about to be scored.
            image_digests: a digest of each row's image, as in `of`.
        """
        subjects = cohort.visits["subject"]
        seen = pd.Series(_as_text(image_digests, len(cohort))).isin(self.images).to_numpy()
        seen = seen | pd.Series(each(subjects, fold_case)).isin(self.ids).to_numpy()
        rows = comparable(cohort)
        for table in self.tables:
            people = matching_people(pd.DataFrame(table.cells), rows, table.model_columns)
            seen = seen | rows["subject"].isin(people).to_numpy()
        return sorted(set(subjects[seen]))


def _as_text(digests: ImageDigests | None, count: int) -> np.ndarray:
    if digests is None:
        return np.full(count, "", dtype=object)
    return each(list(digests), lambda digest: digest.hex() if isinstance(digest, bytes) else str(digest), missing="")
