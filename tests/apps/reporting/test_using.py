import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from monai import bundle
from PIL import Image

import monai_climat
from monai_climat.apps.demos.chests import draw_chest
from monai_climat.errors import UserError
from tests.apps.reporting.runs import read, rewritten, use, weights


@pytest.fixture
def shared(trained, tmp_path):
    """The bundle alone, somewhere else."""
    return shutil.copytree(trained / "bundle", tmp_path / "elsewhere/model")


def test_the_bundle_alone_reproduces_the_run_and_says_where_its_baselines_come_from(shared, trained, cohort, tmp_path):
    alone = use("evaluating", shared, cohort, tmp_path / "alone")
    assert read(alone / "predictions.csv").equals(read(trained / "predictions.csv"))
    metrics = json.loads((alone / "metrics.json").read_text())
    assert "could not be checked" in (alone / "summary.html").read_text()
    assert len(metrics["baselines"]) == 2 and "other half" in metrics["baseline_source"]
    assert "zygomorphic" not in read(alone / "baselines.csv")["nearest_image"].iloc[-1], "a study found its own report"
    beside = use("evaluating", trained / "bundle", cohort, tmp_path / "beside")
    assert (beside / "metrics.json").read_text() == (trained / "metrics.json").read_text()


def test_another_models_run_is_not_taken_for_the_training_run(shared, brief, cohort, tmp_path):
    with pytest.raises(SystemExit, match="not the run that trained this model"):
        use("evaluating", shared, cohort, tmp_path / "out", training_run=str(brief))


def test_people_seen_in_training_are_refused_under_any_id(shared, trained, cohort, tmp_path):
    table = rewritten(cohort, tmp_path / "t.csv", lambda t: t[170:190].assign(split="test", subject=range(20)))
    with pytest.raises(SystemExit, match="14 of the people"):
        use("evaluating", shared, table, tmp_path / "out", training_run=str(trained))


def test_missing_weights_are_never_replaced_by_untrained_ones(shared, cohort, tmp_path):
    (shared / "models/model.pt").unlink()
    with pytest.raises(SystemExit, match="model.pt does not exist"):
        use("evaluating", shared, cohort, tmp_path / "out")


def test_inference_lists_what_it_cannot_answer_and_answers_the_rest(shared, trained, cohort, tmp_path):
    (tmp_path / "broken.png").write_text("not an image")
    Image.new("L", (64, 64)).save(tmp_path / "blank.png")

    def change(table):
        table = table.query("split == 'test'")[["study", "image", "view"]].reset_index(drop=True)
        table.loc[:1, "image"], table.loc[2, "view"] = ["broken.png", "blank.png"], "lateral"
        return table

    with pytest.raises(SystemExit, match="3 row.s. were not answered"):
        use("inference", shared, rewritten(cohort, tmp_path / "t.csv", change), tmp_path / "out")
    assert read(tmp_path / "out/failed.csv")["row"].tolist() == [2, 3, 4]
    answered = read(tmp_path / "out/predictions.csv")
    assert answered["generated"].tolist() == read(trained / "predictions.csv")["generated"][3:].tolist()
    coloured = [np.ptp(Image.open(tmp_path / "out" / name), axis=2).any() for name in answered["overlay"]]
    stated = read(tmp_path / "out/sentences.csv").query("state != 'absent'")
    assert coloured == answered["study"].isin(stated["study"]).tolist() and np.mean(coloured) > 0.5


def test_evaluating_refuses_the_images_that_inference_refuses_and_counts_them(shared, cohort, tmp_path):
    Image.new("L", (64, 64)).save(tmp_path / "blank.png")
    table = rewritten(cohort, tmp_path / "t.csv", lambda t: t.assign(image=[*t["image"][:-1], "blank.png"]))
    with pytest.raises(SystemExit, match="1 row.s. were not answered"):
        use("evaluating", shared, table, tmp_path / "out")
    assert len(read(tmp_path / "out/predictions.csv")) == 36
    assert "refused by the model" in (tmp_path / "out/summary.html").read_text()


def test_each_sentence_has_its_finding_and_a_box_on_the_original_image(trained, tmp_path):
    chest = draw_chest(np.random.default_rng(0), large_heart=False, effusion="left", mass=None)
    Image.fromarray(chest[2:-2]).resize((256, 240)).save(tmp_path / "wide.png")
    draft = monai_climat.load(trained).explain({"image": str(tmp_path / "wide.png")})
    (effusion,) = (sentence for sentence in draft.sentences if sentence.state != "absent")
    x, y, width, height = effusion.box
    assert effusion.finding == "pleural_effusion" and effusion.probability > 0.5 and effusion.sentence in draft.report
    assert x + width / 2 > 0.55 and y + height / 2 > 0.6
    assert draft.states["pneumothorax"] == "not assessed" and draft.probabilities["pneumothorax"] is None


def test_one_case_gets_the_report_that_it_gets_in_a_batch(trained, cohort):
    reporter, expected = monai_climat.load(trained), read(trained / "predictions.csv").iloc[-2]
    case = {"image": read(cohort)["image"].iloc[-2]}
    alone, draft = reporter.predict(case).iloc[0], reporter.explain(case)
    assert alone["generated"] == draft.report == expected["generated"]
    np.testing.assert_allclose(
        np.array(list(draft.probabilities.values()), float), pd.to_numeric(expected.iloc[4:]), atol=1e-5
    )
    assert draft.image.shape == (1, 32, 32) and draft.mask.shape == (32, 32)
    with pytest.raises(UserError, match="absent.png"):
        reporter.predict({"image": "absent.png"})


def test_monai_loads_and_verifies_the_trained_bundle(shared, trained):
    loaded = bundle.load("model", bundle_dir=shared.parent, workflow_type="train")
    assert all(torch.equal(value, loaded.state_dict()[name]) for name, value in weights(trained).items())
    files = {"config_file": str(shared / "configs/inference.json"), "meta_file": str(shared / "configs/metadata.json")}
    bundle.verify_net_in_out("network_def", device="cpu", **files)
    for kind, name in (("infer", "inference"), ("train", "train")):
        workflow = bundle.ConfigWorkflow(str(shared / f"configs/{name}.json"), workflow_type=kind)
        workflow.initialize()
        assert workflow.check_properties() == []
