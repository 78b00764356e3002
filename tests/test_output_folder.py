import pytest

from monai_climat.errors import UserError
from monai_climat.output_folder import OutputFolder


def write(path, files, replacing=(), inputs=()):
    folder = OutputFolder(path)
    with folder.locked(inputs), folder.writing(replacing=replacing) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def contents(path):
    return {file.relative_to(path).as_posix(): file.read_text() for file in path.rglob("[!.]*") if file.is_file()}


def test_a_folder_of_other_files_is_refused_and_left_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="holds other files, such as notes.txt"):
        write(tmp_path, {"a.csv": "new"})
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_its_own_files_are_replaced_and_outdated_ones_removed(tmp_path):
    write(tmp_path, {"a.csv": "old", "pages/1.html": "old", "b.csv": "stays"})
    write(tmp_path, {"a.csv": "new", "pages/2.html": "new"}, replacing=["pages"])
    assert contents(tmp_path) == {"a.csv": "new", "pages/2.html": "new", "b.csv": "stays"}


def test_a_file_that_the_user_added_later_is_never_replaced_or_removed(tmp_path):
    write(tmp_path, {"pages/1.html": "old"})
    (tmp_path / "a.csv").write_text("mine")
    (tmp_path / "pages/mine.html").write_text("mine")
    with pytest.raises(UserError, match="a.csv was not written by this run"):
        write(tmp_path, {"a.csv": "new", "b.csv": "new"})
    write(tmp_path, {}, replacing=["pages", "a.csv"])
    assert contents(tmp_path) == {"a.csv": "mine", "pages/mine.html": "mine"}


@pytest.mark.parametrize("again", [{"a.csv": "new"}, {}])
def test_a_result_that_the_user_edited_is_kept(tmp_path, again):
    write(tmp_path, {"a.csv": "old"})
    (tmp_path / "a.csv").write_text("edited")
    write(tmp_path, again, replacing=["a.csv"])
    assert contents(tmp_path) == {"a-earlier-1.csv": "edited", **again}


def test_an_input_that_stands_in_place_of_a_result_is_refused(tmp_path):
    write(tmp_path, {"a.csv": "old"})
    with pytest.raises(UserError, match="one of this folder's results"):
        write(tmp_path, {"a.csv": "new"}, inputs=[tmp_path / "a.csv"])


def test_a_command_that_fails_publishes_nothing(tmp_path):
    folder = OutputFolder(tmp_path)
    with pytest.raises(ZeroDivisionError), folder.locked(), folder.writing() as staging:
        (staging / "a.csv").write_text("half")
        raise ZeroDivisionError
    assert not list(tmp_path.rglob("*.csv"))
