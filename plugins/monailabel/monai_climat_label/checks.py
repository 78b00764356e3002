"""What is checked before MONAI Label's endpoints run. They would answer these mistakes with a bare 500, or later."""

from fastapi import HTTPException, Request

from monai_climat.errors import UserError, suggest
from monai_climat_label.app import current_app, named_task
from monai_climat_label.model import chosen_models
from monai_climat_label.values import Json, json_object


async def check_form(request: Request) -> None:
    """For inference, the datastore and sessions."""
    if request.query_params.get("uncompress", "false").lower() != "false":
        raise UserError("Archives are not unpacked here. Send the files themselves.")
    if request.method not in ("POST", "PUT"):
        return
    for name, value in (await request.form()).multi_items():
        if not isinstance(value, str):
            _check_file_name(value.filename or "")
        elif name in ("params", "info") and value:
            json_object(value, f"'{name}'")


def _check_file_name(name: str) -> None:
    if not name or not name.isprintable() or name.endswith((".", "/", "\\")):
        raise UserError("An uploaded file needs a plain name, with its suffix.")
    if name.endswith(".bin"):
        raise UserError("Scribbles are not used here. Send an image, or a label as a .json or .txt file.")


async def check_inference(request: Request) -> None:
    """The model exists, has the output that is asked for, and is given a study."""
    task = named_task(current_app().inferences, request.path_params["model"])
    query = request.query_params
    if not (query.get("image") or query.get("session_id") or (await request.form()).get("file")):
        raise UserError("No study was given. Give a study's id as 'image', or upload a file.")
    if query.get("output") == "dicom_seg" or (query.get("output") == "image" and not task.masked):
        raise UserError(f"This model has no output '{query['output']}'. Ask for json or all.")


async def check_training(request: Request) -> None:
    """A training's parameters also reach the process that runs it, so none may be unknown."""
    if request.method != "POST":
        return
    params = await _params(request)
    fine_tunings = current_app().fine_tunings
    for name in list(request.path_params.values()) or fine_tunings:
        fine_tuning = named_task(fine_tunings, name)
        _require_known(params, list(fine_tuning.config()))
        fine_tuning.check(params)


async def check_selection(request: Request) -> None:
    """For scoring and the next study."""
    if request.method != "POST":
        return
    app = current_app()
    params = await _params(request)
    for name in request.path_params.values():
        named_task(app.scorings if request.url.path.startswith("/scoring") else app.strategies, name)
    _require_known(params, ["model", "label_tag", "labels"])
    chosen_models(app.models, params)


async def _params(request: Request) -> Json:
    body = await request.body()
    return json_object(body, "The request") if body else {}


def _require_known(params: Json, known: list[str]) -> None:
    for name in params:
        if name not in (*known, "client_id"):
            raise HTTPException(422, f"Unknown parameter '{name}'. {suggest(name, known)}")
