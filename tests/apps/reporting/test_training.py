import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps

import monai_climat
from monai_climat.apps.demos.chests import make_cohort, named_sides
from monai_climat.apps.reporting import checkpoints, generator_stages, plan
from monai_climat.data.images.cache import prepare_case
from monai_climat.data.reports.findings import FINDINGS, label_reports
from monai_climat.engines import FastEvaluator, ReportObjective
from monai_climat.engines.device import as_image
from monai_climat.handlers import ResumeHandler
from monai_climat.networks.ekagen import network as ekagen
from monai_climat.networks.encoders.monai_encoders import TinyEncoder
from tests.apps.reporting.runs import CONFIG, SMALL, read, rewritten, same_weights, train, use, weights


def test_reports_name_the_findings_on_the_right_side_and_depend_on_the_image(trained):
    predictions = read(trained / "predictions.csv")
    sides = [
        side == named_sides(row.unchecked).get(finding)
        for row in predictions.itertuples()
        for finding, side in named_sides(row.reference).items()
    ]
    assert len(sides) > 20 and np.mean(sides) >= 0.9
    metrics = json.loads((trained / "metrics.json").read_text())
    assert metrics["clinical_f1_micro"] > 0.9 > 0.6 > metrics["shuffled_images"]["clinical_f1_micro"]
    assert (
        metrics["unchecked"]["clinical_f1_micro"]
        > 0.9
        > 0.6
        > metrics["unchecked"]["shuffled_images"]["clinical_f1_micro"]
    )
    assert set(metrics["baselines"]) == {"fixed_report", "nearest_image"}


def test_every_test_study_is_scored_against_its_whole_reference(trained, cohort):
    predictions, tested = read(trained / "predictions.csv"), read(cohort).query("split == 'test'")
    assert list(predictions) == [
        "study",
        "reference",
        "generated",
        "unchecked",
        *(f"p_{finding}" for finding in FINDINGS),
    ]
    assert predictions["reference"].tolist() == tested["report"].tolist()
    assert json.loads((trained / "metrics.json").read_text())["studies"] == 37


def test_drafts_are_prose_without_placeholders_comparisons_or_special_tokens(trained):
    generated = read(trained / "predictions.csv")["unchecked"]
    assert generated.str.fullmatch(r"([A-Z][a-z ]+\. ?)+").all()
    assert not {"xxxx", "unchanged", "prior", "stable"} & set(monai_climat.load(trained).vocabulary.words)


def test_the_run_records_a_training_report_for_each_finding(trained, cohort):
    knowledge, studies = read(trained / "knowledge.csv").set_index("finding"), read(cohort).set_index("study")
    for finding in ("cardiomegaly", "lung_lesion", "pleural_effusion", "no_finding"):
        assert (studies.query("split == 'train'")["report"] == knowledge.loc[finding, "report"]).sum() >= 3
        assert label_reports([knowledge.loc[finding, "report"]])[0, FINDINGS.index(finding)]
    assert knowledge.loc["fracture", "report"] == ""


def test_the_bundle_holds_no_ids_paths_or_report_text(trained, cohort):
    content = b"".join(file.read_bytes() for file in (trained / "bundle").rglob("*") if file.is_file()).lower()
    for secret in ("made-up-0", str(cohort.parent), str(trained), ".png", "heart is", "upper lobe", "zygomorphic"):
        assert secret.lower().encode() not in content


def test_test_rows_are_read_once_and_change_nothing_that_is_fitted(brief, few, tmp_path, monkeypatch):
    def change(table):
        table.loc[table["split"] == "test", "report"] = "A wholly different displaced rib fracture."
        return table[::-1]

    sizes, run = [], FastEvaluator.run
    monkeypatch.setattr(FastEvaluator, "run", lambda e, *a: sizes.append(len(e.data_loader.dataset)) or run(e, *a))
    assert same_weights(brief, train(rewritten(few, tmp_path / "t.csv", change), tmp_path / "run", max_epochs=2))
    assert sizes.count(8) == 1 and sizes[-1] == 8


