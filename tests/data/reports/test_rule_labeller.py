import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.reports.rule_labeller import RuleLabeller
from monai_climat.metrics.report.text_overlap import scoring_words

# Made-up sentences. A question mark stands for uncertain, and two for one of several guesses.
CASES = {
    "The heart is moderately enlarged.": "cardiomegaly",
    "The heart is not enlarged.": "",
    "Heart size is normal and the pulmonary arteries are enlarged.": "",
    "Borderline size of the heart.": "cardiomegaly?",
    "Severe enlargement of the cardiac silhouette persists.": "cardiomegaly",
    "The mediastinum is widened.": "enlarged_cardiomediastinum",
    "No mediastinal widening.": "",
    "No consolidation, effusion, edema or pneumothorax.": "",
    "No consolidation, large effusion, or pneumothorax.": "",
    "No pneumothorax, but a right effusion.": "pleural_effusion",
    "No pneumothorax, small left effusion.": "pleural_effusion",
    "No pneumothorax and there is a right effusion.": "pleural_effusion",
    "Lungs are free of consolidation; moderate cardiomegaly.": "cardiomegaly",
    "Cardiomegaly without pulmonary edema.": "cardiomegaly",
    "Cardiomegaly with no edema or effusion.": "cardiomegaly",
    "No evidence of moderate or severe edema.": "",
    "No definite mild edema.": "",
    "No significant interval change in the left effusion.": "pleural_effusion",
    "The effusion has not changed.": "pleural_effusion",
    "The apical pneumothorax is no longer visible.": "",
    "Effusion and pneumothorax are not seen.": "",
    "Right lower lobe pneumonia, and an effusion is not seen.": "pneumonia",
    "Cardiomegaly is present, edema has resolved.": "cardiomegaly",
    "The edema has nearly resolved.": "edema",
    "The edema has not resolved.": "edema",
    "A nodule, not seen on the prior film.": "lung_lesion",
    "Interval removal of the chest tube with a tiny pneumothorax.": "pneumothorax",
    "The endotracheal tube has been removed and the enteric tube ends in the stomach.": "support_devices",
    "The endotracheal tube has been removed.": "",
    "A pacemaker lead ends in the right ventricle.": "support_devices",
    "Basal opacity may reflect atelectasis or pneumonia.": "lung_opacity atelectasis?? pneumonia??",
    "Basal opacity, likely atelectasis.": "lung_opacity atelectasis",
    "Basal opacity is compatible with pneumonia.": "lung_opacity pneumonia",
    "Opacity could be compatible with pneumonia.": "lung_opacity pneumonia?",
    "No opacity to suggest pneumonia.": "",
    "No findings consistent with pneumonia.": "",
    "Pneumonia cannot be excluded.": "pneumonia?",
    "Cannot rule out a small effusion.": "pleural_effusion?",
    "Atelectasis, although infection is not entirely excluded.": "atelectasis pneumonia?",
    "Atelectasis vs. scar.": "atelectasis? lung_opacity?",
    "Small bilateral effusions, if any.": "pleural_effusion?",
    "Pneumonia is unlikely.": "",
    "Evaluate for pneumonia.": "",
    "Large pericardial effusion.": "",
    "Pleural and pericardial effusions.": "pleural_effusion",
    "A calcified nodule.": "",
    "A non-calcified 1.5 cm nodule.": "lung_lesion",
    "Mild pulmonary vascular congestion.": "edema",
    "Complete collapse of the right middle lobe.": "atelectasis",
    "Apical pleural thickening and two broken ribs, one fracture displaced.": "pleural_other fracture",
    "Pneumothorax: none. Effusion: small.": "pleural_effusion",
    "NO PLEURAL\n EFFUSION OR\n PNEUMOTHORAX. LEFT CONSOLIDATION.": "consolidation",
    "No effusion\nCardiomegaly": "cardiomegaly",
    "No effusion.Cardiomegaly.": "cardiomegaly",
    "Possible edema. Edema is present. No edema.": "edema",
    "": "",
    # Lines and lists
    "NO EDEMA\nRIGHT PLEURAL EFFUSION\nCARDIOMEGALY": "pleural_effusion cardiomegaly",
    "no acute disease\nfracture of a left rib": "fracture",
    "LUNGS: No edema\nHEART: Enlarged": "cardiomegaly",
    "NO EDEMA.RIGHT PNEUMOTHORAX.": "pneumothorax",
    "(1) no edema (2) right effusion": "pleural_effusion",
    "1.No edema\n2.Right effusion": "pleural_effusion",
    "-no edema\n-right effusion": "pleural_effusion",
    "• No edema • Right effusion": "pleural_effusion",
    "No signs of\nEdema.": "",
    "No evidence of:\n- edema\n- effusion\nCardiomegaly": "cardiomegaly",
    "The lungs are clear. There is no visible\npneumothorax. No displaced rib\nfracture.": "",
    "<p>no edema<br>right <b>effusion</b></p>": "pleural_effusion",
    "Lungs clear. No evidence of pneumothorax\nsmall left effusion\ncardiomegaly": "pleural_effusion cardiomegaly",
    "a) No edema b) Left effusion": "pleural_effusion",
    "Negative for:\nedema\neffusion\n\nCardiomegaly": "cardiomegaly",
    "[ ] Edema [x] Effusion": "pleural_effusion",
    "EDEMA: NONE EFFUSION: SMALL": "pleural_effusion",
    "Resolution of edema and development of effusion.": "pleural_effusion",
    # Templates
    "Edema:none.": "",
    "Edema - none, effusion - small": "pleural_effusion",
    "Edema: No, Effusion: Yes, Fracture: No": "pleural_effusion",
    "Edema\tNo\nEffusion\tYes": "pleural_effusion",
    "Edema (-), effusion (+)": "pleural_effusion",
    "Edema? No. Fracture? Yes.": "fracture",
    "Edema:\nNone\nPneumothorax:\nEffusion:\nSmall": "pleural_effusion",
    "Tubes and lines: None.": "",
    "Effusion: There is no effusion.": "",
    "Effusion: no change.": "pleural_effusion",
    "Left effusion: no pneumothorax.": "pleural_effusion",
    # How far a negation reaches
    "No pneumothorax after placement of a catheter.": "support_devices",
    "No pneumothorax after chest tube removal.": "",
    "No pneumothorax, drain in place.": "support_devices",
    "No kink in the catheter.": "support_devices",
    "No evidence of the pneumothorax.": "",
    "No enlargement of the heart.": "",
    "The edema has increased and the effusion has resolved.": "edema",
    "Edema has increased and effusion has resolved.": "edema",
    "Small effusion, pneumothorax resolved.": "pleural_effusion",
    "The effusion persists after the drain was removed.": "pleural_effusion",
    "Removal of the drain has left a small pneumothorax.": "pneumothorax",
    "No interval decrease in size of left effusion.": "pleural_effusion",
    "No resolution of the edema.": "edema",
    "The drain hasn't been removed.": "support_devices",
    "The lungs don't show consolidation.": "",
    "Nil effusion.": "",
    "An effusion cannot be identified.": "",
    "The mediastinum is not widened and edema is present.": "edema",
    "No acute change, bibasilar atelectasis.": "atelectasis",
    "No acute change, effusion or pneumothorax.": "",
    # Whole reports
    "INDICATION: Pneumonia.\nFINDINGS: Clear lungs.\nIMPRESSION: Cardiomegaly.": "cardiomegaly",
    "History: heart failure. Findings: Left effusion. Recommendation: CT for nodules.": "pleural_effusion",
    "CLINICAL HISTORY\nFracture\nFINDINGS\nEdema": "edema",
    "Reason for exam: pneumonia.\nLeft effusion.": "pleural_effusion",
    "Pulmonary vascular engorgement appears within limits of normal.": "",
    "Mild cardiomegaly, mediastinum is within normal limits.": "cardiomegaly",
}


def named(report):
    (labels,) = RuleLabeller()([report])
    return " ".join(name + "?" * -int(state) for name, state in zip(FINDINGS[:-1], labels, strict=False) if state)


@pytest.mark.parametrize("report", CASES)
def test_negation_and_uncertainty(report):
    assert sorted(named(report).split()) == sorted(CASES[report].split())


def test_no_finding_allows_only_devices():
    labels = RuleLabeller()(["Clear lungs.", "A catheter is in place.", "Possible edema.", "Edema."])
    assert labels.dtype == np.int8
    assert labels[:, FINDINGS.index("no_finding")].tolist() == [1, 1, 0, 0]


def test_cleaned_text_gets_the_same_findings():
    report = "No consolidation, effusion or pneumothorax, mild cardiomegaly. Possible edema."
    assert named(" ".join(scoring_words(report))) == named(report) == "cardiomegaly edema?"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(sorted({word for case in CASES for word in case.split()})) | st.text(max_size=4)))
def test_any_text_gets_valid_labels(words):
    assert set(RuleLabeller()([" ".join(words)]).ravel()) <= {-2, -1, 0, 1}
