"""Ask a model for text, or for JSON of a given shape."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from langgraph_reflexion.core.errors import ModelError
from langgraph_reflexion.core.steps import Steps, invoke
from langgraph_reflexion.core.text import clip, json_objects, without_thinking
from langgraph_reflexion.models.tuning import Model

T = TypeVar("T")


def text_of(reply: BaseMessage | str) -> str:
    """A reply without its thinking, whether that is a block or a leading tag."""
    return without_thinking(str(reply if isinstance(reply, str) else reply.text))


def ask(model: Model, prompt: Sequence[BaseMessage]) -> Steps[str]:
    reply = yield from invoke(model, list(prompt))
    return text_of(reply).rpartition("</think>")[2].strip()


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """An object with just these properties, all required, as strict structured output demands."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def text_field(reply: dict[str, Any], name: str) -> str:
    value = reply.get(name)
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError(f'it needs text in "{name}"')
    return str(value).strip()


def ask_json(
    model: Model,
    prompt: Sequence[BaseMessage],
    schema: dict[str, Any],
    read: Callable[[dict[str, Any]], T],
    *,
    repair: bool = True,
) -> Steps[T]:
    """Return what `read` makes of the reply. It raises `ValueError` to say what is wrong."""
    parsed, text = yield from _constrained(model, prompt, schema)
    try:
        return _read(parsed, text, read)
    except ValueError as error:
        problem = error
    if repair:
        complaint = f"That reply cannot be used: {problem}. Reply with the JSON object alone."
        again = [*prompt, AIMessage(text or "(nothing)"), HumanMessage(complaint)]
        parsed, text = yield from _constrained(model, again, schema)
        try:
            return _read(parsed, text, read)
        except ValueError as error:
            problem = error
    raise ModelError(f"The model's reply is unreadable ({problem}): {clip(text, 200)!r}")


def _constrained(
    model: Model, prompt: Sequence[BaseMessage], schema: dict[str, Any]
) -> Steps[tuple[Any, str]]:
    titled = {"title": "reply", "description": "The reply.", **schema}
    structured = None
    with suppress(NotImplementedError, AttributeError):
        structured = model.with_structured_output(titled, include_raw=True)  # type: ignore[attr-defined]
    try:
        if structured and isinstance(reply := (yield from invoke(structured, list(prompt))), dict):
            return reply["parsed"], text_of(reply["raw"])
    except Exception as error:
        if completion := getattr(error, "completion", None):  # OpenAI's client: it was cut off
            return None, completion.choices[0].message.content or ""
        unsupported = getattr(error, "status_code", None) in (400, 422, 501)
        if not unsupported and not isinstance(error, ValueError | NotImplementedError):
            raise
    return None, text_of((yield from invoke(model, list(prompt))))


def _read(parsed: Any, text: str, read: Callable[[dict[str, Any]], T]) -> T:
    problems = []
    # The text comes first: LangChain's parser completes JSON that was cut off.
    for candidate in list(json_objects(text)) or ([parsed] if isinstance(parsed, dict) else []):
        try:
            return read(candidate)
        except ValueError as error:
            problems.append(error)
    raise problems[0] if problems else ValueError("it holds no JSON object")
