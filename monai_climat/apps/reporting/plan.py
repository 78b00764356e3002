"""Everything that is settled before the first stage: the splits, the vocabulary and each "auto" setting."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from monai_climat.apps.config import Config
from monai_climat.apps.reporting.corpus import ASIDE, Corpus
from monai_climat.apps.reporting.predictor import Reporter
from monai_climat.apps.reporting.samples import StudySamples
from monai_climat.apps.reporting.settings import ReportSettings
from monai_climat.apps.run_folder import RunFolder
from monai_climat.data.cohort.checks import run_checks
from monai_climat.data.cohort.splits import assign_splits
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.checks import shared_images
from monai_climat.data.problems import at_rows, raise_problems
from monai_climat.data.reports.studies import Studies, label_studies
from monai_climat.data.reports.text import Vocabulary, training_text
from monai_climat.errors import UserError
from monai_climat.inferers import ReportInferer
from monai_climat.networks.ekagen.bert import embed_sentences

# For each stage: the optimiser steps that it needs, and the fewest and most epochs in which to take them.
STEPS = {"classifier_epochs": (380, 5, 30), "teacher_epochs": (900, 6, 60), "max_epochs": (250, 3, 25)}
FINE_TUNING = {
    "learning_rate": 2e-4,
    "classifier_learning_rate": 5e-5,
    "validate": {"stopping": {"score_start": True}},
}


@dataclass
class Plan:
    """`seen` holds the train and val splits, and everything that is fitted reads nothing else.

    Attributes:
        train, val: rows of `seen`.
        start: the model that is being fine-tuned.
        lender: the model whose classifiers are taken as they are.
    """

    config: Config
    everyone: StudySamples
    seen: StudySamples
    test: StudySamples
    train: np.ndarray
    val: np.ndarray
    corpus: Corpus
    start: Reporter | None
    lender: Reporter | None

    @property
    def sources(self) -> list[Reporter]:
        return [model for model in (self.start, self.lender) if model]

    def inferer(self, definition: dict[str, Any]) -> ReportInferer:
        config = self.config.fork()
        config.raw["inferer"] = definition
        return config["inferer"]


def make_plan(config: Config, settings: ReportSettings, studies: Studies, run: RunFolder) -> Plan:
    if settings.start_from and settings.classifiers_from:
        raise UserError("--start_from takes the classifiers too. Leave out --classifiers_from.")
    start = Reporter.load(settings.start_from, device="cpu") if settings.start_from else None
    lender = Reporter.load(settings.classifiers_from, device="cpu") if settings.classifiers_from else None
    config = _with_preset(config, settings, start, lender)
    raise_problems(run_checks(Cohort.of_rows(studies.name, studies.frame)))
    findings = label_studies(studies, settings.labeller)
    options: dict[str, Any] = {"test_site": settings.test_site, "test_fraction": settings.test_fraction}
    frame = studies.frame.assign(split=assign_splits(studies.frame, findings, seed=settings.seed, **options))
    if absent := [name for name in ("train", "val", "test") if name not in set(frame["split"])]:
        raise UserError(f"{studies.name} has no {absent[0]} split. Add people, or mark some as {absent[0]} in 'split'.")
    everyone, unreadable = StudySamples.prepare(studies.name, frame, findings, run.cache, config["preprocessing"])
    raise_problems([*unreadable, *shared_images(everyone.cohort, everyone.images.digests.tolist())])

    tested = (frame["split"] == "test").to_numpy()
    seen, test = everyone.select(~tested), everyone.select(tested)
    if source := start or lender:
        source.refuse_known_people(test.cohort, test.images)
    train, val = (np.flatnonzero(seen.frame["split"] == name) for name in ("train", "val"))
    config = _sized_to(config, len(train))
    texts = [training_text(report) for report in seen.frame["report"]]
    people = seen.frame["subject"].iloc[train]
    fitted = Vocabulary.fit([texts[row] for row in train], people=people, min_count=config["min_count"])
    vocabulary = start.vocabulary if start else fitted
    corpus = Corpus.encode(texts, seen.findings, vocabulary, settings.labeller)
    _check_corpus(corpus, seen, train, val)
    if not start:
        config.raw["outline_def"] = corpus.outline(train) if config["outline"] else None
        width = embed_sentences([""], settings.text_encoder).shape[1] if settings.text_encoder else None
        config = config.fork(vocab_size=len(vocabulary) + (ASIDE + 1) * config["outline"], knowledge_width=width)
    return Plan(config, everyone, seen, test, train, val, corpus, start, lender)


def _with_preset(config: Config, settings: ReportSettings, start: Reporter | None, lender: Reporter | None) -> Config:
    """What the user gave comes first, then what a trained model fixes, then the preset."""
    epochs, rate = settings.max_epochs, settings.learning_rate
    config = config.fill({"classifier_epochs": epochs, "teacher_epochs": epochs, "classifier_learning_rate": rate})
    if source := start or lender:
        trained = source.config.raw
        config.raw["preprocessing"] = trained["preprocessing"]
        config = config.fork(**{name: trained["network_def"][name] for name in ("classifier", "locator")})
    if start:
        config.raw["network_def"], config.raw["train"]["inferer"] = trained["network_def"], trained["inferer"]
        config = config.fork(warm_start=True).fill(FINE_TUNING)
    config = config.fill(config["presets"][settings.preset]).fill(config["presets"]["default"])
    encoders = {
        name: _encoder(config[name], pretrained=config["pretrained"]) for name in ("classifier", "locator", "backbone")
    }
    if settings.backbone_weights:
        name = "backbone" if encoders["backbone"] else "classifier"
        encoders[name] = {**(encoders[name] or {}), "weights": str(settings.backbone_weights)}
    return config.fork(**encoders)


def _encoder(spec: str | dict[str, Any] | None, *, pretrained: bool) -> dict[str, Any] | None:
    """An encoder as a mapping. Layers that start at random are never frozen."""
    if spec is None or spec == "none":
        return None
    options: dict[str, Any] = {"name": spec} if isinstance(spec, str) else spec
    if options.get("name", "").startswith(("vit", "deit")):
        options = {"dynamic_img_size": True, "dynamic_img_pad": True} | options
    elif options.get("name", "").startswith("swin_") and "size" not in options:
        options = {"strict_img_size": False} | options
    return {key: value for key, value in options.items() if pretrained or not key.startswith("freeze")}


def _sized_to(config: Config, studies: int) -> Config:
    batches = math.ceil(studies / config["batch_size"])
    epochs = {name: min(max(math.ceil(steps / batches), low), high) for name, (steps, low, high) in STEPS.items()}
    return config.fill(epochs | {"min_count": 3 if studies < 20_000 else 10})


def _check_corpus(corpus: Corpus, seen: StudySamples, train: np.ndarray, val: np.ndarray) -> None:
    empty = np.array([not report for report in corpus.reports])
    if empty[train].all() or empty[val].all():
        raise UserError(
            f"{seen.name}: no sentence of the train or val split is made of words common enough to learn. "
            "Add reports, or lower --min_count."
        )
    message = "only comparisons, placeholders or rare words are in this report, so it trains just the classifier."
    raise_problems(at_rows(seen.name, seen.frame[empty], "study", message, "Nothing needs doing.", fatal=False))
