import numpy as np
import pytest
import torch
from ignite.engine import Events
from torch import nn

from monai_climat.engines import BatchLoader, FastEvaluator, FastTrainer, Objective, parameter_groups
from monai_climat.errors import UserError
from monai_climat.handlers import BestWeightsHandler, ProgressHandler, ResumeHandler

X = np.random.default_rng(0).normal(size=(24, 4)).astype(np.float32)


class Line:
    def __init__(self, sign=1.0):
        self.sign = sign

    def __len__(self):
        return len(X)

    def __getitem__(self, rows):
        return {"x": X[rows], "y": self.sign * X[rows].sum(axis=1)}


class Squares(Objective):
    def validate(self, batch):
        return {"loss": (self.network(batch["x"])[:, 0] - batch["y"]) ** 2, "count": torch.ones_like(batch["y"])}

    def forward(self, batch):
        return self.validate(batch)["loss"].mean()


def build(*, batch=8, lr=0.05, val=None, noisy=False, stopping=None, kind=torch.optim.SGD, **options):
    torch.manual_seed(0)
    objective = Squares(nn.Sequential(*[nn.BatchNorm1d(4), nn.Dropout(0.3)] * noisy, nn.Linear(4, 1)))
    trainer = FastTrainer(
        objective=objective,
        optimizer=kind(parameter_groups(objective, lr=lr)),
        train_data_loader=BatchLoader(Line(), batch, shuffle=True),
        **{"max_epochs": 6, "device": "cpu", **options},
    )
    loader = BatchLoader(val or Line(), 7)
    evaluator = FastEvaluator(network=objective.network, step=objective.validate, val_data_loader=loader, device="cpu")
    best = BestWeightsHandler(evaluator, **stopping or {})
    best.attach(trainer)
    return trainer, best


def test_it_takes_the_same_steps_as_a_plain_loop_with_clipping():
    trainer, _ = build(batch=24, schedule="constant", clip_norm=0.5)
    plain = build()[0].network
    optimizer = torch.optim.SGD(plain.parameters(), 0.05)
    for _ in range(6):
        optimizer.zero_grad()
        nn.functional.mse_loss(plain(torch.tensor(X))[:, 0], torch.tensor(X.sum(axis=1))).backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
    trainer.run()
    torch.testing.assert_close(trainer.network.state_dict(), plain.state_dict())


def test_accumulating_equals_one_large_batch():
    runs = [build(batch=24 // steps, accumulation_steps=steps, schedule="constant")[0] for steps in (1, 3)]
    for trainer in runs:
        trainer.run()
    torch.testing.assert_close(*(trainer.network.state_dict() for trainer in runs))


def test_the_cosine_schedule_warms_up_and_decays():
    trainer, rates = build(max_epochs=20)[0], []
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: rates.append(trainer.optimizer.param_groups[0]["lr"]))
    trainer.run()
    assert np.argmax(rates) == 3 and max(rates[0], rates[-1]) < 0.02 * max(rates)


def test_a_nan_loss_stops_at_once():
    trainer, _ = build(lr=1e30, clip_norm=None, schedule="constant")
    with pytest.raises(UserError, match="NaN or infinite in epoch 1.*--learning_rate"):
        trainer.run()


def test_early_stopping_keeps_the_best_weights():
    trainer, best = build(val=Line(-1.0), max_epochs=30, stopping={"patience": 2, "score_start": True})
    start = {key: item.clone() for key, item in trainer.objective.state_dict().items()}
    trainer.run()
    assert (trainer.state.epoch, best.best_epoch) == (2, 0)
    torch.testing.assert_close(best.best, start)


def test_validation_runs_without_dropout_or_batch_statistics_and_covers_the_last_partial_batch():
    trainer, best = build(noisy=True, max_epochs=1)
    trainer.run()
    expected = ((trainer.network.eval()(torch.tensor(X))[:, 0] - torch.tensor(X.sum(axis=1))) ** 2).mean()
    assert best.history[0]["val_loss"] == pytest.approx(expected.item())


def test_a_resumed_run_ends_with_the_same_weights(tmp_path):
    def run(name, crash_at=None):
        trainer, best = build(noisy=True, kind=torch.optim.AdamW, stopping={"ema_epochs": 1.0})
        parts = {"objective": trainer.objective, "optimizer": trainer.optimizer, "best": best}
        ResumeHandler(tmp_path / name, parts, interval=0).attach(trainer)
        if crash_at:
            trainer.add_event_handler(Events.ITERATION_COMPLETED(once=crash_at), lambda: 1 / 0)
        resumed_after = trainer.state.epoch
        trainer.run()
        return resumed_after, best

    with pytest.raises(ZeroDivisionError):
        run("stopped", crash_at=11)
    (epoch, resumed), (_, whole) = run("stopped"), run("whole")
    assert epoch == 3 and [row["val_loss"] for row in resumed.history] == [row["val_loss"] for row in whole.history]
    torch.testing.assert_close(resumed.best, whole.best, atol=0, rtol=0)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("rows", "batch", "processes"), [(1, 4, 1), (33, 32, 1), (25, 4, 2), (7, 2, 3)])
def test_every_row_is_loaded_exactly_once_over_all_processes(monkeypatch, shuffle, rows, batch, processes):
    monkeypatch.setattr("monai_climat.distributed.world_size", lambda: processes)
    shares = []
    for rank in range(processes):
        monkeypatch.setattr("monai_climat.distributed.rank", lambda rank=rank: rank)
        loader = BatchLoader(range(rows), batch, shuffle=shuffle)
        shares.append(loader.batches())
        assert len(loader) == len(shares[-1]) and all(len(part) for part in shares[-1])
    assert sorted(np.concatenate([part for share in shares for part in share])) == list(range(rows))
    assert not shuffle or len({len(share) for share in shares}) == 1


def test_threads_that_read_ahead_give_the_same_batches_in_the_same_order():
    plain, ahead = (list(BatchLoader(Line(), 3, shuffle=True, workers=workers)) for workers in (0, 3))
    torch.testing.assert_close(ahead, plain, atol=0, rtol=0)


def test_after_the_first_steps_a_run_says_how_long_it_will_take(capsys):
    trainer, _ = build()
    ProgressHandler("fold1").attach(trainer)
    trainer.run()
    assert capsys.readouterr().err.count("fold1: 6 epochs will take about") == 1
