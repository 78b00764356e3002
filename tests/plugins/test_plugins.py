"""The example plugin, really installed into a temporary folder, and plugins that misbehave."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import monai_climat
from monai_climat import plugins
from monai_climat.cli import main
from monai_climat.errors import UserError
from tests.platform.trained import table_of, train

EXAMPLE = Path(__file__).parents[2] / "plugins/example"
HOOK = "from monai_climat.hookspecs import hookimpl\n@hookimpl\ndef {}():\n    return {}\n"


@pytest.fixture(autouse=True)
def fresh_registry():
    plugins.registry.cache_clear()
    yield
    plugins.registry.cache_clear()


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", target, EXAMPLE], check=True
    )
    return target


@pytest.fixture
def example(example_folder, monkeypatch):
    monkeypatch.syspath_prepend(example_folder)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source):
        (tmp_path / "odd_plugin.py").write_text(source)
        (tmp_path / "odd-1.dist-info").mkdir()
        (tmp_path / "odd-1.dist-info/METADATA").write_text("Name: odd\nVersion: 1\n")
        (tmp_path / "odd-1.dist-info/entry_points.txt").write_text("[monai_climat]\nan_odd_one = odd_plugin\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("odd_plugin", None)


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    return stop.value.code


def test_every_built_in_is_registered_like_any_plugin_and_loads():
    for kind in plugins.KINDS:
        assert {plugin for plugin, _ in plugins.registry().offers[kind].values()} == {"builtin"}
        is_usable = Path.is_dir if kind == "model" else callable
        assert all(is_usable(plugins.get(kind, name)) for name in plugins.names(kind))


def test_the_listing_and_an_unknown_name_show_the_choices(example, capsys):
    assert command("plugins") == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["rules", "builtin"] in lines
    assert [line[0] for line in lines if line[-1] == "example"] == [
        "wide",
        "adults",
        "patches",
        "keywords",
        "confidence",
        "json",
    ]
    with pytest.raises(UserError, match="Unknown labeller 'rule'. Choose from: chexbert, keywords, rules."):
        plugins.get("labeller", "rule")


def test_the_examples_importer_and_check(example, tmp_path, capsys):
    (tmp_path / "wide.csv").write_text("subject,age,kl_0,kl_2\n007,17,1,2\n7,60,0,\n")
    out = tmp_path / "out"
    assert command("import", "wide", tmp_path / "wide.csv", "--output_dir", out, "--prefix", "kl") == 0
    visits = pd.read_csv(out / "visits.csv", dtype=str)[["subject", "time", "kl"]]
    assert visits.to_numpy().tolist() == [["007", "0", "1"], ["7", "0", "0"], ["007", "2", "2"]]
    assert pd.read_csv(out / "dropped.csv")["item"].tolist() == ["7 in year 2"]
    command("check", out / "visits.csv")
    assert "under 18" in "".join(capsys.readouterr())


def test_the_examples_encoder_metric_and_exporter(example, tmp_path):
    bundle = train("knee_oa", tmp_path / "run", backbone="patches", folds=1, horizons=[])
    forecaster = monai_climat.load(bundle)
    assert type(forecaster.network.network.tokeniser.encoder).__name__ == "PatchEncoder"
    likeliest = pd.read_csv(tmp_path / "run/predictions.csv").filter(regex="^p_").max(axis=1).mean()
    assert json.loads((tmp_path / "run/metrics.json").read_text())["plugins"]["confidence"]["mean"] == pytest.approx(
        likeliest
    )

    assert command("export", "json", bundle, "--output_dir", tmp_path / "out", "--cohort", table_of("knee_oa")) == 0
    exported = pd.read_json(tmp_path / "out/predictions.json")
    np.testing.assert_allclose(exported["p_2"], forecaster.predict(table_of("knee_oa"))["p_2"], atol=1e-9)


def test_the_examples_labeller(example, tmp_path, capsys):
    (tmp_path / "pairs.csv").write_text("study,reference,generated\n1,Edema is seen.,No edema.\n")
    scores = {}
    for labeller in ("rules", "keywords"):
        assert command("score", tmp_path / "pairs.csv", "--json", "--labeller", labeller, "--no-meteor") == 0
        scores[labeller] = json.loads(capsys.readouterr().out)["clinical_f1_micro"]
    assert scores == {"rules": 0, "keywords": 1}


def test_a_clash_is_named_and_the_built_in_stays(install, capsys):
    install(HOOK.format("climat_labellers", "{'rules': dict, 'other': list}"))
    with pytest.warns(UserWarning, match="'builtin' and 'an_odd_one' both offer the labeller 'rules'"):
        assert plugins.get("labeller", "rules").__name__ == "RuleLabeller"
    assert plugins.get("labeller", "other") is list
    assert command("plugins") == 1
    assert "both offer" in capsys.readouterr().err


@pytest.mark.parametrize(
    "source",
    [
        "import a_package_that_is_absent",
        "def (",
        "raise SystemExit(3)",
        "def climat_metrics():\n    return {'unmarked': dict}",
        HOOK.format("climat_metric", "{'mistyped_hook': dict}"),
        HOOK.format("climat_metrics", "1 / 0"),
        HOOK.format("climat_metrics", "['not a mapping']"),
        HOOK.format("climat_metrics", "{1: dict}"),
        HOOK.format("climat_metrics", "{'gone': 'odd_plugin:absent'}"),
    ],
)
def test_a_broken_plugin_is_named_and_leaves_the_rest_working(example, install, source, capsys):
    install(source)
    assert command("plugins") == 1
    assert "plugin 'an_odd_one'" in capsys.readouterr().err
    assert callable(plugins.get("metric", "confidence"))
    assert callable(plugins.get("metric", "no_change"))
