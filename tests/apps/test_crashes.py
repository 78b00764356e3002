"""Stopping a run in any way loses nothing. Each attempt is forked from a process that has imported everything."""

import gc
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import pytest
import torch

from monai_climat.handlers import ResumeHandler
from tests.platform.trained import RUNS, table_of

STOPS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL]
LIGHT = {"alzheimer": {"backbone": "tiny", "image_size": 16}, "knee_oa": {"horizons": [1]}}
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        __name__,
        "monai_climat.apps.forecasting.task",
        "monai_climat.apps.reporting.task",
        "lightgbm",
        "matplotlib.backends.backend_agg",
        "matplotlib.backends.backend_svg",
        "matplotlib.figure",
    ]
)
pytestmark = pytest.mark.xdist_group("crashes")


def attempt(name, cohort, folder, room):
    from tests.platform import trained

    gc.freeze()  # visiting the parent's objects would copy all their pages
    ResumeHandler.__init__.__kwdefaults__["interval"] = 0  # these epochs are far shorter than real ones
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it
    os.environ["PATH"] = ""  # no Java, and so no wait for METEOR
    trained.table_of = lambda name: cohort
    if room:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        trained.train(name, folder, max_epochs=3, **LIGHT.get(name, {}))
    except SystemExit as stop:
        sys.exit(3 if "File too large" in stop.code and "\n" not in stop.code else 1)


def start(name, folder, room=None):
    process = CONTEXT.Process(target=attempt, args=(name, table_of(name), folder, room))
    process.start()
    return process


def finish(name, folder, room=None):
    process = start(name, folder, room)
    process.join(300)
    return process.exitcode


def files_in(folder):
    paths = set()
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "cache"]
        paths.update(Path(parent, name) for name in folders + files)
    return paths


def finished_files_in(folder):
    return {path for path in files_in(folder) if ".partial-" not in str(path)}


def landed(stop, name, folder, wait):
    """Send `stop` a moment after the run has written something new, so that stops spread over all its stages."""
    before, process = finished_files_in(folder), start(name, folder)
    while process.is_alive() and finished_files_in(folder) <= before:
        time.sleep(0.005)
    process.join(wait)
    if process.is_alive():
        os.kill(process.pid, stop)
    process.join(300)
    assert stop != signal.SIGKILL or process.exitcode in (0, -stop)
    return process.exitcode != 0


def assert_ends_like(whole, name, stopped):
    assert finish(name, stopped) == 0
    weights = (torch.load(run / "bundle/models/model.pt", weights_only=True) for run in (whole, stopped))
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    for result in ("predictions.csv", "metrics.json"):
        assert (stopped / result).read_text() == (whole / result).read_text()
    assert {path.relative_to(stopped) for path in files_in(stopped)} == {p.relative_to(whole) for p in files_in(whole)}


@pytest.mark.parametrize("name", RUNS)
def test_kills_at_random_moments_and_a_full_disk_end_in_the_same_run(name, tmp_path):
    whole, chance = tmp_path / "whole", random.Random(name)
    folders = iter([tmp_path / f"stopped{index}" for index in range(len(STOPS))])
    stopped = next(folders)
    assert finish(name, whole) == 0
    assert finish(name, stopped, room=20_000) == 3
    for stop in STOPS:
        while not landed(stop, name, stopped, chance.random() * 0.1):  # the run ended first, so stop another
            assert_ends_like(whole, name, stopped)
            stopped = next(folders)
    assert_ends_like(whole, name, stopped)
