"""From a table of studies and the settings to a checked dataset, a corpus, and a config with nothing left at "auto"."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from monai_climat.apps.config import Config
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.images import prepare_images, unreadable_images
from monai_climat.apps.reporting import fine_tuning
from monai_climat.apps.reporting.corpus import Corpus
from monai_climat.apps.reporting.defaults import choose_settings
from monai_climat.apps.reporting.facts import gather_facts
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
from monai_climat.data.reports.findings import Labeller, abnormal, finding_names
from monai_climat.data.reports.studies import Studies, label_studies, read_studies
from monai_climat.data.reports.text import Vocabulary, training_text
from monai_climat.errors import UserError
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.networks.ekagen.bert import embed_sentences

GENERATOR_ONLY = (
    *fine_tuning.GENERATOR_SETTINGS,
    "locator",
    "gid",
    "finding_weight",
    "true_gate",
    "warm_start",
    "teacher_epochs",
)


@dataclass(kw_only=True)
class ReportPlan(Plan):
    """A `Plan` for report drafting.

    Attributes:
        studies: the table.
        findings: the names of the findings, in the order of the classifier's outputs.
        learned: the train and val splits. Nothing that is fitted reads any other study. Its array "findings" has a
            column for each output, and the last is "no finding" whether or not `findings` lists that.
        corpus: the reports of `learned`; None for a table of labels, which trains only the classifier.
        init_model: the model that is being fine-tuned.
        classifier_source: the model whose classifiers are taken as they are.
    """

    studies: Studies
    findings: tuple[str, ...]
    labeller: str | Labeller
    learned: CaseDataset
    corpus: Corpus | None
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
    source = fine_tuning.load_source(given)
    settings = fine_tuning.kept_settings(given.settings, source) if source else given.settings
    init_model = source if settings.start_from else None
    listed = (
        source.findings if source else settings.findings and fine_tuning.output_names(finding_names(settings.findings))
    )
    studies = read_studies(run.cohort, findings=listed)
    raise_problems(run_checks(Cohort.of_rows(studies.name, studies.frame)))
    notes = _check_stages(given, studies, source)
    labeller = make_labeller(settings.labeller, given.config["device"])
    truth = label_studies(studies, labeller)
    if abnormal(studies.findings).all():
        truth = np.column_stack([truth, ~truth.any(axis=1)])
    rows, split_notes = _split(studies, truth, settings)
    is_learned = (rows["split"] != "test").to_numpy()
    is_train = (rows["split"] == "train").to_numpy()

    chosen = choose_settings(settings, gather_facts(given, settings, rows["image"][is_train].tolist()))
    chosen |= {"findings": list(studies.findings), "num_findings": truth.shape[1]}
    chosen |= dict.fromkeys(("vocab_size", "outline_def", "knowledge_width"))
    corpus = None
    if studies.has_reports:
        vocabulary = init_model.vocabulary if init_model else None
        vocabulary = vocabulary or _fit_vocabulary(rows[is_train], chosen["min_count"])
        texts = [training_text(report) for report in rows["report"][is_learned]]
        corpus = Corpus.encode(texts, truth[is_learned], vocabulary, labeller, studies.findings)
        _check_corpus(corpus, studies.name, rows[is_learned], is_train[is_learned])
        if not init_model:
            chosen |= _generator_values(settings, corpus, is_train[is_learned])
    if source:
        chosen |= fine_tuning.kept_values(settings, source)
    if settings.backbone_weights and not init_model:
        name = "backbone" if chosen["backbone"] else "classifier"
        chosen[name] = chosen[name] | {"weights": str(settings.backbone_weights)}
    config = run.resolve(lambda: chosen, fine_tuning.kept_items(settings, source) if source else None)

    images = prepare_images(config, run.cache, [{"image": path} for path in rows["image"]])
    dataset = CaseDataset(studies.name, rows, images, {"findings": truth})
    raise_problems([*unreadable_images(studies.name, rows, images), *shared_images(dataset.cohort, images.digests)])
    counts = {
        "studies for training": int(is_train.sum()),
        "studies for validation": int((is_learned & ~is_train).sum()),
    }
    return ReportPlan(
        config=config,
        dataset=dataset,
        splits=rows[["subject", "study", "split"]],
        identifying_columns=["report"] if studies.has_reports else [],
        sources=[source] if source else [],
        flow=studies.flow | counts,
        notes=notes + split_notes,
        studies=studies,
        findings=studies.findings,
        labeller=labeller,
        learned=replace(dataset.select(is_learned), origins=None),
        corpus=corpus,
        init_model=init_model,
        classifier_source=source if settings.classifiers_from else None,
    )


def _check_stages(given: GivenConfig[ReportSettings], studies: Studies, source: Reporter | None) -> list[str]:
    """Refuse a table, a trained model and a loss that do not go together. Returns notes on what will not be trained."""
    settings = given.settings
    if source and settings.start_from and studies.has_reports and source.vocabulary is None:
        raise UserError(f"{source.bundle} is only a classifier. Give it as --classifiers_from to train on reports.")
    if source and not studies.has_reports and (settings.classifiers_from or source.vocabulary is not None):
        raise UserError(f"{studies.name} has no reports for the generator to learn. Add a column 'report'.")
    notes = []
    if not studies.has_reports:
        notes.append("The table has no reports, so only the classifier is trained.")
        if unused := sorted(given.overridden.intersection(GENERATOR_ONLY)):
            notes.append(f"These settings therefore have no effect: {', '.join(unused)}.")
    elif settings.gid != "none" and not isinstance(given.config["loss_def"], GlobalDistillationLoss):
        if "gid" in given.overridden:
            raise UserError("--gid needs GlobalDistillationLoss as the loss_def. Leave out one of the two.")
        notes.append("This loss_def cannot learn from a teacher, so the student trains without distillation.")
    for note in notes:
        say(note)
    return notes


def _fit_vocabulary(train: pd.DataFrame, min_count: int) -> Vocabulary:
    return Vocabulary.fit(list(map(training_text, train["report"])), people=train["subject"], min_count=min_count)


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
