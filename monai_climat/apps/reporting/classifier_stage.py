"""The first stage of training: the DiagnosisBot with its calibration, and the anomaly locator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from monai_climat.apps.features import with_cached_features
from monai_climat.apps.fitting import fit
from monai_climat.apps.images import run_network
from monai_climat.apps.reporting.checkpoints import CHUNK
from monai_climat.apps.reporting.plan import ReportPlan
from monai_climat.apps.reporting.regions import maps_on_original
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.calibration.findings import FEWEST_TRAINING_CASES, FindingCalibration
from monai_climat.data.cohort.splits import assign_folds
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.cache import CachedImages
from monai_climat.data.reports.findings import abnormal
from monai_climat.data.reports.regions import Region, find_region, stated_sides
from monai_climat.engines import FindingObjective
from monai_climat.engines.device import place
from monai_climat.networks import EKAGen, FindingClassifier

LEFT_SHARES = {"left": 1.0, "right": 0.0, "both": 0.5, "": np.nan}
SCALING_IMAGES = 128
MOST_LOCATED_STUDIES = 2000  # on which sides and zones are validated
FEWEST_CASES_TO_RECALIBRATE = 30


class TrainedClassifiers(NamedTuple):
    """What the later stages need.

    Attributes:
        studies: the train and val splits, with a frozen encoder's features.
        logits: the DiagnosisBot's. Wherever it has a head that did not learn from a study, they are that head's.
    """

    calibration: FindingCalibration
    studies: CaseDataset
    logits: Tensor


def train_classifiers(plan: ReportPlan, run: RunFolder, network: EKAGen) -> TrainedClassifiers:
    """Train and calibrate the network's classifiers in place, or copy those of `classifiers_from`."""
    classifier = network.classifier
    source = plan.classifier_source
    if source:
        classifier.load_state_dict(source.network.classifier.state_dict())
    studies = _with_features(plan, run, classifier)
    if network.locator and source and source.network.locator:
        network.locator.load_state_dict(source.network.locator.state_dict())
    if not source:
        studies = _with_folds_and_sides(plan, studies, classifier)
        _train(plan, run, "classifier", classifier, studies)
    if network.locator and not (source and source.network.locator):
        _train(plan, run, "locator", network.locator, plan.learned)

    objective = FindingObjective(classifier)

    def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        outputs = objective.classify(batch) if source else objective.held_out(batch)
        return {"logits": outputs.logits.mean(1)}

    logits = run_network(plan.config, classifier, step, studies, CHUNK)["logits"]
    calibration = source.calibration if source else _calibrate(plan, classifier, studies, logits)
    for index, rule in enumerate(calibration.rules):  # the gate is on wherever a draft names the finding
        threshold = expit((logit(rule.possible_from) - rule.intercept) / rule.slope)
        classifier.thresholds[index] = threshold if rule.assessed else 1
    return TrainedClassifiers(calibration, studies, logits)


def _with_features(plan: ReportPlan, run: RunFolder, classifier: FindingClassifier) -> CaseDataset:
    """A frozen encoder reads each image once, unless the user has asked for their own augmentation in every epoch."""
    if not classifier.frozen or run.given.changes("augmentation"):
        return plan.learned
    say(f"features: reading {len(plan.learned):,} images with the frozen encoder, unless they are in the cache")
    return _encoded(plan.learned, plan, run, classifier)


def _with_augmented_copies(
    studies: CaseDataset, plan: ReportPlan, run: RunFolder, classifier: FindingClassifier
) -> CaseDataset:
    """The studies, followed by each augmented copy of them. A copy keeps its study's labels and fold."""
    count = plan.config["augmented_copies"]
    if not count or studies.features is None:
        return studies
    files = [studies.features.files]
    for copy in range(1, count + 1):
        say(f"features: reading augmented copy {copy} of {count}")
        features = _encoded(studies, plan, run, classifier, copy).features
        assert features is not None
        files.append(features.files)
    repeated = studies.select(np.tile(np.arange(len(studies)), count + 1))
    return replace(repeated, features=CachedImages(np.concatenate(files), repeated.images.digests))


def _encoded(
    studies: CaseDataset, plan: ReportPlan, run: RunFolder, classifier: FindingClassifier, copy: int = 0
) -> CaseDataset:
    place(classifier, plan.config["device"]).eval()
    needed = np.ones(len(studies), dtype=bool)
    images = replace(studies, features=None)
    return with_cached_features(
        images, classifier.encoder, classifier.features, plan.config, run.cache, needed, torch.float16, copy
    )


