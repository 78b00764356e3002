import pandas as pd
import pytest

from monai_climat.visualize.ranking import rank_latest_visits, write_ranking

CLASSES = ["low", "high", "dead"]


@pytest.fixture
def predictions():
    visits = pd.DataFrame(
        [
            ("a", 0.0, "low", 0.1, 0.0, 0.9, None),
            ("a", 2.0, "low", 0.3, 0.6, 0.1, None),
            ("=<u>", 0.0, "low", 0.6, 0.1, 0.3, None),
            ("c", 0.0, None, 0.4, 0.4, 0.2, None),
            ("d", 1.0, "high", 0.0, 0.2, 0.8, "dead"),
        ],
        columns=["subject", "time", "current", "p_low", "p_high", "p_dead", "outcome"],
    ).assign(side="", target="grade", horizon=5, grade_known=True, predicted="low")
    visits["progression"] = (1 - visits["p_low"]).where(visits["current"].notna())
    others = {"p_low": 1.0, "p_high": 0.0, "p_dead": 0.0}
    return pd.concat([visits, visits.assign(horizon=1, **others), visits.assign(grade_known=False, **others)])


def test_latest_visits_rank_by_the_final_state_and_the_dead_do_not(predictions):
    ranking = rank_latest_visits(predictions, CLASSES, ["dead"])
    assert ranking["subject"].tolist() == ["=<u>", "c", "a", "d"]
    assert ranking["risk"][:3].tolist() == [0.3, 0.2, 0.1] and ranking["rank"].tolist() == [1, 2, 3, pd.NA]


def test_without_final_states_the_risk_is_of_progression_or_else_of_the_top_grade(predictions):
    table = predictions.drop(columns="outcome")
    assert rank_latest_visits(table, CLASSES, [])["subject"].tolist() == ["d", "a", "=<u>", "c"]
    assert rank_latest_visits(table.drop(columns="progression"), CLASSES, [])["risk"].tolist() == [0.8, 0.3, 0.2, 0.1]


def test_the_index_links_every_page_and_keeps_text_as_text(predictions, tmp_path):
    pages = {("a", "", 0.0): "pages/row-2.html", ("a", "", 2.0): "pages/row-3.html"}
    write_ranking(tmp_path, predictions, {"grade": CLASSES}, final_states={"grade": ["dead"]}, pages=pages)
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert all(f'href="{path}"' in page for path in pages.values())
    assert "<u>" not in page and "has reached dead" in page and "within 5 years" in page
    table = pd.read_csv(tmp_path / "ranking.csv", keep_default_na=False)
    assert table["subject"][0] == "'=<u>" and table["page"].tolist() == ["", "", "pages/row-3.html", ""]
