import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.cohort.splits import assign_folds, assign_splits, overridden_settings
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.errors import UserError
from tests.data.cohorts import made_up

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
people = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3)), min_size=5, max_size=60)


def rows_of(people):
    rows = [(f"p{person}", stratum) for person, (stratum, visits) in enumerate(people) for _ in range(visits)]
    return pd.DataFrame(rows, columns=["subject", "stratum"])


@seeded
@given(people, st.integers(0, 100))
def test_splits_keep_people_whole_balance_strata_and_ignore_row_order(people, seed):
    table = rows_of(people)
    table["part"] = assign_splits(table, table["stratum"].to_numpy(), seed=seed)
    each = table.drop_duplicates()
    assert len(each) == len(people)
    assert set(each["part"]) == {"train", "val", "test"}
    tested = each["part"] == "test"
    assert tested.sum() == round(0.2 * len(people))
    for _, stratum in tested.groupby(each["stratum"]):
        assert abs(stratum.sum() - tested.mean() * len(stratum)) <= 1
    shuffled = table.sample(frac=1, random_state=seed)
    assert assign_splits(shuffled, shuffled["stratum"].to_numpy(), seed=seed).tolist() == shuffled["part"].tolist()


@seeded
@given(people, st.integers(2, 5), st.integers(0, 100))
def test_folds_keep_people_whole_balance_strata_and_ignore_row_order(people, folds, seed):
    table = rows_of(people)
    table["fold"] = assign_folds(table["subject"], table["stratum"].to_numpy(), folds, seed=seed)
    each = table.drop_duplicates()
    assert len(each) == len(people)
    for group in [each, *(stratum for _, stratum in each.groupby("stratum"))]:
        assert np.ptp(np.bincount(group["fold"], minlength=folds)) <= 1
    shuffled = table.sample(frac=1, random_state=seed)
    again = assign_folds(shuffled["subject"].to_numpy(), shuffled["stratum"].to_numpy(), folds, seed=seed)
    assert again.tolist() == shuffled["fold"].tolist()


def test_the_seed_moves_people_but_later_visits_do_not():
    table = made_up(40)
    changed = table.assign(grade=table["grade"].where(table["time"] == 0, 9))

    def split(table, seed):
        return assign_splits(read_cohort(table), ["grade"], seed=seed).tolist()

    assert split(table, 0) == split(changed, 0) != split(table, 1)


def test_a_rare_finding_reaches_the_test_split():
    findings = np.stack([np.arange(100) % 2 == 0, np.arange(100) % 3 == 0, np.arange(100) < 5], axis=1)
    table = pd.DataFrame({"subject": np.arange(100).astype(str)})
    for seed in range(5):
        assert (assign_splits(table, findings, seed=seed)[:5] == "test").sum() == 1


def test_a_given_column_wins_and_val_is_carved_from_train():
    table = pd.DataFrame({"subject": list("abcdefghij"), "split": ["test"] * 3 + ["train"] * 7, "site": "A"})
    split = assign_splits(table, None, seed=0, test_site="A")
    assert split[:3].tolist() == ["test"] * 3 and sorted(split[3:]) == ["train"] * 6 + ["val"]
    assert assign_splits(table.assign(split=split), None, seed=1).tolist() == split.tolist()


@pytest.mark.parametrize(
    ("split", "settings", "unused"),
    [
        (["train", "test"], {}, []),
        (["train", "test"], {"test_site": "A", "val_fraction": 0.3}, ["test_site"]),
        (["train", "val"], {"test_fraction": 0, "val_fraction": 0.3}, ["test_fraction", "val_fraction"]),
        (["", ""], {"test_fraction": 0.5}, []),
        (["", ""], {"test_site": "A", "test_fraction": 0.5}, ["test_fraction"]),
    ],
)
def test_a_setting_without_effect_is_named(split, settings, unused):
    problems = overridden_settings(pd.DataFrame({"subject": ["a", "b"], "split": split}), **settings)
    assert [(problem.message.split()[0], problem.fatal) for problem in problems] == [(name, False) for name in unused]


def test_everyone_ever_seen_at_the_held_out_site_is_tested():
    table = pd.DataFrame({"subject": list("aabcdef"), "site": list("ACCAABB")})
    assert (assign_splits(table, None, seed=0, test_site="c") == "test").tolist() == [True] * 3 + [False] * 4
    with pytest.raises(UserError, match="Choose from: A, B, C"):
        assign_splits(table, None, seed=0, test_site="D")


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (["train", "test", "val"], "row 2.*'a' is in two splits: train in row 1"),
        (["train", "train", ""], "row 3.*blank"),
        (["test"] * 3, "left to train on"),
        ([""] * 3, "left to train on"),
    ],
)
def test_unusable_splits_stop_the_run(split, message):
    with pytest.raises(UserError, match=message):
        assign_splits(pd.DataFrame({"subject": list("aab"), "split": split}), None, seed=0)


def test_more_folds_than_people():
    with pytest.raises(UserError, match="2 people cannot make 3 folds"):
        assign_folds(["a", "a", "b"], np.zeros(3), 3, seed=0)
