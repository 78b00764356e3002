"""`monai-climat score`: score any system's reports."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monai_climat import plugins
from monai_climat.errors import UserError

if TYPE_CHECKING:
    from monai_climat.metrics.report.verdict import ReportScores
    from monai_climat.metrics.resampling import Estimate


def command(
    pairs: Annotated[Path, typer.Argument(help="A table with the columns study, reference and generated.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every score as JSON, and nothing else.")] = False,
    findings: Annotated[str, typer.Option(help="The findings to score, with commas; by default CheXpert's 14.")] = "",
    labeller: Annotated[str, typer.Option(help="What reads the findings: rules, chexbert or a plugin's.")] = "rules",
    checkpoint: Annotated[Path | None, typer.Option(help="The labeller's weights, for chexbert.")] = None,
    training: Annotated[Path | None, typer.Option(help="A studies table: adds the fixed-report baseline.")] = None,
    meteor: Annotated[bool, typer.Option(help="Compute METEOR, if Java and the extra are installed.")] = True,
) -> None:
    """Score generated reports against their references: their wording, the findings that they name, and their harm."""
    import numpy as np

    from monai_climat.data.reports.finding_table import merge_findings
    from monai_climat.data.reports.findings import FINDINGS, finding_names, label_reports
    from monai_climat.data.reports.pairs import read_pairs
    from monai_climat.metrics.report.scores import score_reports

    if checkpoint and labeller == "rules":
        raise UserError("The rule labeller takes no checkpoint. Add --labeller chexbert.")
    names = finding_names(findings) if findings else FINDINGS
    table, given = read_pairs(pairs, names)
    label = plugins.get("labeller", labeller)(**({"checkpoint": checkpoint} if checkpoint else {}))
    truth = None
    if not np.isnan(given).all():
        truth = merge_findings(given, label_reports(table["reference"], label, names), names)
    baselines = {"fixed_report": [_fixed_report(training, set(table["study"]))] * len(table)} if training else {}
    scores = score_reports(table, labeller=label, truth=truth, findings=names, baselines=baselines, meteor=meteor)
    scores["conventions"]["labeller"] = labeller
    typer.echo(json.dumps(scores, indent=1, allow_nan=False) if as_json else "\n".join(_lines(scores)))
    if meteor and as_json and scores["meteor"] is None:
        typer.echo(scores["conventions"]["meteor"], err=True)


def _fixed_report(path: Path, scored: set[str]) -> str:
    """The best training report, chosen on the validation split if there is one, and never on a scored study."""
    from monai_climat.baselines.report import best_fixed_report
    from monai_climat.data.reports.studies import read_studies

    frame = read_studies(path).frame
    frame = frame[~frame["study"].isin(scored)]
    frame = frame[frame["report"] != ""]
    training = frame["report"][frame["split"].isin(["train", ""])].tolist()
    validation = frame["report"][frame["split"] == "val"].tolist()
    return training[best_fixed_report(training, validation or training)]


def _lines(scores: "ReportScores") -> Iterator[str]:
    from monai_climat.metrics.report.verdict import SCORE_NAMES, baseline_name
    from monai_climat.metrics.wording import number

    baselines = scores["baselines"]
    yield (
        f"{scores['studies']:,} studies, with {scores['distinct_reports']:,} distinct reports "
        f"({scores['empty_reports']:,} empty) for {scores['distinct_references']:,} distinct references.\n"
    )
    yield f"{'':34}{'score':>9}{'interval':>20}" + "".join(f"{baseline_name(name):>20}" for name in baselines)
    for key, name in SCORE_NAMES.items():
        yield _line(name, scores["intervals"][key]) + "".join(
            f"{number(own[key], 4):>20}" for own in baselines.values()
        )
    for finding, own in scores["findings"].items():
        if own["auroc"]["value"] is not None:
            yield _line(f"AUROC, {finding}", own["auroc"])
    if "unchecked" in scores:
        yield "\nThe generator's own text (unchecked):"
        yield from (_line(name, scores["unchecked"]["intervals"][key]) for key, name in SCORE_NAMES.items())
    yield f"\n{' '.join(scores['verdict']['summary'])}\n"
    yield from (f"{topic.capitalize()}: {text}" for topic, text in scores["conventions"].items())
    yield from (f"{plugin}: {json.dumps(own)}" for plugin, own in scores["plugins"].items())
    if baselines:
        yield f"\n{scores['verdict']['headline']}. {scores['verdict']['text']}"


def _line(name: str, score: "Estimate") -> str:
    from monai_climat.metrics.wording import number

    interval = "under 10 cases" if score.get("few_events") else ""
    if score["low"] is not None:
        interval = f"{number(score['low'], 4)} to {number(score['high'], 4)}"
    return f"{name:34}{number(score['value'], 4):>9}{interval:>20}"
