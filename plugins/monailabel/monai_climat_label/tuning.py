"""Fine-tuning on the submitted labels. The result is served only if it does better on people held out from it."""

import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from monai.bundle import run
from monailabel.interfaces.tasks.train import TrainTask
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from scipy import stats

from monai_climat.apps.run_folder import digest
from monai_climat.data.images.checks import file_digest
from monai_climat.data.tables.cells import fold
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError, user_message
from monai_climat.files import read_json, write_json
from monai_climat_label.datastore import StudyStore
from monai_climat_label.model import Model
from monai_climat_label.studies import Study, Values, dicom_header

TURNS = {"new": ("test", "train", "val", "train"), "known": ("val", "train", "train")}
FEWEST_PEOPLE = 8
SIGNIFICANCE = 0.05


class Options(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    max_epochs: int = Field(default=10, gt=0, le=1000)
    learning_rate: float = Field(default=1e-4, gt=0, le=1)


class FineTuning(TrainTask):
    def __init__(self, model: Model) -> None:
        super().__init__(f"Fine-tune {model.name} on the submitted labels, and keep the better model")
        self.model = model

    def config(self) -> Values:
        return Options().model_dump()

    def stats(self) -> Values:
        """How the last fine-tuning ended."""
        file = self.model.folder / "last.json"
        return read_json(file) if file.exists() else {}

    def plan(self, request: Values, store: StudyStore) -> tuple[Options, dict[str, list[Values]]]:
        """The options and each person's rows, in the order of their first labels. Refuses what cannot be trained."""
        try:
            options = Options(**request)
        except ValidationError as error:
            raise UserError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
        labels = [
            (label["submitted_at"], id, side)
            for id in store.get_labeled_images()
            for side, label in store.submitted(store.studies[id]).items()
            if any(label.get(target) is not None for target in self.model.targets)
        ]
        people: dict[str, dict[tuple[str, str], Values]] = {}
        for _, id, side in sorted(labels):
            study = store.studies[id]
            rows = people.setdefault(_person(study, store), {})
            for visit in study.track or [study]:
                store.require_inside(visit)
                # Images outside the table have no times, so each is followed on its own.
                fixed = {"subject": visit.values.get("subject", id), "time": visit.values.get("time", 0)}
                rows[visit.id, side] = store.values(visit, {"side": side} if side else {}) | fixed
                rows[visit.id, side] |= {"id": visit.id, "image": visit.image}
        if len(people) < FEWEST_PEOPLE:
            raise UserError(
                f"Fine-tuning '{self.model.name}' needs labels for {FEWEST_PEOPLE} people, so that some can be held "
                f"out, and there are {len(people)}. Submit more."
            )
        return options, {person: list(rows.values()) for person, rows in people.items()}

    def __call__(self, request: Values, datastore: StudyStore) -> Values:
        folder = self.model.folder
        folder.mkdir(parents=True, exist_ok=True)
        # The training's output quotes values, so it stays beside the labels and out of the server's log.
        log = (folder / "training.txt").open("a", encoding="utf-8")
        with log, redirect_stdout(log), redirect_stderr(log), FileLock(folder / ".lock"):
            result: Values = {"replaced": False, "message": "The last fine-tuning has not finished."}
            write_json(folder / "last.json", result)
            try:
                result = self._fine_tune(*self.plan(request, datastore))
            except Exception as error:
                result["message"] = f"Fine-tuning failed: {user_message(error) or type(error).__name__}"
                traceback.print_exc()
                raise
            finally:
                write_json(folder / "last.json", result)
        return result

    def _fine_tune(self, options: Options, people: dict[str, list[Values]]) -> Values:
        model, owners = self.model, {row["subject"]: person for person, rows in people.items() for row in rows}
        table = model.table([row for rows in people.values() for row in rows])
        splits = self._splits(list(people), {owners.get(subject, subject) for subject in model.known_subjects(table)})
        table["split"] = table["subject"].map(owners).map(splits)
        if sum(splits[person] == "test" for person in people) < 2:
            reason = "too few labelled people are new to the model, and only those can judge it. Label others"
            return {"replaced": False, "message": f"Nothing was trained: {reason}."}
        images = [image and file_digest(image) for image in table["image"]]
        folder = model.folder / "runs" / digest(table.astype(str), images, dict(options), str(model.bundle))[:12]
        write_table(table, folder.with_suffix(".csv"))
        self._train(folder, options)
        _, held_out = model.prepare(table[table["split"] == "test"])
        losses, objection = model.compare(model.load(folder / "bundle"), held_out)
        result = judge(losses.groupby(lambda subject: owners.get(subject, subject)).mean(), objection)
        if result["replaced"]:
            model.adopt(folder / "bundle")
        return result | {"run": str(folder), "people": len(people)}

    def _splits(self, people: list[str], known: set[str]) -> dict[str, str]:
        """People take turns and keep them for good, so that no round is judged on someone who was trained on."""
        file = self.model.folder / "splits.json"
        groups = read_json(file) if file.exists() else {group: {} for group in TURNS}
        for person in people:
            if not any(person in splits for splits in groups.values()):
                group = "known" if person in known else "new"
                groups[group][person] = TURNS[group][len(groups[group]) % len(TURNS[group])]
        write_json(file, groups)
        return groups["known"] | groups["new"]

    def _train(self, folder: Path, options: Options) -> None:
        bundle = self.model.bundle
        paths = {"cohort": folder.with_suffix(".csv"), "output_dir": folder, "cache_dir": self.model.cache}
        settings: dict[str, Any] = {name: str(path) for name, path in (paths | {"start_from": bundle}).items()}
        settings |= dict(options) | self.model.options
        try:
            run("training", config_file=str(bundle / "configs/train.json"), logging_file=False, **settings)
        except SystemExit as stop:
            raise UserError(str(stop).removeprefix("Error: ")) from None


def judge(losses: pd.DataFrame, objection: str = "") -> Values:
    """Whether the `candidate` replaces the `current` model: by a one-sided paired t-test on each person's loss."""
    gains = losses["current"] - losses["candidate"]
    if not gains.mean() > 0:
        objection = "it is no better"
    elif len(gains) < 2 or gains.mean() <= stats.t.isf(SIGNIFICANCE, len(gains) - 1) * gains.sem():
        objection = objection or "its gain could be chance; submit more labels"
    before, after = (float(losses[name].mean()) if len(losses) else None for name in ("current", "candidate"))
    scores = f" On {len(losses)} held-out people the loss went from {before:.3f} to {after:.3f}." if len(losses) else ""
    verdict = f"is not used: {objection}" if objection else "is now in use"
    return {
        "replaced": not objection,
        "message": f"The fine-tuned model {verdict}.{scores}",
        "held_out_people": len(losses),
        "current_loss": before,
        "candidate_loss": after,
    }


def _person(study: Study, store: StudyStore) -> str:
    subject = study.values.get("subject") or store.values(study).get("subject")
    return fold(str(subject or (study.image and dicom_header(Path(study.image)).get("PatientID")) or study.id))
