"""A trained chest_report bundle's drafts against truth that no labeller made.

    python -m benchmarks.draft_accuracy iu OUT indiana_reports.csv
    python -m benchmarks.draft_accuracy nih OUT studies.csv boxes.csv

OUT is a run folder, or the output of evaluating or inference: it holds predictions.csv and sentences.csv.

iu: the drafts' text against the MeSH terms that people coded for IU X-Ray, as in Kaggle's indiana_reports.csv. Reports
marked "No Indexing" are left out. A side is judged where the finding was coded with one, and "bilateral" makes "left"
and "right" wrong.

nih: the PA films of a studies table with NIH's finding columns, all of which the bundle was asked about. boxes.csv has
a radiologist's boxes: study, finding, x, y, width and height, as fractions of the image.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from monai_climat.data.reports.denials import denied_findings
from monai_climat.data.reports.findings import finding_columns, label_reports, standard_finding
from monai_climat.data.reports.regions import stated_sides

MESH = {
    "cardiomegaly": ("cardiomegaly",),
    "pleural_effusion": ("pleural effusion",),
    "pneumothorax": ("pneumothorax", "hydropneumothorax", "hemopneumothorax"),
    "lung_opacity": ("opacity", "airspace disease", "infiltrate"),
    "atelectasis": ("pulmonary atelectasis",),
    "consolidation": ("consolidation",),
    "pneumonia": ("pneumonia",),
    "edema": ("pulmonary edema", "pulmonary congestion"),
    "lung_lesion": ("nodule", "mass"),
    "fracture": ("fractures, bone",),
}
MAIN_FINDINGS = ["cardiomegaly", "pleural_effusion", "pneumothorax", "lung_opacity"]
NIH_FINDINGS = ["cardiomegaly", "pleural_effusion", "atelectasis"]


def share(hits: np.ndarray | list[bool]) -> str:
    """A share with its counts and its exact 95% interval."""
    count, total = int(np.sum(hits)), len(hits)
    if not total:
        return "none to judge"
    low, high = binomtest(count, total).proportion_ci()
    return f"{count} of {total} = {count / total:.1%} ({low:.0%} to {high:.0%})"


def coded_side(mesh: str, headings: tuple[str, ...]) -> str | None:
    """The side that the MeSH terms give a finding: "left", "right", "both" or ""; None if it is not coded."""
    terms = [[part.strip() for part in term.split("/")] for term in mesh.lower().split(";")]
    coded = [term for term in terms if term[0] in headings]
    if not coded:
        return None
    sides = {part for term in coded for part in term} & {"left", "right", "bilateral"}
    return "both" if len(sides) > 1 or "bilateral" in sides else "".join(sides)


def against_mesh(folder: Path, reports: Path) -> dict[str, str]:
    mesh = pd.read_csv(reports, dtype=str).set_index("uid")["MeSH"]
    predictions = pd.read_csv(folder / "predictions.csv", dtype={"study": str})
    predictions = predictions[predictions["study"].map(mesh) != "No Indexing"]
    findings = list(MESH)
    codes = [[coded_side(terms, headings) for headings in MESH.values()] for terms in mesh[predictions["study"]]]
    true_sides = pd.DataFrame(codes, columns=findings)
    coded = true_sides.notna().to_numpy()
    main = true_sides.columns.isin(MAIN_FINDINGS)
    results = {"studies": str(len(predictions))}
    for column in predictions.columns.intersection(["generated", "unchecked"]):
        texts = predictions[column].fillna("").tolist()
        stated = label_reports(texts, findings=findings)
        denied = denied_findings(texts, findings) & ~stated
        sides = np.array([stated_sides(text, findings) for text in texts])
        judged = (sides != "") & (true_sides.fillna("") != "").to_numpy()
        results[f"{column}: four main findings denied"] = share(denied[coded & main])
        for index, finding in enumerate(MAIN_FINDINGS):
            results[f"{column}:   {finding} denied"] = share(denied[coded[:, index], index])
        results[f"{column}: all ten findings denied"] = share(denied[coded])
        results[f"{column}: all ten findings named"] = share(stated[coded])
        results[f"{column}: normal hearts called normal"] = share(denied[~coded[:, 0], 0])
        results[f"{column}: sides right"] = share((sides == true_sides.to_numpy())[judged])
    return results


def against_nih(folder: Path, table: Path, boxes: Path) -> dict[str, str]:
    films = pd.read_csv(table, dtype={"study": str}).query("view == 'PA'")
    predictions = pd.read_csv(folder / "predictions.csv", dtype={"study": str})
    results = {"PA films answered": share(films["study"].isin(predictions["study"]).to_numpy())}
    answered = films.merge(predictions, on="study")
    labels = finding_columns(films.columns)
    probabilities = finding_columns(predictions.columns, prefix="p_")
    aurocs = {name: roc_auc_score(answered[labels[name]], answered[probabilities[name]]) for name in NIH_FINDINGS}
    results |= {f"AUROC, {name}": f"{auroc:.3f}" for name, auroc in aurocs.items()}
    results["AUROC, mean"] = f"{np.mean(list(aurocs.values())):.3f}"

    stated = pd.read_csv(folder / "sentences.csv", dtype={"study": str}).query("state != 'absent'")
    drawn = pd.read_csv(boxes, dtype={"study": str})
    stated, drawn = (
        rows.assign(finding=[standard_finding(name, parts=True) or name.lower() for name in rows["finding"]])
        for rows in (stated[stated["study"].isin(films["study"])], drawn)
    )
    pairs = stated.merge(drawn, on=["study", "finding"], suffixes=("", "_true"))
    x = pairs["x"] + pairs["width"] / 2 - pairs["x_true"]
    y = pairs["y"] + pairs["height"] / 2 - pairs["y_true"]
    pairs["inside"] = x.between(0, pairs["width_true"]) & y.between(0, pairs["height_true"])
    hits = pairs.groupby(["finding", "study"])["inside"].any()
    results["box centres in the radiologist's box"] = share(hits.to_numpy())
    return results | {f"  {finding}": share(own.to_numpy()) for finding, own in hits.groupby("finding")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("truth", choices=["iu", "nih"])
    parser.add_argument("paths", type=Path, nargs="+")
    options = parser.parse_args()
    results = (against_mesh if options.truth == "iu" else against_nih)(*options.paths)
    for name, result in results.items():
        print(f"{name:44}{result}")


if __name__ == "__main__":
    main()
