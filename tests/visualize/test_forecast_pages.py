import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from monai_climat.metrics.forecast.scores import score_forecasts
from monai_climat.visualize.case_page import Example, describe_case, write_case_page
from monai_climat.visualize.forecast_summary import write_forecast_summary
from tests.metrics.made_up_follow_up import DEATH, classes_of, true_predictions
from tests.metrics.made_up_forecasts import make_baselines, make_predictions

MARKUP = '"><u>$x$'
CLASSES = {MARKUP: ["CN", MARKUP, "AD"], "kl": ["0", "1", "2", "3"]}
SECTIONS = [
    "Participants",
    "Events and risks",
    "Scores by horizon",
    "Subgroups",
    "Reliability diagrams",
    "Confusion matrices",
    "Learning curves",
    "The model and what it was shown",
    "Example trajectories",
    "Methods",
    "Terms",
]

# The pages run no script, so a page around them does the measuring.
PROBE = """<iframe srcdoc="{summary}" width="1200"></iframe><iframe srcdoc="{case}" width="1080"></iframe>
<iframe srcdoc="{summary}" width="360"></iframe><iframe srcdoc="{case}" width="360"></iframe>
<pre></pre><script>onload = () => {{
  document.querySelector("pre").textContent = JSON.stringify(Array.from(frames).map(({{document: page}}) => {{
    const all = (selector) => [...page.querySelectorAll(selector)];
    all("details").forEach((details) => details.open = true);
    return {{
      headings: all("h2").map((heading) => heading.innerText),
      images: all("img").map((image) => image.naturalWidth > 0),
      lines: all("g.model polyline").filter((line) => line.getBoundingClientRect().width > 50).length,
      overflowing: all("html, .fit, td, th")
        .filter((box) => box.scrollWidth > box.clientWidth + 1).length,
      injected: all("u").length,
      height: page.querySelector("main").offsetHeight,
    }};
  }}));
}}</script>"""


def make_example(predictions, classes, horizons, dimensions=2):
    random, times = np.random.default_rng(0), 1 + len(horizons)
    return Example(
        MARKUP,
        predictions.query("subject == '001' and time == 1"),
        image=random.random((1, *[16] * dimensions)),
        attention=random.random((times, *[2] * dimensions)),
        variables=np.tile([0.1, 0.3], (times, 1)),
        variable_names=["age", MARKUP],
        variable_values=["61", MARKUP],
        horizons=[0, *horizons],
        classes=classes,
        past=[(0.0, "CN")],
    )


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    predictions = make_predictions(people=20, classes=CLASSES).replace({"site": {"A": MARKUP}})
    write_forecast_summary(
        folder / "summary.html",
        metrics=score_forecasts(
            predictions,
            make_baselines(people=20, classes=CLASSES),
            CLASSES,
            resamples=50,
            notes=["It ignores the image."],
        ),
        predictions=predictions,
        flow={MARKUP: 1200},
        history=pd.DataFrame({"epoch": [1, 2], "train_loss": [1, 0.5], "val_loss": [1, 0.7]}),
        inputs={MARKUP: MARKUP},
        shown=[np.zeros((3, 8, 8))],
        examples=[make_example(predictions, CLASSES, (1, 2), dimensions) for dimensions in (2, 3)],
        made_up=True,
    )
    seven = CLASSES | {name: ["0", "1", "2", "3"] for name in ("a", "b", "c", "d", "e")}
    years = tuple(range(1, 9))
    write_case_page(
        folder / "case.html", make_example(make_predictions(people=2, classes=seven, horizons=years), seven, years)
    )
    return {name: (folder / f"{name}.html").read_text(encoding="utf-8") for name in ("summary", "case")}


