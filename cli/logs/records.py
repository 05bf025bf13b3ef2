"""One file's records, and how they belong together.

Any record may refer to a later one, so all are read before the first is used. Only their links
stay in memory. The records wait in a temporary file that has no name.
"""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from langgraph_reflexion.cli.logs.agents.claude_code import (
    claude_entry,
    claude_messages,
    is_claude_note,
)
from langgraph_reflexion.cli.logs.agents.codex import codex_entry, codex_messages
from langgraph_reflexion.cli.logs.layouts import (
    NESTED_IN,
    REQUESTS,
    Record,
    chat_id,
    first_of,
    is_feedback,
    is_one_message,
    unpacked,
)
from langgraph_reflexion.cli.logs.streaming import values_in
from langgraph_reflexion.core.documents import too_large
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline

MAX_LOG_RECORDS = 1_000_000
MAX_CHAT_BYTES = 256 * 2**20

_PARENTS = ("parent_run_id", "parent_observation_id", "parent_span_id", "parent_id", "trace_id")

# Turns the lines of one chat into its messages.
Join = Callable[[list[Record]], Sequence[Any]]


class _Run(NamedTuple):
    """Where a record, or each line of a chat, is stored, and which runs it names."""

    offsets: "array[int]"
    join: Join | None = None
    parents: tuple[str, ...] = ()
    nested_in: str | None = None
    trace: str | None = None


class Records:
    """A log's runs and steps, each known by its place in the file.

    Attributes:
        odd: For each record that is left out, its place and the cause.
    """

    def __init__(self, path: Path, encoding: str | None, spill: IO[bytes]) -> None:
        self.odd: list[str] = []
        self._spill = spill
        self._runs: dict[str, _Run] = {}
        self._places: dict[str, str] = {}  # by a run's id
        self._chats: dict[tuple[Join, str], _Run] = {}
        self._rollout = ""  # the place where Codex's latest began
        self._is_transcript = False
        self._ratings: list[tuple[str, int]] = []
        self._notes: list[str] = []  # in a transcript, these are titles, snapshots and the like
        found = (x for where, value in values_in(path, encoding) for x in unpacked(where, value))
        for number, (where, record) in enumerate(found, 1):
            if number > MAX_LOG_RECORDS:
                raise InputError(f"{path} has more than {MAX_LOG_RECORDS:,} records. Split it.")
            if isinstance(record, InputError):
                self.odd.append(str(record))
            else:
                self._add(where, record)
        if self._is_transcript:
            for where in self._notes:
                del self._runs[where]
        self._feedback = self._feedback_by_run()
        self._steps = defaultdict[str, list[str]](list)
        for where in self._runs:
            if (root := self.root_of(where)) != where:
                self._steps[root].append(where)

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __getitem__(self, where: str) -> Record:
        run, lines, size = self._runs[where], list[Record](), 0
        for offset in run.offsets:
            lines.append(self._load(offset))
            if (size := size + self._spill.tell() - offset) > MAX_CHAT_BYTES:
                raise too_large("The chat", MAX_CHAT_BYTES)
        if not run.join:
            return lines[0]
        try:
            return {"messages": run.join(lines), "user_id": first_of(lines[0], "user_id")}
        except (LookupError, TypeError, AttributeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"A line of it is unreadable: {headline(cause, 200)}") from None

    def feedback_on(self, where: str) -> Iterator[Record]:
        return map(self._load, self._feedback.get(where, ()))

    def steps_of(self, where: str) -> list[str]:
        """The places of all the runs below a topmost one."""
        return self._steps.get(where, [])

    def root_of(self, where: str) -> str:
        """The place of the topmost run above this one."""
        passed = {where}
        while (parent := self._parent(where)) and parent not in passed:
            passed.add(where := parent)
        return where

    def _add(self, where: str, record: Record) -> None:
        self._is_transcript |= is_claude_note(record)
        if line := self._as_line(where, record):
            join, chat, record = line
            self._is_transcript |= join is not list
            if (join, chat) not in self._chats:
                self._runs[where] = self._chats[join, chat] = _Run(array("q"), join)
            self._chats[join, chat].offsets.append(self._store(record))
        elif is_feedback(record):
            self._ratings.append((where, self._store(record)))
        else:
            parents = tuple(filter(None, (_id(record, name) for name in _PARENTS)))
            links = parents, record.get(NESTED_IN), _id(record, "trace_id")
            self._runs[where] = _Run(array("q", [self._store(record)]), None, *links)
            if id := _id(record, "id", "run_id", "span_id"):
                self._places[id] = where
            elif "type" in record and record.keys().isdisjoint(REQUESTS):
                self._notes.append(where)

    def _as_line(self, where: str, record: Record) -> tuple[Join, str, Record] | None:
        """If it is one line of a chat: how lines are joined, the chat's id, and what to keep."""
        if entry := claude_entry(record):
            return claude_messages, str(chat_id(record)), entry
        if entry := codex_entry(record, within=bool(self._rollout)):
            if entry["type"] == "session_meta":
                self._rollout = where
            return codex_messages, self._rollout, entry
        # A traced step may have a message's type, such as "tool".
        is_step = first_of(record, "trace_id", NESTED_IN) and not record.keys() & {
            "role",
            "content",
        }
        return (
            (list, str(chat_id(record)), record) if is_one_message(record) and not is_step else None
        )

    def _feedback_by_run(self) -> dict[str, list[int]]:
        # Where a trace has no record of its own, its id names its topmost step.
        tops = {x.trace: at for at, x in self._runs.items() if x.trace and not self._parent(at)}
        found = defaultdict[str, list[int]](list)
        for where, offset in self._ratings:
            rating = self._load(offset)
            ids = (_id(rating, name) for name in ("run_id", "observation_id", "trace_id"))
            id = next(filter(None, ids), "")
            around = None if _id(rating, "observation_id") else rating.get(NESTED_IN)
            if rated := self._places.get(id) or tops.get(id) or around:
                found[rated].append(offset)
            else:
                self.odd.append(f"{where}: It rates a run that is not in the file.")
        return found

    def _parent(self, where: str) -> str | None:
        run = self._runs[where]
        named = (*map(self._places.get, run.parents), run.nested_in)
        return next((x for x in named if x in self._runs and x != where), None)

    def _store(self, record: Record) -> int:
        offset = self._spill.tell()
        pickle.dump(record, self._spill)
        return offset

    def _load(self, offset: int) -> Record:
        self._spill.seek(offset)
        record: Record = pickle.load(self._spill)
        return record


def _id(record: Record, *names: str) -> str | None:
    return None if (id := first_of(record, *names)) is None else str(id)
