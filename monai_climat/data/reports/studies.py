"""The studies table: one row for each image on disk, read as one row for each study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat import limits
from monai_climat.data.cohort.identifiers import SPLITS, one_spelling, read_choice, read_subjects
from monai_climat.data.cohort.splits import check_splits
from monai_climat.data.cohort.visits import Cohort, Source
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.data.reports.finding_table import (
    columns_of,
    fill_unmentioned,
    merge_findings,
    read_findings,
    unused_columns,
)
from monai_climat.data.reports.findings import (
    FINDINGS,
    Labeller,
    abnormal,
    finding_names,
    label_reports,
    standard_finding,
)
from monai_climat.data.reports.lexicon import own_pattern
from monai_climat.data.reports.sections import about_the_image
from monai_climat.data.tables.cells import TEXT, each, fold_case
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
        name: the table's name in messages.
        frame: subject, study, image (the absolute path of its frontal view), report (its findings, or else its
            impression; empty where there is none), whole_report, site, split and row.
        findings: the names of the findings that are labelled.
        given_findings: [studies, findings] from the table's own columns: 1, 0, -1 (uncertain), or NaN.
        dropped: `item` (the study), `row` and `reason` for each study that cannot be used.
        images: the number of rows in the table.
    """

    name: str
    frame: pd.DataFrame
    findings: tuple[str, ...]
    given_findings: np.ndarray
    dropped: pd.DataFrame
    images: int

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def has_reports(self) -> bool:
        return bool((self.frame["report"] != "").any())

    @property
    def known(self) -> np.ndarray:
        """[studies, findings]: whether a column or the report says if the finding is present."""
        return ~np.isnan(self.given_findings) | (self.frame["report"] != "").to_numpy()[:, None]

    @property
    def flow(self) -> dict[str, int]:
        """Counts from the table's rows to the studies that are used."""
        dropped = {f"studies dropped: {why}": int(n) for why, n in self.dropped["reason"].value_counts().items()}
        found = {"rows in the table": self.images, "studies": len(self) + len(self.dropped)}
        return found | dropped | {"studies used": len(self)}

    def select(self, rows: np.ndarray) -> "Studies":
        """The studies at these positions, or where this mask is true, without those that were dropped."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return replace(self, frame=frame, given_findings=self.given_findings[rows], dropped=self.dropped[:0])


def read_studies(
    source: Source,
    *,
    need_reports: bool = True,
    findings: str | Sequence[str] | None = None,
    need_all_findings: bool = True,
) -> Studies:
    """Read a studies table. Print its warnings, and raise one `UserError` if it has fatal problems.

    Args:
        source: a file, a frame, or one or several cases in memory.
        need_reports: whether the studies must have reports or, in a table without any, labels.
        findings: the findings to label. By default these are the 14 of CheXpert or, in a table without reports, those
            of them that have a column.
        need_all_findings: whether to refuse a table that says nothing at all about one of `findings`.

    Example:
        >>> studies = read_studies({"subject": "a", "image": "a.png", "Hernia": 1}, findings=["Hernia"])
        >>> studies.findings, label_studies(studies).tolist()
        (('hernia',), [[True]])
    """
    studies, problems = inspect_studies(
        source, need_reports=need_reports, findings=findings, need_all_findings=need_all_findings
    )
    raise_problems(problems)
    return studies


def inspect_studies(
    source: Source,
    *,
    need_reports: bool = True,
    findings: str | Sequence[str] | None = None,
    need_all_findings: bool = True,
) -> tuple[Studies, list[Problem]]:
    """Read as much as can be read, and list every problem. The arguments are those of `read_studies`."""
    name, folder, table = _open(source, ["subject", "image"] if need_reports else ["image"])
    has_reports = "report" in table and bool(table["report"].notna().any())
    label_columns = [column for column in table if column not in (*TABLE_COLUMNS, "row")]
    if findings is not None:
        names = finding_names(findings)
    elif has_reports or not need_reports:
        names = FINDINGS
    else:
        names = tuple(finding for finding in FINDINGS if columns_of(finding, label_columns))

    numbered = table.assign(row=table.index)
    rows, problems = _read_rows(numbered, name, folder)
    given, unread = read_findings(numbered[[*label_columns, "row"]], name, names)
    if need_reports and not has_reports and np.isnan(given[:, abnormal(names)]).all():
        raise UserError(
            f"{name} has no reports and no labels. Give a column 'report', or a column of 1 and 0 for each finding "
            f"and list those in --findings. Its columns are: {', '.join(table.columns)}."
        )
    if need_reports:
        problems += unused_columns(label_columns, names, name)
    if need_reports and need_all_findings:
        problems += _unlabelled_findings(table, names, name)
    labels = [f"label {finding}" for finding in names]
    rows = pd.concat([rows, pd.DataFrame(given, index=rows.index, columns=labels)], axis=1)
    rows = rows.dropna(subset=["subject", "study", "split", "view"])
    problems += [*unread, *_disagreements(rows, labels, name), *check_splits(Cohort.of_rows(name, rows))]

    studies = _best_views(rows)
    given = fill_unmentioned(studies[labels].to_numpy(np.float64))
    reasons = {
        "no image": studies["image"] == "",
        "no frontal view": studies["rank"] > _RANKS[""],
        "no report": (studies["report"] == "") & (need_reports and has_reports),
        "no labels": np.isnan(given).all(axis=1) & (need_reports and not has_reports),
    }
    studies["reason"] = np.select(list(reasons.values()), list(reasons), "")
    usable = (studies["reason"] == "").to_numpy()
    for reason, left_out in studies[~usable].groupby("reason"):
        message = f"the study is left out: it has {reason}."
        remedy = f"Complete or remove studies with {reason}."
        problems += at_rows(name, left_out, "study", message, remedy, fatal=not usable.any())
    problems += _guessed_views(rows, studies, name)

    dropped = studies.loc[~usable, ["study", "row", "reason"]].rename(columns={"study": "item"})
    frame = studies.loc[usable, COLUMNS].reset_index(drop=True)
    return Studies(name, frame, names, given[usable], dropped.reset_index(drop=True), len(table)), problems


def label_studies(studies: Studies, labeller: str | Labeller = "rules") -> np.ndarray:
    """Which findings are present, [studies, findings]. The table's own columns win; the labeller reads the rest.

    Where neither says anything (see `Studies.known`), the result is false.
    """
    given = studies.given_findings
    read = np.zeros(given.shape, dtype=bool)
    to_read = (np.isnan(given) & studies.known)[:, abnormal(studies.findings)].any(axis=1)
    if to_read.any():
        reports = studies.frame["whole_report"][to_read]
        if np.isnan(given).all() and getattr(labeller, "name", labeller) in ("rules", "chexbert"):
            _require_english(reports, studies.name)
        read[to_read] = label_reports(reports, labeller, studies.findings)
    return merge_findings(given, read, studies.findings)


def _open(source: Source, expected: list[str]) -> tuple[str, Path, pd.DataFrame]:
    """The table's name, the folder that its paths start from, and its cells."""
    if isinstance(source, str | Path):
        name = str(source)
        folder = Path(source).parent
        table = read_table(source, expected=expected)
    else:
        name = "the input"
        folder = Path()
        table = as_table(source, name=name)
    if table.empty or not set(expected) <= set(table):
        raise UserError(f"{name} needs at least one row, with the columns {', '.join(expected)}.")
    return name, folder, table


