"""Ask a model for text, or for JSON of a given shape."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeVar

from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from langgraph_reflexion.core.conversation.answers import check_ending, is_cut_off
from langgraph_reflexion.core.errors import ModelError, status_of
from langgraph_reflexion.core.steps import Steps, invoke
from langgraph_reflexion.core.text import clip, json_objects, without_thinking
from langgraph_reflexion.models.meter import origin
from langgraph_reflexion.models.providers import caching, constrained
from langgraph_reflexion.models.wrappers import Model, unstreamed

T = TypeVar("T")

_REPAIRED_CHARACTERS = 16_000  # of an unreadable reply, in the request to repair it


def text_of(reply: BaseMessage | str) -> str:
    """A reply's text, without its thinking blocks or a leading `<think>` section."""
    return without_thinking(str(reply if isinstance(reply, str) else reply.text))


def reply_to(model: Model, prompt: Sequence[BaseMessage]) -> Steps[Any]:
    """Call the model, and return its reply.

    A refusal raises `RefusalError`, and an error that came with status 200 raises `ModelError`.
    """
    try:
        try:
            reply = yield from _invoke(model, prompt)
        except ValueError as error:
            if "No generations found in stream" not in str(error):
                raise
            # The server sent a plain body, most likely an error, which a stream's reader drops.
            reply = yield from invoke(unstreamed(model), list(prompt))
    except (ValueError, TypeError) as error:
        if said := _error_in_body(error):
            raise ModelError(f"The model's server sent an error: {said}") from error
        raise
    check_ending(origin(reply))
    return reply


def ask(model: Model, prompt: Sequence[BaseMessage]) -> Steps[str]:
    """Call the model, and return only the text after its thinking."""
    reply = yield from reply_to(model, prompt)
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
    """Return a field's text, for a `read` of `ask_json`. A blank one raises `ValueError`."""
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
    choose: Callable[[list[T]], T] = itemgetter(0),
) -> Steps[T]:
    """Ask for a JSON object that fits `schema`, and return it as converted by `read`.

    Args:
        read: Converts one object of the reply, or raises `ValueError` to say what is wrong.
        repair: After an unusable reply, tell the model what is wrong and ask once more.
        choose: Picks among the converted objects, which come last first. It may raise as `read`.
    """
    for last in (not repair, True):
        parsed, reply = yield from reply_in_json(model, prompt, schema)
        text = text_of(reply)
        try:
            return choose(_read_objects(parsed, text, read))
        except ValueError as error:
            problem = "it was cut off at the token limit" if is_cut_off(origin(reply)) else error
        if last:
            break
        complaint = f"That reply cannot be used: {problem}. Reply with the JSON object alone."
        shown = clip(text.strip(), _REPAIRED_CHARACTERS) or "(nothing)"
        prompt = [*prompt, AIMessage(shown), HumanMessage(complaint)]
    raise ModelError(f"The model's reply is unreadable ({problem}): {clip(text, 200)!r}")


def _invoke(model: Model, prompt: Sequence[BaseMessage]) -> Steps[Any]:
    with caching(prompt):
        return (yield from invoke(model, list(prompt)))


def reply_in_json(
    model: Model, prompt: Sequence[BaseMessage], schema: dict[str, Any]
) -> Steps[tuple[Any, BaseMessage | str]]:
    """Ask with the schema enforced, or without it if the provider rejects it.

    Returns the object if the client has parsed it, as from a tool call, and the reply.
    """
    try:
        reply = yield from _invoke(constrained(model, schema), prompt)
    except Exception as error:
        if completion := getattr(error, "completion", None):  # OpenAI's client: cut or filtered
            choice = completion.choices[0]
            ending = {"finish_reason": choice.finish_reason}
            reply = AIMessage(choice.message.content or "", response_metadata=ending)
        elif _may_reject_schema(error):
            reply = yield from reply_to(model, prompt)
        else:
            raise
    parsed, reply = (reply["parsed"], reply["raw"]) if isinstance(reply, dict) else (None, reply)
    check_ending(origin(reply))
    if calls := getattr(reply, "tool_calls", None):
        parsed = calls[0]["args"]
    # LangChain completes arguments that were cut off.
    return None if is_cut_off(origin(reply)) else parsed, reply


def _may_reject_schema(error: Exception) -> bool:
    if isinstance(error, ContextOverflowError):
        return False
    # The last two are how OpenAI's client, given a schema, trips over an error with status 200.
    kinds = ModelInvalidRequestError, NotImplementedError, ValueError, TypeError, AssertionError
    return isinstance(error, kinds) or status_of(error) in (400, 422, 501)


def _error_in_body(error: Exception) -> str | None:
    """The server's message, if the client raised `error` over an error with status 200."""
    if str(error) == "'NoneType' object is not iterable":
        return "a body with no reply in it, whose text the provider's client drops."
    body = error.args[0] if type(error) is ValueError and error.args else None
    said = body.get("message", body) if isinstance(body, dict) else getattr(body, "message", None)
    return str(said) if said else None


def _read_objects(parsed: Any, text: str, read: Callable[[dict[str, Any]], T]) -> list[T]:
    """Convert each object of the reply that `read` accepts. With none, raise the first problem."""
    found, problems = [], []
    for candidate in list(json_objects(text)) or ([parsed] if isinstance(parsed, dict) else []):
        try:
            found.append(read(candidate))
        except ValueError as error:
            problems.append(error)
    if found:
        return found
    raise (
        problems[0]
        if problems
        else ValueError("it holds no JSON object" if text else "it is empty")
    )
