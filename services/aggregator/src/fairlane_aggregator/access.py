"""Who may read the API."""

import hmac
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import (
    HTTPAuthorizationCredentials,
    HTTPBasic,
    HTTPBasicCredentials,
    HTTPBearer,
)

from fairlane_contracts.errors import InputError
from fairlane_contracts.settings import Settings

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
Basic = Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))]


def refuse_open_door(listener: socket.socket, settings: Settings) -> None:
    is_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    if not (is_loopback or settings.token or settings.allow_no_token):
        raise InputError(
            f"the API shows items and results, and {settings.listen} is beyond loopback;"
            " set FAIRLANE_TOKEN, or FAIRLANE_ALLOW_NO_TOKEN=true"
        )


def token_check(token: str | None) -> Callable[[Bearer], Awaitable[None]]:
    async def check(given: Bearer) -> None:
        if token and not (
            given and hmac.compare_digest(given.credentials.encode(), token.encode())
        ):
            fault = "refuses this token" if given else "needs a token"
            message = f"the aggregator {fault}; set FAIRLANE_TOKEN to the one that it has"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    return check


def password_check(token: str | None) -> Callable[[Basic, Bearer], Awaitable[None]]:
    """A browser can send the token only as a password."""

    async def check(basic: Basic, bearer: Bearer) -> None:
        given = basic.password if basic else bearer.credentials if bearer else ""
        if token and not hmac.compare_digest(given.encode(), token.encode()):
            message = "sign in under any name, with FAIRLANE_TOKEN as the password"
            raise HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="Fairlane"'})

    return check
