from contextlib import contextmanager

import pytest

from monai_climat.apps.demos.chests import make_cohort
from tests.apps.reporting.runs import rewritten, train


@contextmanager
def without_meteor():
    """Where it is installed, Java takes longer to start than these runs take."""
    from monai_climat.metrics.report import meteor

    def unavailable():
        raise meteor.MeteorUnavailable("Left out.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(meteor, "meteor_command", unavailable)
        yield


@pytest.fixture(autouse=True)
def quick_scores():
    with without_meteor():
        yield


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    """Made-up studies, 37 of them for testing: a batch and a part of one."""
    folder = tmp_path_factory.mktemp("chests")
    split = ["train"] * 160 + ["val"] * 24 + ["test"] * 37

    def change(table):
        table.loc[::9, "report"] += " Stable XXXX, unchanged from the prior study."
        table.loc[len(table) - 1, "report"] += " A zygomorphic 1.5 cm marker." * 20
        return table.assign(split=split)

    return rewritten(make_cohort(folder, people=len(split)), folder / "split.csv", change)


@pytest.fixture(scope="package")
def few(cohort):
    return rewritten(cohort, cohort.with_name("few.csv"), lambda table: table[::5])


@pytest.fixture(scope="package")
def trained(cohort, tmp_path_factory):
    """A run that has really learned the cohort."""
    learning = {"classifier_epochs": 16, "teacher_epochs": 12, "max_epochs": 4, "warm_start": True, "batch_size": 16}
    rates = {"learning_rate": 0.01, "classifier_learning_rate": 0.02, "network_def#width": 32, "network_def#dropout": 0}
    with without_meteor():
        return train(cohort, tmp_path_factory.mktemp("trained") / "run", **learning, **rates)


@pytest.fixture(scope="package")
def brief(few, tmp_path_factory):
    """A run of two short epochs for each stage."""
    with without_meteor():
        return train(few, tmp_path_factory.mktemp("brief") / "run", max_epochs=2)
