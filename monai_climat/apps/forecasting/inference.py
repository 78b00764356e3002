"""`run inference` for the forecasting bundles."""

from monai_climat.apps.forecasting.evaluation import samples_digest
from monai_climat.apps.forecasting.examples import make_example
from monai_climat.apps.forecasting.predictions import write_predictions
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import InferenceSettings
from monai_climat.apps.run_folder import bundle_command, say
from monai_climat.apps.trained_model import report_unanswered
from monai_climat.data.cohort.visits import VISIT, read_cohort
from monai_climat.data.problems import raise_problems
from monai_climat import distributed
from monai_climat.visualize.case_page import write_case_page


def infer() -> None:
    """Forecast every visit of a table. Rows that cannot be answered go to failed.csv and make the exit status 1."""
    with bundle_command(InferenceSettings) as (config, settings, run):
        forecaster = Forecaster(config)
        samples, problems = forecaster.prepare(read_cohort(settings.cohort), run.cache)
        failed = [problem for problem in problems if problem.fatal]
        raise_problems(problems if not len(samples) else [problem for problem in problems if not problem.fatal])
        run.claim(samples_digest(samples, forecaster.digest))
        predictions = forecaster.forecast(samples).drop(columns="observed")
        if not distributed.is_writer():
            return
        write_predictions(predictions, run.path / "predictions.csv")
        if settings.pages:
            # Pages are named by row number, since an id need not be a safe file name.
            for index, (_, forecast) in enumerate(predictions.groupby(VISIT, sort=False)):
                visit = samples.visits.iloc[index]
                page = run.path / "pages" / f"row-{visit['row']}{visit['side']}.html"
                write_case_page(
                    page, make_example(forecaster, samples, index, forecast), made_up=forecaster.task.made_up
                )
        say(f"Wrote the forecasts of {len(samples):,} visits to {run.path / 'predictions.csv'}")
        report_unanswered(run.path / "failed.csv", failed)
        run.finish()
