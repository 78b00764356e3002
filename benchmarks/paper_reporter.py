"""What the report benchmarks share: EKAGen at the paper's size with random weights."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser
from numpy.typing import ArrayLike

from monai_climat.apps.bundles import packaged_bundle
from monai_climat.networks import EKAGen

VOCABULARY, TOKENS, SIDE, START, END = 760, 126, 300, 1, 2
FINDINGS_ON = 2  # for every image, so that every image is masked


@dataclass
class Batches:
    """A dataset for `BatchLoader` over some `rows`. Each column maps an array of rows to an array."""

    rows: np.ndarray
    columns: Mapping[str, Callable[[np.ndarray], ArrayLike]]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: np.ndarray) -> dict[str, ArrayLike]:
        rows = self.rows[positions]
        return {"row": rows} | {name: read(rows) for name, read in self.columns.items()}


def paper_preset() -> dict[str, Any]:
    """The preset's values, with those of the network gathered under "network_def"."""
    preset = ConfigParser.load_config_file(packaged_bundle("chest_report") / "configs/presets/paper.yaml")
    sizes = {key.split("#")[1]: value for key, value in preset.items() if key.startswith("network_def#")}
    return preset | {"network_def": sizes}


def paper_network() -> EKAGen:
    torch.manual_seed(0)
    preset = paper_preset()
    encoders = {name: preset[name] for name in ("classifier", "locator", "backbone")}
    network = EKAGen(VOCABULARY, pretrained=False, **encoders, **preset["network_def"])
    network.classifier.thresholds.copy_(torch.arange(14) >= FINDINGS_ON)
    network.get_buffer("generator.knowledge.rks").normal_()
    network.decoder.head.bias.data[END] = -1e4  # every report has the full length
    return network.eval()


def timed(work: Callable[[], Any], device: str) -> float:
    start = time.perf_counter()
    work()
    if device.startswith("cuda"):
        torch.cuda.synchronize()
    return time.perf_counter() - start
