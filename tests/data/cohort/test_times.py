import pytest

from monai_climat.data.cohort.visits import read_cohort
from monai_climat.errors import UserError


def years(column, values, **others):
    rows = [{"subject": "a", column: value} for value in values]
    for name, cells in others.items():
        rows = [{**row, name: cell} for row, cell in zip(rows, cells, strict=True)]
    return read_cohort(rows).visits["time"].tolist()


@pytest.mark.parametrize(
    "dates",
    [
        ("2020-04-03", "2021-04-13"),
        ("2020/4/3 09:30", "2021-04-13T16:00:00"),
        ("20200403", "20210413"),
        ("03/04/2020", "13/04/2021"),
        ("4/3/2020", "4/13/2021"),
        ("4/3/20", "4/13/21"),
        ("03.04.2020", "13.04.2021"),
        ("3 April 2020", "Apr 13th, 2021"),
        ("03APR2020", "13-Apr-21"),
        ("03APR2020:00:00:00", "13APR21:09:30:00.000"),
        ("43924", "2021-04-13"),
    ],
)
def test_dates_become_years_since_the_first_visit(dates):
    assert years("date", dates[::-1]) == pytest.approx([0, 375 / 365.25])


def test_both_sides_count_from_the_persons_first_visit():
    assert years("date", ["2020-01-01", "2024-01-01"], side="LR") == [0, 4]


def test_dates_with_dots_have_the_day_first():
    assert years("date", ["03.04.2020", "04.04.2020"]) == pytest.approx([0, 1 / 365.25])


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("date", ["03/04/2020", "05/06/2021"], "row 1.*'03/04/2020'.*ambiguous"),
        ("date", ["13/04/2020", "14/04/2020", "04/15/2021"], "row 3.*another order"),
        ("date", ["2020-02-30", "2020-03-01"], "row 1.*no date"),
        ("date", ["13/04/68", "13/04/70"], "four digits"),
        ("time", ["2020-01-01", "2021-01-01"], "must be named 'date'"),
        ("time", ["0", "1,250"], "row 2.*ambiguous"),
        ("time", [0, 12], "months"),
        ("time", [0, 6, 12, 24], "months"),
        ("time", [0, 3, 6, 9, 12], "months"),
        ("time", [0, 11.6, 24.3], "months"),
        ("time", [0, 370, 731], "days"),
        ("time_years", [0, 370], "90 years"),
    ],
)
def test_unclear_times_name_the_cause(column, values, message):
    with pytest.raises(UserError, match=message):
        years(column, values)


@pytest.mark.parametrize("values", [[0, 1, 2], [0, 5, 10, 15, 20], [0, 2.1, 6.8, 13, 19.9], [-0.1, 0, 8], [2010, 2012]])
def test_plausible_years_pass(values):
    assert years("time", values) == values


def test_age_settles_the_unit():
    assert years("time", [0, 6, 12], age=[60, 66, 72]) == [0, 6, 12]
    assert years("time", [0, 1, 2], age=[60, 60, 60]) == [0, 1, 2]
    with pytest.raises(UserError, match="months.*'age' grows"):
        years("time", [0, 4, 8], age=[60, 60.3, 60.7])


def test_visit_numbers_do_not_win_over_dates():
    with pytest.raises(UserError, match="'time' and 'date' disagree.*2 years after.*but 1 by"):
        years("time", [0, 1, 2], date=["2020-01-01", "2020-07-01", "2021-01-01"])
    with pytest.raises(UserError, match="disagree"):
        years("time", [1, 2, 3], time_months=[0, 24, 48])
    assert years("time", [0, 1, 2], date=["2020-01-01", "2021-03-01", None]) == [0, 1, 2]


def test_age_shows_that_time_holds_visit_numbers():
    rows = [{"subject": n, "time": visit, "age": 60 + visit / 2} for n in range(10) for visit in range(3)]
    with pytest.raises(UserError, match="visit numbers: 'age' grows by 0.5"):
        read_cohort(rows)


def test_the_column_can_name_its_unit():
    assert years("time_months", [0, 6, 24]) == [0, 0.5, 2]
    assert years("time_days", [0, 1461]) == [0, 4]
    assert years("time_years", [0, 12]) == [0, 12]


def test_a_year_of_two_digits_that_could_come_first_or_last_is_refused():
    with pytest.raises(UserError, match="year comes first or last"):
        years("date", ("20-04-03", "21-04-13"))
