import doctest
import inspect
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from monai.bundle import ConfigParser
from monai.inferers import Inferer
from monai.metrics import Cumulative
from monai.transforms import MapTransform, Randomizable

import monai_climat

PUBLIC = {
    name: getattr(package, name)
    for package in (import_module(f"monai_climat.{name}") for name in monai_climat.COMPONENT_PACKAGES)
    for name in package.__all__
}

# In a process of its own, where nothing but `$import` has loaded the package, and then with every module loaded.
LOCATE = """
import json, pkgutil, sys
from monai.bundle import ComponentLocator, ConfigParser
names = lambda: ComponentLocator()._find_classes_or_functions(ComponentLocator()._find_module_names())
stock = names()
ConfigParser({"imports": ["$import monai_climat"]}).get_parsed_content("imports")
imported = names()
for module in pkgutil.walk_packages(sys.modules["monai_climat"].__path__, "monai_climat."):
    if not module.name.endswith("__main__"):
        __import__(module.name)
print(json.dumps([stock, imported, names()]))
"""


@pytest.fixture(scope="module")
def located():
    return json.loads(subprocess.check_output([sys.executable, "-c", LOCATE]))


def test_every_component_resolves_by_its_short_name_after_the_import(located):
    _, imported, everything = located
    expected = {name: [component.__module__] for name, component in PUBLIC.items()}
    assert {"CLIMAT", "EKAGen", "InstanceExpertKnowledge", "CLUBLoss", "ADMMaskd", "LoadVolumed"} <= set(expected)
    assert {name: imported.get(name) for name in PUBLIC} == expected
    assert {name: everything[name] for name in PUBLIC} == expected


def test_no_name_of_ours_shadows_one_that_a_config_can_take_from_monai(located):
    stock, _, everything = located
    clashes = {name: everything[name] for name in stock if everything[name] != stock[name] and name[0].isupper()}
    assert not clashes


def test_components_follow_monais_conventions():
    for name, component in PUBLIC.items():
        package = component.__module__.split(".")[1]
        if package == "transforms" and isinstance(component, type):
            assert issubclass(component, MapTransform) == name.endswith("d"), name
            assert issubclass(component, Randomizable) == name.startswith("Rand"), name
            assert issubclass(component, MapTransform) or f"{name}d" in PUBLIC or name == "PrepareImage", name
        elif package == "metrics":
            assert issubclass(component, Cumulative), name
            assert f"{name}Handler" in PUBLIC, name
        elif package == "inferers" and name.endswith("Inferer"):
            assert issubclass(component, Inferer), name
        elif package == "handlers":
            assert hasattr(component, "attach"), name


def test_climat_learns_with_club_in_a_stock_trainer():
    torch.manual_seed(0)
    config = ConfigParser(ConfigParser.load_config_file(Path(__file__).with_name("stock_climat.yaml")))
    trainer = config.get_parsed_content("trainer")
    assert type(trainer).__module__ == "monai.engines.trainer"
    before = [parameter.clone() for parameter in trainer.loss_function.parameters()]
    trainer.run()
    predicted = trainer.network.eval()(config.get_parsed_content("images")).argmax(-1)
    assert torch.equal(predicted, config.get_parsed_content("labels"))
    assert not torch.equal(before[0], next(trainer.loss_function.parameters()))
    assert trainer.state.metrics["accuracy"] > 0.9
    assert trainer.network.tau.min() < 1
    torch.testing.assert_close(trainer.network.tau, trainer.loss_function.tau.detach(), atol=5e-3, rtol=0)


def test_every_component_documents_its_arguments_and_has_an_example():
    for name, component in PUBLIC.items():
        text = inspect.cleandoc(component.__doc__)
        assert ">>>" in text, name
        for argument, parameter in inspect.signature(component).parameters.items():
            if parameter.kind is not parameter.VAR_KEYWORD:
                assert re.search(rf"\b{argument}\b", text), (name, argument)


def test_the_examples_in_the_components_docstrings_run():
    runner = doctest.DocTestRunner(verbose=False)
    for module in {inspect.getmodule(component) for component in PUBLIC.values()}:
        for test in doctest.DocTestFinder().find(module):
            runner.run(test)
    assert runner.tries > len(PUBLIC) and not runner.failures
