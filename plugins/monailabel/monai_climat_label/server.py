"""Starting and stopping the server."""

import json
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from monai_climat.accelerate.allocator import keep_freed_memory
from monai_climat.errors import UserError
from monai_climat_label.access import PASSWORD_VARIABLE, Access, is_loopback
from monai_climat_label.values import Json


def serve(
    bundles: Sequence[Path],
    studies: Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    cohort: Path | None = None,
    output_dir: Path | None = None,
    device: str = "auto",
    precision: str = "auto",
    ssl_certfile: Path | None = None,
    ssl_keyfile: Path | None = None,
) -> None:
    """Serve trained bundles until interrupted. The arguments are those of `monai-climat serve`."""
    access = Access(host, os.environ.pop(PASSWORD_VARIABLE, ""))
    if not studies.is_dir():
        raise UserError(
            f"{studies} is not a folder. Give the folder of your images as --studies, or make an empty one."
        )
    conf = {
        "bundles": [str(bundle.resolve() if bundle.exists() else bundle) for bundle in bundles],
        "cohort": cohort and str(cohort.resolve()),
        "output_dir": str((output_dir or studies / "monai_label").resolve()),
        "device": device,
        "precision": precision,
    }
    keep_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _listen(host, port) as listener, tempfile.TemporaryDirectory(prefix="monai-climat-") as private:
        uploads = Path(private).resolve()
        tempfile.tempdir = str(uploads)  # MONAI Label puts each upload there
        _configure(studies.resolve(), conf | {"uploads": str(uploads)})
        from monai_climat_label.routes import make_application  # imports MONAI Label, which reads those settings

        config = uvicorn.Config(
            make_application(access, uploads),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=5,
            ssl_certfile=ssl_certfile,
            ssl_keyfile=ssl_keyfile,
        )
        config.load()
        if not (ssl_certfile or is_loopback(host)):
            print("Warning: the traffic is not encrypted. Pass --ssl_certfile and --ssl_keyfile.")
        scheme = "https" if ssl_certfile else "http"
        address = f"[{host}]" if ":" in host else host
        print(f"Open {scheme}://{address}:{listener.getsockname()[1]}/", flush=True)
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            pass
        finally:
            _stop_tasks()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}. Give another --port or --host.") from None


def _configure(studies: Path, conf: Json) -> None:
    """MONAI Label reads its settings from the environment when imported, here and in the processes that it starts."""
    settings = {
        "APP_DIR": str(Path(__file__).with_name("entry")),
        "STUDIES": str(studies),
        "APP_CONF": json.dumps(conf),
        "AUTH_ENABLE": "false",
        "AUTO_UPDATE_SCORING": "false",
    }
    os.environ.update({f"MONAI_LABEL_{name}": value for name, value in settings.items()}, PYTHONSAFEPATH="1")
    os.environ.setdefault("PYTHONPATH", "")
    logging.disable(logging.INFO)  # at that level it logs every request's parameters


def _stop_tasks() -> None:
    from monailabel.utils.async_tasks import utils

    for method, executor in utils.background_executors.items():
        executor.shutdown(wait=False, cancel_futures=True)
        utils.stop_background_task(method)
