"""What the user was told, and whether that was a whole answer."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_reflexion.core.conversation.messages import KEY, full_text, run_mark
from langgraph_reflexion.core.errors import RefusalError
from langgraph_reflexion.core.text import as_json, headline, without_thinking

# What LangChain's middleware writes in place of a reply.
_NOTICE = re.compile(
    r"Model call failed after \d+ attempt|Model call limits exceeded: "
    r"|(?:Tool|'[^']*' tool) call limit reached: "
)
_OWN_ID = re.compile("lc_(?!run-)")
# How LangChain and pydantic-ai acknowledge the call that holds a typed answer.
_TYPED = ("Returning structured response: ", "Final result processed.")

# LangChain's own word comes last. It is missing for Ollama and Bedrock, and "other" for many.
ENDING_FIELDS = (
    "finish_reason",
    "stop_reason",
    "done_reason",
    "stopReason",
    "normalized_finish_reason",
)
_CUT_OFF = {
    *("length", "max_tokens", "max_output_tokens", "model_length", "continuation", "incomplete"),
    *("context_exceeded", "model_context_window_exceeded"),
}
_FILTERED = {
    *("content_filter", "content_filtered", "guardrail_intervened", "model_armor", "escalation"),
    *("safety", "prohibited_content", "blocklist", "recitation", "spii", "language"),
}
_BROKEN = {"error", "failed", "cancelled", "pup_limited_disabled", "malformed_function_call"}


class Answer(NamedTuple):
    """What the user was told. It is not `whole` if refused, cut off, an error or unfinished."""

    text: str
    whole: bool


def answer_in(added: Sequence[BaseMessage]) -> Answer:
    """The answer in the messages that followed a request."""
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


def is_cut_off(reply: BaseMessage | None) -> bool:
    return reply is not None and not _CUT_OFF.isdisjoint(_endings(reply))


def check_ending(reply: BaseMessage | None) -> None:
    """Raise `RefusalError`, naming the cause, unless the provider let the model answer.

    A refusal arrives as a success, and each provider has its own words for it.
    """
    if reply is None:
        return
    endings = _endings(reply)
    if said := _refusal_text(reply):
        raise RefusalError(f"The model refused: {headline(said, 300)}")
    # Gemini gives no finish reason for a prompt that it blocks.
    if blocked := (reply.response_metadata.get("prompt_feedback") or {}).get("block_reason"):
        reason = str(getattr(blocked, "name", blocked))
        if reason != "BLOCKED_REASON_UNSPECIFIED":
            raise RefusalError(f"The provider's content filter blocked the prompt ({reason}).")
    for ending, word in endings.items():
        if ending in _FILTERED:
            raise RefusalError(f"The provider's content filter stopped the reply ({word}).")
        if ending == "refusal":
            details = reply.response_metadata.get("stop_details") or {}
            said = headline(details.get("explanation") or reply.text, 300)
            raise RefusalError(f"The model refused ({word}){f': {said}' if said else '.'}")
        if ending in _BROKEN or word == "OTHER":  # Gemini's, for a block that it does not explain
            raise RefusalError(
                f"The provider broke off the reply ({next(iter(endings.values()))})."
            )


def _endings(reply: BaseMessage) -> dict[str, str]:
    """Each stated reason in lower case, with the provider's own spelling."""
    metadata = reply.response_metadata
    incomplete = metadata.get("incomplete_details")
    words = (
        isinstance(incomplete, dict) and incomplete.get("reason"),
        *map(metadata.get, ENDING_FIELDS),
    )
    endings: dict[str, str] = {}
    for word in words:
        if isinstance(word, str):
            endings.setdefault(word.lower(), word)
    return endings


def _refusal_text(reply: BaseMessage) -> str:
    for block in [] if isinstance(reply.content, str) else reply.content:
        if isinstance(block, dict) and block.get("type") == "refusal":
            return str(block.get("refusal") or "it gave no reason")
    return str(reply.additional_kwargs.get("refusal") or "")
