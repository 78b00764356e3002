"""Each person's latest visit ranked by risk, as ranking.csv and as index.html, which links to the case pages."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.data.tables.table import write_table
from monai_climat.metrics.forecast.follow_up import is_filled
from monai_climat.visualize.page import write_page

Visit = tuple[str, str, float]  # subject, side and time


def rank_latest_visits(predictions: pd.DataFrame, classes: list[str], final_states: Sequence[str]) -> pd.DataFrame:
    """The latest visit of each person and side in one target's predictions, from the highest risk to the lowest.

    `risk` is that of any final state by the longest horizon. Without final states it is that of a higher grade at that
    horizon, and where no visit has one, the probability of the top grade. Visits with a blank risk come last and have
    no rank: today's grade is missing or the highest, or `outcome` says that a final state has since been reached.
    """
    rows = predictions[predictions["horizon"] == predictions["horizon"].max()]
    rows = rows.sort_values(["time", "grade_known"]).drop_duplicates(["subject", "side"], keep="last")
    probabilities = [f"p_{name}" for name in classes]
    columns = ["subject", "side", "time", "target", "horizon", "current", "predicted", "progression"]
    rows = rows.reindex(columns=[*columns, *probabilities, "outcome"])
    rows["progression"] = rows["progression"].mask(rows["current"].isin(classes[-1:]))
    if final_states:
        risk = rows[[f"p_{state}" for state in final_states]].sum(axis=1).clip(upper=1)
    elif rows["progression"].notna().any():
        risk = rows["progression"]
    else:
        risk = rows[probabilities[-1]]
    rows.insert(5, "risk", risk.mask(is_filled(rows["outcome"])))
    rows.insert(0, "rank", rows["risk"].rank(method="min", ascending=False).astype("Int64"))
    mean_grade = rows[probabilities].to_numpy(float) @ np.arange(len(classes))
    order = np.lexsort([-mean_grade, -rows["risk"].to_numpy(float, na_value=-1.0)])
    return rows.iloc[order].reset_index(drop=True)


def write_ranking(
    folder: str | Path,
    predictions: pd.DataFrame,
    classes: dict[str, list[str]],
    *,
    final_states: Mapping[str, Sequence[str]] | None = None,
    pages: Mapping[Visit, str] | None = None,
    made_up: bool = False,
) -> None:
    """Write ranking.csv and index.html for the first target.

    Args:
        folder: where to write.
        predictions: a table like predictions.csv.
        classes: each target's grades from the lowest, and then its final states.
        final_states: each target's final states.
        pages: the path of each visit's case page from `folder`, by subject, side and time.
        made_up: whether to say that the cohort is made up.
    """
    target = next(iter(classes))
    states = list((final_states or {}).get(target, ()))
    ranking = rank_latest_visits(predictions[predictions["target"] == target], classes[target], states)
    pages = pages or {}
    ranking["page"] = [pages.get(visit, "") for visit in ranking[["subject", "side", "time"]].itertuples(index=False)]
    write_table(ranking, Path(folder) / "ranking.csv")

    series_pages: dict[tuple[str, str], list[tuple[float, str]]] = {}
    for (subject, side, time), page in sorted(pages.items()):
        series_pages.setdefault((subject, side), []).append((time, page))
    write_page(
        Path(folder) / "index.html",
        "ranking.html",
        rows=ranking.astype(object).where(ranking.notna() & (ranking != ""), None).to_dict("records"),
        target=target,
        top_grade=classes[target][-1],
        final_states=states,
        has_progression=bool(ranking["progression"].notna().any()),
        horizon=predictions["horizon"].max(),
        pages=series_pages,
        made_up=made_up,
    )
