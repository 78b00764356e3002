"""Running every installed check on a cohort."""

from monai_climat import plugins
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.problems import Problem, raise_problems

__all__ = ["Problem", "raise_problems", "run_checks"]


def run_checks(cohort: Cohort) -> list[Problem]:
    """The problems met while reading the cohort, and those that the "check" plugins find.

    A plugin's check that itself fails is named in a warning, and the others still run.
    """
    problems = list(cohort.problems)
    for name in plugins.names("check"):
        try:
            problems += plugins.get("check", name)(cohort)
        except Exception as error:
            plugin, _ = plugins.registry().offers["check"][name]
            if plugin == "builtin":
                raise
            message = f"the check '{name}' failed and was left out: {error!r}."
            problems.append(Problem(cohort.name, message=message, remedy="Repair or remove its plugin.", fatal=False))
    return problems