def _best_views(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each study, with its best view. Its other rows fill in whatever that row leaves blank."""
    rank = rows["view"].map(_RANKS).where(rows["image"] != "", len(_RANKS))
    rows = rows.assign(rank=rank).sort_values(["subject", "study", "rank", "image", "row"])
    studies = rows.groupby("study", sort=False).first().reset_index().fillna({"report": "", "site": ""})
    reports = studies["report"].str[: limits.MAX_REPORT_CHARACTERS]  # A longer one is a problem already.
    return studies.assign(whole_report=reports, report=reports.map(about_the_image))


def _guessed_views(rows: pd.DataFrame, studies: pd.DataFrame, name: str) -> list[Problem]:
    without_view = rows[rows["view"] == ""].drop_duplicates(["study", "image"])
    ambiguous = without_view["study"][without_view.duplicated("study")]
    guessed = studies[(studies["view"] == "") & studies["study"].isin(ambiguous)]
    message = "the study has several images and no view, so the first by name is taken as the frontal one."
    return at_rows(name, guessed, "study", message, "Add a column 'view' (PA, AP or lateral).", fatal=False)


def _unlabelled_findings(table: pd.DataFrame, findings: Sequence[str], name: str) -> list[Problem]:
    """A problem for each finding that has no column and that no report can speak of, as after a typing error."""
    reports = table["report"].dropna().str.lower() if "report" in table else pd.Series(dtype=TEXT)
    problems = []
    for finding in findings:
        if any(table[column].notna().any() for column in columns_of(finding, table.columns)):
            continue
        if standard := standard_finding(finding):
            is_labelled = len(reports) > 0 or standard == "no_finding"
        else:
            is_labelled = any(map(own_pattern(finding).search, reports))
        if not is_labelled:
            message = f"no column labels the finding '{finding}', and no report mentions it."
            remedy = f"Add the column, or correct --findings. The columns are: {', '.join(table.columns)}."
            problems.append(Problem(name, message=message, remedy=remedy))
    return problems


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


def _disagreements(rows: pd.DataFrame, labels: list[str], name: str) -> list[Problem]:
    """A study has one subject, report and set of findings, and an image has one subject."""
    repeated = rows[rows.duplicated("study", keep=False)]
    compared = repeated.assign(report=each(repeated["report"], fold_case))
    problems = []
    for column in ("subject", "report", *labels):
        differs = compared[column].notna() & (compared[column] != compared.groupby("study")[column].transform("first"))
        message = f"another row of this study has a different {column.removeprefix('label ')}."
        remedy = "Make them agree, or give each study its own id."
        problems += at_rows(name, repeated[differs], "study", message, remedy)
    shown = rows[rows["image"] != ""]
    shared = shown[shown["subject"] != shown.groupby("image")["subject"].transform("first")]
    message = "the same image is also listed under another person."
    return problems + at_rows(name, shared, "image", message, "Correct the subject or the image.")
