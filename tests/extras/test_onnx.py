"""The exported graph in ONNX Runtime, filled as its model.json says, against the bundle's network."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from monai.bundle import ConfigParser

import monai_climat
from monai_climat.cli import main
from monai_climat.data.cohort.visits import read_cohort
from tests.platform.trained import table_of, trained

onnxruntime = pytest.importorskip("onnxruntime")


def first_visit_inputs(guide, visits):
    inputs = {}
    if "image" in guide["inputs"]:
        prepare = ConfigParser({"it": guide["inputs"]["image"]["preprocessing"]}).get_parsed_content("it")
        present = visits["image"].notna().to_numpy()
        images = np.stack([prepare(case)["image"] for case in visits[present].to_dict("records")])
        inputs["image"] = (images * 255).round() / 255 if images.ndim == 4 else images
        inputs["image_index"] = np.where(present, present.cumsum() - 1, -1)

    def column(name, categories=None, history=False, training_range=None):
        cells = pd.Series(0, visits.index) if history else visits[name]
        return cells.map({text: at for at, text in enumerate(categories)}) if categories else cells.astype(float)

    inputs["variables"] = np.stack([column(**c) for c in guide["inputs"]["variables"]["columns"]], 1).astype(np.float32)
    merged = guide["inputs"]["grades"]["merged"]
    visits = visits.replace(merged) if merged else visits
    inputs["grades"] = np.stack([column(t["name"], t["classes"]).fillna(-1) for t in guide["targets"]], 1).astype(int)
    return inputs


@pytest.mark.parametrize("name", ["knee_oa", "trajectory", "alzheimer"])
def test_onnx_runtime_gives_the_networks_forecasts(name, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["export", "onnx", str(trained(name)), "--output_dir", str(tmp_path)])
    guide = json.loads((tmp_path / "model.json").read_text())
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert [given.name for given in session.get_inputs()] == list(guide["inputs"])
    assert str(Path(monai_climat.__file__).parent).encode() not in (tmp_path / "model.onnx").read_bytes()

    forecaster = monai_climat.load(trained(name), precision="float32")
    cohort = read_cohort(table_of(name))
    refused = [problem.row for problem in forecaster.schema.problems(cohort)]
    visits = cohort.visits[~cohort.visits["row"].isin(refused)].query("time == 0 and image != ''")
    visits = visits.dropna(subset=forecaster.schema.targets).head(4).drop(columns="row")
    visits.iloc[1, visits.columns.get_loc("image")] = None
    for rows in (visits, visits.head(1)):
        inputs = first_visit_inputs(guide, rows)
        with forecaster.prepared(rows) as dataset:
            expected = forecaster.network_probabilities(dataset)
        for known in (True, False):
            grades = inputs["grades"] if known else np.full_like(inputs["grades"], -1)
            (found,) = session.run(["probabilities"], inputs | {"grades": grades})
            np.testing.assert_allclose(found, expected[:, int(known)], atol=1e-4)
