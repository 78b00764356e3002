import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from monai_climat.errors import UserError
from monai_climat.losses import GlobalDistillationLoss

STUDENT, TEACHER = torch.randn(2, 2, 4, 6, generator=torch.Generator().manual_seed(0)) * 3
TARGET = torch.tensor([[4, 5, 2, 0], [3, 2, 0, 0]])


def test_it_is_cross_entropy_plus_delta_times_t_squared_times_the_divergence_from_the_teacher():
    real = (TARGET > 0).numpy()
    student, teacher = STUDENT.numpy()[real], TEACHER.numpy()[real]
    cross_entropy = -log_softmax(student, 1)[np.arange(5), TARGET.numpy()[real]]
    divergence = entropy(softmax(teacher / 4, 1), softmax(student / 4, 1), axis=1)
    loss = GlobalDistillationLoss(delta=0.7)
    assert loss(STUDENT, TARGET).item() == pytest.approx(cross_entropy.mean(), rel=1e-5)
    both = cross_entropy + 0.7 * 4**2 * divergence
    assert loss(STUDENT, TARGET, TEACHER).item() == pytest.approx(both.mean(), rel=1e-5)
    weighted = loss(STUDENT, TARGET, TEACHER, weight=torch.tensor([2.0, 0.5]))
    assert weighted.item() == pytest.approx((both * [2, 2, 2, 0.5, 0.5]).mean(), rel=1e-5)


def test_padding_does_not_count_and_the_teacher_gets_no_gradient():
    student, teacher = STUDENT.clone().requires_grad_(), TEACHER.clone().requires_grad_()
    loss = GlobalDistillationLoss()(student, TARGET, teacher)
    loss.backward()
    assert teacher.grad is None
    assert torch.equal(student.grad.any(-1), TARGET > 0)
    torch.testing.assert_close(GlobalDistillationLoss()(STUDENT[:, :3], TARGET[:, :3], TEACHER[:, :3]), loss)


def test_logits_with_the_vocabulary_first_are_refused():
    with pytest.raises(UserError, match="vocabulary"):
        GlobalDistillationLoss()(STUDENT.mT, TARGET)
