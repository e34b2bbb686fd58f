"""Starting the server. This module imports the `serve` extra only when it is called."""

import socket
from collections.abc import Collection
from pathlib import Path

from adfeat.errors import AdeffectError, require_extra
from adfeat.extraction.hardware import Hardware
from adfeat.progress import SILENT, Progress
from adfit.web.access_token import TOKEN_VARIABLE, generate_token, read_configured_token

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
DEFAULT_MAX_UPLOAD_MEGABYTES = 2048
_LOOPBACK_BY_WILDCARD = {"": DEFAULT_HOST, "0.0.0.0": DEFAULT_HOST, "::": "::1"}


def serve(
    model: str | Path,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    *,
    allow_host: Collection[str] = (),
    token: str | None = None,
    max_upload: int = DEFAULT_MAX_UPLOAD_MEGABYTES,
    hardware: Hardware | None = None,
    progress: Progress = SILENT,
) -> None:
    """Serve an upload page and a JSON API for a model, until interrupted. There is no TLS.

    Requests need a token if one is set, or if `host` or a name in `allow_host` is not loopback.

    Args:
        model: The directory that `train` or `export` wrote.
        host: The address to listen on.
        port: The port to listen on, or 0 for any free one.
        allow_host: Other host names that requests may use.
        token: The access token, of at least 16 characters. Default: the environment variable ADFIT_TOKEN, or else a
            generated one, which only `progress` receives.
        max_upload: The size limit of a request, in megabytes.
        hardware: The device, precision and decoder for extraction.
        progress: Receives the server's URL and other notes.

    Raises:
        AdeffectError: The model or the token is invalid, a generated token has no `progress` to receive it, or the
            `serve` extra is not installed.
        OSError: The address is in use.

    Example:
        >>> adfit.serve("runs/willingness", port=8000)  # doctest: +SKIP
    """
    require_extra("serve", "fastapi", "uvicorn", "python_multipart")
    import uvicorn

    from adfit.scoring.scorer import Scorer
    from adfit.web.app import create_app

    configured_token = read_configured_token(token)
    token = configured_token or generate_token(host, allow_host)
    if token and not configured_token and progress is SILENT:
        raise AdeffectError(f"This server needs a token. Pass token=, or set {TOKEN_VARIABLE}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with Scorer(model, None, hardware) as scorer, socket.create_server((host, port), family=family) as listener:
        app = create_app(scorer, [host, *allow_host], max_upload, token, progress)
        fragment = f"#token={token}" if token and not configured_token else ""  # a lasting secret stays out of logs
        progress.note(f"Open {format_url(host, listener.getsockname()[1])}{fragment}")
        if configured_token:
            progress.note("The page asks for the token that you set.")
        elif token:
            progress.note("From another machine, use this server's public address with the same #token= suffix.")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def format_url(host: str, port: int) -> str:
    """Return the URL of a server that listens on `host`. Browsers refuse a wildcard address, so it becomes loopback."""
    host = _LOOPBACK_BY_WILDCARD.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
