import pytest
import torch

from monai_climat.inferers.explanation import explain_forecast
from monai_climat.losses import CLUBLoss
from monai_climat.losses.training_terms import TrainingTerms
from monai_climat.networks import CLIMAT, FoldEnsemble, ForecastModel

VARIABLES = [{"size": 1}, {"categories": 3}, {"size": 2, "imaging": True}, {"size": 1}]


def tiny(classes=(5, 3), **options):
    torch.manual_seed(options.pop("seed", 0))
    sizes = {"backbone": "tiny", "image_size": 16, "context_width": 8, "mlp_width": 8, "depths": (1, 1, 2)}
    grades = [{"categories": count} for count in ([classes] if isinstance(classes, int) else classes)]
    variables = options.pop("variables", VARIABLES) + grades
    parts = {name: options.pop(name, False) for name in ("readout", "transition_model")}
    network = CLIMAT(classes, 2, variables=variables, **sizes | options)
    return ForecastModel(network, use_grades=True, history_columns=1, **parts)


def inputs(network):
    torch.manual_seed(1)
    variables = torch.tensor([[0.5, 2, 1, -1, 3], [0, torch.nan, torch.nan, 0, 1], [-1, 0, 2, 2, 0]])
    grades = torch.tensor([[1, 2], [-1, -1], [4, -1]])
    return {"image": torch.rand(3, *network.image_shape), "variables": variables, "grades": grades}


ABLATIONS = [
    {},
    {"spatial_dims": 3},
    {"backbone": None},
    {"in_channels": 3, "image_width": 16},
    {"version": 1},
    {"class_tokens": 1},
    {"class_tokens": 1, "shared_head": False},
    {"shared_head": False},
    {"diagnosis": "class_token"},
    {"fusion": "token"},
    {"bins": 4},
    {"readout": True, "image_size": (8, 16)},
    {"readout": True, "spatial_dims": 3},
]


@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_every_variant_trains_all_its_weights_and_treats_rows_independently(options):
    network = tiny(**options)
    batch = inputs(network)
    CLUBLoss([5, 3], 2)(network(**batch), torch.ones(3, 2, 3)).backward()
    assert {name for name, p in network.named_parameters() if p.grad is None} <= {"network.tokeniser.no_image"}
    together = network.eval()(**batch)
    alone = network(**{key: item[1:2] for key, item in batch.items()})
    assert together.shape == (3, 2, 3, 5)
    assert together.softmax(-1)[:, 1, :, 3:].max() == 0
    torch.testing.assert_close(alone, together[1:2], atol=1e-5, rtol=1e-5)


def test_the_readout_adds_its_modes_map_of_the_mean_features_and_nothing_without_an_image():
    network = tiny(readout=True).eval()
    batch = inputs(network) | {"image_index": torch.tensor([2, 0, -1])}
    plain = network(**batch)
    weights = network.readout.weight.data.normal_(std=10).view(2, 2, 3, 5, -1)
    means = network.network.tokeniser.encoder(batch["image"]).mean((2, 3))
    expected = torch.stack([weights[1] @ means[2], weights[0] @ means[0], torch.zeros(2, 3, 5)])
    assert expected.std() > 0.1
    torch.testing.assert_close((network(**batch) - plain)[..., :3], expected[..., :3], atol=1e-5, rtol=1e-5)


def test_the_defaults_are_the_papers_knee_network():
    network = CLIMAT(5, 8, variables=6, pretrained=False)
    tokeniser = network.tokeniser
    assert (tokeniser.grid, tokeniser.image_width, tokeniser.context_width) == ((8, 8), 512, 128)
    assert [len(block.layers) for block in (network.radiologist, network.context, network.practitioner)] == [2, 2, 4]
    assert network.practitioner.class_tokens.shape == (1, 9, 640) and len(network.heads) == 1


def test_in_version_one_today_does_not_depend_on_the_clinical_variables():
    network = tiny(version=1).eval()
    batch = inputs(network)
    changed = network(**batch | {"variables": batch["variables"] + torch.tensor([1.0, 0, 0, 0, 0])}) != network(**batch)
    assert not changed[:, :, 0].any() and changed[:, 0, 1:].all()


def test_a_row_without_an_image_sees_no_other_rows_image():
    network = tiny().eval()
    batch = inputs(network)
    mixed = network(**batch | {"image": batch["image"][[2]]}, image_index=torch.tensor([-1, -1, 0]))
    torch.testing.assert_close(mixed[:2], network(None, batch["variables"], batch["grades"])[:2])
    torch.testing.assert_close(mixed[2], network(**batch)[2])


