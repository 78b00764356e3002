"""The Indiana University chest X-ray collection (Demner-Fushman et al., 2016), from Open-i or from Kaggle."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from monai_climat.apps.importers.r2gen import read_annotation
from monai_climat.apps.importers.study_rows import close_studies, find_file, unknown_layout
from monai_climat.data.archives import is_archive, read_members, unpack
from monai_climat.data.imported import Imported, Ledger
from monai_climat.data.reports.sections import choose_section
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError

LAYOUTS = "NLMCXR_reports.tgz, a folder of Open-i's XML reports, or indiana_reports.csv with indiana_projections.csv"
# Open-i's CXR1_1_IM-0001-3001.png is Kaggle's 1_IM-0001-3001.dcm.png.
_IMAGE_NAME = re.compile(r"(?:CXR)?(\d+)_(?:\d+_)?(IM-[\d-]+)", re.IGNORECASE)


def import_iu_xray(
    source: Path, output_dir: Path, *, images: Path | None = None, section: str = "auto", split: Path | None = None
) -> Imported:
    """Read the reports, and give each image its view where Kaggle's table of projections is at hand.

    Args:
        source: the download's folder, or its archive or table of reports.
        output_dir: where an archive of images is unpacked.
        images: a folder or an archive, if the images are not under `source`.
        section: "auto", "findings", "impression" or "both".
        split: R2Gen's annotation.json, to keep only its studies, in its split.
    """
    ledger = Ledger()
    folder = source if source.is_dir() else source.parent
    table = find_file(folder, "indiana_projections.csv")
    projections = read_table(table, expected=["uid", "filename", "projection"]).fillna("") if table else None
    reports = read_reports(source, ledger)
    if "image" not in reports:
        if projections is None:
            raise unknown_layout(folder, "indiana_projections.csv, which lists each report's images")
        named = ("images/images_normalized/" + projections["filename"]).groupby(projections["uid"]).agg(list)
        reports["image"] = reports["study"].map(named)
    texts = zip(reports["findings"], reports["impression"], strict=True)
    reports["report"] = [choose_section(findings, impression, section) for findings, impression in texts]
    if split:
        ledger.count("reports read", len(reports))
        reports["split"] = reports["study"].map(dict(read_annotation(split)[["study", "split"]].to_numpy()))
        ledger.drop("reports", reports["study"][reports["split"].isna()], f"not in {split.name}")
        reports = reports.dropna(subset="split")

    rows = reports.explode("image", ignore_index=True).dropna(subset="image")
    keys = rows["image"].map(_key)
    files = _image_files(images or folder, output_dir)
    views = {}
    if projections is not None:
        views = dict(zip(projections["filename"].map(_key), projections["projection"], strict=True))
    rows["image"] = [str(files.get(key, folder / name)) for key, name in zip(keys, rows["image"], strict=True)]
    rows = rows.assign(subject=rows["study"], view=[views.get(key, "").lower() for key in keys])
    columns = ["subject", "study", "image", "view", "split", "report", "mesh"]
    return close_studies(ledger, rows.filter(columns), reports["study"], section=section)


def read_reports(source: Path, ledger: Ledger) -> pd.DataFrame:
    """A row for each report: study, findings, impression, mesh and, from XML, image (a list). XML is preferred."""
    path = source if source.is_file() else find_file(source, "[0-9]*.xml", "*reports.t*gz", "indiana_reports.csv")
    if path is None:
        raise unknown_layout(source, LAYOUTS)
    if is_archive(path):
        documents = read_members(path, keep=lambda name: bool(re.search(r"(?:^|/)\d+\.xml$", name)))
    elif path.suffix.lower() == ".xml":
        documents = ((file.name, file.read_bytes()) for file in sorted(path.parent.glob("[0-9]*.xml")))
    else:
        table = read_table(path, expected=["uid", "findings", "impression"]).rename(columns={"uid": "study"})
        ledger.drop("reports", [f"{path.name}, row {row}" for row in table.index[table["study"].isna()]], "no uid")
        return table.dropna(subset="study").reindex(columns=["study", "findings", "impression", "mesh"]).fillna("")
    rows = []
    for name, content in documents:
        try:
            rows.append(_read_xml(Path(name).stem, content))
        except ElementTree.ParseError as error:
            ledger.drop("reports", [name], "damaged XML", detail=str(error))
    if not rows:
        raise unknown_layout(source, LAYOUTS)
    return pd.DataFrame(rows)


def _read_xml(study: str, content: bytes) -> dict[str, object]:
    root = ElementTree.fromstring(content)
    texts = {node.get("Label", "").lower(): " ".join((node.text or "").split()) for node in root.iter("AbstractText")}
    return {
        "study": study,
        "findings": texts.get("findings", ""),
        "impression": texts.get("impression", ""),
        "mesh": ";".join((node.text or "").strip() for node in root.iterfind(".//MeSH/major")),
        "image": [f"{node.get('id')}.png" for node in root.iter("parentImage")],
    }


def _key(name: str) -> str:
    """The part of an image's name that is the same in Open-i's and Kaggle's copies."""
    match = _IMAGE_NAME.match(Path(name).name)
    return f"{match[1]}_{match[2].upper()}" if match else name


def _image_files(place: Path, output_dir: Path) -> dict[str, Path]:
    """Each image by its key, from a folder, or else unpacked from an archive into the output folder."""
    if not place.exists():
        raise UserError(f"{place} does not exist. Give the folder or archive that holds the images.")
    paths = [path for path in sorted(place.resolve().rglob("*")) if _IMAGE_NAME.match(path.name) and path.is_file()]
    if not paths and (archive := place if place.is_file() else find_file(place, "NLMCXR_png.t*gz")):
        paths = unpack(archive, output_dir / "images", keep=lambda name: bool(_IMAGE_NAME.match(Path(name).name)))
    return {_key(path.name): path for path in paths}
