import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from monai_climat.engines import FindingObjective
from monai_climat.networks import FindingClassifier, make_encoder
from monai_climat.networks.ekagen.patch_head import PatchHead

FEATURES = torch.randn(3, 64, 4, 6, generator=torch.Generator().manual_seed(0))
FINDINGS = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1]]).bool()


@pytest.fixture
def classifier():
    torch.manual_seed(0)
    return FindingClassifier(make_encoder("tiny"), 3, patch_head={"folds": 2, "width": 8, "patch_share": 0.5})


def test_a_logit_is_the_log_of_the_mean_exponential_of_its_patches_scores(classifier):
    logits, scores = (part.detach().numpy() for part in classifier.eval().classify(FEATURES))
    np.testing.assert_allclose(logits, logsumexp(scores, axis=(3, 4), b=1 / 24) * [1, 1, -1], atol=1e-5)
    assert classifier.train().classify(FEATURES).scores.isfinite().float().mean() == 0.5


def test_a_head_learns_nothing_from_its_own_fold_and_the_encoder_nothing_at_all(classifier):
    objective = FindingObjective(classifier, side_weight=1).train()
    batch = {"image": torch.rand(3, 1, 32, 32), "findings": FINDINGS, "left_share": FINDINGS.float()}
    objective(batch | {"fold": torch.tensor([1, 1, 1])}).backward()
    for parameter in (classifier.head.weight, classifier.head.bias, classifier.head.hidden.weight):
        assert [bool(part.any()) for part in parameter.grad.chunk(2)] == [True, False]
    assert not classifier.encoder.training and all(p.grad is None for p in classifier.encoder.parameters())
    held_out = objective.eval().held_out({"features": FEATURES, "fold": torch.tensor([1, 0, 1])}).logits[:, 0]
    torch.testing.assert_close(held_out, classifier.classify(FEATURES).logits[[0, 1, 2], [1, 0, 1]])


def test_the_side_loss_draws_a_map_to_the_patients_left_which_is_the_images_right(classifier):
    objective = FindingObjective(classifier, side_weight=5).train()
    batch = {"features": FEATURES, "findings": FINDINGS, "left_share": torch.tensor([[1, 0, torch.nan]] * 3)}
    optimizer = torch.optim.Adam(classifier.head.parameters(), 0.03)
    for _ in range(30):
        optimizer.zero_grad()
        objective(batch).backward()
        optimizer.step()
    on_the_right_half = classifier.region_maps(classifier.eval().classify(FEATURES).scores)[..., 3:].sum((3, 4))
    assert on_the_right_half[..., 0].min() > 0.8 and on_the_right_half[..., 1].max() < 0.2


def test_through_the_shared_score_one_finding_teaches_the_others():
    torch.manual_seed(0)
    head = PatchHead(64, 3, folds=1, shared_score=True).eval()
    before = head.scores(FEATURES).detach()
    head.pool(head.scores(FEATURES))[..., 0].sum().backward()
    head.shared_weight.data += head.shared_weight.grad
    change = head.scores(FEATURES) - before
    assert change.min() > 0
    torch.testing.assert_close(change[:, :, 1], change[:, :, 0])