def test_rows_without_any_imaging_add_nothing_to_the_consistency_term():
    network = tiny(variables=[{"size": 2}])
    terms = TrainingTerms.of(network(torch.rand(2, 1, 16, 16), torch.randn(3, 2), None, torch.tensor([0, -1, 1])))
    assert (terms.logits[:, :, 0] == terms.diagnosis).flatten(1).all(1).tolist() == [False, True, False]


def test_earlier_visits_are_hidden_with_the_grades():
    network = tiny().eval()
    batch = inputs(network)
    changed = network(**batch | {"variables": batch["variables"] + torch.tensor([0, 0, 0, 0, 2.0])}) != network(**batch)
    assert changed.flatten(1).any(1).tolist() == [True, False, True]


def test_tau_and_the_temperatures_scale_predictions_and_are_saved():
    network, fresh = tiny(4).eval(), tiny(4, seed=5).eval()
    batch = inputs(network) | {"grades": torch.tensor([1, -1, 3])}
    raw = network(**batch)
    network.network.tau[0, 1] = 0.5
    network.calibration.temperature[1, 0, 2] = 4
    fresh.load_state_dict(network.state_dict())
    scale = torch.tensor([[1, 0.5, 0.25], [1, 0.5, 1], [1, 0.5, 0.25]])
    torch.testing.assert_close(fresh(**batch), raw * scale[..., None])


def test_a_frozen_backbone_keeps_its_statistics():
    network = tiny(frozen=True)
    before = {key: item.clone() for key, item in network.network.tokeniser.encoder.state_dict().items()}
    network.train()(**inputs(network)).sum().backward()
    torch.testing.assert_close(dict(network.network.tokeniser.encoder.state_dict()), before)
    assert all(parameter.grad is None for parameter in network.network.tokeniser.encoder.parameters())


def test_an_image_of_another_size_is_refused():
    with pytest.raises(ValueError, match=r"\(1, 16, 16\), not \(1, 32, 32\)"):
        tiny()(torch.rand(1, 1, 32, 32))


def test_bfloat16_is_close_to_float32():
    network = tiny(image_width=512).eval()
    batch = inputs(network)
    with torch.autocast("cpu", torch.bfloat16):
        fast = network(**batch)
    assert 0 < (fast.softmax(-1) - network(**batch).softmax(-1)).abs().max() < 0.01


def test_an_ensemble_averages_probabilities():
    members = [tiny(seed=seed).eval() for seed in range(3)]
    batch = inputs(members[0])
    mean = torch.stack([member(**batch).softmax(-1) for member in members]).mean(0)
    torch.testing.assert_close(FoldEnsemble(members)(**batch).softmax(-1), mean)


@pytest.mark.parametrize("options", [{}, {"spatial_dims": 3}, {"version": 1}], ids=str)
def test_explanations_cover_the_image_and_the_variables_at_each_horizon(options):
    network = tiny(**options).eval()
    batch = {key: item[:1] for key, item in inputs(network).items()}
    batch["variables"][0, 0] = 0  # the average of an unfitted scaler
    found = explain_forecast(network, batch)
    assert found["image"].shape == (3, *network.network.tokeniser.grid)
    assert not torch.equal(found["image"][0], found["image"][1])
    assert found["variables"].shape == found["influence"].shape == (3, 6)
    assert (found["image"].flatten(1).sum(1) + found["variables"][:, 2] < 1).all()
    assert found["influence"][:, 0].max() < 1e-6 < found["influence"][1:, 1:].min()


def test_the_output_is_the_same_tensor_in_training_and_evaluation_and_an_image_need_not_be_square():
    network = CLIMAT(5, 4, variables=6, backbone="tiny", frozen=True, image_size=(64, 96), dropout=0)
    network.tau.uniform_(0.5, 1)
    batch = torch.rand(2, 1, 64, 96), torch.randn(2, 6)
    trained = network.train()(*batch)
    assert type(trained) is torch.Tensor and trained.shape == (2, 5, 5)
    torch.testing.assert_close(trained, network.eval()(*batch))


def test_a_transition_model_that_was_never_fitted_refuses_to_train():
    network = tiny(transition_model=True)
    batch = inputs(network)
    with pytest.raises(RuntimeError, match="has not been fitted"):
        network(**batch)
    network.fit(batch["variables"], batch["grades"], torch.ones(3, 2, 3).long(), torch.arange(3))
    loaded = tiny(transition_model=True)
    loaded.load_state_dict(network.state_dict())
    assert loaded(**batch).isfinite().all()


def test_memory_is_linear_in_the_number_of_variables():
    def saved_values(count):
        network = CLIMAT(3, 1, variables=count, backbone=None, context_width=8, mlp_width=8, depths=(1, 1, 1))
        sizes = [buffer.numel() for buffer in network.buffers()]
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: None):
            network(variables=torch.randn(16, count))
        return sum(sizes)

    assert saved_values(800) < 4.1 * saved_values(200)
