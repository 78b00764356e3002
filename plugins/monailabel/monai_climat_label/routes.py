"""MONAI Label's endpoints, the page's and the downloads, as one guarded application.

Left out are the endpoints that replace or delete weights, forward requests, or need a DICOMweb archive.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.routing import APIRoute
from monailabel.endpoints import activelearning, datastore, infer, info, scoring, session, train

from monai_climat_label import checks, downloads, page
from monai_climat_label.access import Access
from monai_climat_label.app import current_app
from monai_climat_label.guard import Guard
from monai_climat_label.values import Json


def make_application(access: Access, uploads: Path) -> FastAPI:
    """Load the models and the studies, and put the endpoints together."""
    app = current_app()
    total = app.datastore().status()["total"]
    names = ", ".join(app.inferences)
    print(f"Serving {names} on {total:,} studies. Labels and fine-tuned models go to {app.conf['output_dir']}")
    routers = [
        (_in_threads(info.router), []),
        (_in_threads(infer.router), [checks.check_form, checks.check_inference]),
        (_in_threads(datastore.router), [checks.check_form]),
        (session.router, [checks.check_form]),
        (_next_sample_router(access), [checks.check_selection]),
        (_in_threads(scoring.router), [checks.check_selection]),
        (train.router, [checks.check_training]),
        (access.router(), []),
        (page.router, []),
        (downloads.router, []),
    ]
    application = FastAPI(openapi_url=None)
    for router, tests in routers:
        application.include_router(router, dependencies=[Depends(test) for test in tests])
    application.add_middleware(Guard, access=access, wording=app.wording, uploads=uploads)
    return application


def _in_threads(router: APIRouter) -> APIRouter:
    """The same routes, each run in a thread.

    MONAI Label's endpoints are coroutines that never yield, so one prediction would hold up every reader's images.
    """
    threaded = APIRouter()
    for route in router.routes:
        assert isinstance(route, APIRoute)
        threaded.add_api_route(route.path, _as_function(route.endpoint), methods=route.methods)
    return threaded


def _as_function(endpoint: Callable[..., Awaitable[object]]) -> Callable[..., object]:
    async def call(arguments: dict[str, object]) -> object:
        return await endpoint(**arguments)

    def function(**arguments: object) -> object:
        return asyncio.run(call(arguments))

    function.__signature__ = inspect.signature(endpoint)  # type: ignore[attr-defined]
    return function


def _next_sample_router(access: Access) -> APIRouter:
    router = APIRouter()

    @router.post("/activelearning/{strategy}")
    def next_sample(request: Request, strategy: str, params: Json | None = None) -> Json:
        sample = activelearning.sample(strategy, params)
        if sample:
            access.offer_download(request, sample["id"])
        return sample

    return router
