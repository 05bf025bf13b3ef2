"""The known layouts of logs, and the records in a value. A new layout is a row in `LAYOUTS`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from langgraph_reflexion.cli.logs.agents.swe_agent import swe_agent_fields
from langgraph_reflexion.cli.logs.spans import openinference_fields, span_fields
from langgraph_reflexion.cli.tasks.entry import decoded, filled, folded
from langgraph_reflexion.core.conversation.reading import is_message
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import paragraphs

# One conversation, traced step or piece of feedback. Its field names are in lower case.
Record = dict[str, Any]

# The field that has the place of the record in which this one was nested. Its space keeps it
# apart from a log's own fields.
NESTED_IN = "nested in"


class Layout(NamedTuple):
    """Where one kind of log keeps things. A file may mix layouts.

    Attributes:
        request: The fields with the request, or with the whole conversation.
        reply: The fields with the agent's reply.
        lists: The keys under which a file lists its records.
        nested: The fields in which a record lists its steps and its feedback.
        convert: Returns fields to add to a record: none for a record of another layout.
    """

    request: tuple[str, ...] = ()
    reply: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    nested: tuple[str, ...] = ()
    convert: Callable[[Record], Record] | None = None


def _tau2(record: Record) -> Record:
    """τ²-bench's reward stands beside the answer key, which is never read."""
    outcome = record.get("reward_info")
    if isinstance(outcome, dict) and not filled(record.get("reward")):
        return {"reward": outcome.get("reward")}
    return {}


def _completion(record: Record) -> Record:
    """A chat completion's `choices` may stand beside the request's `messages`."""
    choices = "response" not in record and record.get("choices")
    return {"response": {"choices": choices}} if choices else {}


def _gemini(record: Record) -> Record:
    """`candidates` may stand beside the request's `contents`. ADK keeps a session as events."""
    if first_of(record, "app_name") and isinstance(events := record.get("events"), list):
        return {"contents": list(filter(is_message, events))}
    candidates = "response" not in record and "contents" in record and record.get("candidates")
    return {"response": {"candidates": candidates}} if candidates else {}


def _langfuse(record: Record) -> Record:
    """Langfuse's download has the trace's own fields under `trace`."""
    return _as_record(record["trace"]) if isinstance(record.get("trace"), dict) else {}


def _alpaca(record: Record) -> Record:
    """Alpaca splits a request into an instruction and its input."""
    if isinstance(instruction := record.get("instruction"), str) and filled(record.get("input")):
        return {"input": paragraphs(instruction, str(record["input"]))}
    return {}


# Where a record has the fields of several layouts, the earliest is read.
LAYOUTS = {
    "chat log": Layout(
        ("messages", "conversation", "conversations", "chat"), lists=("conversations", "logs")
    ),
    "τ-bench": Layout(("traj",), lists=("simulations",), convert=_tau2),
    "OpenTelemetry": Layout(
        ("gen_ai.input.messages",),
        ("gen_ai.output.messages",),
        lists=("resourcespans", "scopespans", "spans"),
        convert=span_fields,
    ),
    "OpenInference": Layout(
        ("llm.input_messages", "input.value", "attributes.input.value"),
        ("llm.output_messages", "output.value"),
        convert=openinference_fields,
    ),
    "SWE-agent": Layout(convert=swe_agent_fields),
    "API call": Layout(("request",), ("response",), convert=_completion),
    "LangSmith": Layout(("inputs",), ("outputs",), ("runs", "examples"), ("child_runs",)),
    "Langfuse": Layout(
        ("input",), ("output",), ("traces", "data"), ("observations", "scores"), _langfuse
    ),
    "table": Layout(
        ("question", "query", "prompt"),
        ("answer", "completion", "reply"),
        ("items", "rows", "records", "samples"),
    ),
    "Alpaca": Layout(("instruction",), convert=_alpaca),
    "Gemini": Layout(("contents",), convert=_gemini),
}
REQUESTS = tuple(name for layout in LAYOUTS.values() for name in layout.request)
REPLIES = tuple(name for layout in LAYOUTS.values() for name in layout.reply)
LISTS = tuple(name for layout in LAYOUTS.values() for name in layout.lists)
_NESTED = tuple(name for layout in LAYOUTS.values() for name in layout.nested)
_CHAT_IDS = ("conversation_id", "session_id", "thread_id", "chat_id")
_FEEDBACK = {"score", "value", "string_value", "stringvalue", "comment", "correction"}


def first_of(record: Record, *names: str) -> Any:
    """The first of these fields that is set. `trace_id` may be spelt `traceId`."""
    spellings = (x for name in names for x in (name, name.replace("_", "")))
    return next((record[x] for x in spellings if record.get(x) not in (None, "")), None)


def is_feedback(record: Record) -> bool:
    """Whether a record rates a run, as LangSmith's feedback and Langfuse's scores do."""
    names_a_run = first_of(record, "run_id", "trace_id", "observation_id", NESTED_IN)
    says = first_of(record, "key", "name") and record.keys() & _FEEDBACK
    return bool(names_a_run and says) and not any(record.get(name) for name in REQUESTS)


def items_in(document: Any) -> list[Any]:
    """The records that a document lists, or else the document itself."""
    return [document] if (listed := _listed_in(document)) is None else listed


def _listed_in(value: Any) -> list[Any] | None:
    """The records that a value lists, or `None` if it is a record itself."""
    if isinstance(value, dict):
        fields = {folded(name): x for name, x in value.items()}
        key = next((x for x in LISTS if isinstance(fields.get(x), list)), None)
        value = fields.pop(key) if key else None
        if not fields.keys().isdisjoint(REQUESTS):
            return None
    return value if isinstance(value, list) and not is_chat(value) else None


def unpacked(where: str, value: Any, nested_in: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the place and fields of each record in a value, and of those nested in it."""
    if (listed := _listed_in(value)) is not None:
        for number, item in enumerate(listed, 1):
            yield from unpacked(f"{where}, entry {number}", item)
    elif isinstance(value, InputError):
        yield where, value
    elif value is not None:
        record = _as_record(value) | ({NESTED_IN: nested_in} if nested_in else {})
        for layout in LAYOUTS.values():
            record |= layout.convert(record) if layout.convert else {}
        yield where, record
        for name in _NESTED:
            parts = decoded(record.get(name))
            for number, part in enumerate(parts if isinstance(parts, list) else (), 1):
                if isinstance(part, dict):
                    yield from unpacked(f"{where}, {name} {number}", part, where)


def _as_record(value: Any) -> Record:
    if isinstance(value, dict):
        return {folded(name): x for name, x in value.items()}
    return {"messages": value} if isinstance(value, list) else {"text": value}


def is_chat(items: list[Any]) -> bool:
    """Whether a list is the messages of one chat, and not a list of records."""
    pairs = (x for x in items if isinstance(x, list) and x and isinstance(x[0], str))
    return any(pairs) or (any(map(is_one_message, items)) and not any(map(chat_id, items)))


def is_one_message(value: Any) -> bool:
    return is_message(value) and "object" not in value and value.keys().isdisjoint(REQUESTS)


def chat_id(value: Any) -> Any:
    return first_of(_as_record(value), *_CHAT_IDS)
