"""From a log's path to its turns: each request, with the agent's reply and any word on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.cli.logs.messages import Message, conversation_in, is_message
from langgraph_reflexion.cli.logs.ratings import Said
from langgraph_reflexion.cli.tasks.entry import decoded, filled, folded
from langgraph_reflexion.cli.tasks.formats import MAX_TASKS, records_in
from langgraph_reflexion.cli.tasks.records import Names
from langgraph_reflexion.core.conversation import as_messages
from langgraph_reflexion.core.documents import read_text
from langgraph_reflexion.core.errors import InputError

Record = dict[str, Any]
_LISTS = ("runs", "traces", "conversations", "logs")
_SENT = ("role", "content", "id", "name", "tool_calls", "tool_call_id", "status")


@dataclass(frozen=True)
class Turn:
    """It ends at `end` in its conversation."""

    conversation: list[BaseMessage]
    end: int
    said: Said
    user: str | None

    @property
    def messages(self) -> list[BaseMessage]:
        return self.conversation[: self.end]


@dataclass
class Log:
    """`skipped` names the records that have no request with a reply."""

    turns: list[Turn] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def read_log(path: Path, encoding: str | None, rating_field: str | None) -> Log:
    records, log = _records(path, encoding), Log()
    said = {where: Said(where) for where in records}
    runs = {str(x["id"]): where for where, x in records.items() if filled(x.get("id"))}
    for where, record in list(records.items()):
        # LangSmith lists feedback apart from the runs.
        own = runs.get(str(record.get("run_id")), where) if "key" in record else where
        said[own].read(record, rating_field)
        if own != where:
            del records[where]
    for where, record in records.items():
        if str(record.get("parent_run_id")) in runs and not said[where]:
            continue  # a step of a run that is here whole
        turns = [] if record.get("error") else list(_turns(record, said[where], rating_field))
        log.turns += turns
        log.skipped += [] if turns else [where]
    if not log.turns:
        raise InputError(
            f'{path} has no request with a reply. Each record needs "messages", or "inputs" and '
            '"outputs".'
        )
    return log


def _records(path: Path, encoding: str | None) -> dict[str, Record]:
    found: dict[str, Any] = {}
    names = Names(aliases=("conversation", "request", "chat"))
    for where, record in records_in(path, read_text(path, encoding), names, False, {}):
        inner = next((record[x] for x in _LISTS if isinstance(record, dict) and x in record), None)
        if isinstance(inner, list) and not any(map(is_message, inner)):
            found |= {f"{where}, entry {n}": one for n, one in enumerate(inner, 1)}
        else:
            found[where] = record
        if len(found) > MAX_TASKS:
            raise InputError(f"{path} has more than {MAX_TASKS:,} records. Split it.")
    if found and all(map(is_message, found.values())):  # a message a line
        found = {str(path): list(found.values())}
    return {where: _as_record(record) for where, record in found.items()}


def _as_record(given: Any) -> Record:
    if isinstance(given, dict):
        return {folded(name): value for name, value in given.items()}
    return {"messages": given} if isinstance(given, list) else {}


def _turns(record: Record, said: Said, rating_field: str | None) -> Iterator[Turn]:
    """A record's rating is for its last reply. A reply may also carry its own."""
    found = conversation_in(record)
    try:
        conversation = as_messages([_sent(message) for message in found])
    except InputError as error:
        raise InputError(f"{said.where}: {error}") from None
    asked = [n for n, x in enumerate(found) if x["role"] == "user"]
    answered = [
        end
        for start, end in zip(asked, [*asked[1:], len(found)], strict=False)
        if found[start]["content"].strip()
        and any(x["role"] == "assistant" for x in found[start:end])
    ]
    for end in answered:
        own = said if end == answered[-1] else Said(said.where)
        own.read(found[end - 1], rating_field)
        yield Turn(conversation, end, own, _user(record))


def _sent(message: Message) -> Message:
    """Old function calls have no ids, and their results nothing to refer to."""
    sent = {name: message[name] for name in _SENT if message.get(name) is not None}
    if isinstance(call := message.get("function_call"), dict):
        sent["tool_calls"] = [{"id": call.get("name"), "type": "function", "function": call}]
    return {"tool_call_id": sent.get("name", ""), **sent} if sent["role"] == "tool" else sent


def _user(record: Any) -> str | None:
    if not isinstance(record := decoded(record), dict):
        return None
    for name in ("user", "user_id", "safety_identifier"):
        if type(record.get(name)) in (str, int) and filled(record[name]):
            return str(record[name]).strip()
    inner = (_user(record.get(name)) for name in ("metadata", "extra", "request", "body"))
    return next(filter(None, inner), None)
