import pytest

from monai_climat.data.reports.denials import denied_findings, only_denies
from monai_climat.data.reports.findings import FINDINGS

LUNGS = "lung_opacity lung_lesion edema consolidation pneumonia atelectasis"
CHEST = f"{LUNGS} cardiomegaly enlarged_cardiomediastinum pneumothorax pleural_effusion pleural_other"
DENIALS = {
    "No effusion or pneumothorax.": "pleural_effusion pneumothorax",
    "The lungs are clear.": LUNGS,
    "The lungs are clear of consolidation.": "consolidation",
    "The heart and the mediastinum are normal.": "cardiomegaly enlarged_cardiomediastinum",
    "Normal heart size and pulmonary vasculature.": "cardiomegaly edema",
    "No acute bony abnormality.": "fracture",
    "No acute cardiopulmonary process.": CHEST,
    "Normal chest.": CHEST,
    "No acute findings.": CHEST,
    "The right lung is clear. No left effusion.": "",
    "The lungs are otherwise clear.": "",
    "The lungs are not clear.": "",
    "Possible edema.": "",
    "Pneumothorax: not assessed.": "",
    "Not assessed: edema, pneumothorax, normal heart.": "",
}


@pytest.mark.parametrize("report", DENIALS)
def test_a_sweeping_sentence_denies_all_that_it_covers(report):
    (denied,) = denied_findings([report])
    assert {finding for finding, is_denied in zip(FINDINGS, denied, strict=True) if is_denied} == set(
        DENIALS[report].split()
    )


def test_a_users_own_findings_are_denied_by_name_and_by_their_structure():
    reports = ["No hernias.", "The lungs are clear.", "Normal chest."]
    denied = denied_findings(reports, ["hernia", "nodule", "emphysema"])
    assert denied.tolist() == [[True, False, False], [False, True, True], [True, True, True]]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("There is no pleural effusion or pneumothorax", True),
        ("Heart size is within normal limits", True),
        ("The heart and the aorta are normal", False),
        ("No large effusion", False),
        ("Cardiomegaly without edema", False),
        ("The trachea is midline", False),
    ],
)
def test_a_sentence_that_says_anything_else_is_no_plain_denial(sentence, expected):
    assert only_denies(sentence, FINDINGS) == expected
