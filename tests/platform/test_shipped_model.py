"""The model that installs with the package."""

import json

import numpy as np
import pandas as pd
import pytest

import monai_climat
from monai_climat import plugins
from monai_climat.apps.bundle_io import as_untrained
from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.given_config import GivenConfig
from monai_climat.cli import main
from monai_climat.data.knees.regions import write_knee
from tests.data.image_writers import draw_film


def test_knee_kl_is_small_credits_its_sources_and_names_no_path():
    folder = plugins.get("model", "knee_kl")
    assert sum(file.stat().st_size for file in folder.rglob("*")) < 30e6
    card = (folder / "docs/README.md").read_text()
    assert all(words in card for words in ("Osteoarthritis Initiative", "CC BY 4.0", "EfficientNetV2", "not a medical"))
    settings = json.loads((folder / "configs/settings.json").read_text())
    assert settings["cohort"] is settings["output_dir"] is settings["cache_dir"] is None


def test_knee_kl_is_found_by_name_and_answers_each_knee_of_a_film_on_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = monai_climat.load("knee_kl")
    model.profile = None  # drawn knees are not radiographs
    assert model.spec.saw_oai and not model.needs_side
    both = draw_film({(70, 120): ("R", 0), (220, 140): ("L", 4)})
    one_replaced = draw_film({(70, 120): ("R", 0)})
    one_replaced[:, 200:260] = 0.9
    for name, film in {"both": both, "replaced": one_replaced}.items():
        write_knee(tmp_path / f"{name}.png", film)
    table = pd.DataFrame({"subject": ["a", "b"], "image": ["both.png", "replaced.png"]})
    dataset, problems = model.prepare(model.read(table), tmp_path / "cache")
    answers = model.forecast(dataset)
    assert answers[["subject", "side"]].sum(axis=1).tolist() == ["aL", "aR", "bR"]
    assert len(problems) == 1 and "side L" in problems[0].message
    expected_grade = answers.filter(regex=r"^p_\d").to_numpy() @ np.arange(5)
    assert expected_grade[0] > expected_grade[1] + 0.5


def test_knee_kls_own_training_config_is_accepted():
    folder = plugins.get("model", "knee_kl") / "configs"
    raw = as_untrained(json.loads((folder / "train.json").read_text()), folder)
    assert GivenConfig(raw, folder, ForecastSettings).settings.oai == "auto"


def test_new_copies_a_model_out_and_a_folder_of_that_name_then_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="0"):
        main(["new", "knee_kl", "knee_kl"])
    assert monai_climat.load("knee_kl").bundle == tmp_path / "knee_kl"
