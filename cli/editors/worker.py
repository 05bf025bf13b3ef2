"""The process that keeps a store open for the hooks, and leaves when nobody needs it."""

import json
import os
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from langgraph_reflexion.cli.editors.channel import Channel, receive, send
from langgraph_reflexion.cli.editors.sessions import Session, Sessions
from langgraph_reflexion.core.errors import describe

if TYPE_CHECKING:
    from langgraph_reflexion.cli.editors.answers import Answers

FINISH_SECONDS = 30


class Worker:
    """Serves hooks of its own `build`. It listens at once, and opens the store meanwhile."""

    def __init__(self, channel: Channel, options: Mapping[str, Any], build: str) -> None:
        self._channel, self._build = channel, build
        self._options = Namespace(**options, namespace="default")
        self._sessions, self._users = Sessions(channel.folder), set[str]()
        self._serving = set[threading.Thread]()
        self._answers: Answers | None = None
        self._opening, self._leaving = threading.Lock(), threading.Event()
        self._asked_at = time.monotonic()

    def run(self) -> None:
        """Serve until it is told to leave, or is idle, or no hook can reach it."""
        signal.signal(signal.SIGTERM, lambda *_: self._leaving.set())
        with self._channel.listening() as (listener, card):
            _in_background(self._accept, listener, card["secret"])
            _in_background(self._opened)
            while not self._leaving.wait(0.5):
                has_address = sys.platform == "win32" or Path(card["address"]).exists()
                is_reachable = has_address and self._channel.read_card() == card
                if not is_reachable or time.monotonic() > self._asked_at + self._options.idle:
                    self._leaving.set()
        _in_background(self._finish).join(FINISH_SECONDS)

    def _finish(self) -> None:
        for thread in self._serving.copy():
            thread.join()
        if self._answers:
            self._answers.close()

    def _opened(self) -> "Answers":
        """A store that could not be opened is tried again, as it may have been mended."""
        with self._opening:
            if not self._answers:
                from langgraph_reflexion.cli.editors.answers import Answers

                if not self._channel.folder.exists():  # opening would make it again
                    raise FileNotFoundError("The store's folder was deleted.")
                self._answers = Answers(self._options)
            return self._answers

    def _accept(self, listener: Listener, secret: str) -> None:
        while True:
            with suppress(ConnectionError):
                _in_background(self._serve, listener.accept(), secret)

    def _serve(self, connection: Connection, secret: str) -> None:
        with connection, suppress(OSError, EOFError, AuthenticationError):
            request = receive(connection, secret)
            if request["build"] != self._build:
                self._leaving.set()
            if self._leaving.is_set():
                return  # the hook starts another worker
            self._asked_at = time.monotonic()
            self._serving.add(threading.current_thread())
            try:
                self._reply(connection, request["event"], request["namespace"])
            except Exception as error:
                send(connection, {"error": describe(error)})
            finally:
                self._serving.discard(threading.current_thread())

    def _reply(self, connection: Connection, event: dict[str, Any], namespace: str) -> None:
        if event["hook_event_name"] == "SessionEnd":
            self._users.discard(event["session_id"])
            send(connection, {})
            if not self._users and event.get("reason") != "clear":  # a new session follows that
                self._leaving.set()
            return
        self._users.add(event["session_id"])
        with self._sessions.opened(namespace, event["session_id"]) as session:
            before = session.shown.copy(), session.sent_back.copy()
            output = self._output(event, namespace, session)
            try:
                send(connection, {"output": output})
            except OSError:  # the hook gave up, so the agent was told nothing
                if output:
                    session.shown, session.sent_back = before

    def _output(self, event: dict[str, Any], namespace: str, session: Session) -> dict[str, str]:
        name, own = event["hook_event_name"], dict[str, str]()
        if name == "SessionStart" and event.get("source") in ("compact", "clear"):
            session.shown.clear()
        elif name == "UserPromptSubmit":
            session.run_id = None
            own = self._opened().recall(event, namespace, session)
        elif name == "PreToolUse":
            own = self._opened().check(event, namespace, session)
        elif name == "Stop":
            self._opened().learn(event, namespace, session)
        return own and {"hookEventName": name, **own}


def _in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread


def main(folder: Path) -> None:
    if not folder.is_dir():  # the lock would make it again
        return
    with suppress(Timeout), FileLock(folder / "worker.lock", timeout=0):
        os.truncate(folder / "worker.log", 0)
        Worker(Channel(folder), **json.loads(os.environ.pop("REFLEXION_WORKER"))).run()
        os._exit(0)  # a thread that hangs, or a download, must not keep the process


if __name__ == "__main__":
    main(Path(sys.argv[1]))
