"""Plain text: cutting it, comparing its words, and finding the code and JSON that models write."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import regex
from markdown_it import MarkdownIt

_LEADING_THOUGHT = re.compile(r"\A(\s*<think>.*?(</think>\s*|\Z))+", re.DOTALL)
# Matches each closing tag that ends reasoning, and steps over those that an answer only mentions.
_THOUGHT_END = re.compile(
    r"""
      (?:^|(?<=</think>)) [ ]*+ (?P<fence>`{3,}+|~{3,}+) .*+\n    # a block of code
      (?: (?![ ]*+(?P=fence)) .*+\n )*+ [ ]*+ (?P=fence) [ \r]*+$
    | `[^`\n]*+` | (?<!\\)"(?:[^"\\\n]|\\.)*+"                    # code or a string in a line
    | (?<!\w)'[^'\n]*+'(?!\w)
    | <think> (?s:.*?) (?:</think>|\Z)                            # a pair
    | (?<=\w[ ]) </think> (?=[ ][a-z]|[.,;:)])                    # a word of a sentence
    | (?P<end></think>)
    """,
    re.VERBOSE | re.MULTILINE,
)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*+[}\]])', re.DOTALL)
_FALSE_STARTS = 200  # bounds the scan of a reply that is nothing but braces

# Each Chinese or Japanese character is a word.
_WORD = regex.compile(r"[\u3040-\u9fff]|[\w--[\u3040-\u9fff]]+(?:['’]t\b)?", regex.V1)
_ENDING = regex.compile(r"(?<=\p{L}{3})(?:ing|ed|es|e|s)$")
_NUMBER = regex.compile(r"\d+(?:,\d{3})*(?:\.\d\d?(?![.\d]))?")
_IDENTIFIER = regex.compile(r"[_\d]|\p{Ll}\p{Lu}")
_FILLER = """
    a an the this that these those it its i we you your our my their they s is are was were be
    been being am do does did has have had should must can could would will shall need needs to of
    in on at for with by as from and or but so than then there here please always every each all
    any very far just really also again
"""
FILLER = frozenset(_FILLER.split())


def without_thinking(text: str) -> str:
    """What follows a model's reasoning. Some chat templates put the opening tag in the prompt."""
    text = _LEADING_THOUGHT.sub("", text)
    if "</think>" not in text:
        return text
    ends = [found.end() for found in _THOUGHT_END.finditer(text) if found["end"]]
    return text[ends[-1] :].lstrip() if ends else text


def clip(text: str, limit: int) -> str:
    """The text's start and end, saying how much is missing between them."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 3 // 4], text[-(limit // 4) :]
    return f"{head} [{len(text) - len(head) - len(tail)} characters left out] {tail}"


def encodable(text: str) -> str:
    """The text without lone surrogates, as are left when a client cuts an emoji in half."""
    return text.encode(errors="ignore").decode()


def not_blank(text: str) -> str:
    """A pydantic validator. As a schema's pattern, it would be unreadable in an error, and some
    model servers refuse a tool that has it.
    """
    if not encodable(text).strip():
        raise ValueError("Use some text, and not only spaces")
    return text


def one_line(text: str) -> str:
    return " ".join(text.split())


def headline(text: str, limit: int) -> str:
    """The text on one line, cut to `limit` characters."""
    line = one_line(text)
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fenced_blocks(text: str) -> list[tuple[str, str]]:
    """Each code fence's language and content."""
    fences = (token for token in MarkdownIt().parse(text) if token.type == "fence")
    return [("".join(fence.info.lower().split()[:1]), fence.content) for fence in fences]


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in a reply, last first: a model's final word counts."""
    text = without_thinking(text)
    yield from reversed(_objects(text))
    # A stray comma hides an object, or leaves only its inner ones readable.
    if (mended := _TRAILING_COMMA.sub(r"\1", text)) != text:
        yield from reversed(_objects(mended))


def _objects(text: str) -> list[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    found, start, failures = [], text.find("{"), 0
    while start >= 0 and failures < _FALSE_STARTS:
        end = start + 1
        with suppress(ValueError, RecursionError):
            value, end = decoder.raw_decode(text, start)
            found.append(value)
        failures += end == start + 1
        start = text.find("{", end)
    return found


def as_json(value: Any) -> str:
    value = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    return json.dumps(value, ensure_ascii=False, default=lambda x: getattr(x, "__dict__", str(x)))


def plain(value: Mapping[str, Any] | None) -> Any:
    """A copy that is plain JSON, as checkpoints need. NumPy numbers convert; the rest is text."""

    def convert(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    if not value:
        return {}
    return json.loads(json.dumps(dict(value), default=convert), parse_constant=lambda _: None)


def clauses(text: str, ends: str = ".!?,;。！？，；、") -> list[str]:
    """The text in parts. A mark that spaced scripts use ends one only before a space."""
    is_end = (
        x == "\n" or (x in ends and (following == " " or not x.isascii()))
        for x, following in pairwise(f"{text} ")
    )
    places = [0, *(place + 1 for place, ended in enumerate(is_end) if ended), len(text)]
    return [text[start:end] for start, end in pairwise(places) if end > start]


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def stem(word: str) -> str:
    return _ENDING.sub("", word)


def stems(text: str) -> set[str]:
    """The stems of a text's words, without English filler words."""
    return {stem(word) for word in words(text) if word not in FILLER}


def without_numbers(text: str) -> str:
    return _NUMBER.sub("<number>", text)


def is_identifier(word: str) -> bool:
    """Whether a word is written like `nm_last`, `A17` or `userId`."""
    return bool(_IDENTIFIER.search(word))
