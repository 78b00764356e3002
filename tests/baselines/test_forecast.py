import re

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from monai_climat.baselines.forecast import Baselines
from monai_climat.baselines.logistic import fit_logistic, predict_logistic
from monai_climat.metrics.forecast.weighted_scores import log_losses
from tests.metrics.made_up_forecasts import draw

CATEGORICAL = [False, False, True]


def make_cohort(rows, seed):
    """The grade moves with a number that is sometimes missing, and with the middle one of three categories."""
    random = np.random.default_rng(seed)
    features = np.column_stack([random.normal(size=(rows, 2)), random.integers(3, size=rows)])
    today = random.integers(3, size=rows)
    centre = today[:, None] + np.outer(features[:, 0] + (features[:, 2] == 1), [0.4, 0.8])
    labels = draw(softmax(-((np.arange(3) - centre[..., None]) ** 2), -1), random)
    features[random.random(features.shape) < 0.1] = np.nan
    return features * [50, 1, 1], today, labels


def losses(baselines, features, today, labels):
    predicted = baselines.predict(features, today)
    return {name: log_losses(labels.ravel(), p.reshape(-1, p.shape[-1])).mean() for name, p in predicted.items()}


@pytest.fixture(scope="module")
def fitted():
    features, today, labels = make_cohort(600, 0)
    return Baselines.fit(features, CATEGORICAL, today, labels, 3, subjects=np.arange(600) // 2)


def test_the_transition_table_counts_and_falls_back_on_frequencies():
    today, labels = np.array([0, 0, 0, 1, -1, 1]), np.array([[0], [0], [1], [2], [2], [-1]])
    baselines = Baselines.fit(np.zeros((6, 0)), [], today, labels, 3)
    table = baselines.predict(np.zeros((4, 0)), np.array([0, 1, 2, -1]))["transition_table"][:, 0]
    frequencies = np.array([2.5, 1.5, 2.5]) / 6.5
    np.testing.assert_allclose(table, [np.array([2.5, 1.5, 0.5]) / 4.5, frequencies, frequencies, frequencies])


def test_the_models_learn_from_the_features(fitted):
    loss = losses(fitted, *make_cohort(2000, 1))
    assert max(loss["logistic_regression"], loss["gradient_boosting"]) < loss["transition_table"] - 0.05


def test_noise_is_not_learnt():
    random = np.random.default_rng(0)
    features, today = random.normal(size=(2300, 20)), random.integers(3, size=2300)
    labels = random.integers(3, size=(2300, 2))
    baselines = Baselines.fit(features[:300], [False] * 20, today[:300], labels[:300], 3)
    assert max(losses(baselines, features[300:], today[300:], labels[300:]).values()) < np.log(3) + 0.025


def test_a_folds_model_never_saw_that_folds_labels():
    features, today, labels = make_cohort(200, 0)
    fold = np.arange(200) % 2
    labels[fold == 0] = 2
    labels[fold == 1] = 0
    for probabilities in (
        Baselines.fit(features, CATEGORICAL, today, labels, 3, fold=fold).folds[0].predict(features, today).values()
    ):
        assert probabilities[..., 2].max() < 0.05


def test_plain_arrays_predict_identically(fitted, tmp_path):
    np.savez(tmp_path / "baselines.npz", **fitted.to_arrays())
    again = Baselines.from_arrays(np.load(tmp_path / "baselines.npz", allow_pickle=False))
    features, today, _ = make_cohort(20, 1)
    np.testing.assert_equal(again.predict(features, today), fitted.predict(features, today))
    assert again.predict(features[:0], today[:0])["gradient_boosting"].shape == (0, 2, 3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_weights_predict_as_scikit_learn_does(classes, monkeypatch):
    features, today, labels = make_cohort(400, 0)
    design = np.nan_to_num(np.column_stack([features, today]))
    models = []
    fit = LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda self, *data: models.append(self) or fit(self, *data))
    weights = fit_logistic(design, labels[:, 0].clip(max=classes - 1), classes, 1.0)
    np.testing.assert_allclose(predict_logistic(weights, design), models[-1].predict_proba(design))


def test_no_value_of_one_person_is_stored():
    features, today, labels = make_cohort(300, 0)
    features[0, 0] = 987.625  # the highest of its column
    measured_once = np.where(np.arange(300) < 2, [[4321.5]], np.nan).T + np.arange(300)[:, None]
    today[:2] = 3  # nobody else has this grade
    baselines = Baselines.fit(
        np.hstack([features, measured_once]), [*CATEGORICAL, False], today, labels, 4, subjects=np.arange(300) // 2
    )
    arrays = baselines.to_arrays()
    text = b" ".join(arrays.pop("trees")).decode()
    assert "Tree=1" in text and not re.search(r"\b987\.6|\b432[12]\.", text)
    assert max(np.abs(array[np.isfinite(array)]).max() for array in arrays.values()) < 900
    assert not arrays["counts"][:, 3].any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "case",
    ["absent grades", "one grade", "an empty horizon", "no labels", "no features", "blank features", "one person"],
)
def test_awkward_cohorts_give_proper_probabilities(case):
    features, today, labels = make_cohort(90, 0)
    labels = {
        "absent grades": labels // 2 * 3,
        "one grade": labels * 0,
        "an empty horizon": np.where([True, False], labels, -1),
        "no labels": labels * 0 - 1,
    }.get(case, labels)
    features = {"no features": features[:, :0], "blank features": features * np.nan}.get(case, features)
    today = today * 0 - 1 if "features" in case else today
    subjects = ["a"] * 90 if case == "one person" else None
    baselines = Baselines.fit(features, CATEGORICAL[: features.shape[1]], today, labels, 4, subjects=subjects)
    for p in baselines.predict(np.nan_to_num(features) + 7, np.full(90, 3)).values():
        assert p.shape == (90, 2, 4) and (p > 1e-3).all()
        np.testing.assert_allclose(p.sum(axis=-1), 1)
