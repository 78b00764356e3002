import pytest
import torch
from monai.data import MetaTensor
from monai.engines import SupervisedTrainer

from monai_climat.errors import UserError
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.networks import EKAGen

IMAGES = torch.rand(2, 1, 32, 32, generator=torch.Generator().manual_seed(0))
TOKENS = torch.tensor([[1, 4, 5, 2], [1, 6, 2, 0]])
GATES = torch.eye(14)[[1, 13]]
SMALL_VIT = {"name": "vit_tiny_patch16_224", "depth": 1, "dynamic_img_size": True}


def make(**options):
    torch.manual_seed(0)
    network = EKAGen(8, **{"classifier": "tiny", "pretrained": False, "width": 16, "feedforward": 16, **options})
    if knowledge := network.generator.knowledge:
        knowledge.fit(torch.randn(28, *knowledge.pks.shape[1:]), torch.eye(14).repeat(2, 1))
    return network


@pytest.mark.parametrize(
    ("options", "follows_gate"),
    [
        ({"knowledge": "none"}, False),
        ({"knowledge": "pks", "gating": False}, False),
        ({"knowledge": "rks", "gating": False}, False),
        ({}, True),
        ({"pooling": "mean", "knowledge_width": 24}, True),
        ({"knowledge": "none", "adm": True, "locator": "tiny", "backbone": SMALL_VIT, "theta": 0.95}, True),
    ],
)
def test_only_gating_and_the_mask_let_the_findings_change_the_report(options, follows_gate):
    network = make(**{"adm": False, **options}).eval()
    logits = network(IMAGES, TOKENS, GATES)
    assert logits.shape == (2, 4, 8)
    assert torch.equal(logits, network(IMAGES, TOKENS, GATES.flip(0))) != follows_gate


def test_the_knowledge_is_concatenated_at_each_position_and_keeps_the_order_of_the_words():
    generator = make(adm=False).generator
    generator.knowledge.fit(generator.embed([[4, 5, 6]] * 13 + [[6, 5, 4]]), torch.eye(14))
    assert torch.equal(generator.knowledge.rks[13, :3], generator.decoder.words.weight[[6, 5, 4]])
    entries = torch.layer_norm(generator.knowledge(GATES), [16], eps=1e-12)  # [batch, findings, positions, width]
    expected = generator.decoder.layers[0].mix_knowledge(generator.pool(entries.transpose(1, 2).flatten(2)))
    found = generator.context(torch.zeros(2, 64, 2, 2), GATES).knowledge[:, 0]
    torch.testing.assert_close(found, expected)


def test_a_token_does_not_see_those_after_it():
    network = make().eval()
    torch.testing.assert_close(network(IMAGES, TOKENS)[:, :2], network(IMAGES, TOKENS[:, :2]))


def test_each_finding_has_its_own_threshold_and_no_finding_is_on_when_no_other_is():
    network = make()
    network.classifier.thresholds.fill_(1)
    normal = network.observe(IMAGES)
    assert normal.gate.nonzero()[:, 1].tolist() == [13, 13]
    assert normal.mask.all() and torch.equal(normal.masked, normal.whole)
    network.classifier.thresholds[[4, 13]] = 0
    assert network.observe(IMAGES).gate.nonzero()[:, 1].tolist() == [4, 4]


def test_it_trains_in_a_stock_trainer_and_leaves_the_classifier_and_frozen_layers_alone():
    network = make(backbone={"name": "resnet10t", "freeze": 2, "freeze_norm": True}, dropout=0.0)
    before = {name: value.clone() for name, value in network.state_dict().items()}
    loss = GlobalDistillationLoss()
    first = loss(network(IMAGES, TOKENS[:, :-1]), TOKENS[:, 1:])
    SupervisedTrainer(
        device="cpu",
        max_epochs=3,
        train_data_loader=[{"image": MetaTensor(IMAGES), "tokens": TOKENS}],
        epoch_length=1,
        network=network,
        optimizer=torch.optim.Adam(network.parameters(), 3e-3),
        loss_function=loss,
        prepare_batch=lambda batch, *_, **__: (batch["image"], TOKENS[:, 1:], (TOKENS[:, :-1],), {}),
    ).run()
    assert loss(network(IMAGES, TOKENS[:, :-1]), TOKENS[:, 1:]) < first
    changed = [name for name, value in network.state_dict().items() if not torch.equal(value, before[name])]
    assert "generator.backbone.model.layer2.0.downsample.1.weight" in changed
    assert not [name for name in changed if any(part in name for part in ("classifier", "layer1", "model.conv1", "bn"))]


def test_impossible_sizes_are_refused():
    with pytest.raises(UserError, match="width is 16 and heads is 3"):
        make(heads=3)
    with pytest.raises(UserError, match="freeze is 2"):
        make(classifier={"name": "tiny", "freeze": 2})
