from pathlib import Path

import pandas as pd
import pytest

from monai_climat import plugins
from monai_climat.cli.options import parse_options
from monai_climat.data.imported import Ledger
from monai_climat.errors import UserError
from tests.apps.importers.running import run_import


def importer(source, output_dir, *, max_days: int = 1, images: Path | None = None, strict: bool = True, name="a"):
    ledger = Ledger()
    ledger.count("scans found", 1200)
    ledger.drop("scans", ["=1+1"], "not FDG", detail="AV45")
    images = [str(output_dir / "cut" / "a.png"), str(source / "b.png"), None]
    return ledger.close(pd.DataFrame({"subject": name, "image": images}))


@pytest.fixture(autouse=True)
def offered(monkeypatch):
    monkeypatch.setitem(plugins.registry().offers["importer"], "mine", ("test", importer))


def test_options_get_their_declared_types():
    words = ["--max-days", "-3", "--images=a b", "--strict", "false", "--name", "007"]
    assert parse_options("importer 'mine'", importer, words) == {
        "max_days": -3,
        "images": Path("a b"),
        "strict": False,
        "name": "007",
    }
    assert parse_options("importer 'mine'", importer, ["--strict"]) == {"strict": True}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--imgaes", "x"], "has no option --imgaes. Did you mean '--images'"),
        (["--max_days", "soon"], "--max_days must be a whole number, not 'soon'"),
        (["--strict", "maybe"], "--strict must be true or false"),
        (["--images"], "--images needs a value"),
        (["--images", "my", "films"], "'films' belongs to no option"),
    ],
)
def test_bad_options_are_refused(words, message):
    with pytest.raises(UserError, match=message):
        parse_options("importer 'mine'", importer, words)


def test_it_writes_both_tables_and_prints_the_flow(tmp_path, capsys):
    result = run_import("mine", tmp_path, tmp_path / "out")
    assert [row["image"] for row in result.rows] == ["cut/a.png", str(tmp_path / "b.png"), ""]
    assert result.dropped == [{"item": "'=1+1", "reason": "not FDG: AV45"}]
    assert "1,200  scans found\n        1  scans dropped: not FDG\n" in capsys.readouterr().out


def test_an_edited_table_is_kept(tmp_path):
    run_import("mine", tmp_path, tmp_path / "out")
    (tmp_path / "out/visits.csv").write_text("subject\nedited\n")
    result = run_import("mine", tmp_path, tmp_path / "out", "--name", "b")
    assert result.rows[0]["subject"] == "b"
    assert [pd.read_csv(path)["subject"][0] for path in result.folder.glob("visits-*")] == ["edited"]


def test_a_folder_of_the_users_own_files_is_refused(tmp_path):
    (tmp_path / "dropped.csv").write_text("mine")
    assert "holds other files" in run_import("mine", tmp_path, tmp_path).error
    assert (tmp_path / "dropped.csv").read_text() == "mine"


def test_an_unknown_format_or_source_is_one_line(tmp_path):
    assert "Unknown importer 'oia'. Choose from: adni," in run_import("oia", tmp_path, tmp_path).error
    assert "does not exist" in run_import("mine", tmp_path / "absent", tmp_path).error
