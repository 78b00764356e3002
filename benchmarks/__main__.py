"""Time each piece of work beside its baseline, and print the ratios as a Markdown table.

    python -m benchmarks [ROW ...] [--size small|large] [--device cpu|cuda] [--precision auto|float32] [--avx2]

Each side runs in a fresh process, one after the other, so that neither warms the other's caches or hides in its peak
memory. A row's module says what both sides do. Keep the machine otherwise idle.

Every baseline computes in float32, so `--precision float32` compares at equal precision. `--avx2` keeps torch from
using newer instructions, which imitates the processor of most laptops.
"""

import argparse
import inspect
import json
import os
import resource
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

ROWS = (
    *("knee_training", "knee_inference", "alzheimer_training", "report_training"),
    *("report_writing", "report_decoding_greedy", "report_decoding_beam", "adm_masks", "intervals"),
    *("cli_help", "cli_check"),
)
AVX2_ALONE = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def measure(row: str, side: str, folder: str, size: str, device: str, precision: str) -> None:
    module = import_module(f"benchmarks.{row}")
    work = getattr(module, side)
    options = {"precision": precision} if "precision" in inspect.signature(work).parameters else {}
    seconds = work(Path(folder), size, device, **options)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) / 2**20
    if device != "cpu" and "torch" in sys.modules:
        peak = sys.modules["torch"].cuda.max_memory_allocated() / 2**30
    print(f"\n{json.dumps({'seconds': seconds, 'peak': peak})}")


def in_new_process(*arguments: str) -> dict[str, float]:
    code = "import sys; from benchmarks.__main__ import measure; measure(*sys.argv[1:])"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError((done.stderr.strip().splitlines() or ["killed"])[-1])
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--size", choices=("small", "large"), default="small")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=("auto", "float32"), default="auto")
    parser.add_argument("--avx2", action="store_true")
    options = parser.parse_args()
    settings = (options.size, options.device, options.precision)
    if options.avx2:
        os.environ.update(AVX2_ALONE)
    failed = False
    print("| Work | Baseline, s | Ours, s | Ratio | Peak GB, baseline / ours |\n|---|---|---|---|---|")
    for row in options.rows or ROWS:
        with TemporaryDirectory() as folder:
            try:
                sides = ("prepare", "baseline", "ours")
                _, plain, ours = (in_new_process(row, side, folder, *settings) for side in sides)
            except RuntimeError as error:
                print(f"| {row} | failed: {error} |", flush=True)
                failed = True
                continue
        times = f"{plain['seconds']:.3g} | {ours['seconds']:.3g} | {plain['seconds'] / ours['seconds']:.2f}x"
        print(f"| {row} | {times} | {plain['peak']:.1f} / {ours['peak']:.1f} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
