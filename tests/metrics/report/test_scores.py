import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, precision_recall_fscore_support, roc_auc_score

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
        ([NORMAL] * 40, "worse"),
        (REFERENCES[:20] + [EDEMA, NORMAL] * 10, "no better"),
    ],
)
def test_the_verdict_needs_both_wording_and_findings_against_both_baselines(generated, outcome):
    baselines = {"fixed_report": [NORMAL] * 40, "nearest_image": REFERENCES[:20] + [EDEMA, NORMAL] * 10}
    verdict = score(generated, baselines=baselines)["verdict"]
    assert (verdict["outcome"], verdict["better"]) == (outcome, outcome == "better")


def test_harm_and_use_by_hand():
    pairs = pd.DataFrame(
        [
            ("Left effusion. Edema.", "Left effusion. The lungs are clear."),
            ("Right effusion.", "Left effusion. Not assessed: edema."),
            ("Cardiomegaly.", "Possible edema. No effusion."),
        ],
        columns=["reference", "generated"],
    )
    scores = score_reports(pairs, findings=["effusion", "edema", "cardiomegaly"], meteor=False)
    assert {name: tuple(counts.values()) for name, counts in scores["counts"].items()} == {
        "findings_denied": (1, 4),
        "statements_false": (2, 5),
        "negatives_ruled_out": (1, 5),
        "sides_right": (1, 2),
    }
    assert scores["findings_denied"] == 0.25
    assert scores["findings"]["edema"]["findings_denied"]["value"] == 1
    assert "name 2 (50%), wrongly deny 1 (25%), and leave 1 open" in scores["verdict"]["summary"][0]


def test_the_draft_is_judged_on_harm_and_the_generators_own_text_apart():
    drafts = ["Not assessed: edema.", "Edema."] * 20
    scores = score(drafts, columns={"unchecked": [NORMAL] * 40}, baselines={"fixed_report": [NORMAL] * 40})
    assert (scores["findings_denied"], scores["unchecked"]["findings_denied"]) == (0, 1)
    assert scores["baselines"]["fixed_report"]["difference"]["findings_denied"]["high"] == -1
    assert scores["verdict"]["headline"] == "Better than the baseline, in naming findings and in not denying them"
    assert "They do worse than a baseline in that they rule out less." in scores["verdict"]["summary"]
    assert scores["unchecked"]["bleu_4"] == scores["baselines"]["fixed_report"]["bleu_4"] > scores["bleu_4"]


def test_a_clear_loss_is_called_a_loss():
    assert score([NORMAL] * 40, baselines={"nearest_image": REFERENCES})["verdict"]["outcome"] == "worse"


def test_a_classifier_is_scored_without_references_and_only_where_the_truth_is_known():
    rng = np.random.default_rng(0)
    probability = rng.random(300).round(1)
    truth = np.stack([rng.random(300) < probability / 2] * 2, axis=1)
    known = np.stack([np.arange(300) < 200, np.zeros(300, bool)], axis=1)
    table = pd.DataFrame({"generated": "Edema.", "p_hernia": probability, "p_edema": probability})
    scores = score_reports(table, truth=truth, known=known, findings=["hernia", "edema"])
    observed, predicted = truth[:200, 0], probability[:200]
    hernia = scores["findings"]["hernia"]
    assert hernia["auroc"]["value"] == scores["auroc_mean"] == pytest.approx(roc_auc_score(observed, predicted))
    assert hernia["brier"]["value"] == pytest.approx(brier_score_loss(observed, predicted))
    assert scores["observed_over_expected"] == pytest.approx(observed.sum() / predicted.sum())
    assert scores["calibration"][-1]["observed"] == pytest.approx(observed[predicted >= 0.5].mean())
    assert (scores["findings"]["edema"]["stated"], "bleu_4" in scores) == (0, False)
    assert "better than chance" in scores["verdict"]["headline"]
    assert "too high" in scores["verdict"]["summary"][-1]
    json.dumps(scores, allow_nan=False)


def test_a_model_that_gives_every_image_the_same_answer_is_named():
    assert "ignores the image" in score(REFERENCES, columns={"p_edema": 0.3})["verdict"]["notes"][0]
