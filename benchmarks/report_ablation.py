"""EKAGen's ablation: the generator's own text, without an outline, as IEK, ADM and GID are added in turn.

    python -m benchmarks.report_ablation STUDIES.csv RUN OUT [--seeds 3] [--split test] [--settings JSON]

RUN is a finished default run on that table, with its checkpoints. All rows share its classifier and its masks, and the
rows of a seed share one teacher, so a row costs only the training of its student. The result is OUT/ablation.csv, and
the same command resumes. The generators are smaller than the default's, so that all fifteen train in minutes.
"""

import argparse
import json
import shutil
from copy import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from monai.bundle import ConfigParser

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.reporting.evaluation import with_shuffled_images
from monai_climat.apps.reporting.generator_stages import GeneratorStages
from monai_climat.apps.reporting.plan import ReportPlan, make_plan
from monai_climat.apps.reporting.settings import ReportSettings
from monai_climat.apps.reporting.views import Views, store_views
from monai_climat.apps.run_folder import RunFolder, open_run
from monai_climat.data.dataset import CaseDataset
from monai_climat.metrics.report.scores import score_reports

ROWS = {
    "base": {"knowledge": "none", "adm": False, "gid": "none"},
    "IEK": {"adm": False, "gid": "none"},
    "IEK+ADM": {"gid": "none"},
    "IEK+ADM+GID": {},
}
SETTINGS = {
    "outline": False,
    "max_epochs": 6,
    "learning_rate": 0.004,
    "network_def#width": 64,
    "network_def#feedforward": 128,
    "network_def#dropout": 0,
    "decoding": {"beams": [1], "length_bonus": [0.3], "no_repeat": [8]},
}
TEACHER_FILES = ("teacher.pt", "teacher_knowledge.pt")


def train_row(plan: ReportPlan, run: RunFolder, views: Views) -> GeneratorStages:
    """Train in `run.path`, with the teacher of an earlier row in the folder above, if there is one."""
    checkpoints = run.path / "checkpoints"
    checkpoints.mkdir(parents=True, exist_ok=True)
    for name in TEACHER_FILES:
        if earlier := [path for path in run.path.parent.glob(f"*/checkpoints/{name}") if path.parent != checkpoints]:
            shutil.copy(earlier[0], checkpoints)
    torch.manual_seed(plan.config["seed"])
    network = plan.config["network_def"]
    network.classifier.load_state_dict(plan.classifier_source.network.classifier.state_dict())
    stages = GeneratorStages(plan, plan.corpus, run, network, views)
    stages.train_teacher()
    stages.train_student()
    return stages


def score_row(stages: GeneratorStages, studies: CaseDataset, views: Views, rows: np.ndarray) -> dict[str, float]:
    generated = stages.write_reports(stages.choose_decoding(), views, studies, rows)
    scored = studies.select(rows)
    pairs = pd.DataFrame({"reference": scored.rows["report"], "generated": generated})
    pairs.to_csv(stages.run.path / "predictions.csv", index=False)
    options = {"truth": scored.arrays["findings"], "meteor": False, "resamples": 0}
    scores = score_reports(pairs, **options)
    shuffled = score_reports(with_shuffled_images(pairs), **options)
    return {
        "bleu_4": scores["bleu_4"],
        "f1": scores["clinical_f1_micro"],
        "f1_shuffled": shuffled["clinical_f1_micro"],
        "val_loss": min(epoch["val_loss"] for epoch in stages.run.history["student"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("studies", "run", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--settings", type=json.loads, default={}, help="overrides of train.yaml")
    options = parser.parse_args()
    folder = packaged_bundle("chest_report") / "configs"
    config = ConfigParser(ConfigParser.load_config_file(folder / "train.yaml"))
    config.update({"cohort": str(options.studies), "classifiers_from": str(options.run)} | SETTINGS)
    config.update({"cache_dir": str(options.run / "cache")} | options.settings)

    results = []
    with TemporaryDirectory() as scratch:
        given = GivenConfig(config.get() | {"output_dir": scratch}, folder, ReportSettings)
        with open_run(given) as run:
            plan = make_plan(given, run)
            trained = plan.classifier_source.network
            views = store_views(plan.config, options.run / "checkpoints", trained, plan.learned, None)
            if options.split == "test":
                studies = replace(plan.dataset.select((plan.dataset.rows["split"] == "test").to_numpy()), origins=None)
                scored_views = store_views(plan.config, options.out / "test_views", trained, studies, None)
            else:
                studies = plan.learned
                scored_views = views
            rows = np.flatnonzero(studies.rows["split"] == options.split)

            for seed in range(options.seeds):
                for name in options.rows:
                    row_plan = replace(plan, config=plan.config.with_values(seed=seed, **ROWS[name]))
                    row_run = copy(run)
                    row_run.path = options.out / f"seed{seed}" / name
                    row_run.history = {}
                    row_views = [
                        v if row_plan.config["adm"] else replace(v, masked=v.whole) for v in (views, scored_views)
                    ]
                    stages = train_row(row_plan, row_run, row_views[0])
                    results.append({"row": name, "seed": seed} | score_row(stages, studies, row_views[1], rows))
                    pd.DataFrame(results).to_csv(options.out / "ablation.csv", index=False)
    summary = pd.DataFrame(results).drop(columns="seed").groupby("row", sort=False).agg(["mean", "std"])
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
