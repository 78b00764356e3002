"""METEOR 1.5. The Java program aligns each pair of reports; the score follows from its counts."""

import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from monai_climat.metrics.report.text_overlap import Words

# The program's English parameters; the weights are those of exact, stem, synonym and paraphrase matches.
ALPHA = 0.85
BETA = 0.2
GAMMA = 0.6
DELTA = 0.75
STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])

# The program's counts for a pair of reports. Where there are two, that of the generated report comes first.
COUNTS = 23
LENGTHS = slice(0, 2)
FUNCTION_WORDS = slice(2, 4)
STAGE_MATCHES = slice(4, 20)  # for each of four stages: two of content words, then two of function words
CHUNKS = 20
MATCHED_WORDS = slice(21, 23)


class MeteorUnavailable(RuntimeError):
    """The program is not installed or did not run. The message gives the remedy."""


def meteor_command() -> list[str]:
    """The command that starts the program."""
    package = find_spec("pycocoevalcap")
    folders = package.submodule_search_locations if package else None
    jars = [Path(folder, "meteor", "meteor-1.5.jar") for folder in folders or ()]
    if not jars or not jars[0].is_file():
        raise MeteorUnavailable("METEOR needs Java and the `meteor` extra. Run: pip install pycocoevalcap==1.2")
    if not (java := shutil.which("java")):
        raise MeteorUnavailable("METEOR needs Java: install a Java runtime (8 or later), with `java` on the PATH.")
    options = ["-Xmx2G", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]
    return [java, *options, "-jar", str(jars[0]), "-", "-", "-stdio", "-l", "en", "-norm"]


def meteor_statistics(generated: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """The program's counts for each pair, from one run of it: [pairs, 23]."""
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
    whole = (counts[:, MATCHED_WORDS] == counts[:, LENGTHS]).all(axis=1) & (counts[:, CHUNKS] == 1)
    counts[whole, CHUNKS] = 0  # A report matched whole is not fragmented.
    return counts


def meteor(statistics: np.ndarray) -> np.ndarray:
    """METEOR from `meteor_statistics` summed over a corpus: [..., 23] -> [...].

    P R / (alpha P + (1 - alpha) R) * (1 - gamma * (chunks / matched words) ** beta)
    """
    function_words = statistics[..., FUNCTION_WORDS]
    content_words = statistics[..., LENGTHS] - function_words
    matches = STAGE_WEIGHTS @ statistics[..., STAGE_MATCHES].reshape(*statistics.shape[:-1], 4, 4)
    matched = DELTA * matches[..., :2] + (1 - DELTA) * matches[..., 2:]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = matched / (DELTA * content_words + (1 - DELTA) * function_words)
        precision, recall = np.moveaxis(shares, -1, 0)
        fragmentation = statistics[..., CHUNKS] / statistics[..., MATCHED_WORDS].mean(axis=-1)
        score = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall) * (1 - GAMMA * fragmentation**BETA)
    return np.nan_to_num(score)
