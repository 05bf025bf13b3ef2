"""What the hooks remember of a session. It is kept on disk, since a session outlasts a worker."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from langgraph_reflexion.cli.editors.channel import fingerprint

KEPT_SECONDS = 30 * 86_400  # for as long as Claude Code can resume one


@dataclass
class Session:
    """One chat in an editor.

    Attributes:
        run_id: The current turn's run, unless its recall failed.
        last_run_id: The latest run, which has the chat's draws.
        shown: A fingerprint of each lesson's words that the agent has in its context.
        sent_back: The ids of the learned guards that have had their turn.
    """

    run_id: str | None = None
    last_run_id: str | None = None
    shown: list[str] = field(default_factory=list)
    sent_back: list[str] = field(default_factory=list)


class Sessions:
    """The sessions' files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._locks = folder, dict[str, threading.Lock]()
        for file in folder.glob("session-*"):
            if file.stat().st_mtime < time.time() - KEPT_SECONDS:
                file.unlink()

    @contextmanager
    def opened(self, namespace: str, id: str) -> Iterator[Session]:
        """A session, for one event at a time. Its changes are saved even if the event fails."""
        file, session = self._folder / f"session-{fingerprint(namespace, id)}", Session()
        with self._locks.setdefault(file.name, threading.Lock()):
            with suppress(OSError, ValueError, TypeError):  # at worst, a lesson is repeated
                session = Session(**json.loads(file.read_bytes()))
            before = asdict(session)
            try:
                yield session
            finally:
                if asdict(session) != before:
                    file.write_text(json.dumps(asdict(session)))
