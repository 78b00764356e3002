import operator

import pytest
import torch
from monai.data import DataLoader
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.handlers import from_engine
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cross_entropy

from monai_climat.handlers import ForecastMetricHandler
from monai_climat.metrics import ForecastMetric


def make_batch(*shape):
    random = torch.Generator().manual_seed(0)
    return torch.randn(40, *shape, 3, generator=random), torch.randint(-1, 3, (40, *shape), generator=random)


def test_batches_add_up_to_the_whole():
    logits, labels = make_batch(2, 2)
    labels[:, 1, 1] = -1
    metric = ForecastMetric("auc", reduction="none")
    for start in range(0, 40, 7):
        metric(logits[start : start + 7], labels[start : start + 7])
    scores, rows = metric.aggregate(), labels[:, 0, 1] >= 0
    expected = roc_auc_score(labels[rows, 0, 1], logits[rows, 0, 1].softmax(-1), multi_class="ovo")
    assert scores[0, 1] == pytest.approx(expected) and scores[1, 1].isnan()


@pytest.mark.parametrize("shape", [(), (2,), (3, 3), (2, 1, 2)], ids=str)
def test_logits_may_have_any_leading_axes_or_their_classes_on_axis_1(shape):
    logits, labels = make_batch(*shape)
    labels = labels.clamp(min=0)
    for class_axis in (-1, 1):
        metric = ForecastMetric(class_axis=class_axis)
        metric(logits.movedim(-1, class_axis), labels)
        assert metric.aggregate() == pytest.approx(cross_entropy(logits.movedim(-1, 1), labels).item())


@pytest.mark.parametrize("decollate", [True, False])
def test_the_handler_is_a_stock_trainers_training_metric(decollate):
    inputs, labels = make_batch()
    network = torch.nn.Linear(3, 3)
    loss = torch.nn.CrossEntropyLoss(ignore_index=-1)
    trainer = SupervisedTrainer(
        torch.device("cpu"),
        1,
        DataLoader([{"image": x, "label": y} for x, y in zip(inputs, labels, strict=True)], batch_size=13),
        network,
        torch.optim.SGD(network.parameters(), lr=0),
        loss,
        key_train_metric={"loss": ForecastMetricHandler(output_transform=from_engine(["pred", "label"]))},
        decollate=decollate,
    )
    trainer.run()
    assert trainer.state.metrics["loss"] == pytest.approx(loss(network(inputs), labels).item())


def test_a_padded_class_is_no_grade():
    metric = ForecastMetric("ranked_probability_score")
    metric(torch.tensor([[0.0, 0.0, -1e4]]), torch.tensor([1]))
    assert metric.aggregate() == pytest.approx(0.25)


def test_labels_of_another_shape_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        ForecastMetric()(torch.zeros(4, 2, 3), torch.zeros(4, 5))


@pytest.mark.parametrize("decollate", [True, False])
def test_the_handler_works_in_a_stock_evaluator(decollate):
    logits, labels = make_batch(2)
    evaluator = SupervisedEvaluator(
        torch.device("cpu"),
        DataLoader([{"image": x, "label": y} for x, y in zip(logits, labels, strict=True)], batch_size=16),
        torch.nn.Identity(),
        key_val_metric={"loss": ForecastMetricHandler(output_transform=from_engine(["pred", "label"]))},
        metric_cmp_fn=operator.lt,
        decollate=decollate,
    )
    evaluator.run()
    expected = sum(cross_entropy(logits[:, h], labels[:, h], ignore_index=-1).item() for h in range(2)) / 2
    assert evaluator.state.metrics["loss"] == pytest.approx(expected)
