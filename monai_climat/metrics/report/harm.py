"""Scores of a draft's harm and use: what it wrongly denies, what it rules out, and the sides that it gives."""

import numpy as np

NAMES = {
    "findings_denied": "True findings denied",
    "statements_false": "Statements that are false",
    "negatives_ruled_out": "True negatives ruled out",
    "sides_right": "Sides that are right",
}


def harm_counts(
    *,
    stated: np.ndarray,
    denied: np.ndarray,
    sides: np.ndarray,
    present: np.ndarray,
    absent: np.ndarray,
    true_sides: np.ndarray,
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each score, what it counts and what it divides by, as boolean arrays [studies, findings].

    A statement names or denies one finding, so a sweeping sentence makes several. A side is judged where the finding
    is truly present and both reports give it one.

    Args:
        stated: which findings the drafts name.
        denied: which they deny.
        sides: the sides that they give: "left", "right", "both", or "" for none.
        present: which findings are truly present.
        absent: which are truly absent. Where the truth is unknown, a finding is in neither.
        true_sides: the sides that the references give.
    """
    denied = denied & ~stated
    statements = (stated | denied) & (present | absent)
    judged_sides = stated & present & (sides != "") & (true_sides != "")
    return {
        "findings_denied": (denied & present, present),
        "statements_false": ((stated & absent) | (denied & present), statements),
        "negatives_ruled_out": (denied & absent, absent),
        "sides_right": (judged_sides & (sides == true_sides), judged_sides),
    }
