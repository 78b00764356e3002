import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.calibration.findings import FindingCalibration, FindingRule
from monai_climat.data.reports.denials import denied_findings
from monai_climat.data.reports.drafts import check_draft, sentence_table
from monai_climat.data.reports.findings import FINDINGS, label_reports
from monai_climat.data.reports.regions import find_region, stated_sides, stated_zones
from monai_climat.data.reports.text import training_text

ABSENT, UNDECIDED, POSSIBLE, PRESENT = 0.01, 0.1, 0.3, 0.9
GENERATED = [
    "The heart is normal in size.",
    "The lungs are clear.",
    "No pleural effusion or pneumothorax.",
    "No acute cardiopulmonary abnormality.",
    "There is a large right upper lobe mass.",
    "Scarring at both apices.",
    "The aorta is tortuous.",
    "No hernia.",
]


def calibration(findings=FINDINGS, **options):
    rules = (FindingRule(name, possible_from=0.2, absent_below=0.05, **options) for name in findings)
    return FindingCalibration(tuple(rules))


def draft(text, **probabilities):
    return check_draft(text, [probabilities.get(name, ABSENT) for name in FINDINGS], calibration())


def spot(*cells):
    heat = np.zeros((8, 8))
    for cell in cells:
        heat[cell] = 1
    return heat


def test_a_sweeping_sentence_stays_only_if_all_that_it_covers_is_absent():
    assert "The lungs are clear." in draft("The lungs are clear.", pleural_effusion=PRESENT).text
    checked = draft("The lungs are clear.", pneumonia=UNDECIDED)
    assert "clear" not in checked.text
    assert "No edema." in checked.text
    assert checked.text.endswith(" Not assessed: pneumonia.")


def test_sizes_kinds_sides_and_other_structures_are_not_taken_from_the_generator():
    text = draft(" ".join(GENERATED[4:7]), lung_lesion=PRESENT, lung_opacity=POSSIBLE).text
    assert text.startswith("Lung lesion. Possible lung opacity. ")
    assert not {"large", "right", "upper", "mass.", "Scarring", "aorta"} & set(text.split())


def test_ruling_out_a_fracture_does_not_make_the_skeleton_normal():
    text = draft("The osseous structures are unremarkable.").text
    assert "No fracture." in text and "osseous" not in text


def test_an_opacity_is_not_ruled_out_beside_a_named_atelectasis():
    assert draft("", atelectasis=POSSIBLE).states["lung_opacity"] == "not assessed"


def test_a_structure_that_the_model_does_not_know_is_never_called_normal():
    checked = check_draft(" ".join(GENERATED), [ABSENT, np.nan], calibration(["effusion", "hernia"]))
    assert checked.text == "No pleural effusion. Not assessed: hernia."
    assert checked.probabilities == {"effusion": ABSENT, "hernia": None}


@pytest.mark.parametrize(
    ("heat", "shares", "sentence"),
    [
        (spot((6, 6)), {"left": 0.8, "right": 0.8, "lower": 0.8}, "Left lower zone atelectasis."),
        (spot((1, 1)), {"left": 0.8, "right": 0.8, "lower": 0.8}, "Right atelectasis."),
        (spot((6, 1), (6, 6)), {"left": 0.8, "right": 0.8}, "Atelectasis."),
        (spot((6, 6)), {}, "Atelectasis."),
        (np.ones((8, 8)), {"left": 0.0, "right": 0.0}, "Atelectasis."),
    ],
)
def test_a_place_needs_both_the_map_and_validation(heat, shares, sentence):
    assert check_draft("", [PRESENT], calibration(["atelectasis"], place_shares=shares), heat[None]).text == sentence


def test_a_box_surrounds_the_peak_of_a_map_of_any_shape():
    heat = np.full((200, 100), 0.1)
    heat[50:100, 25:50] = 1
    heat[150:160, 80:90] = 0.8
    assert find_region(heat).box == pytest.approx((0.25, 0.25, 0.25, 0.25), abs=0.02)


def test_the_table_has_a_row_for_each_sentence_and_finding():
    rules = calibration(["cardiomegaly", "pleural_effusion", "pneumothorax", "edema"])
    checked = check_draft(GENERATED[2], [POSSIBLE, ABSENT, 0.02, UNDECIDED], rules, [spot((4, 4))] * 4)
    table = sentence_table(["s"], [checked])
    assert table.iloc[:, :5].to_numpy().tolist() == [
        ["s", "The heart may be enlarged.", "cardiomegaly", "possible", POSSIBLE],
        ["s", GENERATED[2], "pleural_effusion", "absent", ABSENT],
        ["s", GENERATED[2], "pneumothorax", "absent", 0.02],
    ]
    assert table.loc[0, ["x", "y", "width", "height"]].tolist() == [0.5, 0.5, 0.125, 0.125]
    assert table["x"][1:].isna().all()


def test_places_are_read_from_the_clause_that_states_the_finding():
    report = "Left apical pneumothorax, but no right effusion. Right basal opacity. Left basal opacity."
    findings = ["pneumothorax", "effusion", "lung_opacity"]
    assert stated_sides(report, findings) == ["left", "", "both"]
    assert stated_zones(report, findings) == ["upper", "", "lower"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(GENERATED)),
    st.sampled_from(
        [FINDINGS[:-1], ("effusion", "hernia", "emphysema", "left_hilar_adenopathy", "pleural_thickening")]
    ),
    st.lists(st.sampled_from([ABSENT] * 6 + [UNDECIDED, POSSIBLE, PRESENT, np.nan]), min_size=13, max_size=13),
)
def test_a_draft_reads_back_as_its_states_and_never_denies_more(sentences, findings, probabilities):
    checked = check_draft(" ".join(sentences), probabilities[: len(findings)], calibration(findings))
    states = np.array([checked.states[name] for name in findings])
    assert (label_reports([checked.text], findings=findings)[0] == np.isin(states, ["present", "possible"])).all()
    assert not (denied_findings([checked.text], findings)[0] & (states != "absent")).any()
    assert {entry.finding for entry in checked.sentences} == set(np.array(findings)[states != "not assessed"])
    assert "assessed" not in training_text(checked.text)
