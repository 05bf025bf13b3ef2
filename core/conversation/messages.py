"""One message: its text with and without memory's advice, and the mark on a reply."""

import re
from collections.abc import Sequence
from typing import Any, NotRequired, TypeVar

from langchain_core.messages import BaseMessage
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

TEXT_BLOCKS = ("text", "input_text", "output_text")

EXAMPLES = "Solved tasks from other chats. Their values are only examples:"
NOTES = "Advice from earlier tasks. Its values are only examples. Use it where it applies:"
TASK = "The task:"
LESSONS = "Advice from earlier tasks. Follow it:"
NOT_CALLED = "Error: the tool was not called"  # opens the result of a call that was sent back
_ADVICE = re.compile(
    rf"\A(?:{re.escape(EXAMPLES)}|{re.escape(NOTES)})\n(?s:.*?)\n\n{TASK}\n*"
    rf"|\n{{0,2}}{re.escape(LESSONS)}(?:\n- .*)+\Z"
)

M = TypeVar("M", bound=BaseMessage)

KEY = "reflexion"


def full_text(message: BaseMessage) -> str:
    """A message's text. LangChain's own `text` misses the blocks of OpenAI's Responses API."""
    if isinstance(message.content, str):
        return message.content
    return "".join(
        block if isinstance(block, str) else str(block.get("text") or "")
        for block in message.content
        if isinstance(block, str) or block.get("type") in TEXT_BLOCKS
    )


def media_in(messages: Sequence[BaseMessage]) -> list[Any]:
    """The images, sounds and files that the user sent."""
    blocks = (
        x for m in messages if m.type == "human" and isinstance(m.content, list) for x in m.content
    )
    return [x for x in blocks if isinstance(x, dict) and x.get("type") not in TEXT_BLOCKS]


def model_of(reply: object) -> str | None:
    """The model that a reply says it came from, as `provider:name`."""
    said = getattr(reply, "response_metadata", None) or {}
    name = said.get("model_name") or said.get("model")
    return f"{said.get('model_provider') or ''}:{name}" if name else None


def own_words(message: BaseMessage) -> str:
    """A user's message without the advice, which a history or a log may still hold."""
    return _ADVICE.sub("", full_text(message))


class Mark(TypedDict):
    """What memory notes in a reply's `response_metadata`. Providers are never sent it.

    It goes wherever the chat goes, so it holds ids and no advice.

    Attributes:
        sent: A digest of all that memory had added to the prompt of this reply.
        added: A digest of what it added for this run, from these `lessons`, `examples` and `cases`.
        aside: Those of the `lessons` that only a tool's description has.
        drawn: Whether this run had a holdout, and `without` what that withheld.
        inserted: A digest of what came just before this reply: the `later` lessons, for a tool's
            error, and any answers that failed, with their feedback.
        task_id: Set by the middleware, so that later feedback finds its task.
        request: The user's words, once a summary has replaced them.
        typed: The id of the call whose arguments are the answer.
        direct: Whether its tools' result is the answer.
    """

    run: str
    sent: str
    added: NotRequired[str]
    lessons: NotRequired[list[str]]
    examples: NotRequired[list[str]]
    cases: NotRequired[list[str]]
    aside: NotRequired[list[str]]
    drawn: NotRequired[bool]
    without: NotRequired[str]
    inserted: NotRequired[str]
    later: NotRequired[list[str]]
    task_id: NotRequired[str]
    request: NotRequired[str]
    typed: NotRequired[str]
    direct: NotRequired[bool]


_MARKS = TypeAdapter(dict[str, Mark])


def marks_on(message: BaseMessage) -> dict[str, Mark]:
    """A reply's marks by their owner: the loop, or a middleware. Invalid ones are ignored."""
    if message.type != "ai" or KEY not in message.response_metadata:
        return {}
    try:
        return _MARKS.validate_python(message.response_metadata[KEY])
    except ValidationError:
        return {}


def marked(message: M, owner: str, mark: Mark) -> M:
    metadata = {**message.response_metadata, KEY: {**marks_on(message), owner: mark}}
    return message.model_copy(update={"response_metadata": metadata})


def run_mark(messages: Sequence[BaseMessage]) -> Mark | None:
    """The latest mark that a middleware has left on these messages."""
    marks = (mark for message in reversed(messages) for mark in marks_on(message).values())
    return next((mark for mark in marks if "task_id" in mark), None)
