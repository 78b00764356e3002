"""What every request passes through, before any of its body is read and after it is answered."""

import sys
import traceback
from pathlib import Path

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monai_climat.limits import MAX_UPLOAD_BYTES
from monai_climat_label.access import Access, is_loopback
from monai_climat_label.messages import Wording
from monai_climat_label.values import MAX_JSON_BYTES

UPLOADING = ("/infer/", "/datastore/", "/session/")
HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """Refuses other origins, strangers and large bodies, turns a user's error into a 422, and logs no values."""

    def __init__(self, app: ASGIApp, access: Access, wording: Wording, uploads: Path) -> None:
        self.app = app
        self.access = access
        self.wording = wording
        self.uploads = uploads
        self.open_requests = 0
        self.log = sys.stderr  # a prediction in another thread redirects `sys.stderr`

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 0

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", []), *HEADERS]
            await send(message)

        self.open_requests += 1
        try:
            self._admit(Request(scope))
            await self.app(scope, receive, reply)
        except Exception as error:
            refusal = self._refusal(error)
            if not status:
                await refusal(scope, receive, reply)
        finally:
            self.open_requests -= 1
            if not self.open_requests:  # MONAI Label leaves an upload behind when its request fails
                for file in filter(Path.is_file, self.uploads.iterdir()):
                    file.unlink(missing_ok=True)
        if scope["method"] != "GET":  # the route's pattern, since paths and queries can name a person
            print(scope["method"], getattr(scope.get("route"), "path", "-"), status, file=self.log, flush=True)

    def _admit(self, request: Request) -> None:
        self._require_own_origin(request)
        self.access.check(request)
        headers = request.headers
        if "transfer-encoding" in headers:
            raise HTTPException(411, "A request must state its Content-Length.")
        is_multipart = headers.get("content-type", "").startswith("multipart/form-data")
        limit = MAX_UPLOAD_BYTES if is_multipart and request.scope["path"].startswith(UPLOADING) else MAX_JSON_BYTES
        if request.method in ("POST", "PUT") and int(headers.get("content-length", 0)) > limit:
            raise HTTPException(413, f"The request is over the limit of {limit // 1024**2} MB.")

    def _require_own_origin(self, request: Request) -> None:
        headers = request.headers
        host = headers.get("host", "")
        name = host.partition("]")[0].lstrip("[") if host.startswith("[") else host.partition(":")[0]
        if not self.access.password and not is_loopback(name.lower()):  # another site's name, pointed at this machine
            raise HTTPException(403, "Without a password this server answers only to localhost.")
        is_link_to_page = request.scope["path"] == "/" and request.method == "GET"
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link_to_page
        if is_foreign or headers.get("origin", f"://{host}").partition("://")[2] != host:
            raise HTTPException(403, "Requests from another origin are refused. Use the server's own page.")

    def _refusal(self, error: Exception) -> JSONResponse:
        if isinstance(error, HTTPException):
            return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
        if refusal := self.wording.refusal(error):
            return JSONResponse(refusal, 422)
        # The error's own text may quote a value.
        name = type(error).__name__
        print("".join(traceback.format_tb(error.__traceback__)) + name, file=self.log, flush=True)
        return JSONResponse({"detail": f"The server failed with {name}. Its log says where."}, 500)
