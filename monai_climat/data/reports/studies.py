"""The studies table: one row for each image on disk, read as one row for each study."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat import limits
from monai_climat.data.cohort.identifiers import SPLITS, one_spelling, read_choice, read_subjects
from monai_climat.data.cohort.splits import check_splits
from monai_climat.data.cohort.visits import Cohort, Source
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.reports.finding_table import fill_unmentioned, merge_findings, read_findings, unused_columns
from monai_climat.data.reports.findings import FINDINGS, Labeller, label_reports
from monai_climat.data.reports.sections import about_the_image
from monai_climat.data.tables.cells import TEXT, each, fold
from monai_climat.data.tables.table import as_table, read_table, resolve_paths
from monai_climat.errors import UserError

COLUMNS = ["subject", "study", "image", "report", "whole_report", "site", "split", "row"]
TABLE_COLUMNS = ("subject", "study", "image", "report", "view", "site", "split", "dicom")
VIEWS = {  # In order of preference.
    "PA": ("pa", "posteroanterior", "postero-anterior", "posterior-anterior", "pa erect"),
    "frontal": ("frontal", "front", "f"),
    "AP": ("ap", "anteroposterior", "antero-posterior", "anterior-posterior", "ap erect", "ap supine", "ap axial"),
    "lateral": ("lateral", "lat", "ll", "rl", "left lateral", "right lateral", "xtable lateral"),
    "other": ("other", "oblique", "lao", "rao", "lpo", "rpo", "swimmers", "ap lld", "ap rld", "pa lld", "pa rld"),
}
_ENGLISH = r"\b(?:the|are|and|with|there|lungs?|heart|clear|chest|effusion|cardiomegaly|findings?)\b"
_RANKS = {"PA": 0, "frontal": 1, "AP": 2, "": 3, "lateral": 4, "other": 4}


@dataclass(frozen=True, eq=False)
class Studies:
    """Studies sorted by subject and study.

    Attributes:
        frame: subject, study, image (the absolute path of its frontal view), report (its findings, or else its
            impression), whole_report, site, split and row.
        given_findings: studies x 14 from the table's own columns: 1, 0, -1 (uncertain), or NaN where it has none.
        dropped: `item` (the study), `row` and `reason` for each study that cannot be used.
        images: the number of rows in the table.
    """

    name: str
    frame: pd.DataFrame
    given_findings: np.ndarray
    dropped: pd.DataFrame
    images: int

    def __len__(self) -> int:
        return len(self.frame)

    def select(self, mask: np.ndarray) -> "Studies":
        """The studies where the mask is true, without those that were dropped."""
        frame = self.frame[mask].reset_index(drop=True)
        return replace(self, frame=frame, given_findings=self.given_findings[mask], dropped=self.dropped[:0])

    @property
    def flow(self) -> dict[str, int]:
        """Counts from the table's rows to the studies that are used."""
        dropped = {f"studies dropped: {why}": int(n) for why, n in self.dropped["reason"].value_counts().items()}
        found = {"rows in the table": self.images, "studies": len(self) + len(self.dropped)}
        return found | dropped | {"studies used": len(self)}


def read_studies(source: Source, *, need_reports: bool = True) -> Studies:
    """Read studies from a file, a frame or cases in memory. Raise one `UserError` if there are fatal problems.

    >>> read_studies({"image": "chest.png"}, need_reports=False).frame["study"].tolist()
    ['chest.png']
    """
    studies, problems = inspect_studies(source, need_reports=need_reports)
    raise_problems(problems)
    return studies


