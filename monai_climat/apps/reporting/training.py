"""`run training` for the chest_report bundle."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_climat import distributed
from monai_climat.apps.config import Config
from monai_climat.apps.demos import is_made_up
from monai_climat.apps.reporting.baselines import ReportLibrary
from monai_climat.apps.reporting.evaluation import write_evaluation
from monai_climat.apps.reporting.model_card import model_card
from monai_climat.apps.reporting.plan import Plan, make_plan
from monai_climat.apps.reporting.predictor import Reporter
from monai_climat.apps.reporting.settings import ReportSettings
from monai_climat.apps.reporting.stages import Stages
from monai_climat.apps.run_folder import bundle_command
from monai_climat.apps.trained_bundle import save_arrays, writing_bundle
from monai_climat.apps.trained_model import data_format
from monai_climat.data.cohort.people import PeopleRecord
from monai_climat.data.images.profile import ImageProfile
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.reports.studies import read_studies
from monai_climat.data.tables.table import write_table
from monai_climat.files import write_json
from monai_climat.networks import EKAGen

PROFILED_IMAGES = 500
READ_IDS = ("stages", "decoding")


def train() -> None:
    """Go through every stage, write the trained bundle, and score the test split once with that bundle."""
    with bundle_command(ReportSettings, READ_IDS) as (config, settings, run):
        studies = read_studies(settings.cohort)
        plan = make_plan(run.as_begun(config), settings, studies, run)
        if not run.begin_training(plan.everyone.digest(*(source.digest for source in plan.sources)), plan.config):
            return
        if distributed.is_writer():
            write_table(plan.everyone.frame[["subject", "study", "split"]], run.path / "split.csv")
            write_table(studies.dropped, run.path / "dropped.csv")

        torch.manual_seed(settings.seed)
        network = plan.config["network_def"]
        if plan.start:
            network.load_state_dict(plan.start.network.state_dict())
        stages = Stages(plan, run, network)
        stages.classifiers()
        descriptors = stages.masks()
        stages.teacher()
        representatives = stages.knowledge()
        stages.student()
        inferer = stages.decoding()
        if distributed.is_writer():
            run.write_history()
            if representatives is not None:
                write_table(_knowledge_table(plan, representatives.numpy()), run.path / "knowledge.csv")
            _write_bundle(run.path / "bundle", config, settings, plan, network, inferer)
        distributed.gather(None)

        reporter = Reporter.load(run.path / "bundle", device=config["device"], precision=settings.precision)
        reports, library = plan.seen.frame["report"], None
        if distributed.is_writer():
            library = ReportLibrary.fit(reports[plan.train].tolist(), descriptors[plan.train].numpy(), reports.tolist())
            library.save(run.path, reporter.digest)
        flow = studies.flow | {"studies for training": len(plan.train), "studies for validation": len(plan.val)}
        write_evaluation(run, reporter, plan.test, library, flow)
        run.say_next()


def _knowledge_table(plan: Plan, rows: np.ndarray) -> pd.DataFrame:
    """The report that stands for each finding; blank where no training report has it."""
    chosen = plan.seen.frame[["study", "report"]].reindex(rows).reset_index(drop=True)
    return pd.DataFrame({"finding": FINDINGS, "training_studies": plan.seen.findings[plan.train].sum(axis=0)}).join(
        chosen
    )


def _write_bundle(
    path: Path, given: Config, settings: ReportSettings, plan: Plan, network: EKAGen, inferer: dict[str, Any]
) -> None:
    """`given` is the config as the user gave it; the plan's has every value filled in."""
    seen, config = plan.seen, plan.config
    definition = config.literal("network_def") | {"pretrained": False}
    for encoder in (definition.get(name) for name in ("classifier", "locator", "backbone")):
        if isinstance(encoder, dict):
            encoder.pop("weights", None)
    if settings.text_encoder and Path(settings.text_encoder).is_dir():
        settings = settings.model_copy(update={"text_encoder": Path(settings.text_encoder).name})
    images = seen.images.read(range(0, len(seen), -(-len(seen) // PROFILED_IMAGES)))
    profile = plan.start.profile if plan.start and plan.start.profile else ImageProfile.fit(images)
    people = [record for source in plan.sources for record in source.people]
    people.append(PeopleRecord.fit(seen.cohort, columns=["report"], images=seen.images.digests.tolist()))
    made_up = is_made_up(seen.frame["subject"]) or any(source.made_up for source in plan.sources)
    counts = {"people": seen.frame["subject"].nunique(), "studies": len(seen)}
    items = {"network_def": definition, "preprocessing": config.literal("preprocessing"), "inferer": inferer}
    with writing_bundle(
        path,
        given,
        settings,
        task="report",
        network=network.cpu(),
        items=items,
        data_format={
            "inputs": {"image": data_format("image", "magnitude", ["intensity"], images.shape[2:], [0, 1])},
            "outputs": {"pred": data_format("probabilities", "classification", FINDINGS, [], [0, 1])},
        },
        card=model_card(network, plan.inferer(inferer), made_up=made_up, **counts),
    ) as models:
        write_json(models / "report.json", {"vocabulary": plan.corpus.vocabulary.to_dict(), "made_up": made_up})
        write_json(models / "people.json", [record.to_dict() for record in people])
        save_arrays(models / "images.npz", {"profile": profile.to_arrays()})
