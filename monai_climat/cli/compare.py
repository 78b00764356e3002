"""`monai-climat compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monai_climat.errors import UserError
from monai_climat.metrics.wording import SCORE_NAMES, UNDEFINED, number

if TYPE_CHECKING:
    from monai_climat.metrics.compare.comparison import Comparison, GroupScores
    from monai_climat.metrics.compare.paired import PairedDifference

NOTES = """\
Scores are the mean +- standard error over seeds, each run on its own rows.
Differences are on common rows, with a 95% interval from resampling people.
p: two-sided Wilcoxon signed-rank test over 20 subsets of people, with Bonferroni's correction.
A horizon at which a score rests on fewer than 10 events is left out of that score; undefined if none is left."""
REPORT_NAMES = {
    "bleu_1": "BLEU-1",
    "bleu_4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "clinical_f1_micro": "Clinical F1, micro",
    "clinical_f1_macro": "Clinical F1, macro",
}


def command(
    runs: Annotated[list[Path], typer.Argument(help="Output folders of training or evaluating.")],
    horizons: Annotated[
        str | None, typer.Option(help="Average over these horizons, such as 0,1,2. By default the future ones.")
    ] = None,
    first_visits: Annotated[bool, typer.Option("--first_visits", help="Score first visits only.")] = False,
    with_image: Annotated[bool, typer.Option("--with_image", help="Score visits with an image only.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Set runs side by side, and test each against the first. Runs that differ only in their seed form a group."""
    from monai_climat.metrics.compare.comparison import compare_runs

    try:
        years = [float(part) for part in horizons.strip("[] ").split(",")] if horizons else None
    except ValueError:
        raise UserError(f"--horizons is '{horizons}'. Give years between commas, such as 1,2,4.") from None
    result = compare_runs(runs, horizons=years, first_visits=first_visits, with_image=with_image)
    typer.echo(json.dumps(result, indent=1) if as_json else "\n".join(_lines(result)))


def _lines(result: "Comparison") -> list[str]:
    lines = []
    for label, group in result["groups"].items():
        settings = ", ".join(f"{name}={value}" for name, value in group["settings"].items())
        lines.append(f"{label}: {', '.join(group['runs'])}" + (f"  ({settings})" if settings else ""))
    for title, section in result["sections"].items():
        lines += ["", title, *_side_by_side(section["scores"])]
        for label, paired in section["paired"].items():
            lines += ["", f"  {label} - A, on {paired['rows']:,} common rows of {paired['people']:,} people"]
            lines += _differences(paired)
    lines += ["", NOTES]
    if result["task"] == "report":
        lines.append("Findings are read from both texts by the built-in labeller. Without ids, a study is a person.")
    return lines


def _side_by_side(groups: dict[str, "GroupScores"]) -> list[str]:
    rows = [["", *groups], ["Runs", *(str(group["runs"]) for group in groups.values())]]
    spans = (sorted({min(group["rows"]), max(group["rows"])}) for group in groups.values())
    rows.append(["Rows", *(" to ".join(f"{count:,}" for count in span) for span in spans)])
    for name in next(iter(groups.values()))["scores"]:
        scores = (group["scores"][name].values() for group in groups.values())
        cells = (number(mean) + ("" if error is None else f" +- {number(error)}") for mean, error in scores)
        rows.append([_name(name), *cells])
    return _aligned(rows)


def _differences(paired: "PairedDifference") -> list[str]:
    tests = paired["wilcoxon_p"]
    rows = [["", "Difference", "95% interval", *("p" if side == "all" else f"p, side {side}" for side in tests)]]
    for name, gap in paired["difference"].items():
        value, low, high = (number(gap[key], sign="+") for key in ("value", "low", "high"))
        p_values = (UNDEFINED if test[name] is None else f"{test[name]:.2g}" for test in tests.values())
        rows.append([_name(name), value, UNDEFINED if gap["low"] is None else f"{low} to {high}", *p_values])
    return _aligned(rows)


def _name(score: str) -> str:
    return (SCORE_NAMES | REPORT_NAMES)[score]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