def test_the_teacher_sees_whole_images_and_the_student_masked_ones_as_in_use(few, tmp_path, monkeypatch):
    batches, forward = [], ReportObjective.forward
    monkeypatch.setattr(ReportObjective, "forward", lambda o, b: batches.append(b) or forward(o, b))
    reporter = monai_climat.load(train(few, tmp_path, gid="moving", **{"network_def#theta": 0.9}))
    images = read(few).query("split != 'test'")["image"]
    teacher, student = batches
    for batch, key, view in ((teacher, "view", "whole"), (student, "whole", "whole"), (student, "view", "masked")):
        prepared = [prepare_case(reporter.preprocessing, {"image": path}) for path in images.iloc[batch["row"]]]
        seen = reporter.network.observe(as_image(torch.tensor(np.stack(prepared))), batch["gate"])
        assert (seen.whole - seen.masked).abs().max() > 0.01
        torch.testing.assert_close(batch[key].float(), getattr(seen, view), atol=1e-3, rtol=1e-3)


def test_training_has_the_true_findings_validation_the_predicted_ones_and_no_knowledge_is_swapped(
    few, tmp_path, monkeypatch
):
    gates = {"forward": [], "validate": []}
    knowledge = {}
    for name, calls in gates.items():

        def recording(objective, batch, method=getattr(ReportObjective, name), calls=calls):  # noqa: B008
            calls.append(batch)
            first = knowledge.setdefault(objective.network, objective.network.knowledge.rks.clone())
            assert torch.equal(first, objective.network.knowledge.rks)
            return method(objective, batch)

        monkeypatch.setattr(ReportObjective, name, recording)
    reporter = monai_climat.load(train(few, tmp_path))
    network = reporter.network
    studies = read(few).query("split != 'test'")
    truth = torch.tensor(label_reports(studies["report"]))
    assert all(torch.equal(batch["gate"], truth[batch["row"]]) for batch in gates["forward"])
    for batch in gates["validate"]:
        images = [prepare_case(reporter.preprocessing, {"image": path}) for path in studies["image"].iloc[batch["row"]]]
        assert torch.equal(batch["gate"], network.observe(as_image(torch.tensor(np.stack(images)))).gate)
        assert not torch.equal(batch["gate"], truth[batch["row"]])
    assert len(knowledge) == 2 and torch.equal(list(knowledge.values())[-1], network.generator.knowledge.rks)


def test_a_table_of_labels_trains_a_frozen_classifier_that_a_run_on_reports_can_take(cohort, few, tmp_path):
    def labels(table):
        found = {"Mass": "upper lobe mass", "Effusion": "(?:left|right) pleural"}
        columns = {name: table["report"].str.contains(words).astype(int) for name, words in found.items()}
        return table.drop(columns="report").assign(**columns)

    frozen = {"findings": ["Effusion", "Mass"], "frozen": True, "patch_head#patch_share": 1, "max_epochs": 4}
    table = rewritten(cohort, tmp_path / "labels.csv", labels)
    alone = train(table, tmp_path / "alone", learning_rate=0.01, precision="bfloat16", **frozen)
    assert list(read(alone / "predictions.csv")) == ["study", "generated", "unchecked", "p_effusion", "p_mass"]
    assert json.loads((alone / "metrics.json").read_text())["auroc_mean"] > 0.9
    assert set(read(alone / "history.csv")["stage"]) == {"classifier"}
    copies = [{file.name: np.load(file) for file in folder.iterdir()} for folder in alone.glob("cache/features-*")]
    assert [len(copy) for copy in copies] == [184] * 4
    assert len({copy[min(copies[0])].tobytes() for copy in copies}) == 4, "each copy is augmented in its own way"
    assert monai_climat.load(alone).calibration.rules[0].cases == read(table).query("split != 'test'")["Effusion"].sum()

    full = train(few, tmp_path / "full", classifiers_from=str(alone), precision="bfloat16")
    assert all(torch.equal(value, weights(full)[name]) for name, value in weights(alone).items())
    adapter, hidden = (weights(full)[f"{part}.weight"] for part in ("generator.backbone", "classifier.head.hidden"))
    assert 0 < (adapter - hidden).abs().max() < 0.01, "the adapter starts from the classifier's layer, and learns"
    with pytest.raises(SystemExit, match="keeps what 'findings' sets"):
        train(few, tmp_path / "other", classifiers_from=str(alone), findings=["edema"])


def test_augmented_copies_are_refused_where_every_epoch_is_augmented(few, tmp_path):
    with pytest.raises(SystemExit, match="--augmented_copies would have no effect"):
        train(few, tmp_path / "run", augmented_copies=2)