def _with_folds_and_sides(plan: ReportPlan, studies: CaseDataset, classifier: FindingClassifier) -> CaseDataset:
    if not classifier.frozen:
        return studies
    truth = studies.arrays["findings"]
    left_share = np.full(truth.shape, np.nan, dtype=np.float32)
    for row in np.flatnonzero(truth[:, :-1].any(axis=1)):
        sides = stated_sides(studies.rows["whole_report"][row], plan.findings)
        left_share[row, : len(sides)] = [LEFT_SHARES[side] for side in sides]
    left_share[~truth] = np.nan
    num_findings = truth[:, :-1].sum(axis=1)
    fold = assign_folds(studies.rows["subject"], num_findings, classifier.folds, seed=plan.config["seed"])
    return replace(studies, arrays={"findings": truth, "left_share": left_share, "fold": fold.astype(np.int64)})


def _train(plan: ReportPlan, run: RunFolder, name: str, classifier: FindingClassifier, studies: CaseDataset) -> None:
    train = studies.select(_learned_by(plan, classifier))
    if not plan.init_model:
        # Rare findings would otherwise take most of the training to reach their base rates.
        classifier.head.bias.data.copy_(torch.tensor(train.arrays["findings"]).float().mean(0).logit(1e-3))
        if classifier.frozen:
            sample = train.select(np.random.default_rng(0).permutation(len(train))[:SCALING_IMAGES])
            features = run_network(plan.config, classifier, lambda batch: _features(classifier, batch), sample, CHUNK)
            classifier.head.hidden.fit_scale(features["features"])
    train = _with_augmented_copies(train, plan, run, classifier)
    val = studies.select(_held_out_from(plan, classifier))
    fit(run, name, plan.stage_config("classifier").with_values(stage_network=classifier, train_set=train, val_set=val))


def _features(classifier: FindingClassifier, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {"features": batch["features"].float() if "features" in batch else classifier.features(batch["image"])}


def _learned_by(plan: ReportPlan, classifier: FindingClassifier) -> np.ndarray:
    """A classifier with folds learns from the val split too, since each study is held out from one of its heads."""
    return plan.is_train | (classifier.folds > 1)


def _held_out_from(plan: ReportPlan, classifier: FindingClassifier) -> np.ndarray:
    """The studies that choose the epoch and calibrate. With folds, that is all of them."""
    return ~plan.is_train | (classifier.folds > 1)


def _calibrate(
    plan: ReportPlan, classifier: FindingClassifier, studies: CaseDataset, logits: Tensor
) -> FindingCalibration:
    """Fit the probabilities, thresholds, sides and zones on the studies that were held out."""
    count = len(plan.findings)
    truth = plan.learned.arrays["findings"][:, :count]
    is_held_out = _held_out_from(plan, classifier)
    training_cases = truth[_learned_by(plan, classifier)].sum(axis=0)
    if plan.init_model:
        earlier = plan.init_model.calibration
        is_abnormal = abnormal(plan.findings)
        earlier_cases = np.array([rule.cases for rule in earlier.rules])
        if truth[is_held_out][:, is_abnormal].sum() < max(
            earlier_cases[is_abnormal].sum(), FEWEST_CASES_TO_RECALIBRATE
        ):
            return earlier
        training_cases = training_cases + [FEWEST_TRAINING_CASES * rule.assessed for rule in earlier.rules]
    held_out = logits[is_held_out, :count].numpy()
    calibration = FindingCalibration.fit(plan.findings, held_out, truth[is_held_out], training_cases=training_cases)
    if plan.corpus is None:
        return calibration

    is_found = calibration.stated(calibration.probabilities(logits[:, :count].numpy())) & truth
    is_found &= is_held_out[:, None] & abnormal(plan.findings)
    rows = np.flatnonzero(is_found.any(axis=1))[:MOST_LOCATED_STUDIES]
    if not len(rows):
        return calibration
    located = studies.select(rows)
    regions = _regions(plan, classifier, located, is_found[rows])
    return calibration.with_locations(regions, located.rows["whole_report"].tolist())


def _regions(
    plan: ReportPlan, classifier: FindingClassifier, studies: CaseDataset, is_found: np.ndarray
) -> list[list[Region | None]]:
    """For each study, the region of each finding that was found, from the head that did not learn from it."""
    objective = FindingObjective(classifier)

    def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"maps": classifier.region_maps(objective.held_out(batch).scores)[:, 0, : len(plan.findings)]}

    maps = run_network(plan.config, classifier, step, studies, CHUNK)["maps"].numpy()
    return [
        [find_region(heat) for heat in maps_on_original(plan.config["preprocessing"], image, own_maps, wanted)]
        for image, own_maps, wanted in zip(studies.rows["image"], maps, is_found, strict=True)
    ]
