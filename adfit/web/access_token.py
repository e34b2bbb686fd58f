"""Deciding whether a server needs an access token, and choosing it."""

import ipaddress
import os
import re
import secrets
from collections.abc import Collection

from adfeat.errors import AdeffectError

TOKEN_VARIABLE = "ADFIT_TOKEN"
_GENERATED_TOKEN_BYTES = 32
_MIN_TOKEN_LENGTH = 16  # characters
_TOKEN_PATTERN = re.compile(rf"[A-Za-z0-9._~+/=-]{{{_MIN_TOKEN_LENGTH},}}")  # valid in a header and in a URL fragment


def read_configured_token(token: str | None) -> str | None:
    """Return `token`, or else the environment's, or None if neither is set. An error never quotes the value."""
    source = "token"
    if token is None:
        source = TOKEN_VARIABLE
        token = os.environ.get(TOKEN_VARIABLE) or None
    if token is not None and not _TOKEN_PATTERN.fullmatch(token):
        raise AdeffectError(
            f"{source} must have at least {_MIN_TOKEN_LENGTH} characters, all ASCII letters, digits or . _ ~ + / = -. "
            "Leave it unset to have one generated."
        )
    return token


def generate_token(host: str, allowed_hosts: Collection[str]) -> str | None:
    """Return a new token, or None for a server that only this machine reaches."""
    if is_loopback_host(host) and all(map(is_loopback_host, allowed_hosts)):
        return None
    return secrets.token_urlsafe(_GENERATED_TOKEN_BYTES)


def is_loopback_host(host: str) -> bool:
    """A name other than localhost is not resolved: other machines may resolve it to a proxy."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
