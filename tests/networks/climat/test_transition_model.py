import torch

from monai_climat.networks.climat.transition_model import TransitionModel

TABLE = torch.tensor([[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.05, 0.05, 0.9]])


def fit(rows, effect):
    torch.manual_seed(0)
    today, design = torch.randint(3, (rows, 1)), torch.randn(rows, 6)
    truth = (TABLE[today[:, 0]].log() + effect * design[:, :1] * torch.arange(3)).softmax(1)
    labels = torch.cat([torch.full((rows, 1), -1), torch.multinomial(truth, 1)], dim=1)[:, None]
    prior = TransitionModel([3], 2, 6)
    prior.fit(design, today, labels, torch.arange(rows))
    return (prior(design, today)[:, 0, 1].softmax(1) - truth).abs().mean()


def test_it_recovers_a_transition_table_and_ignores_noise():
    assert fit(3000, effect=0) < 0.02


def test_it_recovers_a_shift_along_the_grade_order():
    assert fit(3000, effect=0.8) < 0.03


def test_few_rows_do_not_make_it_wild():
    assert fit(40, effect=0) < 0.1
