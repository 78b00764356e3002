"""The entry point through which a bundle's config starts the workflow."""

import gc
from functools import cached_property

from monai.bundle import ConfigWorkflow
from torch import nn

from monai_climat.apps import workflow
from monai_climat.apps.bundle_io import as_untrained, load_trained_weights
from monai_climat.apps.task import find_task, load_predictor
from monai_climat.errors import UserError, one_line_errors
from monai_climat.files import read_json


def live_workflows() -> list[ConfigWorkflow]:
    return [item for item in gc.get_objects() if issubclass(type(item), ConfigWorkflow)]


class BundleCommands:
    """What a config gets from `workflow: $monai_climat.workflow(TASK)`, and calls as `$@workflow.train()`.

    MONAI shows an expression neither its config nor that config's folder, and a run needs both. They are taken from
    the one `ConfigWorkflow` that has built this very object.
    """

    def __init__(self, task: str) -> None:
        self.task = find_task(task)

    @cached_property
    def owner(self) -> ConfigWorkflow:
        for candidate in live_workflows():
            if candidate.parser.ref_resolver.resolved_content.get("workflow") is self:
                return candidate
        raise UserError("This runs only from a bundle's config. Use: python -m monai.bundle run --config_file CONFIG")

    @property
    def bundle_root(self) -> str:
        """The bundle's folder, wherever the command was given."""
        return str(self.owner.config_root_path.absolute().parent)

    def train(self) -> None:
        with one_line_errors():
            folder = self.owner.config_root_path
            workflow.train(self.task, as_untrained(self.owner.parser.get(), folder), folder)

    def evaluate(self) -> None:
        with one_line_errors():
            workflow.evaluate(self.task, self.owner.parser.get(), self.owner.config_root_path)

    def infer(self) -> None:
        with one_line_errors():
            workflow.infer(self.task, self.owner.parser.get(), self.owner.config_root_path)

    def with_weights(self, network: nn.Module) -> nn.Module:
        """The network with the trained bundle's weights."""
        return load_trained_weights(network, self.bundle_root)

    def initialize(self) -> None:
        """Make MONAI's properties of a trained bundle's train.json, such as `ConfigWorkflow.trainer`, usable.

        Each "auto" takes the value that it had in the bundle's run, and the trainer continues the trained network on
        whatever `train_dataset` is set to. `train` builds its own trainers and is not affected.
        """
        parser = self.owner.parser
        settings = read_json(self.owner.config_root_path / "settings.json")
        values = {name: value for name, value in settings.items() if parser.get(name) == "auto"}
        values |= self.task.continuing_values(load_predictor(self.bundle_root, device="cpu"))
        parser.ref_resolver.resolved_content.update(values)
