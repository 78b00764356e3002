"""The Osteoarthritis Initiative: from its tables and films to a row for each knee and visit."""

from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.download import Download
from monai_climat.apps.importers.oai.clinical import read_answers, read_people, variables_at
from monai_climat.apps.importers.oai.films import LAYOUTS, find_images
from monai_climat.apps.importers.oai.readings import GRADES, choose_readings, read_readings
from monai_climat.apps.importers.oai.replacements import (
    censoring_rows,
    find_replacements,
    last_contacts,
    mark_replaced,
    read_outcomes,
)
from monai_climat.apps.importers.oai.tables import VISIT, find_tables
from monai_climat.data.imported import Imported, Ledger

COLUMNS = ["subject", "side", "time", "image", "site", *GRADES, "age", "sex", "bmi", "womac", "injury", "surgery"]


def import_oai(
    source: Path,
    output_dir: Path,
    *,
    images: Path | None = None,
    points: Path | None = None,
    boxes: Path | None = None,
    projects: str | None = None,
) -> Imported:
    """Import an OAI download. Knees are cut into `output_dir`; without any image the table stands alone.

    Args:
        source: the folder that holds the tables, and perhaps the images.
        output_dir: where the cut knees and their contact sheets are written.
        images: a further folder of films or ready-cut knees.
        points: a further folder of BoneFinder files, laid out like the films.
        boxes: a table of subject, months, side, x1, y1, x2, y2, in the film's pixels.
        projects: the only reading projects to use, the preferred first, such as "15,37".
    """
    ledger = Ledger()
    download = Download([source, images, points], output_dir, ledger)
    tables = find_tables(download)
    readings = read_readings(tables.readings, ledger)
    visits = choose_readings(readings, projects, ledger)
    answers = read_answers(tables.clinical, set(visits["months"]), ledger)
    outcomes = read_outcomes(tables.outcomes)
    last_contact = last_contacts(visits, answers, outcomes)
    replacements = find_replacements(visits, readings, outcomes, last_contact.max(), ledger)
    visits = mark_replaced(visits, replacements, ledger).sort_values(VISIT, ignore_index=True)

    people = read_people(tables.enrollees)
    known = set(visits["subject"])
    ledger.count("people in Enrollees", len(people))
    ledger.drop("people", sorted(set(people["subject"]) - known), "no reading of either knee")
    if strangers := known - set(people["subject"]):
        ledger.count("people kept without site and sex, as they are not in Enrollees", len(strangers))
    visits = visits.join(variables_at(visits, answers))
    visits["image"] = find_images(download, visits, boxes, output_dir)
    if images is not None and not ledger.flow["images found"]:
        raise Download([images], output_dir, Ledger()).unknown_layout(LAYOUTS, "Correct --images.")

    visits = visits[~visits["replaced"]]
    censored = censoring_rows(visits, replacements, last_contact)
    ledger.count("people kept", len(known))
    ledger.count("knee visits kept", len(visits))
    ledger.count("knee visits kept with an image", (visits["image"] != "").sum())
    ledger.count("knee visits kept without a KL grade", visits["kl"].isna().sum())
    ledger.count("rows added for a replacement", len(replacements))
    ledger.count("rows added for a last contact without a reading", len(censored))
    table = pd.concat([visits, replacements.assign(replaced=True), censored.assign(replaced=False)])
    table = table.merge(people, on="subject", how="left").sort_values(VISIT, ignore_index=True)
    table = table.astype(dict.fromkeys([*GRADES, "injury", "surgery"], "Int64"))
    table["kl"] = table["kl"].astype("string").mask(table["replaced"], "TKR")
    return ledger.close(table.assign(time=(table["months"] / 12).round(4))[COLUMNS])
