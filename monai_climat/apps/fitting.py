"""Training one network of a run to its end, however often the run is stopped."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.apps.tracking import track
from monai_climat.data.images.cache import CachedImages, Case, ImageCache
from monai_climat.engines import FastTrainer, distributed
from monai_climat.handlers import BestWeightsHandler, ProgressHandler, ResumeHandler
from monai_climat.networks.weights import load_tensors, save_tensors


def fit(run: RunFolder, name: str, trainer: FastTrainer, stopping: BestWeightsHandler) -> None:
    """Leave the trainer's objective with its best weights. A finished stage is loaded, a stopped one resumed."""
    result, latest = (run.path / "checkpoints" / f"{name}{suffix}.pt" for suffix in ("", ".latest"))
    if distributed.gather(result.exists())[0]:
        state = load_tensors(result)
    else:
        stopping.attach(trainer)
        parts = {"objective": trainer.objective, "optimizer": trainer.optimizer, "stopping": stopping}
        ResumeHandler(latest, parts, write=distributed.is_writer()).attach(trainer)
        run.history[name] = stopping.history
        if trainer.state.epoch:
            say(f"{name}: resuming after epoch {trainer.state.epoch}")
        if distributed.is_writer():
            ProgressHandler(name, run.write_history).attach(trainer)
            track(trainer, name, run.config, run.path)
        trainer.run()
        state = {"best": stopping.best, "history": stopping.history}
        if distributed.is_writer():
            save_tensors(state, result)
        say(f"{name}: kept epoch {stopping.best_epoch} of {trainer.state.epoch}, val_loss {stopping.best_loss:.4f}")
    if distributed.is_writer():
        latest.unlink(missing_ok=True)
    run.history[name] = state["history"]
    trainer.objective.load_state_dict(state["best"])
    trainer.objective.eval()


def cache_images(folder: Path, transform: Callable[[Case], Any], cases: Sequence[Case]) -> CachedImages:
    """Fill the cache, the processes sharing the work."""
    cache = ImageCache(folder, transform)
    if distributed.world_size() > 1:
        cache.prepare(cases[distributed.rank() :: distributed.world_size()])
        distributed.gather(None)
    return cache.prepare(cases)
