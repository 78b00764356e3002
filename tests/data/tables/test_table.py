import csv
import gzip
import io
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat import limits
from monai_climat.data.tables.table import as_table, read_table, resolve_paths, write_table
from monai_climat.errors import UserError
from tests.data.cohorts import save

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
words = st.text("abé名,;|\t\"'\n =+@1", max_size=8).map(lambda text: f"x{text}x")


def cells(table):
    return table.fillna("").to_numpy().tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@seeded
@given(
    rows=st.lists(st.tuples(words, words | st.just(""), words), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Study, 2020; final"], []]]),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_any_dialect_gives_the_cells_and_their_row_numbers(
    tmp_path_factory, rows, delimiter, end, quoting, title, mark
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([*title, [" Subject", "A  b", "C"], [], *rows, ["", "", ""]])
    table = read_table(save(tmp_path_factory.getbasetemp(), mark + text.getvalue()), expected=["subject"])
    assert list(table) == ["subject", "a b", "c"]
    assert cells(table) == [list(row) for row in rows]
    assert table.index.tolist() == list(range(len(title) + 3, len(title) + 3 + len(rows)))


@seeded
@given(st.lists(st.text("=+-@'a1,\"", min_size=1, max_size=5), min_size=1, max_size=8))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "out.csv"
    write_table(pd.DataFrame({"=id": texts, "number": -1.5}), path)
    with path.open(newline="") as file:
        for written, _ in csv.reader(file):
            assert written[0] not in "=+-@" or set(written[1:]) == {"1"}
    assert cells(read_table(path, expected=["number"])[["=id", "number"]]) == [[text, "-1.5"] for text in texts]


@seeded
@given(st.binary(max_size=40) | st.text('ab,;"\n\r\0 .', max_size=30).map(str.encode), st.sampled_from(["csv", "gz"]))
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, body, suffix):
    path = tmp_path_factory.getbasetemp() / f"fuzz.{suffix}"
    path.write_bytes(b"subject,a\n" + body)
    try:
        assert list(read_table(path, expected=["subject"])) == ["subject", "a"]
    except UserError as error:
        assert path.name in str(error) and "\n" not in str(error)


def test_missing_values_but_not_zero_or_none(tmp_path):
    path = save(tmp_path, "id,a\n1,NA\n2,.\n3, n/a \n4,#N/A\n5,0\n6,None\n7,-\n")
    assert read_table(path, expected=["id"])["a"].fillna("").tolist() == ["", "", "", "", "0", "None", "-"]


def test_gzip_and_a_repeated_header(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id,a\n007,1\nid,a\n7,2\n"))
    assert cells(read_table(tmp_path / "a.csv.gz", expected=["id"])) == [["007", "1"], ["7", "2"]]


def test_a_short_row_is_kept_with_a_warning(tmp_path, capsys):
    assert cells(read_table(save(tmp_path, "id,a,b\n1,2,3\n4,5"), expected=["id"]))[1] == ["4", "5", ""]
    assert "row 3: the row has fewer cells" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"Title\npatient;time\n1;0\n", "no column 'subject'.*patient, time"),
        (b"subject,Age,age \n1,2,3\n", "more than one column 'age'"),
        (b"subject,bmi\n1,20\n2,22,5\n", "row 3: the value '5' lies beyond"),
        (b'"subject"\t"bmi"\n"1"\t"a"\t20\n', "row 2.*row.names = FALSE"),
        (b'"subject" "bmi"\n"a" 20\n', "separated by spaces"),
        (b'subject,note\n1,ok\n2,"open\n3,lost\n', "row 3: a quotation mark"),
        ("subject,site\n1,Zürich\n".encode("cp1252"), "not UTF-8.*rich.*CSV UTF-8"),
    ],
)
def test_unreadable_tables_name_the_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "a.csv", expected=["subject"])


def test_absent_and_damaged_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "zip.xlsx", "w") as archive:
        archive.writestr("a.txt", "a")
    save(tmp_path, "subject\n1\n", "text.xlsx")
    save(tmp_path, "", "old.xls")
    for name, message in [
        ("no.csv", "not exist"),
        ("zip.xlsx", "damaged"),
        ("text.xlsx", "damaged"),
        ("old.xls", "as .xlsx"),
    ]:
        with pytest.raises(UserError, match=message):
            read_table(tmp_path / name, expected=["subject"])


