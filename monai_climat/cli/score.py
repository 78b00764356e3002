"""`monai-climat score`: score any system's reports."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from monai_climat import plugins
from monai_climat.errors import UserError


def command(
    pairs: Annotated[Path, typer.Argument(help="A table with the columns study, reference and generated.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every score as JSON, and nothing else.")] = False,
    labeller: Annotated[str, typer.Option(help="What reads the findings: rules, chexbert or a plugin's.")] = "rules",
    checkpoint: Annotated[Path | None, typer.Option(help="The labeller's weights, for chexbert.")] = None,
    training: Annotated[Path | None, typer.Option(help="A studies table: adds the fixed-report baseline.")] = None,
    meteor: Annotated[bool, typer.Option(help="Compute METEOR, if Java and the extra are installed.")] = True,
) -> None:
    """Score generated reports against their references: BLEU, ROUGE-L, CIDEr, METEOR and clinical efficacy."""
    import numpy as np

    from monai_climat.data.reports.finding_table import merge_findings
    from monai_climat.data.reports.findings import label_reports
    from monai_climat.data.reports.pairs import read_pairs
    from monai_climat.metrics.report.scores import score_reports

    if checkpoint and labeller == "rules":
        raise UserError("The rule labeller takes no checkpoint. Add --labeller chexbert.")
    table, given = read_pairs(pairs)
    label = plugins.get("labeller", labeller)(**({"checkpoint": checkpoint} if checkpoint else {}))
    truth = None if np.isnan(given).all() else merge_findings(given, label_reports(table["reference"], label))
    baselines = {"fixed_report": [_fixed_report(training, set(table["study"]))] * len(table)} if training else {}
    scores = score_reports(table, labeller=label, truth=truth, baselines=baselines, meteor=meteor)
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
    training, validation = (frame["report"][frame["split"].isin(names)].tolist() for names in (["train", ""], ["val"]))
    return training[best_fixed_report(training, validation or training)]


def _lines(scores: Mapping[str, Any]) -> Iterator[str]:
    from monai_climat.metrics.report.verdict import SCORE_NAMES, baseline_name
    from monai_climat.metrics.wording import number

    baselines = scores["baselines"]
    yield (
        f"{scores['studies']:,} studies, with {scores['distinct_reports']:,} distinct reports "
        f"({scores['empty_reports']:,} empty) for {scores['distinct_references']:,} distinct references.\n"
    )
    yield f"{'':34}{'score':>9}{'interval':>20}" + "".join(f"{baseline_name(name):>20}" for name in baselines)
    rows = [(name, scores["intervals"][key], key) for key, name in SCORE_NAMES.items()]
    aurocs = [(f"AUROC, {name}", own["auroc"], "") for name, own in scores["findings"].items()]
    for name, found, key in rows + [row for row in aurocs if row[1]["value"] is not None]:
        interval = "" if found["low"] is None else f"{number(found['low'], 4)} to {number(found['high'], 4)}"
        others = "".join(f"{number(own[key], 4):>20}" for own in baselines.values() if key)
        yield f"{name:34}{number(found['value'], 4):>9}{interval:>20}{others}"
    yield ""
    yield from (f"{topic.capitalize()}: {text}" for topic, text in scores["conventions"].items())
    yield from (f"{plugin}: {json.dumps(own)}" for plugin, own in scores["plugins"].items())
    if baselines:
        yield f"\n{scores['verdict']['headline']}. {scores['verdict']['text']}"
