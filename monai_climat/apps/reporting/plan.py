"""From a table of studies and the settings to a checked dataset, a corpus, and a config with nothing left at "auto"."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from monai_climat.apps.config import Config
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.images import prepare_images, unreadable_images
from monai_climat.apps.reporting import fine_tuning
from monai_climat.apps.reporting.corpus import Corpus
from monai_climat.apps.reporting.defaults import choose_settings
from monai_climat.apps.reporting.predictor import Reporter, make_labeller
from monai_climat.apps.reporting.settings import ReportSettings
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.apps.task import Plan
from monai_climat.data.cohort.checks import run_checks
from monai_climat.data.cohort.splits import assign_splits, overridden_settings
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.checks import shared_images
from monai_climat.data.problems import at_rows, raise_problems
from monai_climat.data.reports.findings import Labeller
from monai_climat.data.reports.studies import Studies, label_studies, read_studies
from monai_climat.data.reports.text import Vocabulary, training_text
from monai_climat.errors import UserError
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.networks.ekagen.bert import embed_sentences


@dataclass(kw_only=True)
class ReportPlan(Plan):
    """A `Plan` for report drafting.

    Attributes:
        studies: the table.
        learned: the train and val splits. Nothing that is fitted reads any other study.
        corpus: the reports of `learned`.
        init_model: the model that is being fine-tuned.
        classifier_source: the model whose classifiers are taken as they are.
    """

    studies: Studies
    labeller: str | Labeller
    learned: CaseDataset
    corpus: Corpus
    init_model: Reporter | None
    classifier_source: Reporter | None

    @property
    def is_train(self) -> np.ndarray:
        """Which studies of `learned` are for training. The others are for validation."""
        return (self.learned.rows["split"] == "train").to_numpy()

    def stage_config(self, kind: str) -> Config:
        """The config whose `stage` is this entry of `stages`."""
        return self.config.with_items(stage=self.config.raw["stages"][kind])


def make_plan(given: GivenConfig[ReportSettings], run: RunFolder) -> ReportPlan:
    settings = given.settings
    source = fine_tuning.load_source(given)
    init_model = source if settings.start_from else None
    if settings.gid != "none" and not isinstance(given.config["loss_def"], GlobalDistillationLoss):
        if "gid" in given.overridden:
            raise UserError("--gid needs GlobalDistillationLoss as the loss_def. Leave out one of the two.")
        say("This loss_def cannot learn from a teacher, so the student trains without distillation.")
    studies = read_studies(run.cohort)
    raise_problems(run_checks(Cohort.of_rows(studies.name, studies.frame)))
    labeller = make_labeller(settings.labeller, given.config["device"])
    findings = label_studies(studies, labeller)
    rows, notes = _split(studies, findings, settings)
    is_learned = (rows["split"] != "test").to_numpy()
    is_train = (rows["split"][is_learned] == "train").to_numpy()

    chosen = choose_settings(settings, int(is_train.sum()))
    texts = [training_text(report) for report in rows["report"][is_learned]]
    if init_model:
        vocabulary = init_model.vocabulary
    else:
        people = rows["subject"][is_learned][is_train]
        vocabulary = Vocabulary.fit(list(compress(texts, is_train)), people=people, min_count=chosen["min_count"])
    corpus = Corpus.encode(texts, findings[is_learned], vocabulary, labeller)
    _check_corpus(corpus, studies.name, rows[is_learned], is_train)
    if not init_model:
        chosen |= _generator_values(settings, corpus, is_train)
    if source:
        chosen |= fine_tuning.kept_values(settings, source)
    if settings.backbone_weights and not init_model:
        name = "backbone" if chosen["backbone"] else "classifier"
        chosen[name] = chosen[name] | {"weights": str(settings.backbone_weights)}
    config = run.resolve(lambda: chosen, fine_tuning.kept_items(settings, source) if source else None)

    images = prepare_images(config, run.cache, [{"image": path} for path in rows["image"]])
    dataset = CaseDataset(studies.name, rows, images, {"findings": findings})
    raise_problems([*unreadable_images(studies.name, rows, images), *shared_images(dataset.cohort, images.digests)])
    counts = {"studies for training": int(is_train.sum()), "studies for validation": int((~is_train).sum())}
    return ReportPlan(
        config=config,
        dataset=dataset,
        splits=rows[["subject", "study", "split"]],
        identifying_columns=["report"],
        sources=[source] if source else [],
        flow=studies.flow | counts,
        notes=notes,
        studies=studies,
        labeller=labeller,
        learned=replace(dataset.select(is_learned), origins=None),
        corpus=corpus,
        init_model=init_model,
        classifier_source=source if settings.classifiers_from else None,
    )


def _split(studies: Studies, findings: np.ndarray, settings: ReportSettings) -> tuple[pd.DataFrame, list[str]]:
    """The studies with their `split` filled in, and a note on each setting that the table's own split overrides."""
    frame = studies.frame
    overridden = overridden_settings(frame, test_site=settings.test_site, test_fraction=settings.test_fraction)
    raise_problems(overridden)
    split = assign_splits(
        frame, findings, seed=settings.seed, test_site=settings.test_site, test_fraction=settings.test_fraction
    )
    for name in ("train", "val", "test"):
        if name not in split:
            raise UserError(f"{studies.name} has no {name} split. Add people, or mark some as {name} in 'split'.")
    notes = [f"{problem.message[:1].upper()}{problem.message[1:]} {problem.remedy}" for problem in overridden]
    return frame.assign(split=split), notes


def _generator_values(settings: ReportSettings, corpus: Corpus, is_train: np.ndarray) -> dict[str, object]:
    """The ids that follow from the reports."""
    return {
        "outline_def": corpus.outline(np.flatnonzero(is_train)) if settings.outline else None,
        "vocab_size": len(corpus.vocabulary) + (corpus.num_headings if settings.outline else 0),
        "knowledge_width": embed_sentences([""], settings.text_encoder).shape[1] if settings.text_encoder else None,
    }


def _check_corpus(corpus: Corpus, name: str, rows: pd.DataFrame, is_train: np.ndarray) -> None:
    is_empty = ~corpus.has_text
    if is_empty[is_train].all() or is_empty[~is_train].all():
        raise UserError(
            f"{name}: no sentence of the train or val split is made of words common enough to learn. "
            "Add reports, or lower --min_count."
        )
    message = "only comparisons, placeholders or rare words are in this report, so it trains just the classifier."
    raise_problems(at_rows(name, rows[is_empty], "study", message, "Nothing needs doing.", fatal=False))
