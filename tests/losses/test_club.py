import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from monai_climat.losses import CLUBLoss
from monai_climat.losses.training_terms import TrainingTerms


def club(log_variance, classes=4, **options):
    loss = CLUBLoss(classes, len(log_variance) - 1, **options)
    loss.log_variance.data[0] = torch.tensor(log_variance)
    return loss


def test_value_by_hand():
    loss = club([0.0, math.log(1.5)], classes=2)  # rho = 2/3 and 1/2
    tau = math.exp(1 / 2 - 2 / 3)
    logits = torch.tensor([[[0.8, 0.2], [0.4, 0.6]]]).log()
    expected = (-math.log(0.8) - tau * math.log(0.6) + (1 - tau) * math.log(2)) / 2
    assert loss.tau[0].tolist() == pytest.approx([1, tau])
    assert loss(logits, torch.tensor([[0, 1]])).item() == pytest.approx(expected)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(-6, 6), min_size=1, max_size=5), st.integers(2, 6), st.integers(0, 999))
def test_it_bounds_the_cross_entropy_of_scaled_logits_and_tau_stays_in_range(log_variance, classes, seed):
    torch.manual_seed(seed)
    loss = club(log_variance, classes)
    logits, labels = 3 * torch.randn(7, len(log_variance), classes), torch.randint(classes, (7, len(log_variance)))
    tau = loss.tau[0].detach()
    assert tau.max() == 1 and tau.min() > math.exp(-1 / 0.5)
    assert loss(logits, labels) >= F.cross_entropy((tau[:, None] * logits).transpose(1, 2), labels) - 1e-5


def test_at_tau_one_it_is_the_cross_entropy():
    logits, labels = torch.randn(9, 3, 4), torch.randint(4, (9, 3))
    torch.testing.assert_close(CLUBLoss(4, 2)(logits, labels), F.cross_entropy(logits.transpose(1, 2), labels))


def test_the_derivative_in_tau_is_the_cross_entropy_less_ln_c():
    tau = torch.tensor([[1.0, 0.5]], requires_grad=True)
    loss = type("GivenTau", (CLUBLoss,), {"tau": tau})(4, 1)
    logits, labels = torch.randn(9, 2, 4), torch.randint(4, (9, 2))
    loss(logits, labels).backward()
    each = F.cross_entropy(logits.transpose(1, 2), labels, reduction="none").mean(0)
    torch.testing.assert_close(2 * tau.grad[0], each - math.log(4))


def test_tau_falls_only_at_a_horizon_that_is_worse_than_chance():
    loss, logits = CLUBLoss(2, 2), torch.tensor([[[3.0, 0], [3, 0], [0, 3]]])
    optimizer = torch.optim.Adam(loss.parameters(), 0.02)
    for _ in range(200):
        optimizer.zero_grad()
        loss(logits, torch.zeros(1, 3)).backward()
        optimizer.step()
    assert loss.tau[0, :2].min() > 0.95 and loss.tau[0, 2] < 0.3


@pytest.mark.parametrize("missing", [-1, math.nan])
def test_missing_labels_are_left_out_and_horizons_weigh_equally(missing):
    logits = torch.randn(3, 3, 4, requires_grad=True)
    value = CLUBLoss(4, 2)(logits, torch.tensor([[0, 1, missing], [2, missing, missing], [3, missing, missing]]))
    today = F.cross_entropy(logits[:, 0], torch.tensor([0, 2, 3]))
    torch.testing.assert_close(value, (today + F.cross_entropy(logits[:1, 1], torch.tensor([1]))) / 2)
    value.backward()
    assert not logits.grad[:, 2].any() and not logits.grad[1:, 1].any()


def as_network_output(logits, diagnosis):
    output = logits.clone()
    TrainingTerms(logits[:, None], diagnosis[:, None], torch.ones(1, logits.shape[1])).attach(output)
    return output


def test_the_consistency_term_covers_unlabelled_samples():
    logits, diagnosis = torch.randn(5, 2, 3), torch.randn(5, 3)
    value = CLUBLoss(3, 1)(as_network_output(logits, diagnosis), torch.full((5, 2), -1))
    torch.testing.assert_close(value, 0.5 * F.l1_loss(diagnosis, logits[:, 0]))


def test_the_radiologist_can_be_taught_todays_label_directly():
    logits, diagnosis, labels = torch.randn(3, 2, 3), torch.randn(3, 3), torch.tensor([[2, 0], [-1, 1], [0, 0]])
    added = CLUBLoss(3, 1, consistency=0, diagnosis=0.5)(as_network_output(logits, diagnosis), labels) - CLUBLoss(3, 1)(
        logits, labels
    )
    torch.testing.assert_close(added, 0.5 * F.cross_entropy(diagnosis, labels[:, 0], ignore_index=-1))


def test_each_target_has_its_own_ln_c():
    logits = torch.zeros(1, 2, 2, 5)
    logits[:, 0, :, 2:] = -1e4
    loss = CLUBLoss([2, 5], 1)
    loss.log_variance.data[:, 1] = 1
    assert loss(logits, torch.zeros(1, 2, 2)).item() == pytest.approx((math.log(2) + math.log(5)) / 2)


def test_a_wrong_shape_shows_both():
    with pytest.raises(ValueError, match=r"3 time.*\(4, 2, 5\)"):
        CLUBLoss(5, 2)(torch.zeros(4, 2, 5), torch.zeros(4, 2))
