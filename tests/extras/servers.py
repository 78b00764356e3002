"""Starting `monai-climat serve` on a free loopback port, as a user does."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_climat.apps.demos.knees import draw_knee
from tests.platform.trained import RUNS, made_up_table, table_of, trained

requests = pytest.importorskip("requests")
MONAILabelClient = pytest.importorskip("monailabel.client").MONAILabelClient


@dataclass
class Server:
    url: str
    folder: Path
    process: subprocess.Popen

    @property
    def studies(self):
        return self.folder / "studies"

    @property
    def log(self):
        return (self.folder / "log.txt").read_text()

    def client(self):
        return MONAILabelClient(self.url, tmpdir=str(self.folder))

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, timeout=600, **options)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


def infer(client, *arguments, **options):
    """The client leaves an answer that has no mask unparsed."""
    mask, answer = client.infer(*arguments, **options)
    return answer if mask else json.loads(answer)


def make_studies(folder, *, people):
    """A table of knees that no bundle has seen, with chests and a brain that it does not list."""
    shutil.copytree(made_up_table("knees", people, seed=1).parent, folder)
    visits = pd.read_csv(folder / "visits.csv", dtype=str)
    visits.assign(image=visits["image"].where(visits.index != 1)).to_csv(folder / "visits.csv", index=False)
    chests = made_up_table("chests", 12, seed=1)
    (folder / "chests").mkdir()
    for number, image in enumerate(pd.read_csv(chests)["image"]):
        shutil.copy(chests.parent / image, folder / f"chests/{number}.png")
    brains = table_of("alzheimer")
    scan = brains.parent / pd.read_csv(brains)["image"].dropna().iloc[0]
    shutil.copy(scan, folder / f"brain{''.join(scan.suffixes)}")


def app_over(studies, *names):
    """The app in this process, as a second server on the folder or the process that fine-tunes would have it."""
    from monai_climat_label.app import ClimatApp

    scratch = tempfile.mkdtemp(prefix="scratch-", dir=studies.parent)
    conf = {"bundles": [trained(name) for name in names], "cohort": None, "output_dir": str(studies / "monai_label")}
    return ClimatApp("", str(studies), conf | {"uploads": scratch, "device": "cpu", "precision": "auto"})


def film_of_both_knees(path):
    rng = np.random.default_rng(0)
    film = np.zeros((200, 440), np.float32)
    film[20:180, 40:200] = draw_knee(1, "R", rng, size=160)
    film[20:180, 240:400] = draw_knee(1, "L", rng, size=160)
    Image.fromarray((film * 255).astype(np.uint8)).save(path)
    return path


def start(folder, names, port=0, **environment):
    bundles = [str(trained(name)) for name in names]
    command = [sys.executable, "-m", "monai_climat", "serve", *bundles, "--studies", "studies", "--port", str(port)]
    (folder / "tmp").mkdir(exist_ok=True)
    environment = os.environ | {"TMPDIR": str(folder / "tmp")} | environment
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
    server = Server("", folder, process)
    atexit.register(server.stop)
    while not (found := re.search(r"Open (http://127\.0\.0\.1:\d+)/", server.log)):
        assert process.poll() is None, server.log
        time.sleep(0.2)
    server.url = found[1]
    return server


@cache
def shared_server():
    """All four bundles, with no password. No test fine-tunes on it."""
    folder = Path(tempfile.mkdtemp(prefix="server-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    make_studies(folder / "studies", people=2)
    return start(folder, RUNS)
