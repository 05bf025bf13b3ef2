"""A chat model that plays a script, for tests."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, PrivateAttr

from langgraph_reflexion.core.errors import ModelError

Reply = str | AIMessage | Exception
Responder = Callable[[list[BaseMessage]], Reply]


class ScriptedChatModel(BaseChatModel):
    """Replies from a list, in order, or from a function of the prompt.

    An exception in the script is raised, and so is a call after the script's end. `calls` keeps
    every prompt. Usage counts one token a word.

    Example:
        >>> ScriptedChatModel(["Paris"]).invoke("The capital of France?").text
        'Paris'
    """

    script: Any
    calls: list[list[BaseMessage]] = Field(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, script: Sequence[Reply] | Responder, **options: Any) -> None:
        super().__init__(**{"script": [script] if isinstance(script, str) else script, **options})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Self:
        """Accept any tools: the script decides which are called."""
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(
        self, messages: list[BaseMessage], *args: Any, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        reply = self._reply(messages)
        pieces = re.split(r"(?<= )", reply.content) if isinstance(reply.content, str) else []
        for piece in pieces[:-1]:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
        last = AIMessageChunk(
            content=pieces[-1] if pieces else reply.content,
            usage_metadata=reply.usage_metadata,
            response_metadata=reply.response_metadata,
            tool_calls=reply.tool_calls,
        )
        yield ChatGenerationChunk(message=last)

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        with self._lock:
            position = len(self.calls)
            self.calls.append(messages)
        if callable(self.script):
            reply = self.script(messages)
        elif position < len(self.script):
            reply = self.script[position]
        else:
            raise ModelError(
                f"Unexpected call {position + 1} to a script of {len(self.script)} replies: "
                f"{messages[-1].text[:200]!r}"
            )
        if isinstance(reply, Exception):
            raise reply
        message = AIMessage(reply) if isinstance(reply, str) else reply.model_copy()
        read, written = sum(len(m.text.split()) for m in messages), len(message.text.split())
        message.usage_metadata = message.usage_metadata or {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
        }
        return message