def test_a_model_that_learned_from_equalised_images_equalises_any_other(few, brief, tmp_path):
    def equalised(table):
        for row, path in enumerate(table["image"]):
            ImageOps.equalize(Image.open(path)).save(tmp_path / f"{row}.png")
        return table.assign(image=[f"{row}.png" for row in range(len(table))])

    run = train(rewritten(few, tmp_path / "t.csv", equalised), tmp_path / "run", gid="none", knowledge="none")
    cases = [{"image": read(few)["image"][0]}, {"image": str(tmp_path / "0.png")}]
    for folder, alike in ((run, True), (brief, False)):
        plain, given = (monai_climat.load(folder).preprocessing(case)["image"] for case in cases)
        assert ((plain - given).abs().mean() < 0.02) == alike


def test_a_run_stopped_in_every_stage_resumes_to_the_same_weights(brief, few, tmp_path, monkeypatch):
    saved = []

    def stop_after(function):
        def stopping(*args):
            function(*args)
            saved.append(args[-1].name)
            raise KeyboardInterrupt

        return stopping

    monkeypatch.setitem(ResumeHandler.__init__.__kwdefaults__, "interval", 0)
    monkeypatch.setattr("monai_climat.handlers.resume.save_tensors", stop_after(checkpoints.save_tensors))
    monkeypatch.setattr(checkpoints, "save_tensors", stop_after(checkpoints.save_tensors))
    while not (tmp_path / "summary.html").exists():
        try:
            train(few, tmp_path, max_epochs=2)
        except SystemExit as stop:
            assert "Interrupted" in str(stop) and len(saved) == len(set(saved)), "a finished stage ran again"
    assert {"classifier.latest.pt", "masks.pt", "teacher.latest.pt", "knowledge.pt", "student.latest.pt"} < set(saved)
    assert same_weights(brief, tmp_path)
    with pytest.raises(SystemExit, match="another run"):
        train(few, tmp_path, max_epochs=2, adm=False)


def test_the_base_row_of_the_ablation_takes_another_runs_classifier(trained, few, tmp_path):
    base = {"knowledge": "none", "adm": "false", "gid": "none", "outline": "false"}
    state = weights(train(few, tmp_path, classifiers_from=str(trained), **base))
    assert set(read(tmp_path / "history.csv")["stage"]) == {"student"}
    assert not any("knowledge" in name for name in state)
    assert all(torch.equal(value, state[name]) for name, value in weights(trained).items() if "classifier" in name)


def test_a_separate_text_encoder_gives_the_knowledge(few, tmp_path, monkeypatch):
    for module in (plan, generator_stages):
        monkeypatch.setattr(module, "embed_sentences", lambda texts, *_, **__: torch.full((len(texts), 6), 7.0))
    train(
        few,
        tmp_path,
        text_encoder="a-bert",
        knowledge="pks",
        gating=False,
        decoding={"beams": [1, 2], "length_bonus": [0]},
    )
    assert weights(tmp_path)["generator.knowledge.pks"][1].tolist() == [7.0] * 6
    assert json.loads((tmp_path / "bundle/configs/inference.json").read_text())["inferer"]["beams"] in (1, 2)


def test_the_paper_preset_trains_three_encoders_inherits_nothing_from_the_default_and_resumes(
    few, tmp_path, monkeypatch
):
    small = {"locator": "tiny", "backbone": "tiny", "network_def#encoder_layers": 1, "preset": "paper"}
    settings = {key: value for key, value in SMALL.items() if key != "classifier"} | small

    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(ekagen, "make_encoder", lambda *_, **__: TinyEncoder())
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="Interrupted"):
        patch.setattr(generator_stages.GeneratorStages, "train_student", interrupt)
        train(few, tmp_path, small=False, **settings)
    network = monai_climat.load(train(few, tmp_path, small=False, **settings)).network
    classifier = json.loads((tmp_path / "config.json").read_text())["network_def"]["classifier"]
    assert classifier == {"name": "swin_tiny_patch4_window7_224", "size": 224}
    assert read(tmp_path / "history.csv")["stage"].tolist() == ["classifier", "locator", "teacher", "student"]
    assert network.locator is not None and not network.reads_features and network.decoder.layers[0].heads == 8


