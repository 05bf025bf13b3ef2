"""What every request must pass, and the headers that every reply gets."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from langgraph_reflexion.core.tokens import TOKENS
from langgraph_reflexion.service.replies import Reply

HOSTS = "REFLEXION_HOSTS"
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


class Guard:
    """`is_open`: agents need no token, so only this machine is served."""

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