def test_pages_are_self_contained_and_keep_text_as_text(pages):
    for page in pages.values():
        assert "<u>" not in page and MARKUP in html.unescape(page)
        assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
        assert "not a medical device" in page
    assert pages["summary"].index("It ignores the image.") < pages["summary"].index("than the best baseline")
    assert "Made-up data" in pages["summary"] and "Made-up data" not in pages["case"]
    assert ">undefined</td>" in pages["summary"] and not re.search(r'[>",](nan|None)\b', pages["summary"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_pages_in_a_real_browser(pages, tmp_path):
    probe = tmp_path / "probe.html"
    escaped = {name: html.escape(page) for name, page in pages.items()}
    probe.write_text('<!doctype html><meta charset="utf-8">' + PROBE.format(**escaped), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    dumped = subprocess.run(
        ["chromium", *flags, "--dump-dom", probe.as_uri()], capture_output=True, text=True, check=True, timeout=300
    )
    summary, case, *on_a_phone = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dumped.stdout)[1]))
    assert "than the best baseline" in summary["headings"][0] and summary["headings"][1:] == SECTIONS
    assert (summary["images"], case["images"]) == ([True] * 9, [True] * 10)
    assert summary["lines"] >= 12
    assert [page[fault] for page in (summary, case, *on_a_phone) for fault in ("overflowing", "injected")] == [0] * 8
    assert case["height"] < 1580  # the printable height of an A4 sheet, at the printed scale


def test_a_case_shows_the_forecast_that_knew_todays_grade():
    predictions = make_predictions(people=2, classes=CLASSES)
    example = make_example(predictions, CLASSES, (1, 2))
    case = describe_case(example)
    (expected,) = example.forecast.query("target == 'kl' and horizon == 2 and grade_known")["p_3"]
    assert list(case.targets["kl"]) == [0, 1, 2] and case.targets["kl"][2].probabilities["3"] == expected
    assert [(use.name, use.attention[0]) for use in case.variables] == [
        (MARKUP, pytest.approx(0.75)),
        ("age", pytest.approx(0.25)),
    ]


@pytest.mark.parametrize(("attention", "cell"), [(True, ">12.0 (25%)<"), (False, ">12.0<")])
def test_influence_ranks_the_variables_and_is_not_called_attention(tmp_path, attention, cell):
    example = make_example(make_predictions(people=2, classes=CLASSES), CLASSES, (1, 2))
    example.influence, example.variables = np.tile([0.12, 0.01], (3, 1)), example.variables if attention else None
    write_case_page(tmp_path / "case.html", example)
    page = (tmp_path / "case.html").read_text(encoding="utf-8")
    assert describe_case(example).variables[0].name == "age"
    assert cell in page and ("share of the attention" in page) == attention


def test_a_case_draws_its_curve_and_tells_a_chance_by_then_from_one_at_that_time(tmp_path):
    curve = true_predictions(1, horizons=np.arange(1, 13) / 4, seed=1).query("time == 0")
    forecast = curve.query("horizon in (1, 3)")
    options = {"classes": {"grade": classes_of(DEATH)}, "final_states": {"grade": ["dead"]}}
    example = Example("one", forecast, curve=curve, notes=["It had no history."], **options)
    worse, dead = describe_case(example).charts[0].lines
    assert (worse.series.y, dead.series.y) == (pytest.approx(100 * curve["progression"]), list(100 * curve["p_dead"]))
    write_case_page(tmp_path / "case.html", example)
    page = (tmp_path / "case.html").read_text(encoding="utf-8")
    assert f"“dead” within that time is <b>{curve['p_dead'].iloc[-1]:.0%}" in page
    assert f"or in a final state at that time is <b>{curve['progression'].iloc[-1]:.0%}" in page
    assert page.index("It had no history.") < page.index("likeliest")


@pytest.mark.parametrize("labelled", [True, False])
def test_plain_grading_without_images_or_variables(tmp_path, labelled):
    classes = {"kl": ["0", "1", "2"]}
    predictions = make_predictions(horizons=()).pipe(lambda rows: rows if labelled else rows.assign(observed=pd.NA))
    metrics = score_forecasts(predictions, make_baselines(horizons=()), classes, resamples=20)
    examples = [Example("one", predictions[:1].drop(columns=["observed", "current"]), classes=classes)]
    write_forecast_summary(tmp_path / "page.html", metrics=metrics, predictions=predictions, flow={}, examples=examples)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Grading summary" in page and "Progression" not in page and "<img" not in page
    assert ("No verdict" in page) != labelled
