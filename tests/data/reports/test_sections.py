import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.reports.sections import choose_section, read_sections
from monai_climat.errors import UserError

OPENING = "        FINAL REPORT\n EXAMINATION:  CHEST (PA)\n \n INDICATION:  ___ with cough,\n ?pneumonia\n \n"
LAYOUTS = [
    (
        " FINDINGS: \n \n Lungs are\n clear.\n \n Normal heart.\n \n IMPRESSION: \n \n Fine.",
        "Lungs are clear. Normal heart.",
        "Fine.",
    ),
    (" COMPARISON:  ___.\n \n Lungs are clear.\n \n CONCLUSION:  Fine.", "Lungs are clear.", "Fine."),
    (" FINDINGS AND IMPRESSION:  Lungs are clear.", "Lungs are clear.", ""),
    (" PA AND LATERAL VIEWS OF THE CHEST:  Lungs are clear.", "Lungs are clear.", ""),
    (" IMPRESSION:  Fine.\n \n NOTIFICATION:  Told ___.\n \n And ___.", "", "Fine."),
    (" FINDINGS:\n LUNGS: Clear.\n HEART: Normal. IMPRESSION: Fine.", "Lungs: Clear. Heart: Normal.", "Fine."),
    (" Findings: Clear.\n Impression: Fine.", "Clear.", "Fine."),
    (" REASON FOR EXAM AND PRIOR FINDINGS: Edema.\n \n FINDINGS: Clear.", "Clear.", ""),
    (" FINDINGS:\n \n COMPARISON: ___.\n \n Clear.", "Clear.", ""),
    (" FINDINGS: Clear.\n \n COMPARISON: ___.\n \n Normal heart.", "Clear. Normal heart.", ""),
    ("", "", ""),
]


@pytest.mark.parametrize(("body", "findings", "impression"), LAYOUTS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_sections(body, findings, impression, line_end):
    report = " WET READ: ___\n  IMPRESSION: Edema.\n" + OPENING + body
    assert read_sections(report.replace("\n", line_end)) == (findings, impression)


def test_a_report_without_headers_is_all_findings():
    assert read_sections("Lungs are\nclear.") == ("Lungs are clear.", "")
    assert read_sections(" FINAL REPORT\n CHEST FILM\n \n IMPRESSION: Fine.") == ("", "Fine.")


def test_choosing_a_section():
    assert [choose_section("A", "B.", name) for name in ("auto", "impression", "both")] == ["A", "B.", "A. B."]
    assert [choose_section(".", "B.", name) for name in ("auto", "findings", "both")] == ["B.", "", "B."]
    with pytest.raises(UserError, match="Choose from"):
        choose_section("A", "B", "finding")


PIECES = ["FINDINGS:", "IMPRESSION:", "HISTORY:", "LUNGS:", "FINAL REPORT", "ADDENDUM:", "\n", "\n \n", "\r", " ", ":"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=6)))
def test_fuzzed_reports_give_two_lines_and_never_the_history(pieces):
    for section in read_sections("".join(pieces) + "\n HISTORY: secret history"):
        assert section == " ".join(section.split())
        assert "secret history" not in section
