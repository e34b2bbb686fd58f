"""Multipart upload requests to a local server."""

import urllib.request
from collections.abc import Iterable

NO_PROXY_OPENER = urllib.request.build_opener(
    urllib.request.ProxyHandler({})
)  # ignores the environment's proxy settings
_BOUNDARY = "adeffect-form-boundary"


def build_upload_request(
    address: str, files: Iterable[tuple[str, bytes]], **fields: Iterable[str]
) -> urllib.request.Request:
    """Return a POST request to the URL `address`. `files` are (filename, content), and each field is repeatable."""
    parts = [_encode_part(f'name="clips"; filename="{filename}"', content) for filename, content in files]
    for name, values in fields.items():
        parts += [_encode_part(f'name="{name}"', value.encode()) for value in values]
    body = b"".join(parts) + f"--{_BOUNDARY}--\r\n".encode()
    return urllib.request.Request(address, body, {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"})


def _encode_part(disposition_parameters: str, content: bytes) -> bytes:
    header = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; {disposition_parameters}\r\n\r\n"
    return header.encode() + content + b"\r\n"
