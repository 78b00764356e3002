"""Report drafting as a `Task` of the workflow."""

from pathlib import Path

import pandas as pd
import torch

from monai_climat.apps.bundle_io import TrainedBundle
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.predictor import Predictor, Table
from monai_climat.apps.reporting.baselines import ReportLibrary
from monai_climat.apps.reporting.classifier_stage import train_classifiers
from monai_climat.apps.reporting.evaluation import write_evaluation
from monai_climat.apps.reporting.generator_stages import GeneratorStages
from monai_climat.apps.reporting.packaging import package
from monai_climat.apps.reporting.plan import ReportPlan, make_plan
from monai_climat.apps.reporting.predictor import Reporter, predictions_table, without_arrays
from monai_climat.apps.reporting.regions import draw_regions
from monai_climat.apps.reporting.settings import InferenceSettings, ReportEvaluationSettings, ReportSettings
from monai_climat.apps.reporting.views import store_views, training_gate
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.apps.task import Evaluation, Task, Verdict
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.reports.drafts import sentence_table
from monai_climat.data.tables.table import write_table
from monai_climat.files import atomic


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
        classifiers = train_classifiers(plan, run, network)
        with run.writing() as staging:
            write_table(plan.studies.dropped, staging / "dropped.csv")
        if plan.corpus is None:
            return package(plan, network, classifiers.calibration, plan.config.literal("train#inferer"))

        say("masks: computing what the generators are shown")
        gate = training_gate(plan, network, classifiers)
        views = store_views(plan.config, run.path / "checkpoints", network, classifiers.studies, gate)
        stages = GeneratorStages(plan, plan.corpus, run, network, views)
        stages.train_teacher()
        stages.train_student()
        inferer = stages.choose_decoding()

        reports = plan.learned.rows["report"]
        library = ReportLibrary.fit(reports[plan.is_train].tolist(), views.descriptors[plan.is_train], reports.tolist())
        with run.writing() as staging:
            library.save(staging)
            if stages.knowledge_texts:
                write_table(_knowledge_table(plan, stages.knowledge_texts), staging / "knowledge.csv")
        return package(plan, network, classifiers.calibration, inferer)

    def test_tables(self, plan: ReportPlan, predictor: Reporter) -> list[tuple[Predictor, Table]]:
        predictor.labeller = plan.labeller
        return [(predictor, plan.studies.select((plan.dataset.rows["split"] == "test").to_numpy()))]

    def write_evaluation(self, evaluation: Evaluation, folder: Path) -> Verdict:
        return write_evaluation(evaluation, folder)

    def write_predictions(
        self, predictor: Reporter, dataset: CaseDataset, settings: InferenceSettings, folder: Path
    ) -> None:
        studies = dataset.rows
        drafts = list(map(without_arrays, predictor.draft(dataset)))
        predictions = predictions_table(studies["study"], drafts)
        if settings.overlays:  # named by row, since an id need not be a safe file name
            predictions["overlay"] = [f"overlays/row-{row}.png" for row in studies["row"]]
            for name, image, draft in zip(predictions["overlay"], studies["image"], drafts, strict=True):
                with atomic(folder / name, durable=False) as partial:
                    draw_regions(image, draft).save(partial, compress_level=1)
        write_table(predictions, folder / "predictions.csv")
        write_table(sentence_table(studies["study"], drafts), folder / "sentences.csv")

    def continuing_values(self, predictor: Reporter) -> dict[str, object]:
        return {"stage_network": predictor.network.classifier, "train_set": [], "val_set": []}


def _knowledge_table(plan: ReportPlan, texts: list[str]) -> pd.DataFrame:
    """The text that stands for each finding. It is blank where too few people's reports share one."""
    cases = plan.learned.arrays["findings"][plan.is_train].sum(axis=0)
    names = [*plan.findings, "no_finding"][: len(texts)]
    return pd.DataFrame({"finding": names, "training_studies": cases, "report": texts})
