"""`monai-climat --help` against `python -c "import monai"`, each as a new process.

Each side runs once to warm the file cache; the faster of two further runs counts. Size and device make no difference.
"""

import subprocess
import sys
import sysconfig
import time
from pathlib import Path

PROGRAM = Path(sysconfig.get_path("scripts"), "monai-climat")


def prepare(folder: Path, size: str, device: str) -> None:
    """The command needs no input."""


def baseline(folder: Path, size: str, device: str) -> float:
    return seconds(sys.executable, "-c", "import monai")


def ours(folder: Path, size: str, device: str) -> float:
    return seconds(PROGRAM, "--help")


def seconds(*command: str | Path) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times[1:])
