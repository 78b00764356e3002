"""Report drafting as a `Task` of the workflow."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from monai_climat.apps.bundle_io import TrainedBundle
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.predictor import Predictor, Table
from monai_climat.apps.reporting.baselines import ReportLibrary
from monai_climat.apps.reporting.classifier_stage import train_classifiers
from monai_climat.apps.reporting.evaluation import write_evaluation
from monai_climat.apps.reporting.generator_stages import GeneratorStages
from monai_climat.apps.reporting.packaging import package
from monai_climat.apps.reporting.plan import ReportPlan, make_plan
from monai_climat.apps.reporting.predictor import Reporter
from monai_climat.apps.reporting.settings import InferenceSettings, ReportEvaluationSettings, ReportSettings
from monai_climat.apps.run_folder import RunFolder
from monai_climat.apps.task import Evaluation, Task, Verdict
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.tables.table import write_table
from monai_climat.files import atomic
from monai_climat.visualize.overlays import overlay


class ReportTask(Task[ReportPlan]):
    name = "report"
    default_bundle = "chest_report"
    training_settings = ReportSettings
    evaluation_settings = ReportEvaluationSettings
    inference_settings = InferenceSettings
    predictor = Reporter

    def plan(self, given: GivenConfig[ReportSettings], run: RunFolder) -> ReportPlan:
        return make_plan(given, run)

    def fit(self, plan: ReportPlan, run: RunFolder) -> TrainedBundle:
        torch.manual_seed(plan.config["seed"])
        network = plan.config["network_def"]
        if plan.init_model:
            network.load_state_dict(plan.init_model.network.state_dict())
        train_classifiers(plan, run, network)
        stages = GeneratorStages(plan, run, network)
        descriptors = stages.store_views().numpy()
        stages.train_teacher()
        knowledge_rows = stages.fit_knowledge()
        stages.train_student()
        inferer = stages.choose_decoding()

        reports = plan.learned.rows["report"]
        library = ReportLibrary.fit(reports[plan.is_train].tolist(), descriptors[plan.is_train], reports.tolist())
        with run.writing() as staging:
            library.save(staging)
            write_table(plan.studies.dropped, staging / "dropped.csv")
            if knowledge_rows is not None:
                write_table(_knowledge_table(plan, knowledge_rows.numpy()), staging / "knowledge.csv")
        return package(plan, network, inferer)

    def test_tables(self, plan: ReportPlan, predictor: Reporter) -> list[tuple[Predictor, Table]]:
        predictor.labeller = plan.labeller
        return [(predictor, plan.studies.select((plan.dataset.rows["split"] == "test").to_numpy()))]

    def write_evaluation(self, evaluation: Evaluation, folder: Path) -> Verdict:
        return write_evaluation(evaluation, folder)

    def write_predictions(
        self, predictor: Reporter, dataset: CaseDataset, settings: InferenceSettings, folder: Path
    ) -> None:
        rows = []
        for study, draft in zip(dataset.rows.itertuples(), predictor.draft(dataset), strict=True):
            rows.append({"study": study.study} | draft.as_row())
            if settings.overlays:
                name = f"overlays/row-{study.row}.png"  # an id need not be a safe file name
                picture = overlay(draft.image, draft.mask if draft.mask.any() else None)
                with atomic(folder / name, durable=False) as partial:
                    Image.fromarray(picture).save(partial, compress_level=1)
                rows[-1]["overlay"] = name
        write_table(pd.DataFrame(rows), folder / "predictions.csv")

    def continuing_values(self, predictor: Reporter) -> dict[str, object]:
        return {"stage_network": predictor.network.classifier, "train_set": [], "val_set": []}


def _knowledge_table(plan: ReportPlan, rows: np.ndarray) -> pd.DataFrame:
    """The report that stands for each finding. It is blank where no training report has the finding."""
    cases = plan.learned.arrays["findings"][plan.is_train].sum(axis=0)
    chosen = plan.learned.rows[["study", "report"]].reindex(rows).reset_index(drop=True)
    return pd.DataFrame({"finding": FINDINGS, "training_studies": cases}).join(chosen)
