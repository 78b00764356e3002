"""What the generators are shown of each study. The classifiers are fixed by then, so it is computed once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from monai_climat.apps.config import Config
from monai_climat.apps.images import run_network
from monai_climat.apps.reporting.checkpoints import CHUNK, RowStore, once
from monai_climat.apps.reporting.classifier_stage import TrainedClassifiers
from monai_climat.apps.reporting.plan import ReportPlan
from monai_climat.data.dataset import CaseDataset
from monai_climat.networks import EKAGen

Reader = Callable[[np.ndarray], np.ndarray]


@dataclass
class Views:
    """For each study of a dataset, what `EKAGen.observe` gives.

    Attributes:
        whole: reads what the teacher is shown of some rows.
        masked: reads what the student is shown.
        gate: [studies, findings]: the findings that are on, for both the mask and the knowledge.
        descriptors: [studies, features], for finding similar images.
    """

    whole: Reader
    masked: Reader
    gate: np.ndarray
    descriptors: np.ndarray


def training_gate(plan: ReportPlan, network: EKAGen, classifiers: TrainedClassifiers) -> np.ndarray:
    """Validation always has the predicted findings, as use does. With `true_gate`, training has the true ones."""
    predicted = network.gate_of(classifiers.logits).numpy()
    if not plan.config["true_gate"]:
        return predicted
    found = plan.learned.arrays["findings"][:, :-1]
    return np.where(plan.is_train[:, None], np.column_stack([found, ~found.any(axis=1)]), predicted)


def store_views(config: Config, folder: Path, network: EKAGen, studies: CaseDataset, gate: np.ndarray | None) -> Views:
    """Compute the views and keep them in the folder, unless it has them. Without a `gate`, the classifier's serves."""
    whole = RowStore(folder / "whole")
    masked = RowStore(folder / "masked")

    def step(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        observation = network.observe(batch["image"], batch.get("gate"), batch.get("features"))
        if network.reads_features:
            whole.write(batch["row"], observation.whole.half())
            masked.write(batch["row"], observation.masked.half())
        else:
            masked.write(batch["row"], (observation.masked * 255).round().to(torch.uint8))
        return {"gate": observation.gate, "descriptor": observation.descriptor}

    arrays = {"row": np.arange(len(studies))} if gate is None else {"row": np.arange(len(studies)), "gate": gate}
    readers = {"features": studies.features.read} if studies.features else {}
    studies = replace(studies, arrays=arrays, readers=readers, features=None, origins=None)
    outputs = once(folder / "masks.pt", lambda: run_network(config, network, step, studies, CHUNK))
    read_whole = whole.read if network.reads_features else studies.images.read
    return Views(read_whole, masked.read, outputs["gate"].numpy(), outputs["descriptor"].numpy())
