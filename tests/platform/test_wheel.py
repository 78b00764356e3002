"""The built wheel, in an environment that has its dependencies and cannot see the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import monai
import pytest

from monai_climat.apps.bundles import NAMES
from tests.platform.trained import table_of

ROOT = Path(__file__).parents[2]
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_bundles_the_pages_and_the_label_app(wheel):
    files = {name.removeprefix("monai_climat/") for name in zipfile.ZipFile(wheel).namelist()}
    assert {f"bundles/{name}/configs/train.yaml" for name in NAMES} <= files
    assert {"networks/__init__.pyi", "visualize/templates/page.css", "label_app/pyproject.toml"} <= files
    assert "label_app/monai_climat_label/page/script.js" in files
    assert {"models/knee_kl/models/model.pt", "models/knee_kl/docs/README.md"} <= files
    assert not [name for name in files if "__pycache__" in name or name.startswith("tests")]


def test_new_and_a_run_work_outside_the_checkout(wheel, tmp_path):
    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    python, script = tmp_path / "env/bin/python", tmp_path / "env/bin/monai-climat"
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    # A plain path borrows the packages without reading their .pth files, and so without the editable install.
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    (site / "borrowed.pth").write_text(str(Path(monai.__file__).parents[1]))
    assert run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", wheel).returncode == 0
    assert run(python, "-c", "import monai_climat; print(monai_climat.__file__)").stdout.startswith(str(site))

    assert run(script, "new", "trajectory", "mine").returncode == 0
    assert run(script, "new", "knee_kl", "shipped").returncode == 0
    assert (tmp_path / "shipped/models/model.pt").is_file()
    settings = [
        "--targets",
        "kl",
        "--variables",
        "age",
        "--backbone",
        "none",
        "--horizons",
        "[1]",
        "--folds",
        "1",
        "--max_epochs",
        "1",
    ]
    command = [
        "-m",
        "monai.bundle",
        "run",
        "training",
        "--config_file",
        "mine/configs/train.yaml",
        "--output_dir",
        "run",
    ]
    result = run(python, *command, "--cohort", table_of("trajectory"), *settings)
    assert (tmp_path / "run/summary.html").exists(), result.stderr
    assert "Run: monai-climat install-label" in run(script, "serve", "run", "--studies", ".", "--port", "0").stderr
