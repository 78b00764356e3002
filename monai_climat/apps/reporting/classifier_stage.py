"""The first stage of training: the DiagnosisBot with its thresholds, and the anomaly locator."""

import torch
from torch import Tensor

from monai_climat.apps.fitting import fit
from monai_climat.apps.images import run_network
from monai_climat.apps.reporting.checkpoints import CHUNK, once
from monai_climat.apps.reporting.plan import ReportPlan
from monai_climat.apps.reporting.thresholds import LEAST_CASES, fit_thresholds
from monai_climat.apps.run_folder import RunFolder
from monai_climat.networks import EKAGen, FindingClassifier


def train_classifiers(plan: ReportPlan, run: RunFolder, network: EKAGen) -> None:
    """Train the network's classifiers in place, or copy those of `classifiers_from`."""
    for name in ("classifier", "locator"):
        classifier = getattr(network, name)
        trained = getattr(plan.classifier_source.network, name) if plan.classifier_source else None
        if classifier and trained:
            classifier.load_state_dict(trained.state_dict())
        elif classifier:
            _train(plan, run, name, classifier)
    has_few_cases = plan.learned.arrays["findings"][~plan.is_train, :-1].sum() < LEAST_CASES
    if not plan.classifier_source and not (plan.init_model and has_few_cases):
        network.classifier.thresholds[:-1] = once(run, "thresholds", lambda: _thresholds(plan, network.classifier))


def _train(plan: ReportPlan, run: RunFolder, name: str, classifier: FindingClassifier) -> None:
    train = plan.learned.select(plan.is_train)
    if not plan.init_model:  # rare findings would otherwise take most of the training to reach their base rates
        classifier.head.bias.data = torch.tensor(train.arrays["findings"]).float().mean(0).logit(1e-3)
    config = plan.stage_config("classifier")
    fit(
        run,
        name,
        config.with_values(stage_network=classifier, train_set=train, val_set=plan.learned.select(~plan.is_train)),
    )


def _thresholds(plan: ReportPlan, classifier: FindingClassifier) -> Tensor:
    val = plan.learned.select(~plan.is_train)
    outputs = run_network(plan.config, classifier, lambda batch: {"logits": classifier(batch["image"])}, val, CHUNK)
    return fit_thresholds(outputs["logits"][:, :-1], torch.tensor(val.arrays["findings"][:, :-1]))
