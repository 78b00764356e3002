"""From a made-up download, through training, to a forecast for a raw film or scan."""

import json

import numpy as np
import pandas as pd
from monai.bundle import run

from monai_climat.apps.bundles import packaged_bundle
from tests.apps.importers import made_up_adni, made_up_oai
from tests.apps.importers.running import run_import

KEY = ["subject", "side", "time", "target", "horizon", "grade_known"]


def train(bundle, imported, folder, **settings):
    config = packaged_bundle(bundle) / "configs/train.yaml"
    cohort = imported.folder / "visits.csv"
    settings |= {"backbone": "tiny", "max_epochs": 1, "folds": 1, "horizons": [1, 2], "precision": "float32"}
    run("training", config_file=str(config), cohort=str(cohort), output_dir=str(folder), **settings)
    return read(folder)


def infer(trained, cohort, folder):
    config = trained / "bundle/configs/inference.json"
    run("inference", config_file=str(config), cohort=str(cohort), output_dir=str(folder), precision="float32")
    return read(folder)


def read(folder):
    return pd.read_csv(folder / "predictions.csv", dtype={"subject": str, "side": str, "observed": str}).fillna(
        {"side": ""}
    )


def probabilities(predictions):
    return predictions.filter(regex="^p_").dropna(axis="columns", how="all")


def assert_labels_are_the_tables(predictions, imported, target, rename):
    """A label at horizon h is the imported grade h years later. A replacement lasts."""
    grades = {(row["subject"], row.get("side", ""), round(float(row["time"]))): row[target] for row in imported.rows}
    for subject, side, year in [visit for visit, grade in grades.items() if grade == "TKR"]:
        grades.update({(subject, side, year + later): "TKR" for later in (1, 2)})
    rows = predictions[predictions["target"] == target]
    later = [grades.get((row.subject, row.side, round(row.time + row.horizon)), "") for row in rows.itertuples()]
    assert rows["observed"].fillna("").tolist() == [rename.get(grade, grade) for grade in later]


def test_oai(tmp_path):
    download = made_up_oai.write_cohort(tmp_path / "download", 40)
    (download / "9000003_00_L.png").unlink()
    (download / "9000003_00_R.png").unlink()
    film = download / "00m/0.C.2/9000003/20050101/10000001"
    made_up_oai.write_film(film, made_up_oai.film())
    imported = run_import("oai", download, tmp_path / "cohort")
    scales = ["kl", "osfl"]
    predictions = train("knee_oa", imported, tmp_path / "run", targets=scales, test_site="C", image_size=64)

    assert set(predictions["subject"]) == {str(9000003 + 5 * n) for n in range(8)}
    assert set(predictions["target"]) == set(scales)
    assert "TKR" in set(predictions["observed"])
    # A knee that was replaced by the last visit stays so at horizons beyond it.
    within = predictions[predictions["time"] + predictions["horizon"] <= 2]
    assert_labels_are_the_tables(within, imported, "kl", {"0": "0-1", "1": "0-1"})
    assert_labels_are_the_tables(predictions, imported, "osfl", {})

    new = pd.DataFrame([row for row in imported.rows if row["subject"] == "9000003" and row["time"] == "0.0"])
    assert new["image"].str.startswith("knees/").all()
    new.assign(image=film / "001").to_csv(tmp_path / "new.csv", index=False)
    both = infer(tmp_path / "run", tmp_path / "new.csv", tmp_path / "out").merge(predictions, on=KEY)
    assert set(both["side"]) == {"L", "R"}
    np.testing.assert_allclose(both.filter(regex="^p_.*_x$"), both.filter(regex="^p_.*_y$"), atol=0.01)


def test_adni(tmp_path):
    imported = run_import("adni", made_up_adni.write_cohort(tmp_path / "download", 40), tmp_path / "cohort")
    predictions = train("alzheimer", imported, tmp_path / "run", image_size=16)

    assert list(probabilities(predictions)) == ["p_CN", "p_MCI", "p_AD"]
    assert_labels_are_the_tables(predictions, imported, "diagnosis", {})
    saved = " ".join(json.dumps(json.loads(path.read_text())) for path in (tmp_path / "run/bundle").rglob("*.json"))
    assert [name for name in list(imported.rows[0])[4:] if f'"{name}"' not in saved] == []

    again = infer(tmp_path / "run", imported.folder / "visits.csv", tmp_path / "out")
    again = predictions[KEY].merge(again, on=KEY, how="left")
    np.testing.assert_allclose(probabilities(again), probabilities(predictions), atol=1e-4)
