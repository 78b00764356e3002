import shlex
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from monai_climat.cli import main
from tests.data.cohorts import made_up, save


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(["check", *words])
        return stop.value.code, capsys.readouterr().out

    return run


def test_a_sound_table_ends_with_the_command_to_train(check):
    made_up(30).rename(columns={"bmi": "body $mass"}).to_csv("my visits.csv", index=False)
    status, printed = check("my visits.csv", "--variables", "[age,body $mass]")
    assert status == 0
    assert "150 visits of 30 people" in printed and "1: 120; 2: 90; 3: 60; 4: 30" in printed
    words = shlex.split(printed.splitlines()[-1])
    settings = dict(zip(words[5::2], words[6::2], strict=True))
    assert words[:5] == ["python", "-m", "monai.bundle", "run", "training"]
    assert (settings["--cohort"], settings["--horizons"]) == ("my visits.csv", "[1,2,3,4]")
    assert (settings["--targets"], settings["--variables"]) == ("[grade]", '["age", "body $mass"]')


def test_every_problem_is_listed_at_once_with_row_and_remedy(check, tmp_path):
    rows = ["a,L,0,train,,0,20", "a,L,1,test,,1,21", "b,up,0,val,,1,22", "c,R,0,val,gone.png,1,23", "d,R,0,val,,1,high"]
    save(tmp_path, "\n".join(["Title", "subject,side,time,split,image,kl,bmi", *rows]))
    status, printed = check("visits.csv", "--targets", "kl")
    assert status == 1
    for row, column in enumerate(["split", "side", "image", "bmi"], start=4):
        assert f"Error in row {row}, column '{column}'" in printed
    assert printed.count("Remedy:") == 4
    assert printed.endswith("monai-climat check visits.csv --targets kl\n")


def test_long_lists_are_cut_unless_asked_for(check, tmp_path):
    save(tmp_path, "subject,side\n" + "".join(f"{person},up\n" for person in range(30)))
    assert "10 more like these" in check("visits.csv")[1]
    assert check("visits.csv", "--every_row")[1].count("Error in row") == 30


def test_a_leak_is_an_error_only_among_the_chosen_variables(check):
    table = made_up(60)
    table.assign(outcome=table.groupby("subject")["grade"].transform("last")).to_csv("a.csv", index=False)
    status, printed = check("a.csv")
    assert status == 1 and "'outcome': this variable gives the future away" in printed
    assert check("a.csv", "--variables", "age,sex")[0] == 0


def test_targets_classes_and_horizons(check, tmp_path):
    save(tmp_path, "subject,time,amd\na,0,dry\na,1,wet\n")
    assert check("visits.csv")[1].endswith("--targets COLUMN\n")
    assert "Did you mean 'amd'" in check("visits.csv", "--targets", "amdd")[1]
    assert check("visits.csv", "--targets", "amd")[0] == 1
    status, printed = check("visits.csv", "--targets", "amd", "--classes", "{amd: [dry, wet]}", "--horizons", "[1,5]")
    assert (
        status == 1 and "dry: 1; wet: 1" in printed and "no training visit has a 'amd' grade 5 years later" in printed
    )


def test_a_report_table_and_a_picture_that_is_cut_short(check, tmp_path):
    for seed in range(2):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (32, 32), dtype=np.uint8)).save(f"{seed}.png")
    save(tmp_path, "subject,study,image,report\na,1,0.png,The lungs are clear.\nb,2,1.png,The heart is large.\n")
    status, printed = check("visits.csv")
    assert status == 0 and "2 studies of 2 people" in printed and "chest_report" in printed.splitlines()[-1]
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:400])
    status, printed = check("visits.csv")
    assert status == 1 and "Error in row 3, column 'image'" in printed
    assert check("visits.csv", "--quick")[0] == 0


def test_help_and_check_import_nothing_heavy(tmp_path):
    made_up(10).to_csv(tmp_path / "a.csv", index=False)
    script = """
import contextlib, sys
from monai_climat_launcher import main
for words, heavy in ((["--help"], "pandas numpy"), (["check", "a.csv"], "torch sklearn scipy matplotlib pydicom")):
    with contextlib.suppress(SystemExit):
        main(words)
    print("imported:", [name for name in heavy.split() if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.count("imported: []") == 2 and "Errors: 0" in done.stdout


def test_a_table_of_findings_without_reports_is_checked_as_one_for_chest_report(check, tmp_path):
    for seed in range(2):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (32, 32), dtype=np.uint8)).save(f"{seed}.png")
    save(tmp_path, "subject,image,Effusion\na,0.png,1\nb,1.png,0\n")
    status, printed = check("visits.csv")
    assert status == 0 and "2 studies of 2 people" in printed and "chest_report" in printed.splitlines()[-1]
