"""Training one network of a run to its end, however often the run is stopped."""

from monai.engines import SupervisedTrainer

from monai_climat import distributed
from monai_climat.apps.config import Config
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.apps.tracking import track
from monai_climat.engines import FastTrainer
from monai_climat.engines.device import describe_device, place
from monai_climat.handlers import BestWeightsHandler, EpochLossHandler, EpochSeedHandler, ProgressHandler, ResumeHandler
from monai_climat.networks.weights import load_tensors, save_tensors


def fit(run: RunFolder, name: str, config: Config) -> None:
    """Run the config's `train#trainer`, and leave its objective with the weights that `validate#stopping` chose.

    A fold or stage of this `name` that has finished is loaded, and one that was stopped is resumed.
    """
    trainer: SupervisedTrainer = config["train#trainer"]
    stopping: BestWeightsHandler = config["validate#stopping"]
    if stopping.objective is None:
        stopping.objective = trainer.objective
    objective = place(stopping.objective, config["device"])
    result = run.path / "checkpoints" / f"{name}.pt"
    latest = run.path / "checkpoints" / f"{name}.latest.pt"
    if distributed.gather(result.exists())[0]:
        state = load_tensors(result)
    else:
        if not isinstance(trainer, FastTrainer):
            EpochSeedHandler(config["seed"]).attach(trainer)
            EpochLossHandler().attach(trainer)
        stopping.attach(trainer)
        parts = {"objective": objective, "optimizer": trainer.optimizer, "stopping": stopping}
        ResumeHandler(latest, parts, write=distributed.is_writer()).attach(trainer)
        run.history[name] = stopping.history
        start = f"resuming after epoch {trainer.state.epoch}" if trainer.state.epoch else "training"
        say(f"{name}: {start} on {describe_device(config['device'])}, in {getattr(trainer, 'precision', 'float32')}")
        if distributed.is_writer():
            ProgressHandler(name, run.write_history).attach(trainer)
            track(trainer, name, config, run.path)
        trainer.run()
        state = {"best": stopping.best, "history": stopping.history}
        if distributed.is_writer():
            save_tensors(state, result)
        say(f"{name}: kept epoch {stopping.best_epoch} of {trainer.state.epoch}, val_loss {stopping.best_loss:.4f}")
    if distributed.is_writer():
        latest.unlink(missing_ok=True)
    run.history[name] = state["history"]
    objective.load_state_dict(state["best"])
    objective.eval()
