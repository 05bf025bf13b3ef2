"""The parts that prompts are put together from."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_reflexion.core.text import clip, one_line

LINE_CHARACTERS = 600


def transcript(messages: Sequence[BaseMessage]) -> str:
    if len(messages) == 1:
        return str(messages[0].text)
    roles = {"human": "User", "ai": "Assistant"}
    return "\n".join(f"{roles.get(m.type, m.type.title())}: {m.text}" for m in messages if m.text)


def with_media(text: str, messages: Sequence[BaseMessage]) -> HumanMessage:
    """A user turn that also shows the conversation's images and files."""
    media: list[Any] = [
        block
        for message in messages
        if isinstance(message, HumanMessage) and not isinstance(message.content, str)
        for block in message.content
        if isinstance(block, dict) and block.get("type") != "text"
    ]
    return HumanMessage([*media, {"type": "text", "text": text}] if media else text)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def section(heading: str, body: str) -> str:
    return f"{heading}\n{body}" if body else ""


def bullets(lines: Sequence[str], limit: int = LINE_CHARACTERS) -> str:
    return "\n".join(f"- {clip(one_line(line), limit)}" for line in dict.fromkeys(lines))
