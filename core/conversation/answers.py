"""What the user was told, and whether that was an answer at all."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_reflexion.core.conversation.endings import check_ending, is_cut_off
from langgraph_reflexion.core.conversation.marks import KEY, run_mark
from langgraph_reflexion.core.conversation.wording import full_text
from langgraph_reflexion.core.errors import RefusalError
from langgraph_reflexion.core.text import as_json, without_thinking

# What LangChain's middleware writes in place of a reply.
_NOTICE = re.compile(
    r"Model call failed after \d+ attempt|Model call limits exceeded: "
    r"|(?:Tool|'[^']*' tool) call limit reached: "
)
_OWN_ID = re.compile("lc_(?!run-)")
# How LangChain and pydantic-ai acknowledge the call that holds a typed answer.
_TYPED = ("Returning structured response: ", "Final result processed.")


class Answer(NamedTuple):
    """`whole` is false for a refusal, a cut-off reply, an error's text, or a run under way."""

    text: str
    whole: bool


def answer_in(added: Sequence[BaseMessage]) -> Answer:
    """From the messages that followed a request."""
    place = max((n for n, x in enumerate(added) if isinstance(x, AIMessage)), default=None)
    if place is None:
        return Answer("", False)
    reply, *later = added[place:]
    assert isinstance(reply, AIMessage)
    mark, text = run_mark([reply]), without_thinking(full_text(reply))
    if not later:
        waits = reply.tool_calls or reply.invalid_tool_calls
        made_up = is_notice(text) or (run_mark(added) and is_made_up(reply))
        return Answer(text, not (waits or made_up) and _ended_well(reply))
    results = {x.tool_call_id: x for x in later if isinstance(x, ToolMessage)}
    for call in reply.tool_calls:
        result = results.get(call["id"] or "")
        if result and (
            accepts_typed_answer(result.text) or (mark and mark.get("typed") == call["id"])
        ):
            return Answer(as_json(call["args"]), True)
    if mark and mark.get("direct") and isinstance(last := later[-1], ToolMessage):
        return Answer(full_text(last), last.status != "error")
    return Answer("", False)


def accepts_typed_answer(result: str) -> bool:
    return result.startswith(_TYPED)


def is_notice(text: str) -> bool:
    return bool(_NOTICE.match(text))


def is_made_up(reply: BaseMessage) -> bool:
    """Whether a program wrote a live agent's reply. A model gives its own an id."""
    return not (reply.response_metadata.keys() - {KEY}) and bool(_OWN_ID.match(reply.id or "lc_"))


def _ended_well(reply: AIMessage) -> bool:
    try:
        check_ending(reply)
    except RefusalError:
        return False
    return not is_cut_off(reply)
