"""`run inference` for the chest_report bundle."""

from pathlib import Path

import pandas as pd
from PIL import Image

from monai_climat import distributed
from monai_climat.apps.reporting.predictor import Drafts, Reporter
from monai_climat.apps.reporting.settings import InferenceSettings
from monai_climat.apps.run_folder import bundle_command, say
from monai_climat.apps.trained_model import report_unanswered
from monai_climat.data.problems import Problem, raise_problems
from monai_climat.data.reports.studies import read_studies
from monai_climat.data.tables.table import write_table
from monai_climat.files import atomic
from monai_climat.visualize.overlays import overlay


def infer() -> None:
    """Draft a report for every study. Those that cannot be answered go to failed.csv and make the exit status 1."""
    with bundle_command(InferenceSettings) as (config, settings, run):
        reporter, studies = Reporter(config), read_studies(settings.cohort, need_reports=False)
        samples, failed = reporter.prepare(studies, run.cache)
        if not len(samples):
            raise_problems(failed)
        failed += [
            Problem(studies.name, int(row), "study", study, f"the study has {reason}.", "Give it a frontal image.")
            for study, row, reason in studies.dropped[["item", "row", "reason"]].itertuples(index=False)
        ]
        run.claim(samples.digest(reporter.digest))
        drawing = settings.overlays and distributed.is_writer()
        tables = [_with_overlays(part, run.path) if drawing else part.table for part in reporter.draft(samples)]
        if distributed.is_writer():
            write_table(pd.concat(tables), run.path / "predictions.csv")
            say(f"Wrote {len(samples):,} draft report(s) to {run.path / 'predictions.csv'}")
            report_unanswered(run.path / "failed.csv", failed)
            run.finish()


def _with_overlays(part: Drafts, folder: Path) -> pd.DataFrame:
    """Draw each mask on its image. Pictures are named by row number, since an id need not be a safe file name."""
    names = [f"overlays/row-{row}.png" for row in part.samples.frame["row"]]
    for at, (name, mask) in enumerate(zip(names, part.masks, strict=True)):
        picture = overlay(part.samples.images.read([at])[0], mask if mask.any() else None)
        with atomic(folder / name, durable=False) as partial:
            Image.fromarray(picture).save(partial, compress_level=1)
    return part.table.assign(overlay=names)
