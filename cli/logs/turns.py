"""From a record to its turns: each request, with the agent's reply and its feedback."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.cli.logs.layouts import NESTED_IN, REPLIES, REQUESTS, Record, first_of
from langgraph_reflexion.cli.logs.messages import conversation_in
from langgraph_reflexion.cli.logs.ratings import Said
from langgraph_reflexion.cli.logs.records import Records
from langgraph_reflexion.cli.logs.times import time_in
from langgraph_reflexion.cli.tasks.entry import decoded, filled, folded
from langgraph_reflexion.core.conversation import answer_in, exchange, request_places, trajectory
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

_USERS = ("user", "user_id", "safety_identifier", "user.id", "enduser.id")
_NO_CHATS = (
    *("tool", "retriever", "parser", "prompt", "embedding", "event"),
    *("reranker", "guardrail", "evaluator"),
)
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


def turns_at(where: str, records: Records, rating_field: str | None) -> list[Turn] | None:
    """A record's turns, or `None` for a step that only counts as a part of its trace."""
    record, said = records[where], Said(where, rating_field)
    for part in (record, *records.feedback_on(where)):
        said.read(part)
    if (root := records.root_of(where)) != where and not said:
        return None
    steps = records.steps_of(where)
    user = _user(record) or (None if root == where else _user(records[root]))
    related = (time_in(records[x]) for x in (steps if root == where else [root]))
    at = time_in(record) or next(filter(None, related), None)
    conversation = _conversation(record, map(records.__getitem__, steps) if steps else None)
    return list(_turns(conversation, said, user, at))


def _conversation(record: Record, steps: Iterator[Record] | None) -> list[BaseMessage]:
    """A record's messages. A traced run's steps supply what it lacks, such as its tool calls."""
    if _has_failed(record) or _is_no_chat(record):
        return []
    traced = steps or first_of(record, "span_id", "run_type")
    if not traced and not record.keys() & {*REQUESTS, *REPLIES}:
        fields = clip(", ".join(map(repr, record)), 200) or "none"
        raise InputError(f"Its layout is unknown. Its fields are {fields}.")
    try:
        own = conversation_in(record)
    except InputError:  # a framework's own span may hold its whole state
        if longest := steps and max(_readable(steps), key=len, default=None):
            return longest
        raise
    if not steps or trajectory(own):
        return own
    if not request_places(own):
        return max(_readable(steps), key=len, default=own)
    asked, added = exchange(own)
    answer = answer_in(added).text
    fitting = (
        (len(step), served)
        for step in _readable(steps)
        if trajectory(served := exchange(step)[1]) and answer_in(served).text == answer != ""
    )
    return asked + max(fitting, key=lambda found: found[0], default=(0, added))[1]


def _readable(steps: Iterator[Record]) -> Iterator[list[BaseMessage]]:
    for step in steps:
        with suppress(InputError):  # a step may trace any function, and need not be a chat
            found = [] if _has_failed(step) or _is_no_chat(step) else conversation_in(step)
            if request_places(found) and found[-1].type == "ai":
                yield found


def _turns(
    conversation: list[BaseMessage], said: Said, user: str | None, at: float | None
) -> Iterator[Turn]:
    """Split a conversation into turns. `said` is for the last, and a reply may have its own."""
    asked = request_places(conversation)
    answered = [
        (start, end)
        for start, end in zip(asked, [*asked[1:], len(conversation)], strict=False)
        if conversation[start].text.strip() and any(x.type == "ai" for x in conversation[start:end])
    ]
    rated = bool(said)
    for start, end in answered:
        own = said if end == answered[-1][1] else Said(said.where, said.named)
        own.read(conversation[end - 1].additional_kwargs)
        times = (time_in(x.additional_kwargs) for x in conversation[start:end])
        yield Turn(conversation, end, own, user, rated or bool(own), next(filter(None, times), at))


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
