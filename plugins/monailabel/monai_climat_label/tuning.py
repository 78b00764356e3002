"""Fine-tuning on the submitted labels. The result is served only if it does better on people held out from it."""

import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from monai.bundle import run
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import tasks
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from scipy import stats

from monai_climat.data.images.checks import file_digest
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError
from monai_climat.files import read_json, write_json
from monai_climat_label.cases import Cases
from monai_climat_label.corrections import Corrections, collect_corrections, person_of
from monai_climat_label.datastore import StudyStore
from monai_climat_label.model import VERSION_DIGITS, Model
from monai_climat_label.values import Json, fingerprint

# People take these splits in turn. Only those who are new to the model can judge it.
TURNS = {"new": ("test", "train", "val", "train"), "known": ("val", "train", "train")}
FEWEST_PEOPLE = 8
FEWEST_HELD_OUT = 2
SIGNIFICANCE = 0.05
UNCHECKED_PEOPLE = " The model's run folder is not at hand, so it was assumed to know none of these people."


class Options(BaseModel):
    """What a client may set."""

    model_config = ConfigDict(allow_inf_nan=False)

    max_epochs: int = Field(default=10, gt=0, le=1000)
    learning_rate: float = Field(default=1e-4, gt=0, le=1)


class FineTuning(TrainTask):
    """MONAI Label runs this task in a process of its own, which leaves its state in the model's folder."""

    def __init__(self, model: Model, cases: Cases) -> None:
        super().__init__(f"Fine-tune {model.name} on the submitted labels, and keep the better model")
        self.model = model
        self.cases = cases
        self.state_file = model.folder / "last.json"
        self.lock_file = model.folder / ".lock"

    def config(self) -> Json:
        return Options().model_dump()

    def stats(self) -> Json:
        """How many `people` have labels and are `needed`, and the progress or the outcome of the last fine-tuning."""
        state = read_json(self.state_file) if self.state_file.exists() else {}
        if state.get("running") and self._is_locked():
            state |= _progress(state)
        elif self._is_starting(state.get("finished_at", 0)):
            state = {"running": True, "message": "Starting."}
        elif state.get("running") and state == read_json(self.state_file):
            state = {"replaced": False, "message": "The last fine-tuning was stopped before it finished."}
        return {"running": False, **state, "people": self._labelled_people(), "needed": FEWEST_PEOPLE}

    def _is_locked(self) -> bool:
        try:
            with FileLock(self.lock_file, timeout=0):
                return False
        except Timeout:
            return True

    def _is_starting(self, last_finished_at: float) -> bool:
        """Whether this server has launched a fine-tuning that has not yet written anything."""
        for task in tasks("train"):
            is_alive = task["status"] in ("SUBMITTED", "RUNNING") and task["request"].get("model") == self.model.name
            if is_alive and time.mktime(time.strptime(task["start_ts"], "%Y-%m-%d %H:%M:%S")) + 1 > last_finished_at:
                return True
        return False

    def _labelled_people(self) -> int:
        studies = self.cases.catalogue.studies
        return len({person_of(studies[id], self.cases) for id in self.cases.labelled_ids(self.model.targets)})

    def check(self, request: Json) -> Options:
        """The request's options. Refuses at once what is sure to fail."""
        try:
            options = Options(**request)
        except ValidationError as error:
            raise UserError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
        people = self._labelled_people()
        if people < FEWEST_PEOPLE:
            raise UserError(
                f"Fine-tuning '{self.model.name}' needs labels for {FEWEST_PEOPLE} people, so that some can be held "
                f"out, and there are {people}. Submit more."
            )
        return options

    def __call__(self, request: Json, datastore: StudyStore) -> Json:
        self.model.folder.mkdir(parents=True, exist_ok=True)
        # The training's output quotes values, so it stays beside the labels and out of the server's log.
        log = (self.model.folder / "training.txt").open("a", encoding="utf-8")
        with log, redirect_stdout(log), redirect_stderr(log), FileLock(self.lock_file):
            outcome: Json = {"replaced": False, "message": "The last fine-tuning was stopped before it finished."}
            try:
                self._report("Checking the labels and their images.")
                options = self.check(request)
                corrections = collect_corrections(self.model, self.cases)
                outcome["left_out"] = [asdict(item) for item in corrections.left_out]
                outcome |= self._fine_tune(options, corrections)
            except Exception as error:
                outcome["message"] = f"Fine-tuning failed. {self.model.wording.reason(error)}"
                traceback.print_exc()
                raise
            finally:
                write_json(self.state_file, outcome | {"finished_at": time.time()})
        return outcome

    def _report(self, message: str, **details: object) -> None:
        write_json(self.state_file, {"running": True, "message": message, **details})

    def _fine_tune(self, options: Options, corrections: Corrections) -> Json:
        model = self.model
        table = corrections.table
        people = list(dict.fromkeys(corrections.people.values()))
        if len(people) < FEWEST_PEOPLE:
            reason = (
                f"only {len(people)} people have a label that can be used. Label {FEWEST_PEOPLE - len(people)} more"
            )
            return {"message": f"Nothing was trained: {reason}."}
        known = model.known_subjects(table)
        splits = self._splits(people, {corrections.people[subject] for subject in known or ()})
        if sum(splits[person] == "test" for person in people) < FEWEST_HELD_OUT:
            reason = "too few labelled people are new to the model, and only those can judge it. Label others"
            return {"message": f"Nothing was trained: {reason}."}
        table["split"] = table["subject"].map(corrections.people).map(splits)

        images = [file_digest(image) for image in table.get("image", []) if image]
        name = fingerprint(table.to_csv(), images, dict(options), str(model.bundle))[:VERSION_DIGITS]
        folder = model.folder / "runs" / name
        write_table(table, folder.with_suffix(".csv"))
        self._report(f"Training on the labels of {len(people)} people.", run=str(folder), epochs=options.max_epochs)
        self._train(folder, options)

        self._report("Comparing it with the model in use, on the people who were held out.")
        losses, objection = model.compare(model.load(folder / "bundle"), table[table["split"] == "test"])
        outcome = judge(losses.groupby(corrections.people).mean(), objection)
        if outcome["replaced"]:
            model.adopt(folder / "bundle")
        if known is None:
            outcome["message"] += UNCHECKED_PEOPLE
        return outcome | {"run": str(folder)}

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
        try:
            run(
                "training",
                config_file=str(bundle / "configs/train.json"),
                logging_file=False,
                cohort=str(folder.with_suffix(".csv")),
                output_dir=str(folder),
                cache_dir=str(self.model.cache),
                start_from=str(bundle),
                **dict(options),
                **self.model.options,
            )
        except SystemExit as stop:
            raise UserError(str(stop).removeprefix("Error: ")) from None


