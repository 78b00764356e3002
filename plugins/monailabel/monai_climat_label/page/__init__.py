"""The review page's files, and the routes that give it what MONAI Label's API does not."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, Depends, HTTPException, Query
from fastapi.responses import FileResponse, Response

from monai_climat_label.app import current_app, current_store, named_model
from monai_climat_label.cases import Cases, side_of
from monai_climat_label.model import Model
from monai_climat_label.page.worklist import Filters, Worklist
from monai_climat_label.pictures import read_picture
from monai_climat_label.studies import Study
from monai_climat_label.submissions import Sender
from monai_climat_label.values import SIDE_NAMES, Json, fingerprint, without_nulls

FOLDER = Path(__file__).parent
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
MOST_ROWS = 500

router = APIRouter()
ServedModel = Annotated[Model, Depends(named_model)]
ChosenFilters = Annotated[Filters, Depends()]


@router.get("/")
def index() -> Response:
    """The page."""
    return FileResponse(FOLDER / "index.html")


@router.get("/page/status")
def status() -> Json:
    """What the page asks every few seconds: the models, and a value that `changes` with the studies and labels."""
    app = current_app()
    store = current_store()
    folder = fingerprint(app.studies, app.conf["output_dir"])[:16]
    models = [
        model.describe() | model.identity() | {"folder": folder, "tuning": app.fine_tunings[model.name].stats()}
        for model in app.models
    ]
    return {
        "folder": folder,
        "models": models,
        "changes": f"{len(store.catalogue.current())} {store.catalogue.scans} {store.labels.changes()}",
        "problem": app.wording.plain(store.catalogue.problem),
    }


@router.get("/page/worklist")
def worklist(
    model: ServedModel,
    filters: ChosenFilters,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=MOST_ROWS)] = 100,
    around: str | None = None,
) -> Json:
    """Some rows of the worklist, and its counts. With `around`, the rows include that study if it is listed."""
    return Worklist(model, current_store().cases).page(filters, offset, limit, around)


@router.get("/page/neighbour")
def neighbour(model: ServedModel, filters: ChosenFilters, id: str = "", step: int = 1) -> Json:
    """The listed study after `id`, or before it if `step` is negative."""
    return {"id": Worklist(model, current_store().cases).neighbour(filters, id, forward=step > 0)}


@router.get("/page/study")
def study_record(model: ServedModel, id: str) -> Json:
    """All that the page shows of a study apart from its image and the model's answer."""
    store = current_store()
    cases = store.cases
    study = store.study(id)
    record = store.labels.record(study.id)  # read first, so that `revision` never claims more than is shown
    history = [
        {
            "kind": entry.kind,
            "values": entry.values if entry.kind == "values" else without_nulls(entry.values),
            "side": side_of(entry, study, record),
            "reader": entry.reader,
            "time": entry.time,
            "withdrawn": entry.kind == "label" and position not in record.standing,
        }
        for position, entry in enumerate(record.entries)
    ]
    return {
        "person": cases.person(study),
        "listed": bool(study.row),
        "has_image": bool(study.image),
        "time": study.time,
        "date": study.date,
        "side": study.side,
        "usual_side": cases.usual_side(study),
        "sides": {side: _side_facts(model, cases, study, side) for side in ("", "R", "L")},
        "priors": [_prior(model, cases, study, prior) for prior in cases.priors(study)],
        "history": history,
        "revision": record.revision,
    }


def _side_facts(model: Model, cases: Cases, study: Study, side: str) -> Json:
    reading = cases.readings(study, model.targets).get(side)
    recorded = cases.recorded(study, side)
    values = cases.values(study, side)
    return {
        "recorded": {name: recorded.get(name) for name in model.targets},
        "values": {field.name: values.get(field.name) for field in model.fields if not field.target},
        "reading": asdict(reading) if reading else None,
    }


def _prior(model: Model, cases: Cases, study: Study, prior: Study) -> Json:
    values = cases.values(prior, prior.side or cases.usual_side(study))
    return {
        "id": prior.id,
        "side": prior.side,
        "time": prior.time,
        "date": prior.date,
        "is_earlier": study.time is not None or "" < prior.date < study.date,
        "grades": without_nulls({name: values.get(name) for name in model.targets}),
    }


@router.get("/page/picture")
def picture(id: str) -> Response:
    """A study's image as 16-bit values, described by the header `x-picture`."""
    image = current_store().study(id).image
    if not image:
        raise HTTPException(404, "This visit has no image.")
    found = read_picture(image)
    headers = {"x-picture": json.dumps(found.header())}
    return Response(found.values.tobytes(), media_type="application/octet-stream", headers=headers)


@router.post("/page/withdrawal")
def withdrawal(
    id: Annotated[str, Body()],
    model: Annotated[str, Body()],
    side: Annotated[str, Body(pattern=f"^[{''.join(SIDE_NAMES)}]?$")],
    reader: Annotated[str, Body()],
    revision: Annotated[int, Body()],
) -> Json:
    """Withdraw one side's label. MONAI Label's own request has no place for the side or the reader."""
    store = current_store()
    sender = Sender.of({"reader": reader, "revision": revision})
    store.submissions.withdraw(store.study(id), sender, named_model(model).targets, side)
    return {}


@router.get("/page/{name}")
def file(name: str) -> Response:
    """One of the page's scripts or style sheets."""
    files = {file.name: file for file in FOLDER.iterdir() if file.suffix in MEDIA_TYPES}
    if name not in files:
        raise HTTPException(404, "The page has no such file.")
    return FileResponse(files[name], media_type=MEDIA_TYPES[files[name].suffix])
