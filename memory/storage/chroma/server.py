"""Reach a Chroma server, which many processes share."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TypeVar
from urllib.parse import urlsplit

import chromadb
import httpx
from chromadb.api import ClientAPI
from chromadb.config import DEFAULT_DATABASE, DEFAULT_TENANT
from chromadb.errors import ChromaError, InternalError

from langgraph_reflexion.core.errors import InputError, StoreError, describe
from langgraph_reflexion.core.forking import after_fork
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.threads import within
from langgraph_reflexion.memory.storage.chroma.connection import Connection, DamagedError, settings
from langgraph_reflexion.memory.storage.ledger import Ledger

T = TypeVar("T")

ANSWER_SECONDS = 3.0
REST_SECONDS = 5.0  # after a timeout, calls fail at once for this long
_CREDENTIALS = "Check token= or REFLEXION_CHROMA_TOKEN, and the tenant and database."


class Server(Connection):
    """A Chroma server. Every call has a deadline, and the first that gets through connects."""

    page = 300  # Chroma Cloud's limit

    def __init__(
        self, url: str, headers: Mapping[str, str], tenant: str | None, database: str | None
    ) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            plain = not (parts.username or parts.query or parts.fragment)
            usable = parts.scheme in ("http", "https") and parts.hostname and plain
        except (ValueError, KeyError):
            usable = False
        if not usable:
            raise InputError(
                "A Chroma server's URL is http(s)://HOST:PORT, without credentials or a query. "
                "Give those as token=, tenant= and database=."
            )
        super().__init__(url)
        place = (tenant or DEFAULT_TENANT, database or DEFAULT_DATABASE)
        self._address = (url, port, tuple(headers.items()), *place)
        self._resting_until = 0.0
        after_fork(self, Server.close)

    def _guard(self, work: Callable[[], T], *, bulk: bool) -> T:
        def bounded() -> T:
            if time.monotonic() < self._resting_until:
                raise TimeoutError("it did not answer a moment ago")
            try:
                return within(ANSWER_SECONDS * (20 if bulk else 1), work)
            except TimeoutError:
                self._resting_until = time.monotonic() + REST_SECONDS
                raise

        return super()._guard(bounded, bulk=bulk)

    def _failure(self, error: Exception) -> StoreError:
        kind = DamagedError if isinstance(error, InternalError) else StoreError
        return kind(f"The lesson store {self.label} failed. {self._why(error)}")

    def _why(self, error: Exception) -> str:
        """The cause in words. Chroma's client keeps only a reply's body, and chains the rest."""
        cause: BaseException | None = error
        while cause and not isinstance(cause, httpx.HTTPError | ChromaError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, httpx.HTTPStatusError):
            reply = cause.response
            status, said = reply.status_code, f"{reply.reason_phrase}. {headline(reply.text, 200)}"
            if reply.has_redirect_location:
                said = f"{reply.reason_phrase}. It points to {reply.headers['location']}"
        elif isinstance(cause, ChromaError):
            status, said = cause.code(), describe(cause)
        else:
            return describe(cause or error)
        return f"It answered {status} {said} {_CREDENTIALS if status in (401, 403) else ''}".strip()

    def _client(self) -> ClientAPI:
        return _client(os.getpid(), *self._address)


class IndexServer:
    """The home of an index on a server. Its writers take turns by a lock in the ledger."""

    def __init__(self, server: Server, ledger: Ledger) -> None:
        self.label, self._server, self._ledger = server.label, server, ledger

    def reading(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._server)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._ledger.index_lock():
            yield self._server

    def discard(self) -> bool:
        return False

    def close(self) -> None:
        self._server.close()


@cache
def _client(
    process: int,
    url: str,
    port: int,
    headers: tuple[tuple[str, str], ...],
    tenant: str,
    database: str,
) -> ClientAPI:
    """The process's client for a server. Closing one would free neither it nor its sockets.

    Idle sockets are kept only where a new one would cost a TLS handshake.
    """
    secure = url.lower().startswith("https")
    idle = 2 if secure else 0
    chosen = settings(chroma_http_max_keepalive_connections=idle)
    return chromadb.HttpClient(url, port, secure, dict(headers), chosen, tenant, database)
