"""Make JSON with half an emoji readable to the MCP SDK, whose parser refuses the whole message."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from langgraph_reflexion.core.text import encodable


def readable(message: bytes) -> bytes:
    """The message without lone surrogates. What is no JSON stays, for the SDK to refuse."""
    if b"\\ud" in message.lower():
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(message), ensure_ascii=False)
            return encodable(text).encode() + b"\n"
    return message


@contextmanager
def readable_stdin() -> Iterator[None]:
    """The SDK's server takes no stream as an argument, and reads `sys.stdin`."""
    before = sys.stdin
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_Lines(before.buffer)))
    try:
        yield
    finally:
        sys.stdin = before


class _Lines(io.RawIOBase):
    def __init__(self, source: BinaryIO) -> None:
        self._source, self._line = source, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._line.readinto(buffer):
            return count
        self._line = io.BytesIO(readable(self._source.readline()))
        return self._line.readinto(buffer)
