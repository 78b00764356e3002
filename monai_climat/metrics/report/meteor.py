"""METEOR 1.5. The Java program aligns each pair of reports; the score follows from its counts."""

import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from monai_climat.metrics.report.text_overlap import Words

# The program's English parameters; the weights are those of exact, stem, synonym and paraphrase matches.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
COUNTS = 23


class MeteorUnavailable(RuntimeError):
    """The program is not installed or did not run. The message gives the remedy."""


def meteor_command() -> list[str]:
    package = find_spec("pycocoevalcap")
    jars = [Path(folder, "meteor", "meteor-1.5.jar") for folder in package and package.submodule_search_locations or ()]
    if not jars or not jars[0].is_file():
        raise MeteorUnavailable("METEOR needs Java and the `meteor` extra. Run: pip install pycocoevalcap==1.2")
    if not (java := shutil.which("java")):
        raise MeteorUnavailable("METEOR needs Java: install a Java runtime (8 or later), with `java` on the PATH.")
    options = ["-Xmx2G", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]
    return [java, *options, "-jar", str(jars[0]), "-", "-", "-stdio", "-l", "en", "-norm"]


def meteor_statistics(generated: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """The program's counts for each pair, from one run of it.

    Lengths (2), function words (2), for each stage the matched content and function words (4 x 4), chunks, and
    matched words (2). In each pair of counts the generated report comes first.
    """
    requests = [
        " ||| ".join(["SCORE", *(" ".join(words).replace("|", " ") for words in pair)]) + " \n"
        for pair in zip(references, generated, strict=True)
    ]
    distinct = {request: row for row, request in enumerate(dict.fromkeys(requests))}
    done = subprocess.run(meteor_command(), input="".join(distinct), capture_output=True, encoding="utf-8", check=False)
    rows = [line.split() for line in done.stdout.splitlines() if len(line.split()) == COUNTS]
    if len(rows) != len(distinct):
        cause = (done.stderr.strip() or done.stdout.strip() or "no answer").splitlines()[0]
        raise MeteorUnavailable(f"The METEOR program failed ({cause}). It needs a working Java and 2 GB of memory.")
    counts = np.array(rows, dtype=np.float64)[[distinct[request] for request in requests]]
    whole = (counts[:, 21:] == counts[:, :2]).all(axis=1) & (counts[:, 20] == 1)
    counts[whole, 20] = 0  # A report matched whole is not fragmented.
    return counts


def meteor(statistics: np.ndarray) -> np.ndarray:
    """METEOR from `meteor_statistics` summed over a corpus: [..., 23] -> [...].

    P R / (alpha P + (1 - alpha) R) * (1 - gamma * (chunks / matched words) ** beta)
    """
    length, function = statistics[..., 0:2], statistics[..., 2:4]
    matched = STAGE_WEIGHTS @ statistics[..., 4:20].reshape(*statistics.shape[:-1], 4, 4)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (DELTA * matched[..., :2] + (1 - DELTA) * matched[..., 2:]) / (
            DELTA * (length - function) + (1 - DELTA) * function
        )
        precision, recall = shares[..., 0], shares[..., 1]
        fragmentation = statistics[..., 20] / statistics[..., 21:].mean(axis=-1)
        score = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall) * (1 - GAMMA * fragmentation**BETA)
    return np.nan_to_num(score)
