"""The text of a message, with and without the advice that memory put around it."""

import re

from langchain_core.messages import BaseMessage

TEXT_BLOCKS = ("text", "input_text", "output_text")

EXAMPLES = "Solved tasks from other chats. Their values are only examples:"
NOTES = "Advice from earlier tasks. Its values are only examples. Use it where it applies:"
TASK = "The task:"
LESSONS = "Advice from earlier tasks. Follow it:"
NOT_CALLED = "Error: the tool was not called, as a value came from an example."
_ADVICE = re.compile(
    rf"\A(?:{re.escape(EXAMPLES)}|{re.escape(NOTES)})\n(?s:.*?)\n\n{TASK}\n*"
    rf"|\n{{0,2}}{re.escape(LESSONS)}(?:\n- .*)+\Z"
)


def full_text(message: BaseMessage) -> str:
    """LangChain's own `text` misses the blocks of OpenAI's Responses API."""
    if isinstance(message.content, str):
        return message.content
    return "".join(
        block if isinstance(block, str) else str(block.get("text") or "")
        for block in message.content
        if isinstance(block, str) or block.get("type") in TEXT_BLOCKS
    )


def own_words(message: BaseMessage) -> str:
    """A history or a log may hold a user's message as the model got it."""
    return _ADVICE.sub("", full_text(message))