def test_excel_finds_the_sheet_and_keeps_what_is_shown(tmp_path):
    path = tmp_path / "a.xlsx"
    rows = [["Title"], [], ["Subject", "Date", "X"], [7, pd.Timestamp("2020-04-03"), 2.0], [], ["008", None, "=1+1"]]
    book = workbook(path, notes=[["Read me"]], data=rows)
    book["data"]["A4"].number_format = "000"
    book.save(path)
    table = read_table(path, expected=["subject"])
    assert cells(table) == [["007", "2020-04-03", "2"], ["008", "", "=1+1"]]  # Never calculated, so not a blank.
    assert table.index.tolist() == [4, 6]


def test_excel_gives_the_result_of_a_calculated_formula(tmp_path):
    workbook(tmp_path / "a.xlsx", data=[["subject", "x"], ["a", 5], ["b", "=1+1"]])
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).replace(b"<v></v>", b"<v/>").replace(b"<v />", b"<v/>")
            new.writestr(name, text.replace(b"</f><v/>", b"</f><v>2</v>"))
    assert cells(read_table(tmp_path / "b.xlsx", expected=["subject"])) == [["a", "5"], ["b", "2"]]


def test_two_likely_sheets_are_ambiguous(tmp_path):
    workbook(tmp_path / "a.xlsx", old=[["subject"], [1]], new=[["subject"], [2]])
    with pytest.raises(UserError, match="'old', 'new'"):
        read_table(tmp_path / "a.xlsx", expected=["subject"])


def test_the_row_limit_counts_rows_and_not_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    assert len(read_table(save(tmp_path, 'id\n"a\nb\nc"\nd\n'), expected=["id"])) == 2
    workbook(tmp_path / "a.xlsx", data=[["id"], [1], [2], [3]])
    for path in (save(tmp_path, "id\n1\n2\n3\n"), tmp_path / "a.xlsx"):
        with pytest.raises(UserError, match="more than 2 rows"):
            read_table(path, expected=["id"])


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id\n" + b"1\n" * 6000))
    workbook(tmp_path / "a.xlsx", data=[["id"], ["x" * 20_000]])
    for name in ("a.csv.gz", "a.xlsx"):
        with pytest.raises(UserError, match="10,000 bytes"):
            read_table(tmp_path / name, expected=["id"])


@pytest.mark.skipif(sys.platform != "linux", reason="reads its own memory use from /proc")
def test_oversized_tables_are_refused_under_a_memory_cap(tmp_path):
    with gzip.open(tmp_path / "rows.gz", "wb", compresslevel=1) as file:
        file.write(b"id,a,b,c,d,e,f,g\n" + b"1,1,1,1,1,1,1,1\n" * (limits.MAX_ROWS + 1))
    (tmp_path / "line.gz").write_bytes(gzip.compress(b"x" * 10**7) * 30)
    script = """
import os, resource, sys
from monai_climat.data.tables.table import read_table
cap = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + 60 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        read_table(path, expected=["id"])
    except ValueError as error:
        print(error)
"""
    command = [sys.executable, "-c", script, tmp_path / "rows.gz", tmp_path / "line.gz"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "2,000,000 rows" in printed and "bytes in one line" in printed


def test_cases_in_memory_become_the_same_text():
    table = as_table([{" Age": 61.0, "id": "007", "x": None}, {"age": 1.5, "ID": 2**60, "x": float("nan")}], name="x")
    assert cells(table) == [["61", "007", ""], ["1.5", str(2**60), ""]]
    with pytest.raises(UserError, match="must map column names"):
        as_table([1, 2], name="x")


def test_paths_are_relative_to_the_table(tmp_path):
    column = pd.Series([r"images\a b.png", "./images/a b.png", None, str(tmp_path / "c.png")])
    inside = str(tmp_path / "t" / "images" / "a b.png")
    assert resolve_paths(column, tmp_path / "t").tolist() == [inside, inside, "", str(tmp_path / "c.png")]
