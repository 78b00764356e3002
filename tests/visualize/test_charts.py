import numpy as np
import pandas as pd
from PIL import Image

from monai_climat.visualize.charts import Series, forest_chart, learning_curves, line_chart
from monai_climat.visualize.progress_plot import write_progress_plot

HISTORY = pd.DataFrame(
    {"stage": ["$\\oops$", "$\\oops$", "student"], "epoch": [1, 2, 1], "train_loss": 1.0, "val_loss": [2, 1, np.nan]}
)


def test_points_sit_on_their_ticks_and_undefined_ones_are_left_out():
    chart = line_chart([Series("a", [1, 2, 3], [0.2, None, 1.0])], title="", x_label="")
    across = {label.text: label.x for label in chart.texts if label.anchor == "middle"}
    heights = [rule[1] for rule in chart.rules]
    up = dict(zip([label.text for label in chart.texts if label.anchor == "end"], heights, strict=True))
    assert chart.lines[0].points == [[across["1"], up["0.2"]], [across["3"], up["1"]]]
    assert up["1"] < up["0.2"]
    assert line_chart([Series("a", [1], [None])], title="", x_label="") is None


def test_a_ratio_and_its_interval_sit_on_a_logarithmic_axis():
    chart = forest_chart(["age"], np.array([[2, 0.5, 4]]), title="", x_label="")
    across = {label.text: label.x for label in chart.texts}
    ((low, _, high, _),) = chart.lines[-1].bars
    assert [chart.lines[-1].points[0][0], low, high] == [across["2"], across["1/2"], across["4"]]


def test_each_stage_has_its_learning_curve():
    assert [len(chart.lines) for chart in learning_curves(HISTORY)] == [2, 1]
    assert learning_curves(None) == []


def test_the_progress_plot_takes_dollars_as_text(tmp_path):
    write_progress_plot(tmp_path / "progress.png", HISTORY)
    pixels = np.asarray(Image.open(tmp_path / "progress.png").convert("RGB"))
    assert (pixels == (31, 119, 180)).all(axis=-1).any()  # the first stage's line
