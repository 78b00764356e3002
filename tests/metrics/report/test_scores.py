import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from monai_climat.data.reports.findings import FINDINGS
from monai_climat.metrics.report.clinical_efficacy import SCORES, clinical_efficacy
from monai_climat.metrics.report.scores import score_reports

NORMAL, EDEMA = "The lungs are clear and well expanded.", "There is mild edema in both lungs."
REFERENCES = [NORMAL, EDEMA] * 20


def score(generated, **options):
    columns = options.pop("columns", {})
    table = pd.DataFrame({"reference": REFERENCES, "generated": generated} | columns)
    return score_reports(table, meteor=False, resamples=200, **options)


@pytest.mark.parametrize(("ours", "theirs"), [("micro", "micro"), ("macro", "macro"), ("example", "samples")])
def test_clinical_scores_agree_with_scikit_learn_under_weights(ours, theirs):
    rng = np.random.default_rng(0)
    stated, truth = rng.random((2, 40, 5)) < 0.25
    stated[:, 0] = False
    weights = rng.integers(1, 4, 40)
    found = clinical_efficacy(np.pad(stated, [(0, 0), (0, 1)]), np.pad(truth, [(0, 0), (0, 1)]), weights[None])
    rows = (stated | truth).any(axis=1)
    expected = precision_recall_fscore_support(
        truth[rows], stated[rows], average=theirs, sample_weight=weights[rows], zero_division=0
    )
    assert [found[f"clinical_{name}_{ours}"][0] for name in SCORES] == pytest.approx(expected[:3])


def test_saying_nothing_earns_no_clinical_f1():
    scores = score([NORMAL] * 40)
    assert (scores["clinical_f1_micro"], scores["clinical_precision_micro"], scores["distinct_reports"]) == (0, None, 1)
    assert scores["with_no_finding"]["clinical_f1_micro"] == 0.5
    assert scores["conventions"]["labeller"] == "rules"
    json.dumps(scores, allow_nan=False)


def test_every_row_is_scored_even_if_empty():
    scores = score([*REFERENCES[:30], *[""] * 5, *[None] * 5])
    assert (scores["studies"], scores["empty_reports"], scores["rouge_l"]) == (40, 10, pytest.approx(0.75))
    assert scores["bleu_4"] == pytest.approx(np.exp(1 - 4 / 3))
    assert score([""] * 40)["bleu_1"] == 0


@pytest.mark.parametrize(
    "generated",
    [
        "<s>A left-sided 1.5 cm nodule. No pneumothorax.</s><pad><pad>",
        "[CLS] a left - sided 1 . 5 cm nod ##ule . no pneumo ##thorax . [SEP]",
        "▁A ▁left - sided ▁1 . 5 ▁cm ▁nod ule . ▁No ▁pneumothorax .<|endoftext|>",
        "- A left-sided 1.5 cm nodule\n- No pneumothorax",
        "INDICATION: Edema.\nFINDINGS: A left-sided 1.5 cm nodule. No pneumothorax.",
    ],
)
def test_a_perfect_report_scores_one_however_it_is_laid_out(generated):
    pairs = pd.DataFrame({"reference": ["A left-sided 1.5 cm nodule. No pneumothorax."], "generated": [generated]})
    scores = score_reports(pairs, meteor=False, resamples=0)
    assert (scores["bleu_4"], scores["rouge_l"], scores["clinical_f1_micro"]) == pytest.approx((1, 1, 1))


def test_auroc_and_given_truth():
    rng = np.random.default_rng(0)
    truth, probability = rng.random((40, 14)) < 0.3, rng.random(40).round(1)
    scores = score(REFERENCES, truth=truth, columns={"p_edema": probability})
    expected = roc_auc_score(truth[:, FINDINGS.index("edema")], probability)
    assert scores["findings"]["edema"]["auroc"]["value"] == scores["auroc_mean"] == pytest.approx(expected)
    assert scores["findings"]["fracture"]["auroc"]["value"] is None
    assert "finding columns" in scores["conventions"]["truth"]


def test_intervals_resample_people():
    generated = REFERENCES[:20] + [""] * 20
    by_study = score(generated)["intervals"]["rouge_l"]
    assert (by_study["low"], by_study["high"]) == pytest.approx(0.5 + np.array([-1.96, 1.96]) * 0.5 / 40**0.5, abs=0.04)
    by_person = score(generated, columns={"subject": ["a"] * 20 + ["b"] * 20})["intervals"]["rouge_l"]
    assert (by_person["low"], by_person["high"]) == pytest.approx((0, 1))


@pytest.mark.parametrize(
    ("generated", "outcome"),
    [
        (REFERENCES, "better"),
        (REFERENCES[:22] + [EDEMA, NORMAL] * 9, "ahead"),
        (["Clear.", "Edema."] * 20, "mixed"),
        ([NORMAL] * 40, "no better"),
    ],
)
def test_the_verdict_needs_both_wording_and_findings_against_both_baselines(generated, outcome):
    baselines = {"fixed_report": [NORMAL] * 40, "nearest_image": REFERENCES[:20] + [EDEMA, NORMAL] * 10}
    verdict = score(generated, baselines=baselines)["verdict"]
    assert (verdict["outcome"], verdict["better"]) == (outcome, outcome == "better")
