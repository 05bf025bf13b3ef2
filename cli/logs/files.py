"""From a log's path to its turns: each request, with the agent's reply and its feedback."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.cli.logs.layouts import (
    NESTED_IN,
    REPLIES,
    REQUESTS,
    Record,
    first_of,
    is_feedback,
    read_records,
)
from langgraph_reflexion.cli.logs.messages import conversation_in
from langgraph_reflexion.cli.logs.ratings import Said
from langgraph_reflexion.cli.tasks.entry import decoded, filled, folded
from langgraph_reflexion.core.conversation import answer_in, exchange, request_places, trajectory
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

_USERS = ("user", "user_id", "safety_identifier", "user.id", "enduser.id")
_PARENTS = ("parent_run_id", "parent_observation_id", "parent_span_id", "parent_id", "trace_id")
_NO_CHATS = ("tool", "retriever", "parser", "prompt", "embedding", "event")
_NO_ERROR = ("none", "null", "nan", "false", "0")


@dataclass(frozen=True)
class Turn:
    """One request with its reply.

    Attributes:
        conversation: The whole conversation, of which the first `end` messages lead to the reply.
        said: The feedback on the reply.
        rated: Whether the reply or its conversation has any feedback.
        at: When it happened, in seconds since the epoch, if the log says.
    """

    conversation: list[BaseMessage]
    end: int
    said: Said
    user: str | None
    rated: bool
    at: float | None = None

    @property
    def messages(self) -> list[BaseMessage]:
        return self.conversation[: self.end]


@dataclass
class Log:
    """A log's turns.

    Attributes:
        skipped: The places of the records that have no request with a reply.
        odd: For each unreadable record, its place and the cause.
    """

    turns: list[Turn] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    odd: list[str] = field(default_factory=list)


def read_log(path: Path, encoding: str | None, rating_field: str | None) -> Log:
    """Read a log. An unreadable record is left out, unless no other has a turn."""
    found = read_records(path, encoding)
    log = Log(odd=[str(x) for x in found.values() if isinstance(x, InputError)])
    records = {where: x for where, x in found.items() if isinstance(x, dict)}
    traces, feedback = _Traces(records), defaultdict[str, list[Record]](list)
    for where in [where for where, record in records.items() if is_feedback(record)]:
        if rated := traces.run_rated_by(record := records.pop(where)):
            feedback[rated].append(record)
        else:
            log.odd.append(f"{where}: It rates a run that is not in the file.")
    steps = defaultdict[str, list[Record]](list)
    for where, record in records.items():
        steps[traces.root_of(where)].append(record)
    for where, record in records.items():
        try:
            said = Said(where, rating_field)
            for part in (record, *feedback[where]):
                said.read(part)
            if (root := traces.root_of(where)) != where and not said:
                continue
            user = _user(record) or _user(records[root])
            turns = list(_turns(_conversation(record, steps[where]), said, user))
        except InputError as error:
            log.odd.append(f"{where}: {error}")
        else:
            log.turns += turns
            log.skipped += [] if turns else [where]
    if not log.turns:
        raise InputError(
            log.odd[0]
            if log.odd
            else f'{path} has no request with a reply. Each record needs "messages", or "inputs" '
            'and "outputs".'
        )
    return log


class _Traces:
    """How a tracer's runs, steps and feedback belong together. Each is known by its place."""

    def __init__(self, records: Mapping[str, Record]) -> None:
        self._runs = {where: x for where, x in records.items() if not is_feedback(x)}
        self._places = {
            str(id): where
            for where, run in self._runs.items()
            if (id := first_of(run, "id", "run_id", "span_id")) is not None
        }
        # Where a trace has no record of its own, its id names its topmost step.
        self._tops = {
            str(id): where
            for where, run in self._runs.items()
            if (id := first_of(run, "trace_id")) is not None and not self._parent(where)
        }

    def run_rated_by(self, feedback: Record) -> str | None:
        """The place of the run that this feedback rates."""
        ids = [
            str(id)
            for x in ("run_id", "observation_id", "trace_id")
            if (id := first_of(feedback, x))
        ]
        found = self._places.get(ids[0]) or self._tops.get(ids[0]) if ids else None
        return found or (None if first_of(feedback, "observation_id") else feedback.get(NESTED_IN))

    def root_of(self, where: str) -> str:
        """The place of the topmost run above this one."""
        passed = {where}
        while (parent := self._parent(where)) and parent not in passed:
            passed.add(where := parent)
        return where

    def _parent(self, where: str) -> str | None:
        run = self._runs[where]
        named = (
            self._places.get(str(id)) for x in _PARENTS if (id := first_of(run, x)) is not None
        )
        return next(
            (x for x in (*named, run.get(NESTED_IN)) if x in self._runs and x != where), None
        )


