import numpy as np
from PIL import Image

from monai_climat.apps.demos.chests import make_cohort, named_sides
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.reports.studies import label_studies, read_studies
from monai_climat.data.reports.text import training_text


def test_reports_name_what_is_drawn_with_the_patients_left_on_the_right(tmp_path):
    studies = read_studies(make_cohort(tmp_path, people=40, seed=1))
    assert studies.frame["subject"].str.startswith("made-up-").all()
    assert "MADE UP" in (tmp_path / "README.txt").read_text()
    for case, labels in zip(studies.frame.itertuples(), label_studies(studies), strict=True):
        pixels = np.array(Image.open(case.image))
        regions = {"mass": pixels[10:28], "effusion": pixels[38:]}
        drawn = {
            finding: side
            for finding, region in regions.items()
            for side, half in (("right", region[:, :32]), ("left", region[:, 32:]))
            if (half > 220).sum() > 20
        }
        assert named_sides(case.report) == drawn
        assert labels[FINDINGS.index("lung_lesion")] == ("mass" in drawn)
        assert labels[FINDINGS.index("pleural_effusion")] == ("effusion" in drawn)
        assert labels[FINDINGS.index("cardiomegaly")] == (pixels[36:40, 23:26].mean() > 120)
        assert training_text(case.report) == case.report