def _progress(state: Json) -> Json:
    """How far a training has come, by the history that its run writes now and then."""
    history = Path(state.get("run", ""), "history.csv")
    if "epochs" not in state or not history.is_file():
        return {}
    epochs = pd.read_csv(history)
    if epochs.empty:
        return {}
    last = epochs.iloc[-1]
    done = min(int(last["epoch"]), state["epochs"])
    where = f" Stage {last['stage']} has finished epoch {done} of {state['epochs']}."
    return {"message": state["message"] + where, "progress": done / state["epochs"]}


def judge(losses: pd.DataFrame, objection: str = "") -> Json:
    """Whether the `candidate` replaces the `current` model: by a one-sided paired t-test on each person's loss."""
    if losses.empty:
        objection = objection or "no held-out label could judge it"
        return {"replaced": False, "message": f"The fine-tuned model is not used: {objection}.", "held_out_people": 0}
    gains = losses["current"] - losses["candidate"]
    if not gains.mean() > 0:
        objection = "it is no better"
    elif len(gains) < 2 or gains.mean() <= stats.t.isf(SIGNIFICANCE, len(gains) - 1) * gains.sem():
        objection = objection or "its gain could be chance; submit more labels"
    before = float(losses["current"].mean())
    after = float(losses["candidate"].mean())
    verdict = f"is not used: {objection}" if objection else "is now in use"
    scores = f"On {len(losses)} held-out people its error (log loss) is {after:.3f}, against {before:.3f} before."
    return {
        "replaced": not objection,
        "message": f"The fine-tuned model {verdict}. {scores}",
        "held_out_people": len(losses),
        "current_loss": before,
        "candidate_loss": after,
    }
