"""The MONAI Label app: for each bundle its inference and fine-tuning, and for all of them the choice of studies."""

import json
from pathlib import Path
from typing import TypeVar

from fastapi import HTTPException
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.utils.app import app_instance
from monailabel.tasks.activelearning.first import First
from monailabel.utils.sessions import SessionInfo, Sessions

import monai_climat
from monai_climat.files import read_json
from monai_climat_label import __version__
from monai_climat_label.datastore import StudyStore
from monai_climat_label.forecasts import ServedForecaster
from monai_climat_label.inference import NOTICE, Inference
from monai_climat_label.messages import Wording
from monai_climat_label.model import VERSION_DIGITS, Model, chosen_models
from monai_climat_label.reports import ServedReporter
from monai_climat_label.selection import AnyUnlabelled, MostUncertain, UncertaintyScoring
from monai_climat_label.tuning import FineTuning
from monai_climat_label.values import Json

Task = TypeVar("Task")
MODELS: dict[str, type[Model]] = {"forecast": ServedForecaster, "report": ServedReporter}


class ClimatApp(MONAILabelApp):
    """The methods without a docstring are MONAI Label's interface.

    Args:
        app_dir: the folder of `main.py`.
        studies: the resolved studies folder.
        conf: `bundles`, `cohort`, `output_dir`, `uploads` (a private temporary folder), `device` and `precision`.
    """

    def __init__(self, app_dir: str, studies: str, conf: Json) -> None:
        folders = [Path(studies), Path(conf["output_dir"])]
        if conf["cohort"]:
            folders.append(Path(conf["cohort"]).parent)
        self.wording = Wording(folders, Path(conf["uploads"]))
        self.models = _load_models(conf, self.wording)
        super().__init__(app_dir, studies, conf, name="monai-climat", description=NOTICE, version=__version__)

    def init_datastore(self) -> StudyStore:
        conf = self.conf
        table = Path(conf["cohort"]) if conf["cohort"] else None
        return StudyStore(Path(self.studies), table, Path(conf["output_dir"]), self.models, Path(conf["uploads"]))

    def init_infers(self) -> dict[str, Inference]:
        self.inferences = {}
        for model in self.models:
            self.inferences[model.name] = Inference(model, self.datastore(), masked=False)
            if model.has_map:
                self.inferences[f"{model.name}_{model.mask_name}"] = Inference(model, self.datastore(), masked=True)
        return self.inferences

    def init_trainers(self) -> dict[str, FineTuning]:
        self.fine_tunings = {model.name: FineTuning(model, self.datastore().cases) for model in self.models}
        return self.fine_tunings

    def init_strategies(self) -> dict[str, Strategy]:
        self.strategies = {"uncertainty": MostUncertain(self.models), "random": AnyUnlabelled(), "first": First()}
        return self.strategies

    def init_scoring_methods(self) -> dict[str, UncertaintyScoring]:
        self.scorings = {"uncertainty": UncertaintyScoring(self.models)}
        return self.scorings

    def _load_sessions(self, load: bool = False) -> Sessions:
        return OwnSessions(str(Path(self.conf["uploads"], "sessions")))

    def infer(self, request: Json, datastore: StudyStore | None = None) -> Json:
        """The stock method would open any path on the machine that a client names."""
        file, result = named_task(self.inferences, request["model"])(request)
        return {"file": file, "params": result}

    def on_save_label(self, image_id: str, label_id: str) -> Json:
        """What a client is told of its submission: the new `revision`, and the labels that now stand."""
        store = self.datastore()
        standing = store.cases.readings(store.study(label_id)).values()
        result = {
            "revision": store.labels.record(label_id).revision,
            "standing": [reading.values | {"side": reading.side, "reader": reading.reader} for reading in standing],
        }
        if not standing:
            example = f"{store.cases.targets[0]} VALUE"
            result["note"] = f"The mask is kept but not trained on. For a label, add a segment named '{example}'."
        return result


class OwnSessions(Sessions):
    """Knows only the sessions that this process made. The stock class takes a client's id as a path."""

    def get_session(self, session_id: str, update_ts: bool = True, fetch_cache: bool = True) -> SessionInfo:
        if session_id not in self:
            raise HTTPException(404, "There is no such session. Upload the image again.")
        return super().get_session(session_id, update_ts)

    def add_session(self, data_file: str, expiry: int = 0, uncompress: bool = False) -> tuple[str, SessionInfo]:
        self.remove_expired()
        return super().add_session(data_file, expiry, uncompress)


def current_app() -> ClimatApp:
    """The app of this process."""
    return app_instance()


def current_store() -> StudyStore:
    """The studies and labels of this process's app."""
    return current_app().datastore()


def named_model(model: str = "") -> Model:
    """The model of this name, or else the first."""
    return chosen_models(current_app().models, {"model": model})[0]


def named_task(tasks: dict[str, Task], name: object) -> Task:
    """The inference, training, scoring or selection task that a client names."""
    if not isinstance(name, str) or name not in tasks:
        raise HTTPException(404, f"There is no task {json.dumps(name)}. Choose from: {', '.join(tasks)}.")
    return tasks[name]


def _load_models(conf: Json, wording: Wording) -> list[Model]:
    models: dict[str, Model] = {}
    options = {"device": conf["device"], "precision": conf["precision"]}
    for bundle in conf["bundles"]:
        predictor = monai_climat.load(bundle, **options)
        given = str(read_json(predictor.bundle / "configs/metadata.json").get("name", ""))
        if not given.isidentifier():
            given = predictor.kind
        name = f"{given}_{len(models) + 1}" if given in models else given
        # Named after the weights, so that another bundle never picks up this one's fine-tuning.
        folder = Path(conf["output_dir"], "models", f"{given}-{predictor.digest[:VERSION_DIGITS]}")
        models[name] = MODELS[predictor.kind](name, predictor, folder, options, wording)
    return list(models.values())
