"""As report_decoding_greedy, with three beams on both sides."""

from pathlib import Path

from benchmarks import report_decoding_greedy as greedy

BEAMS = 3

prepare = greedy.prepare


def baseline(folder: Path, size: str, device: str) -> float:
    return greedy.baseline(folder, size, device, BEAMS)


def ours(folder: Path, size: str, device: str, precision: str = "auto") -> float:
    return greedy.ours(folder, size, device, precision, BEAMS)
