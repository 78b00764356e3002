"""The rule labeller against the MeSH codes and the CheXbert labels of the IU X-Ray reports.

    python -m benchmarks.labeller_accuracy FOLDER [--tuning]

FOLDER holds source/ (Open-i's XML and R2Gen's annotation.json) and chexbert_labels.csv. The rules were tuned on R2Gen's
training split, which `--tuning` scores; by default every other report is scored.

The MeSH terms were coded by people from the findings and the impression, so the labeller reads both. Reports marked
"No Indexing" have no codes and are left out. The CheXbert labels follow the impression, so it is compared on that, and
also on the findings, which is the text that report generators learn.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, precision_recall_fscore_support

from monai_climat.apps.importers.iu_xray import read_reports
from monai_climat.apps.importers.r2gen import read_annotation
from monai_climat.data.imported import Ledger
from monai_climat.data.reports.findings import FINDINGS, PRESENT, finding_columns, label_reports, present
from monai_climat.data.reports.rule_labeller import RuleLabeller
from monai_climat.data.reports.sections import choose_section

MESH = {"cardiomegaly": "Cardiomegaly", "pleural_effusion": "Pleural Effusion", "atelectasis": "Pulmonary Atelectasis"}


def against_mesh(reports: pd.DataFrame) -> pd.DataFrame:
    labels = RuleLabeller()(
        [choose_section(*texts, "both") for texts in reports[["findings", "impression"]].to_numpy()]
    )
    rows = {}
    for finding, term in MESH.items():
        coded, read = reports["mesh"].str.contains(term, case=False), labels[:, FINDINGS.index(finding)]
        precision, recall, f1, _ = precision_recall_fscore_support(coded, present(read), average="binary")
        rows[finding] = {"cases": coded.sum(), "precision": precision, "recall": recall, "f1": f1}
        rows[finding]["f1, uncertain as absent"] = f1_score(coded, read == PRESENT)
    return pd.DataFrame(rows).T


def against_chexbert(reports: pd.DataFrame, path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    table.index = table["id"].str.extract(r"CXR(\d+)_", expand=False)
    reports, columns = reports[reports["study"].isin(table.index)], finding_columns(table.columns)
    truth = present(table.loc[reports["study"], [columns[finding] for finding in FINDINGS]].to_numpy())
    result = {"cases": [*truth.sum(axis=0), truth[:, :-1].sum()]}
    for section in ("impression", "findings"):
        read = label_reports(reports[section])
        micro = f1_score(truth[:, :-1], read[:, :-1], average="micro")
        result[f"f1, {section}"] = [*f1_score(truth, read, average=None, zero_division=np.nan), micro]
    return pd.DataFrame(result, index=[*FINDINGS, "micro, 13 findings"]).rename_axis(f"{len(reports)} reports")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    reports = read_reports(options.folder / "source", Ledger())
    annotation = read_annotation(options.folder / "source" / "annotation.json")
    reports = reports[reports["study"].isin(annotation["study"][annotation["split"] == "train"]) == options.tuning]
    coded = reports[(reports["mesh"] != "No Indexing") & (reports["findings"] + reports["impression"] != "")]
    print(f"MeSH, {len(coded)} reports\n{against_mesh(coded).round(3).to_string()}\n")
    print(f"CheXbert\n{against_chexbert(reports, options.folder / 'chexbert_labels.csv').round(3).to_string()}")


if __name__ == "__main__":
    main()
