import numpy as np
import pytest
from scipy.linalg import expm, expm_frechet
from scipy.optimize import minimize

from benchmarks.known_rates import KnownRates
from monai_climat.baselines.markov import MarkovModel
from monai_climat.baselines.matrix_exponential import MatrixExponential
from monai_climat.data.cohort.labels import follow_up
from monai_climat.data.cohort.visits import read_cohort

DISEASE = KnownRates({"dead": (0.04, 0.1, 0.22), "transplant": (0.02, 0.02, 0.15)})


def test_the_exponential_and_its_gradient_equal_scipys():
    random = np.random.default_rng(0)
    exponents = random.random((6, 4, 4)) * np.array([0, 0.01, 0.3, 1, 5, 200])[:, None, None]
    exponents -= np.eye(4) * exponents.sum(axis=2, keepdims=True)
    gradient = random.normal(size=exponents.shape)
    for exponent, direction in zip(exponents, gradient, strict=True):
        exponential = MatrixExponential(exponent[None])
        np.testing.assert_allclose(exponential.value[0], expm(exponent), atol=1e-3)
        np.testing.assert_allclose(MatrixExponential(exponent, precise=True).value, expm(exponent), atol=1e-6)
        expected = expm_frechet(exponent.T, direction, compute_expm=False)
        np.testing.assert_allclose(exponential.backward(direction[None])[0], expected, atol=3e-3)


def test_it_recovers_known_rates_and_effects_from_irregular_visits_with_dropout():
    cohort = read_cohort(DISEASE.make_cohort(4000))
    classes = cohort.visits["grade"].map(DISEASE.classes.index, na_action="ignore").fillna(-1).to_numpy(int)
    followed = follow_up(cohort, classes, 3)
    smoker = cohort.visits[["smoker"]].to_numpy(float)
    today = np.where(classes < 3, classes, -1)
    model = MarkovModel.fit(
        smoker,
        [True],
        today,
        followed.next_years,
        followed.next_class,
        num_grades=3,
        num_final=2,
        person=cohort.series_ids,
    )
    for years in (0.5, 5):
        truth = [expm(DISEASE.generator(value) * years)[:3] for value in (0, 1)]
        np.testing.assert_allclose(model.transitions(np.array([[0], [1]]), years), truth, atol=0.03)
    log_ratios, errors = model.log_rate_ratios(np.array([1]), np.array([0]))
    assert (np.abs(log_ratios - np.log([1, 1, 1.5, 1.5])) < 2.5 * errors).all()
    # The error of a log rate ratio between two equal groups is about 2 / sqrt(events).
    np.testing.assert_allclose(errors[2:], 2 / np.sqrt(np.bincount(classes[classes >= 3])[3:]), rtol=0.15)


def test_it_maximises_the_likelihood_written_out_plainly():
    """Two grades and death: pairs of grades, exact times of death, and censored ends."""
    counts = {(0, 1.0, 0): 900, (0, 2.0, 1): 400, (1, 1.0, 0): 150, (1, 0.5, 1): 700, (0, 1.5, 2): 120}
    counts |= {(1, 0.7, 2): 300, (0, 3.0, -1): 200, (1, 1.0, -1): 100}

    def generator(log_rates):
        up, down, first, second = np.exp(log_rates)
        return np.array([[-up - first, up, first], [down, -down - second, second], [0, 0, 0]])

    def loss(log_rates):
        rates = generator(log_rates)
        records = {0: [1, 0, 0], 1: [0, 1, 0], 2: rates[:, 2], -1: [1, 1, 0]}
        return -sum(n * np.log(expm(rates * gap)[today] @ records[later]) for (today, gap, later), n in counts.items())

    today, gap, later = np.repeat(list(counts), list(counts.values()), axis=0).T
    model = MarkovModel.fit(
        np.zeros((len(gap), 0)), [], today.astype(int), gap, later.astype(int), num_grades=2, num_final=1
    )
    expected = expm(generator(minimize(loss, np.full(4, -1.0)).x) * 2)[:2]
    np.testing.assert_allclose(model.transitions(np.zeros((1, 0)), 2.0)[0], expected, atol=2e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("pairs", "grades", "finals"), [(0, 3, 0), (5, 1, 1), (5, 1, 0), (5, 12, 2)])
def test_awkward_cohorts_give_proper_probabilities(pairs, grades, finals):
    still = np.zeros(pairs, int)
    model = MarkovModel.fit(
        np.ones((pairs, 1)), [False], still, np.ones(pairs), still, num_grades=grades, num_final=finals, fold=still
    )
    for fitted in (model, *model.folds):
        transitions = fitted.transitions(np.array([[np.nan], [1e9]]), 3.0)
        assert transitions.min() >= 0
        np.testing.assert_allclose(transitions.sum(axis=-1), 1)
    assert model.transitions(np.ones((0, 1)), 1.0).shape == (0, grades, grades + finals)
