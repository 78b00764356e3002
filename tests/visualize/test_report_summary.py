import re

import numpy as np
import pandas as pd

from monai_climat.calibration.findings import FindingCalibration, FindingRule
from monai_climat.data.reports.drafts import check_draft
from monai_climat.metrics.report.scores import score_reports
from monai_climat.visualize.report_summary import ReportExample, write_report_summary

REPORTS = ["The lungs are clear today.", "There is mild edema today."] * 10
MARKUP = "<script>alert(1)</script>"
CALIBRATION = FindingCalibration((FindingRule("edema"), FindingRule("hernia", assessed=False)))


def test_the_page_opens_with_what_is_missed_and_keeps_text_as_text(tmp_path):
    baselines = {"fixed_report": REPORTS[:1] * 20, "nearest_image": REPORTS[::-1]}
    predictions = pd.DataFrame({"reference": REPORTS, "generated": REPORTS, "unchecked": REPORTS[0]})
    metrics = score_reports(predictions.assign(p_edema=[0.1, 0.8] * 10), baselines=baselines, meteor=False)
    history = pd.DataFrame({"stage": "student", "epoch": [1, 2], "train_loss": [2, 1], "val_loss": [2, 1.5]})
    maps = np.zeros((2, 4, 4))
    maps[0, 2, 1] = 1
    example = ReportExample(MARKUP, check_draft(MARKUP, [0.9, np.nan], CALIBRATION, maps), MARKUP, np.zeros((1, 8, 8)))
    path = tmp_path / "summary.html"
    options = {"history": history, "examples": [example], "made_up": True, "calibration": CALIBRATION}
    write_report_summary(path, metrics=metrics, flow={"studies": 20}, **options)
    page = path.read_text()
    assert re.search("<h2>(.*?)</h2>", page)[1].startswith("Better than both baselines")
    assert "Of 10 true findings, the drafts name 10 (100%), wrongly deny 0 (0%), and leave 0 open." in page
    assert all(part in page for part in ("One fixed report", "Edema 90%", "<svg", "Made-up data", "counts as present"))
    assert "left: 25.0%; top: 50.0%; width: 25.0%; height: 25.0%" in page
    assert re.search(r"<dt>Not assessed</dt><dd>hernia</dd>", page)
    assert "<script" not in page
    assert page.count("&lt;script") == 3
    assert [source[:10] for source in re.findall('src="(.*?)"', page)] == ["data:image"]


def test_a_page_needs_no_references_baselines_history_or_images(tmp_path):
    metrics = score_reports(pd.DataFrame({"generated": [""]}), truth=np.zeros((1, 2)), findings=CALIBRATION.findings)
    example = ReportExample("a", check_draft("", [0.1, np.nan], CALIBRATION))
    write_report_summary(tmp_path / "s.html", metrics=metrics, flow={}, examples=[example])
    page = (tmp_path / "s.html").read_text()
    assert all(part in page for part in ("No verdict", "cannot show what the drafts miss", "edema (10%)"))
    assert "<th>BLEU-4" not in page
