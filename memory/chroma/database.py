"""An open store: its ledger, its index, and the check that both fit this code."""

import json
import os
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from weakref import WeakSet

from langgraph_reflexion.core.batching import Batcher
from langgraph_reflexion.core.errors import InputError, StoreError
from langgraph_reflexion.memory.chroma.cache import Row
from langgraph_reflexion.memory.chroma.connection import Connection, Folder, Temporary
from langgraph_reflexion.memory.chroma.header import FORMAT, HEADER, Header
from langgraph_reflexion.memory.chroma.index import Index
from langgraph_reflexion.memory.chroma.ledger import LEDGER, WIDTH, Ledger
from langgraph_reflexion.memory.chroma.server import Server
from langgraph_reflexion.memory.chroma.upgrade import upgrade
from langgraph_reflexion.memory.similarity import Embedder

Location = str | PathLike[str] | None

_ADDRESS = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}(/.*)?|https?:/.*")


class Database:
    def __init__(
        self, connection: Connection, embedder: Embedder, *, reembedding: bool = False
    ) -> None:
        self.connection, self.embedder = connection, embedder
        self.ledger = Ledger(connection)
        self.commits = Batcher[Any, Any](100, gap=0.03)  # Chroma holds the GIL while it writes
        self.header: Header | None = None
        self.index = Index(connection, 1)
        self.before_closing = WeakSet[Callable[[], object]]()
        self._closed, self._reembedding = False, reembedding

    def read(self, ids: Sequence[str]) -> dict[str, Row]:
        """Read rows, and with them the header, since another process may have re-embedded."""
        label = self.connection.label
        if self._closed:
            raise StoreError(f"The lesson store {label} is closed.")
        rows = self.ledger.read([HEADER, *ids])
        header = Header.of(rows.pop(HEADER, None))
        if not header or header.format < FORMAT or header.upgrading:
            self._prepare()
            return self.read(ids)
        if header.format > FORMAT:
            raise StoreError(
                f"{label} has format {header.format}, and this release reads up to {FORMAT}. "
                "Upgrade langgraph-reflexion."
            )
        if header != self.header:
            self.index, self.header = Index(self.connection, header.generation), header
        if header.embeddings != self.embedder.name and not self._reembedding:
            raise StoreError(
                f"{label} was embedded with {header.embeddings}, not {self.embedder.name}. Open "
                "it with that model, or switch with `reflexion lessons reembed` or "
                "LessonStore.reembed(location, embeddings)."
            )
        return rows

    def namespaces(self) -> list[str]:
        """Those that hold lessons."""
        one_of_each = {id.partition("/")[0]: id for id in self.ledger.find(type="lesson")}
        rows = self.ledger.read(list(one_of_each.values())).values()
        return sorted(json.loads(row["json"])["namespace"] for row in rows)

    def erase_deleted(self) -> None:
        """Take deleted text out of a folder's files."""
        if isinstance(folder := self.connection, Folder):
            with folder.turn(HEADER):
                folder.flush(LEDGER, WIDTH)
                folder.wipe()

    def close(self) -> None:
        for finish in list(self.before_closing):
            finish()
        if not self._closed:
            self._closed = True
            self.connection.release()

    def _prepare(self) -> None:
        """Start an empty store, or upgrade an old one, unless another writer just has."""
        with self.connection.turn(HEADER):
            header = Header.of(self.ledger.read([HEADER]).get(HEADER))
            if not header:
                Header(embeddings=self.embedder.name, writer=uuid.uuid4().hex[:12]).save(
                    self.ledger
                )
            elif header.format < FORMAT or header.upgrading:
                upgrade(self.connection, header)
                self.erase_deleted()


def connect(
    location: Location,
    token: str | None = None,
    headers: Mapping[str, str] | None = None,
    tenant: str | None = None,
    database: str | None = None,
) -> Connection:
    if not isinstance(location, str | PathLike | None) or location == "":
        raise InputError(f"The memory is {location!r}. Use a folder, a server's URL or None.")
    if location and is_server(fspath(location)):
        token = token or os.environ.get("REFLEXION_CHROMA_TOKEN")
        # A proxy expects the first header, and Chroma Cloud the second.
        signed = {"Authorization": f"Bearer {token}", "X-Chroma-Token": token} if token else {}
        return Server(
            fspath(location).rstrip("/"),
            {**signed, **(headers or {})},
            tenant or os.environ.get("REFLEXION_CHROMA_TENANT"),
            database or os.environ.get("REFLEXION_CHROMA_DATABASE"),
        )
    if tenant or database:
        raise InputError("A tenant and a database belong to a server. Give its URL as the memory.")
    return Temporary() if location is None else Folder.at(Path(location).expanduser().resolve())


def is_server(location: str) -> bool:
    """Whether it is a URL. What only looks like one is refused, lest it become a folder."""
    if "://" not in location and _ADDRESS.fullmatch(location) and not Path(location).is_dir():
        raise InputError(
            f"The memory {location!r} looks like a server. Give its URL as text, as in "
            f"http://{re.sub('^https?:/', '', location)}. A folder of that name starts with ./"
        )
    return "://" in location
