"""Inverse probability of censoring weights, by which the visits with a known outcome stand for all visits."""

import numpy as np
import pandas as pd

DECIMALS = 6  # times that agree to a millionth of a year are ties


def censoring_weights(
    horizon: float,
    *,
    series: np.ndarray,
    time: np.ndarray,
    grade: np.ndarray,
    follow_up: np.ndarray,
    ended: np.ndarray,
    labelled: np.ndarray,
) -> np.ndarray:
    """Weigh each visit's label at one horizon, so that weighted means hold for all visits, labelled or not.

    A final state is seen whenever it happens during follow-up, but a survivor's grade only if they attend near the
    horizon. Unweighted labels therefore hold too many final states. Here a visit that reached one is weighted by the
    inverse of its chance of having been followed so long. That chance is a Kaplan-Meier estimate whose rate of
    censoring depends on the latest recorded grade. The labelled survivors share the remaining weight of the visits
    with their grade. Where grades never change, the weighted share of each final state is the Aalen-Johansen estimate
    by grade.

    Args:
        horizon: years ahead.
        series: an integer for each visit, equal for the visits of one person and side. Visits may be in any order.
        time: the time of each visit in years.
        grade: the position of today's grade among the classes, or -1 where it is unknown.
        follow_up: years from each visit to the final state, or to the last row of its series.
        ended: whether follow-up ended in a final state.
        labelled: whether the visit has a label at this horizon.

    Returns:
        A weight for each visit, 0 where it has no label. If no final state was reached by the horizon, every label
        weighs 1. If the others were all censored, the risk is unknown and every weight is 0.

    Example:
        One of four people dies. Of the three who live, only one is graded at the horizon.

        >>> censoring_weights(
        ...     2.0,
        ...     series=np.arange(4),
        ...     time=np.zeros(4),
        ...     grade=np.zeros(4, int),
        ...     follow_up=np.array([0.5, 2.0, 3.0, 3.0]),
        ...     ended=np.array([True, False, False, False]),
        ...     labelled=np.array([True, True, False, False]),
        ... ).tolist()
        [1.0, 3.0, 0.0, 0.0]
    """
    follow_up = np.round(follow_up, DECIMALS)
    horizon = round(horizon, DECIMALS)
    events = ended & (follow_up <= horizon)
    if not events.any():
        return labelled.astype(float)

    censored = ~ended & (follow_up < horizon)
    spells = _grade_spells(series, time, grade, np.minimum(follow_up, horizon))
    weights = np.where(labelled | events, 1 / _chance_of_follow_up(spells, censored), 0.0)

    survivors = labelled & ~events
    surviving = 0.0
    for today in np.unique(grade):
        alike = grade == today
        remaining = max(alike.sum() - weights[alike & events].sum(), (alike & survivors).sum())
        _scale_to(weights, alike & survivors, remaining)
        surviving += remaining
    if not survivors.any() and surviving > 1e-6:
        return np.zeros(len(weights))
    # A grade without a labelled survivor hands its share to the survivors of the other grades.
    _scale_to(weights, survivors, surviving)
    return weights


def _scale_to(weights: np.ndarray, rows: np.ndarray, total: float) -> None:
    if rows.any():
        weights[rows] *= total / weights[rows].sum()


def _grade_spells(series: np.ndarray, time: np.ndarray, grade: np.ndarray, years: np.ndarray) -> pd.DataFrame:
    """Cut the `years` after each visit into spells in which the latest recorded grade is the same.

    The columns are visit, grade, start and stop (in years since the visit), and last (the visit's last spell).
    """
    order = np.lexsort([time, series])
    series = series[order]
    time = time[order]
    years = years[order]
    latest = pd.Series(grade[order]).where(grade[order] >= 0).groupby(series).ffill().fillna(-1).to_numpy(int)

    new_series = np.append(True, series[1:] != series[:-1])
    changes = np.flatnonzero(new_series | np.append(True, latest[1:] != latest[:-1]))
    next_change = np.append(np.where(new_series[changes], np.inf, time[changes])[1:], np.inf)

    visit = np.arange(len(time))
    spell = np.searchsorted(changes, visit, side="right") - 1
    start = np.zeros(len(time))
    pieces = []
    while len(visit):
        change = np.round(next_change[spell] - time[visit], DECIMALS)
        last = change > years[visit]
        stop = np.minimum(change, years[visit])
        pieces.append((order[visit], latest[changes[spell]], start, stop, last))
        visit = visit[~last]
        spell = spell[~last] + 1
        start = stop[~last]
    columns = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return pd.DataFrame(dict(zip(("visit", "grade", "start", "stop", "last"), columns, strict=True)))


def _chance_of_follow_up(spells: pd.DataFrame, censored: np.ndarray) -> np.ndarray:
    """Each visit's chance of escaping censoring through all its spells. At a tie, a final state comes first."""
    log_chance = np.zeros(len(censored))
    for _, rows in spells.groupby("grade"):
        visit, start, stop, last = (rows[name].to_numpy() for name in ("visit", "start", "stop", "last"))
        times, leaving = np.unique(stop[last & censored[visit]], return_counts=True)
        staying = np.searchsorted(np.sort(start), times, "right") - np.searchsorted(np.sort(stop), times, "right")
        # Where nobody stays, no spell passes through that time, so its factor is never used.
        factors = np.where(staying > 0, staying / (staying + leaving), 1.0)
        cumulative = np.append(0.0, np.log(factors).cumsum())
        passed = cumulative[np.searchsorted(times, stop)] - cumulative[np.searchsorted(times, start)]
        log_chance += np.bincount(visit, passed, len(censored))
    return np.exp(log_chance)
