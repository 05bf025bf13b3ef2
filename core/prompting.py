"""The parts that prompts are put together from."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_reflexion.core.conversation.calls import with_call
from langgraph_reflexion.core.conversation.messages import full_text, media_in
from langgraph_reflexion.core.result import Move
from langgraph_reflexion.core.text import clip, one_line

Content = str | list[Any]

STABLE_UP_TO_HERE = "reflexion_stable"  # in the metadata of the last message that is worth caching
LINE_CHARACTERS, ACTION_CHARACTERS = 600, 24_000
# Servers read these as the edges of a turn, wherever they stand.
_TURN_MARK = re.compile(
    r"""<(?=[|｜]|[\w▁]+[|｜]>|/?s>|<?/?sys>|(?:start|end)_of_\w+>|[be]os>|extra_id_\d
    |/?(?:system|developer|user|human|assistant|tool_call|tool_response)>)
    |\[(?=/?(?:inst|system_prompt|tool_calls|tool_results|available_tools)\])""",
    re.IGNORECASE | re.VERBOSE,
)


def transcript(messages: Sequence[BaseMessage]) -> str:
    if len(messages) == 1:
        return full_text(messages[0])
    roles = {"human": "User", "ai": "Assistant"}
    said = ((roles.get(m.type, m.type.title()), full_text(m)) for m in messages)
    return "\n".join(f"{role}: {text}" for role, text in said if text)


def actions(trajectory: Sequence[Move]) -> str:
    """The tool calls and the steps that had a result, as text. Thoughts are left out."""
    done = [move for move in trajectory if move["observation"] or "tool" in with_call(move)]
    share = max(200, ACTION_CHARACTERS // (2 * len(done) or 1))
    steps = ((clip(move["action"], share), clip(move["observation"], share)) for move in done)
    return "\n".join(f"Action: {action}\nResult: {result or '(none)'}" for action, result in steps)


def with_media(text: str, messages: Sequence[BaseMessage]) -> HumanMessage:
    """A user turn that also shows the conversation's images and files."""
    media = media_in(messages)
    return HumanMessage([*media, {"type": "text", "text": text}] if media else text)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def section(heading: str, body: str) -> str:
    return f"{heading}\n{body}" if body else ""


def bullets(lines: Sequence[str], limit: int = LINE_CHARACTERS) -> str:
    return "\n".join(f"- {inert(clip(one_line(line), limit))}" for line in dict.fromkeys(lines))


def advice_line(text: str) -> str:
    """A lesson on one line. A line break leaves a sign, or two commands would read as one."""
    return inert(" ⏎ ".join(filter(None, map(one_line, text.splitlines()))))


def advice_lines(lessons: Sequence[str]) -> str:
    """Each lesson's `prompt_text` is cut already, if it is to be."""
    return "\n".join(f"- {advice_line(text)}" for text in dict.fromkeys(lessons))


def inert(text: str) -> str:
    """The text with a space inside each mark that would open or close a turn."""
    return _TURN_MARK.sub(r"\g<0> ", text)


def with_feedback(reflection: str | None, said: str) -> str:
    """A person's words come first and unchanged, since a model may garble them."""
    return f"A reviewer said: {said} {reflection or ''}".strip()


def framed(before: Content, message: BaseMessage, after: str) -> BaseMessage:
    """A copy of the message with more around its content."""
    if not before and not after:
        return message
    return message.model_copy(update={"content": joined(before, message.content, after)})


def joined(*parts: Content) -> Content:
    """Concatenate contents. Blocks are kept, since they carry images and cache marks."""
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return paragraphs(*texts)
    blocks = (b for part in parts for b in ([part] if isinstance(part, str) else part) if b)
    return [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
