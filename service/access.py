"""What every request must pass, who is calling, and which namespace they get."""

import getpass
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.tokens import TOKENS, Token, bearer, read_tokens
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.service.bodies import Name
from langgraph_reflexion.service.replies import Reply

LOCAL_AGENT = Token("", "")  # a caller on loopback, where the service needs no token of agents
_TO_REVIEW = (
    "Reviewing needs a token. Open the link that `reflexion serve` printed, or give a reviewer a "
    f"token in {TOKENS}."
)

HOSTS = "REFLEXION_HOSTS"
HEALTH = "/health"
MAX_BODY_BYTES = 2**21
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES} bytes."
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Caller:
    token: Token
    default: Learner

    def learner(self, namespace: str | None) -> Learner:
        """The learner for a namespace: by default the server's, or else the token's first."""
        own, allowed = self.default.memory.namespace, self.token.namespaces
        namespace = namespace or (allowed[0] if allowed and own not in allowed else own)
        if not self.token.may_use(namespace):
            raise HTTPException(403, "namespace: this token may not use it.")
        return self.default.scoped(namespace)


@dataclass(frozen=True)
class Desk:
    """A reviewer, at one namespace."""

    name: str
    store: LessonStore
    caller: Caller


def checked_tokens(text: str | None) -> list[Token]:
    """A message never quotes an entry, which may be all secret."""
    tokens = read_tokens(text)
    for number, token in enumerate(tokens, 1):
        if not token.name or token.secret.split() != [token.secret] or "" in token.namespaces:
            raise InputError(
                f"Entry {number} of {TOKENS} is unreadable. Write NAME:SECRET, and after a space "
                "any of reviewer and namespace=NAME."
            )
        if token.secret in [earlier.secret for earlier in tokens[: number - 1]]:
            raise InputError(f"Entry {number} of {TOKENS} repeats a secret. Give each its own.")
    return tokens


def local_reviewer(secret: str) -> Token:
    """A reviewer's token under the login name of whoever started the service."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return Token(getpass.getuser(), secret, reviews=True)
    return Token("local", secret, reviews=True)


def caller_of(request: Request) -> Caller:
    state = request.app.state
    token = bearer(state.tokens, request.headers.get("authorization"))
    if not token and not state.is_open:
        raise _unknown("Send a valid bearer token.")
    return Caller(token or LOCAL_AGENT, state.learner)


def _unknown(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def _caller(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> Caller:
    """The second argument puts the scheme into the OpenAPI schema."""
    return caller_of(request)


Calling = Annotated[Caller, Depends(_caller)]


async def _desk(caller: Calling, namespace: Name | None = None) -> Desk:
    if caller.token is LOCAL_AGENT:
        raise _unknown(_TO_REVIEW)
    if not caller.token.reviews:
        raise HTTPException(403, "This is an agent's token, which cannot review.")
    return Desk(caller.token.name, caller.learner(namespace).memory, caller)


Reviewing = Annotated[Desk, Depends(_desk)]


class Guard:
    """Checks each request's host, origin and size. If `is_open`, only this machine is served."""

    def __init__(self, app: ASGIApp, hosts: Sequence[str], is_open: bool) -> None:
        self._app = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)  # for one that comes in chunks
        self._is_open = is_open
        self._hosts = {_name(host.strip()) for host in hosts if host.strip()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope)
        app = Reply({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        return await app(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        if scope["path"].removeprefix(scope.get("root_path", "")) == HEALTH:
            return None  # a load balancer sends any Host
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        client, name = (scope.get("client") or [""])[0], _name(host)
        if self._is_open and not (is_loopback(client) and is_loopback(name)):
            return 403, f"Without tokens, only a loopback Host and client are served. Set {TOKENS}."
        # Another site can point its name at this address, but not an address itself.
        if not (name in self._hosts or is_loopback(name) or _address(name)):
            return 403, f"The Host header names an unknown server. Add it to {HOSTS}."
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            return 403, "The Origin header is another site's."
        length = headers.get("content-length", "")
        return (413, _TOO_LARGE) if length.isdecimal() and float(length) > MAX_BODY_BYTES else None


def is_loopback(name: str) -> bool:
    address = _address(name)
    address = getattr(address, "ipv4_mapped", None) or address
    return name == "localhost" or bool(address and address.is_loopback)


def _address(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(name)
    return None


def _name(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""