def test_fine_tuning_keeps_the_vocabulary_and_knowledge_and_remembers_both_cohorts(trained, few, tmp_path):
    def renamed(table):
        return table.assign(subject="new-" + table["subject"])

    new = rewritten(make_cohort(tmp_path, people=12, seed=1), tmp_path / "new.csv", renamed)
    tuned = train(new, tmp_path / "run", start_from=str(trained / "bundle"), small=False)
    assert monai_climat.load(tuned).vocabulary.words == monai_climat.load(trained).vocabulary.words
    assert torch.equal(*(weights(run)["generator.knowledge.rks"] for run in (tuned, trained)))
    assert json.loads((tuned / "metrics.json").read_text())["unchecked"]["bleu_1"] > 0.7
    unmarked = rewritten(few, tmp_path / "old.csv", lambda table: table.drop(columns="split"))
    with pytest.raises(SystemExit, match="trained or calibrated on"):
        use("evaluating", tuned / "bundle", unmarked, tmp_path / "out")
    with pytest.raises(SystemExit, match="trained or calibrated on"):
        train(unmarked, tmp_path / "again", start_from=str(trained), small=False)
    with pytest.raises(SystemExit, match="--start_from keeps what 'network_def' sets"):
        train(new, tmp_path / "wider", start_from=str(trained))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"knowlege": "pks"}, "Did you mean 'knowledge'"),
        ({"gid": "ema"}, "--gid cannot be 'ema'"),
        ({"start_from": "nowhere"}, "not a trained bundle"),
        ({"vocab_size": 9}, "follows from the cohort"),
        ({"network_def#widht": 9}, "widht"),
        ({"min_count": 999}, "lower --min_count"),
    ],
)
def test_bad_settings_stop_in_one_line(few, tmp_path, settings, message):
    with pytest.raises(SystemExit, match=message):
        train(few, tmp_path, **settings)


def test_stock_parts_take_the_place_of_ours(few, tmp_path):
    overlay = {
        "preprocessing": {
            "_target_": "Compose",
            "transforms": [
                {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
                {"_target_": "Resized", "keys": "image", "spatial_size": [32, 32]},
                {"_target_": "ScaleIntensityd", "keys": "image"},
            ],
        },
        "augmentation": {"_target_": "RandAffined", "keys": "image", "prob": 0.2, "translate_range": 2},
        "loss_def": {"_target_": "torch.nn.CrossEntropyLoss"},
    }
    (tmp_path / "stock.json").write_text(json.dumps(overlay))
    files = [CONFIG, CONFIG.replace("train.yaml", "stock_engines.yaml"), str(tmp_path / "stock.json")]
    run = train(few, tmp_path / "run", config_file=files, max_epochs=2, **{"optimizer#lr": 0.004})
    history = read(run / "history.csv").query("stage == 'teacher'")
    assert history["val_loss"].is_monotonic_decreasing and 0.002 < history["lr"].max() <= 0.00405
    assert json.loads((run / "config.json").read_text())["train"]["trainer"]["_target_"] == "SupervisedTrainer"


def test_an_unreadable_image_is_found_before_training(few, tmp_path):
    cut = tmp_path / "cut.png"
    with open(read(few)["image"][3], "rb") as file:
        cut.write_bytes(file.read(400))
    table = rewritten(few, tmp_path / "t.csv", lambda t: t.assign(image=t["image"].mask(t.index == 3, str(cut))))
    with pytest.raises(SystemExit, match="row 5.*cut.png"):
        train(table, tmp_path / "run")
    assert not (tmp_path / "run/checkpoints").exists()


def test_two_processes_write_what_one_does_from_the_same_weights(few, tmp_path):
    overrides = tmp_path / "overrides.json"
    overrides.write_text(json.dumps(SMALL | {"cohort": str(few), "output_dir": str(tmp_path / "run"), "batch_size": 7}))
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2", "--standalone"]
    command = ["--local_addr", "127.0.0.1", "-m", "monai.bundle", "run", "training", "--config_file", CONFIG]
    subprocess.run([*launch, *command, "--args_file", overrides], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    alone = read(use("evaluating", tmp_path / "run/bundle", few, tmp_path / "out") / "predictions.csv")
    together = read(tmp_path / "run/predictions.csv")
    assert together[["study", "generated"]].equals(alone[["study", "generated"]])
    np.testing.assert_allclose(*(table.iloc[:, 4:].apply(pd.to_numeric) for table in (together, alone)), atol=1e-5)
