"""The Alzheimer's Disease Neuroimaging Initiative: from its tables and PET scans to a row for each visit."""

from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.adni.columns import CATEGORIES, VARIABLES, find_table
from monai_climat.apps.importers.adni.merged import read_merged
from monai_climat.apps.importers.adni.scans import LAYOUT, match_scans
from monai_climat.apps.importers.adni.separate import read_separate
from monai_climat.apps.importers.adni.visits import KEY, place_in_time
from monai_climat.apps.importers.download import Download
from monai_climat.data.imported import Imported, Ledger
from monai_climat.errors import UserError

COLUMNS = ["subject", "time", "image", "site", "diagnosis", "age", *VARIABLES]


def import_adni(source: Path, output_dir: Path, *, images: Path | None = None, max_days: int = 90) -> Imported:
    """Import an ADNI download. Scans stay where they are; without any the table stands alone.

    Args:
        source: the folder that holds the tables and perhaps the scans, or ADNIMERGE's or TADPOLE's table itself.
        output_dir: where an archive is unpacked.
        images: a further folder of PET scans.
        max_days: the most days between a scan and the visit that gets it.
    """
    if max_days < 0:
        raise UserError(f"--max_days must be 0 or more, not {max_days}.")
    ledger = Ledger()
    download = Download([source, images], output_dir, ledger)
    visits = place_in_time(_read_visits(download), ledger)
    visits["image"] = match_scans(download, visits, max_days)
    if images is not None and not ledger.flow["scans found"]:
        raise Download([images], output_dir, Ledger()).unknown_layout(LAYOUT, "Correct --images.")
    ledger.count("people kept", visits["subject"].nunique())
    ledger.count("visits kept", len(visits))
    ledger.count("visits kept with a scan", (visits["image"] != "").sum())
    ledger.count("visits kept without a diagnosis", visits["diagnosis"].isna().sum())
    return ledger.close(visits.reindex(columns=COLUMNS).astype({"apoe4": "Int64"}))


def _read_visits(download: Download) -> pd.DataFrame:
    """ADNIMERGE, or else TADPOLE; and from the separate tables, the visits that neither has, such as ADNI4's."""
    adnimerge = find_table(download, "ADNIMERGE")
    tadpole = find_table(download, "TADPOLE_D1_D2")
    if adnimerge and tadpole:
        download.ledger.drop("files", [str(tadpole)], "ADNIMERGE was used instead")
    path = adnimerge or tadpole
    merged = None if path is None else read_merged(path, download.ledger)
    separate = read_separate(download)
    if merged is None and separate is None:
        raise download.unknown_layout(
            "ADNIMERGE.csv, TADPOLE_D1_D2.csv or All_Subjects_DXSUM_DDMonYYYY.csv",
            "Give the unzipped folder of ADNI's tables, and any other folder of scans with --images.",
        )
    if merged is None or separate is None:
        return separate if merged is None else merged
    known = pd.MultiIndex.from_frame(separate[KEY]).isin(pd.MultiIndex.from_frame(merged[KEY]))
    download.ledger.drop("visits of the separate tables", separate["item"][known], "the merged table has this visit")
    visits = pd.concat([merged, separate[~known]], ignore_index=True)
    return visits.fillna(visits.groupby("subject")[[*CATEGORIES, "pteducat", "apoe4"]].transform("first"))
