import re

import numpy as np
import pandas as pd

from monai_climat.metrics.report.scores import score_reports
from monai_climat.visualize.report_summary import ReportExample, write_report_summary

REPORTS = ["The lungs are clear today.", "There is mild edema today."] * 10
MARKUP = "<script>alert(1)</script>"


def test_the_page_opens_with_the_verdict_and_keeps_text_as_text(tmp_path):
    baselines = {"fixed_report": REPORTS[:1] * 20, "nearest_image": REPORTS[::-1]}
    metrics = score_reports(
        pd.DataFrame({"reference": REPORTS, "generated": REPORTS}), baselines=baselines, meteor=False
    )
    history = pd.DataFrame({"stage": "student", "epoch": [1, 2], "train_loss": [2, 1], "val_loss": [2, 1.5]})
    example = ReportExample(MARKUP, MARKUP, MARKUP, np.zeros((1, 8, 8)), np.eye(4), {"edema": 0.9})
    path = tmp_path / "summary.html"
    write_report_summary(path, metrics=metrics, flow={"studies": 20}, history=history, examples=[example], made_up=True)
    page = path.read_text()
    assert re.search("<h2>(.*?)</h2>", page)[1] == "Better than both baselines, in wording and in findings"
    assert all(part in page for part in ("One fixed report", "Edema 90%", "<svg", "Made-up data", "counts as present"))
    assert "<script" not in page
    assert page.count("&lt;script") == 3
    assert [source[:10] for source in re.findall('src="(.*?)"', page)] == ["data:image"] * 2


def test_a_page_needs_no_baselines_history_or_images(tmp_path):
    metrics = score_reports(pd.DataFrame({"reference": ["Clear."], "generated": [""]}), meteor=False)
    write_report_summary(tmp_path / "s.html", metrics=metrics, flow={}, examples=[ReportExample("a", "")])
    assert all(part in (tmp_path / "s.html").read_text() for part in ("No verdict", "undefined", "(empty)"))
