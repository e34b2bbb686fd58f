"""Middleware that checks a request's headers before any of its body is read."""

import ipaddress
import secrets
from collections.abc import Awaitable, Callable, Collection
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from adfit.report.pages import render_template
from adfit.web.access_token import is_loopback_host

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; media-src blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}
_PUBLIC_PATHS = ("/login.js", "/page.js")  # static, and independent of the model
_TOKEN_HEADER = "x-adfit-token"  # leaves the Authorization header to a proxy that has a login of its own
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_BYTES_PER_MEGABYTE = 1 << 20


class RequestValidator:
    def __init__(self, host_names: Collection[str], max_upload_megabytes: int, token: str | None) -> None:
        """If `token` is None, only requests made directly to a loopback address are valid."""
        self._host_names = {"localhost", *map(str.lower, host_names)}
        self._max_upload_megabytes = max_upload_megabytes
        self._token = token

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        error_response = self._validate_site(request) or self._validate_access(request) or self._validate_size(request)
        response = error_response or await call_next(request)
        response.headers.update(_SECURITY_HEADERS)
        return response

    def _validate_site(self, request: Request) -> Response | None:
        """Return an error response, or None for a valid request. So do the other two checks."""
        host = request.headers.get("host", "").lower()
        host_name = _get_host_name(request)
        # DNS rebinding can point another site's name at this machine, but cannot make a browser send an IP address.
        if host_name not in self._host_names and not _is_ip_address(host_name):
            remedy = f"Start it with --allow-host {host_name} if it should."
            message = f'This server does not answer to the name "{host_name}". {remedy}'
            return _create_error_response(HTTPStatus.BAD_REQUEST, message)
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return _create_error_response(HTTPStatus.FORBIDDEN, "Requests from other sites are refused.")
        return None

    def _validate_access(self, request: Request) -> Response | None:
        if self._token is None:
            return _reject_forwarded_request(request)
        if request.scope["path"] in _PUBLIC_PATHS:
            return None
        if secrets.compare_digest(_get_token(request).encode(), self._token.encode()):
            return None
        return _create_unauthorized_response(request)

    def _validate_size(self, request: Request) -> Response | None:
        if request.method != "POST":
            return None
        content_length = request.headers.get("content-length", "")
        if not content_length.isdigit() or "transfer-encoding" in request.headers:
            return _create_error_response(HTTPStatus.LENGTH_REQUIRED, "An upload must state its Content-Length.")
        if int(content_length) > self._max_upload_megabytes * _BYTES_PER_MEGABYTE:
            message = f"The upload is larger than the limit of {self._max_upload_megabytes:,} MB (--max-upload)."
            return _create_error_response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        return None


def _get_host_name(request: Request) -> str:
    host = request.headers.get("host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _get_token(request: Request) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    bearer_token = credentials.strip() if scheme.lower() == "bearer" else ""
    return request.headers.get(_TOKEN_HEADER, bearer_token)


def _reject_forwarded_request(request: Request) -> Response | None:
    if is_loopback_host(_get_host_name(request)) and not any(name in request.headers for name in _PROXY_HEADERS):
        return None
    message = "This server has no token, so it refuses forwarded requests. Start it with --allow-host NAME."
    return _create_error_response(HTTPStatus.FORBIDDEN, message)


def _create_unauthorized_response(request: Request) -> Response:
    response: Response
    if request.scope["path"] == "/":
        response = HTMLResponse(render_template("login.html", is_synthetic=False), HTTPStatus.UNAUTHORIZED)
    else:
        message = (
            'The token is missing or wrong. Open the link that the server printed, or send "Authorization: Bearer".'
        )
        response = _create_error_response(HTTPStatus.UNAUTHORIZED, message)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _create_error_response(status: HTTPStatus, message: str) -> Response:
    return JSONResponse({"detail": message}, status)


def _is_ip_address(host_name: str) -> bool:
    try:
        ipaddress.ip_address(host_name)
    except ValueError:
        return False
    return True
