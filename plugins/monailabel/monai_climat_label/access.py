"""Who may use the server: this machine alone, or else whoever knows the password."""

import base64
import ipaddress
import secrets
import time
from collections import deque
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request

from monai_climat.errors import UserError

PASSWORD_VARIABLE = "MONAI_CLIMAT_PASSWORD"
SHORTEST_PASSWORD = 12
MOST_FAILURES = 20
FAILURE_SECONDS = 60
DOWNLOAD_SECONDS = 60  # within which a viewer fetches the study that it was offered


def is_loopback(host: str) -> bool:
    """Whether a host name or address means this machine alone."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Access:
    """Browsers send the password by basic authentication. MONAI Label's clients trade it for a token."""

    def __init__(self, host: str, password: str) -> None:
        if (password or not is_loopback(host)) and len(password) < SHORTEST_PASSWORD:
            raise UserError(
                f"Serving on {host} with authentication needs a password of at least {SHORTEST_PASSWORD} characters in "
                f"the environment variable {PASSWORD_VARIABLE}. Only a loopback address can do without."
            )
        self.password = password
        self.token = secrets.token_urlsafe(32)
        self.failures: deque[float] = deque(maxlen=MOST_FAILURES)
        self.downloads: dict[str, tuple[str, float]] = {}

    def check(self, request: Request) -> None:
        """Refuse a request that has neither the password nor the token."""
        if not self.password or request.scope["path"] in ("/auth/", "/auth/token"):
            return
        if self._has_token(request) or self._is_offered_download(request):
            return
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        password = b""
        if scheme.lower() == "basic":
            with suppress(ValueError):
                password = base64.b64decode(secret).partition(b":")[2]
        self._check_password(password)

    def offer_download(self, request: Request, id: str) -> None:
        """3D Slicer fetches the next study without its token, so let its address fetch that one image once."""
        if self.password and request.client and self._has_token(request):
            self.downloads[request.client.host] = (id, time.monotonic() + DOWNLOAD_SECONDS)

    def _is_offered_download(self, request: Request) -> bool:
        if not request.client or (request.method, request.scope["path"]) != ("GET", "/datastore/image"):
            return False
        id, deadline = self.downloads.get(request.client.host, ("", 0))
        if request.query_params.getlist("image") != [id] or time.monotonic() > deadline:
            return False
        del self.downloads[request.client.host]
        return True

    def _has_token(self, request: Request) -> bool:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(secret.encode(), self.token.encode())

    def _check_password(self, password: bytes) -> None:
        if len(self.failures) == MOST_FAILURES and time.monotonic() - self.failures[0] < FAILURE_SECONDS:
            raise HTTPException(429, "Too many wrong passwords. Wait a minute.")
        if not secrets.compare_digest(password, self.password.encode()):
            if password:
                self.failures.append(time.monotonic())
            challenge = {"WWW-Authenticate": 'Basic realm="monai-climat", charset="UTF-8"'}
            raise HTTPException(401, "Sign in with any user name and the server's password.", challenge)

    def router(self) -> APIRouter:
        """The routes with which MONAI Label's clients sign in."""
        router = APIRouter(prefix="/auth")

        @router.get("/")
        async def enabled() -> dict[str, bool]:
            return {"enabled": bool(self.password)}

        @router.post("/token")
        async def token(password: Annotated[str, Form()] = "") -> dict[str, str]:
            self._check_password(password.encode())
            return {"access_token": self.token, "token_type": "Bearer"}

        @router.get("/token/valid")
        async def valid() -> dict[str, str]:
            return {}

        return router