def inspect_studies(source: Source, *, need_reports: bool = True) -> tuple[Studies, list[Problem]]:
    """Read as much as can be read, and list every problem."""
    expected = ["subject", "image", "report"] if need_reports else ["image"]
    if isinstance(source, str | Path):
        name, folder, table = str(source), Path(source).parent, read_table(source, expected=expected)
    else:
        name, folder, table = "the input", Path(), as_table(source, name="the input")
    if table.empty or not set(expected) <= set(table):
        raise UserError(f"{name} needs at least one row, with the columns {', '.join(expected)}.")
    rows, problems = _read_rows(table.assign(row=table.index), name, folder)
    given, unread = read_findings(table.assign(row=table.index), name)
    rows[list(FINDINGS)] = given
    rows = rows.dropna(subset=["subject", "study", "split", "view"])
    problems += unused_columns(table.columns, TABLE_COLUMNS, name)
    problems += [*unread, *_disagreements(rows, name), *check_splits(Cohort.of_rows(name, rows))]

    # A study's first row is now its best view. The rest fill in whatever that row leaves blank.
    rows["rank"] = rows["view"].map(_RANKS).where(rows["image"] != "", len(_RANKS))
    rows = rows.sort_values(["subject", "study", "rank", "image", "row"])
    studies = rows.groupby("study", sort=False).first().reset_index().fillna({"report": "", "site": ""})
    studies["whole_report"] = studies["report"]
    studies["report"] = studies["report"].str[: limits.MAX_REPORT_CHARACTERS].map(about_the_image)
    studies["reason"] = np.select(
        [studies["image"] == "", studies["rank"] > _RANKS[""], (studies["report"] == "") & need_reports],
        ["no image", "no frontal view", "no report"],
        "",
    )
    usable = (studies["reason"] == "").to_numpy()
    for reason, left_out in studies[~usable].groupby("reason"):
        message, remedy = f"the study is left out: it has {reason}.", f"Complete or remove studies with {reason}."
        problems += at_rows(name, left_out, "study", message, remedy, fatal=not usable.any())
    unviewed = rows[rows["view"] == ""].drop_duplicates(["study", "image"])
    guessed = studies[(studies["view"] == "") & studies["study"].isin(unviewed["study"][unviewed.duplicated("study")])]
    message = "the study has several images and no view, so the first by name is taken as the frontal one."
    problems += at_rows(name, guessed, "study", message, "Add a column 'view' (PA, AP or lateral).", fatal=False)

    dropped = studies.loc[~usable, ["study", "row", "reason"]].rename(columns={"study": "item"})
    given = fill_unmentioned(studies[list(FINDINGS)].to_numpy(np.float64))[usable]
    frame = studies.loc[usable, COLUMNS].reset_index(drop=True)
    return Studies(name, frame, given, dropped.reset_index(drop=True), len(table)), problems


def label_studies(studies: Studies, labeller: str | Labeller = "rules") -> np.ndarray:
    """Which findings are present, studies x 14. The table's own columns win; the labeller reads the rest."""
    given = studies.given_findings
    read = np.zeros(given.shape, dtype=bool)
    if (open_rows := np.isnan(given[:, :-1]).any(axis=1)).any():
        reports = studies.frame["whole_report"][open_rows]
        if np.isnan(given).all() and getattr(labeller, "name", labeller) in ("rules", "chexbert"):
            _require_english(reports, studies.name)
        read[open_rows] = label_reports(reports, labeller)
    return merge_findings(given, read)


def _require_english(reports: pd.Series, name: str) -> None:
    """In another language, every report would be read as normal."""
    if len(reports) >= 20 and reports.str.contains(_ENGLISH, case=False).mean() < 0.1:
        raise UserError(
            f"The reports in {name} do not seem to be English, which is all that the built-in labellers read. "
            "Add a column for each finding, or install a labeller plugin for the language."
        )


def long_reports(table: pd.DataFrame, column: str, file: str) -> list[Problem]:
    """A problem for each report past the limit."""
    long = table[table[column].fillna("").str.len() > limits.MAX_REPORT_CHARACTERS]
    message = f"the report is longer than {limits.MAX_REPORT_CHARACTERS:,} characters, which is the limit."
    return at_rows(file, long, column, message, "Look for an unclosed quotation mark, or shorten it.")


def _read_rows(table: pd.DataFrame, name: str, folder: Path) -> tuple[pd.DataFrame, list[Problem]]:
    """The table's columns in their standard form. Without ids, each image is a study and each study a person."""
    blank = pd.Series(index=table.index, dtype=TEXT)
    table = table.assign(report=table.get("report", blank), study=one_spelling(table.get("study", table["image"])))
    unnamed = table[table["study"].isna()]
    problems = at_rows(name, unnamed, "study", "the cell is blank.", "Give every row its study and image.")
    subject, subject_problems = read_subjects(table, name) if "subject" in table else (table["study"], [])
    split, split_problems = read_choice(table, "split", SPLITS, name)
    view, view_problems = read_choice(table, "view", VIEWS, name)
    rows = table[["study", "report", "row"]].assign(
        subject=subject,
        image=resolve_paths(table["image"], folder),
        site=one_spelling(table.get("site", blank)),
        split=split,
        view=view,
    )
    return rows, [*problems, *subject_problems, *split_problems, *view_problems, *long_reports(rows, "report", name)]


def _disagreements(rows: pd.DataFrame, name: str) -> list[Problem]:
    """A study has one subject, report and set of findings, and an image has one subject."""
    repeated = rows[rows.duplicated("study", keep=False)]
    compared = repeated.assign(report=each(repeated["report"], fold))
    problems = []
    for column in ("subject", "report", *FINDINGS):
        differs = compared[column].notna() & (compared[column] != compared.groupby("study")[column].transform("first"))
        message = f"another row of this study has a different {column}."
        problems += at_rows(
            name, repeated[differs], "study", message, "Make them agree, or give each study its own id."
        )
    shown = rows[rows["image"] != ""]
    shared = shown[shown["subject"] != shown.groupby("image")["subject"].transform("first")]
    message = "the same image is also listed under another person."
    return problems + at_rows(name, shared, "image", message, "Correct the subject or the image.")
