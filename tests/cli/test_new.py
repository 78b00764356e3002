import pytest

from monai_climat.apps.bundles import NAMES
from monai_climat.cli import main


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.mark.parametrize("name", NAMES)
def test_new_copies_a_whole_bundle(name, tmp_path):
    assert status("new", name, tmp_path / "mine") == 0
    files = {path.name for path in (tmp_path / "mine").rglob("*")}
    assert {"train.yaml", "evaluate.yaml", "inference.yaml", "metadata.json", "LICENSE", "README.md"} <= files


def test_new_and_demo_overwrite_nothing_and_list_the_bundles(tmp_path):
    (tmp_path / "cohort").mkdir()
    assert "not an empty folder" in status("new", "knee_oa", tmp_path)
    assert "holds other files" in status("demo", "--output_dir", tmp_path)
    assert "alzheimer, chest_report, knee_kl, knee_oa, trajectory" in status("new", "knee", tmp_path / "x")
    assert [path.name for path in tmp_path.rglob("*")] == ["cohort"]
