import numpy as np
import torch
from scipy.stats import zscore

from monai_climat.networks.climat.variables import VariableScaler, VariableTokens

NAN = torch.nan


def fitted(variables, column, **options):
    scaler = VariableScaler(variables, **options)
    scaler.fit(torch.tensor(column, dtype=torch.float)[:, None])
    return lambda *values: scaler(torch.tensor(values, dtype=torch.float)[:, None]) + scaler.centre


def test_numbers_become_z_scores_and_zero_is_not_missing():
    design = fitted([{"size": 1}], [0, 1, 5, NAN])(0, 1, 5, NAN)
    np.testing.assert_allclose(design[:, 0], [*zscore([0, 1, 5], ddof=1), 0], atol=1e-6)
    assert design[:, 1].tolist() == [0, 0, 0, 1]


def test_a_value_beyond_the_last_edge_falls_in_the_last_bin():
    design = fitted([{"size": 1}], [0, 30, 50, 80], bins=4)(-5, 0, 19, 21, 80, 96)
    assert design[:, :4].argmax(1).tolist() == [0, 0, 0, 1, 3, 3]


def test_every_category_reaches_the_model_the_first_included():
    design = fitted([{"categories": 2}], [0, 1, 1, NAN])(0, 1, NAN)
    torch.testing.assert_close(design, torch.eye(3))


def test_a_skewed_positive_column_is_logged():
    values = np.exp(np.linspace(0, 8, 30))
    design = fitted([{"size": 1}], values, log_skewed=True)(*values, 0, -3)
    np.testing.assert_allclose(design[:30, 0], zscore(np.log(values), ddof=1), atol=1e-5)
    assert design.isfinite().all()


def test_what_never_varied_in_training_is_ignored():
    design = fitted([{"size": 1}], [7, 7, 7])(7, 900, NAN)
    assert (design == design[0]).all()


def test_each_token_depends_on_its_own_variable_alone():
    scaler = VariableScaler([{"size": 2}, {"categories": 3}, {"size": 1}])
    tokens = VariableTokens(scaler.design_columns, 8)(scaler(torch.tensor([[1.0, 2, 0, 4], [1, 2, 1, 4]])))
    assert (tokens[0] != tokens[1]).any(1).tolist() == [False, True, False]
