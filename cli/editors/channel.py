"""How a hook finds, starts and talks to its store's worker.

The worker listens on a Unix socket or a named pipe. Both sides prove that they know a secret,
which only this user can read, and then exchange JSON.
"""

import hashlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import (
    Client,
    Connection,
    Listener,
    answer_challenge,
    deliver_challenge,
)
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, Self

from langgraph_reflexion.core.errors import StoreError

WAIT_SECONDS = 25  # Claude Code gives a prompt's hook 30
FROZEN_SECONDS = 10


@dataclass(frozen=True)
class Channel:
    """One user's way to one store's worker, whose files are in `folder`."""

    folder: Path

    @classmethod
    def of(cls, store: Path) -> Self:
        """Users and containers may share a store, and cannot reach each other's workers."""
        user = os.getuid() if sys.platform != "win32" else os.environ.get("USERNAME")
        return cls(store / "locks" / f"hook-{fingerprint(socket.gethostname(), user)}")

    @property
    def card(self) -> Path:
        """The file with the worker's address, secret and process id."""
        return self.folder / "worker.json"

    def ask(
        self, request: Mapping[str, Any], options: Mapping[str, Any], project: Path, *, starts: bool
    ) -> dict[str, Any]:
        """The worker's reply. With `starts`, one is started with these `options` if need be."""
        build, child, due = _build(options), None, 0.0
        while (reply := self._exchange({**request, "build": build})) is None and starts:
            if child and child.poll():
                raise StoreError(f"The worker failed to start. See {self.folder / 'worker.log'}.")
            # A worker that finds the lock taken leaves, and the lock's holder may be leaving too.
            if not child or (child.returncode == 0 and time.monotonic() > due):
                child, due = self._start(options, build, project), time.monotonic() + 1
            time.sleep(0.02)
        return reply or {}

    @contextmanager
    def listening(self) -> Iterator[tuple[Listener, dict[str, Any]]]:
        """Open an address, and write it on the card. Only the holder of the lock may."""
        secret = secrets.token_hex(32)
        if (killed := self.read_card()) and (left := Path(killed["address"])).is_socket():
            with suppress(OSError):
                left.unlink()
                left.parent.rmdir()
        # A socket's path may have about 100 bytes.
        short = None if sys.platform == "win32" or len(os.fsencode(gettempdir())) < 70 else "/tmp"
        with TemporaryDirectory(prefix="reflexion-hook-", dir=short) as private:
            address = None if sys.platform == "win32" else str(Path(private, "socket"))
            listener = Listener(address, backlog=128)
            card = {"address": listener.address, "secret": secret, "pid": os.getpid()}
            self.card.unlink(missing_ok=True)
            self.card.touch(0o600)
            self.card.write_text(json.dumps(card))
            try:
                yield listener, card
            finally:
                if self.read_card() == card:
                    self.card.unlink(missing_ok=True)

    def read_card(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            return dict(json.loads(self.card.read_bytes()))
        return None

    def _exchange(self, request: Mapping[str, Any]) -> dict[str, Any] | None:
        """The reply, or `None` if no worker took the request."""
        if not (card := self.read_card()):
            return None
        with suppress(OSError, EOFError), Client(card["address"]) as connection:
            if not connection.poll(FROZEN_SECONDS):
                # Its socket is open, so the id is still its own. Else every hook would wait too.
                os.kill(card["pid"], getattr(signal, "SIGKILL", signal.SIGTERM))
                raise StoreError("The worker was frozen, and was ended. The next hook starts one.")
            answer_challenge(connection, card["secret"].encode())
            deliver_challenge(connection, card["secret"].encode())
            send(connection, request)
            return dict(json.loads(connection.recv_bytes()))
        return None

    def _start(
        self, options: Mapping[str, Any], build: str, project: Path
    ) -> subprocess.Popen[str]:
        self.folder.parents[1].mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        given = json.dumps({"options": options, "build": build})
        # An editor waits for all that holds its pipes, and may end the hook's process group.
        with (self.folder / "worker.log").open("a") as log:
            return subprocess.Popen(
                # -P keeps the project's own modules from shadowing ours.
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(self.folder)],
                cwd=project,
                env={**os.environ, "REFLEXION_WORKER": given},  # a ledger's URL has a password
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )


def receive(connection: Connection, secret: str) -> dict[str, Any]:
    """A hook's request, once it has shown that it knows the secret."""
    deliver_challenge(connection, secret.encode())
    answer_challenge(connection, secret.encode())
    return dict(json.loads(connection.recv_bytes()))


def send(connection: Connection, message: Mapping[str, Any]) -> None:
    connection.send_bytes(json.dumps(message).encode())


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _build(options: Mapping[str, Any]) -> str:
    """What a worker must share with the hook: the code, the options and the environment."""
    package = Path(__file__).parents[2]
    files = (x for name in ("cli", "core", "memory") for x in (package / name).rglob("*.py"))
    changed = max(file.stat().st_mtime_ns for file in files)
    read = ("REFLEXION_", "HF_" if options["embeddings"] == "default" else "OPENAI_")
    settings = sorted(x for x in os.environ.items() if x[0].startswith(read))
    return fingerprint(sys.prefix, changed, options, settings)
