import numpy as np
import pytest

from monai_climat.data.reports.findings import FINDINGS, finding_columns, label_reports
from monai_climat.errors import UserError


def test_columns_are_joined_by_name_in_any_spelling():
    found = finding_columns(["Pleural Effusion", "LUNG-opacity", "p_edema", "edema_2"])
    assert found == {"pleural_effusion": "Pleural Effusion", "lung_opacity": "LUNG-opacity"}
    with pytest.raises(UserError, match="same finding"):
        finding_columns(["no finding", "no_finding"])


def test_uncertain_counts_as_present_and_rows_keep_their_order():
    labels = label_reports(["Possible edema.", "No edema.", "Possible edema."])
    assert labels[:, FINDINGS.index("edema")].tolist() == [True, False, True]


def test_a_labeller_of_the_wrong_shape_is_refused():
    with pytest.raises(UserError, match=r"\(1, 5\)"):
        label_reports(["Clear."], lambda reports: np.zeros((len(reports), 5)))