def _conversation(record: Record, steps: Sequence[Record]) -> list[BaseMessage]:
    """A record's messages. A traced run's steps supply what it lacks, such as its tool calls."""
    if _has_failed(record) or _is_no_chat(record):
        return []
    traced = len(steps) > 1 or first_of(record, "span_id", "run_type")
    if not traced and not record.keys() & {*REQUESTS, *REPLIES}:
        fields = clip(", ".join(map(repr, record)), 200) or "none"
        raise InputError(f"Its layout is unknown. Its fields are {fields}.")
    own = conversation_in(record)
    if trajectory(own) or len(steps) < 2:
        return own
    inner = sorted(_readable(x for x in steps if x is not record), key=len, reverse=True)
    if not request_places(own):
        return inner[0] if inner else own
    asked, added = exchange(own)
    for _, served in map(exchange, inner):
        if trajectory(served) and answer_in(served).text == answer_in(added).text != "":
            return asked + served
    return own


def _readable(steps: Iterator[Record]) -> Iterator[list[BaseMessage]]:
    for step in steps:
        with suppress(InputError):  # a step may trace any function, and need not be a chat
            found = [] if _has_failed(step) or _is_no_chat(step) else conversation_in(step)
            if request_places(found) and found[-1].type == "ai":
                yield found


def _turns(conversation: list[BaseMessage], said: Said, user: str | None) -> Iterator[Turn]:
    """Split a conversation into turns. `said` is for the last, and a reply may have its own."""
    asked = request_places(conversation)
    answered = [
        end
        for start, end in zip(asked, [*asked[1:], len(conversation)], strict=False)
        if conversation[start].text.strip() and any(x.type == "ai" for x in conversation[start:end])
    ]
    rated = bool(said)
    for end in answered:
        own = said if end == answered[-1] else Said(said.where, said.named)
        own.read(conversation[end - 1].additional_kwargs)
        yield Turn(conversation, end, own, user, rated or bool(own))


def _has_failed(record: Record) -> bool:
    error = record.get("error")
    return record.get("level") == "ERROR" or bool(error and folded(str(error)) not in _NO_ERROR)


def _is_no_chat(record: Record) -> bool:
    kind = record.get("run_type") or (
        first_of(record, "trace_id", NESTED_IN) and record.get("type")
    )
    return folded(str(kind)) in _NO_CHATS


def _user(record: Any) -> str | None:
    """Whose run it was, from the record or its metadata."""
    if not isinstance(record := decoded(record), dict):
        return None
    record = {folded(name): value for name, value in record.items()}
    for user in (first_of(record, name) for name in _USERS):
        if type(user) in (str, int) and filled(user):
            return str(user).strip()
    inner = (_user(record.get(name)) for name in ("metadata", "extra", "request", "body"))
    return next(filter(None, inner), None)


@dataclass
class Logs:
    """The conversations in some files and folders, read one at a time.

    Attributes:
        skipped, odd: As in `Log`. They are complete once `chats` has ended.
    """

    paths: Sequence[Path]
    encoding: str | None = None
    rating_field: str | None = None
    skipped: list[str] = field(default_factory=list)
    odd: list[str] = field(default_factory=list)

    def chats(self) -> Iterator[list[Turn]]:
        """Each conversation's turns. They share one `conversation`."""
        for path in self.paths:
            log = read_log(path, self.encoding, self.rating_field)
            self.skipped += log.skipped
            self.odd += log.odd
            for _, turns in groupby(log.turns, lambda turn: id(turn.conversation)):
                yield list(turns)
