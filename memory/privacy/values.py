"""Which values of a run are private. Where a value stood decides that, and no list of words.

Text is compared in pieces: a date, a number, a word, or a stretch of a script without spaces.
"""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from string import digits
from typing import Any, NamedTuple

import regex

from langgraph_reflexion.core.conversation import ToolCall, leaves
from langgraph_reflexion.core.documents import bounded

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
PIECE = regex.compile(
    rf"(?P<date>[0-9]{{4}}-[01][0-9]-[0-3][0-9])|\d{{1,3}}(?:,\d{{3}})+(?!\d)"
    rf"|(?P<unspaced>[{_UNSPACED}]+)|[[\p{{L}}\p{{M}}\d]--[{_UNSPACED}]]+",
    regex.V1,
)
# A path, a file's name, a version or a hash.
TECHNICAL = regex.compile(
    r"[^@]*?(?:\w?[/\\]\w|\p{L}\.\p{L}|\d\.\d+\.\d)[^@]*|(?=\d*[a-f])[\da-f]{7,64}"
)

SHORTEST_NUMBER = 3  # digits. A shorter one is a count, unless it is part of an id
DEEPEST = 50  # levels of JSON. A deeper result is read as text
LABEL_WORDS = 3  # a longer value is prose


class Field(NamedTuple):
    """A value in a tool's arguments or result. A key, or a line of plain text, has no `name`."""

    tool: str
    name: str
    text: str
    part: str  # "argument", "key", "row" or "line"


def key_of(piece: str) -> str:
    """A piece in a form to compare, so that `1,250` matches `1250` and full-width digits too."""
    return unicodedata.normalize("NFKC", piece).casefold().replace(",", "")


def pieces(text: str) -> set[str]:
    return {key_of(found[0]) for found in PIECE.finditer(text)}


def terms(text: str) -> set[str]:
    """The pieces, with each stretch that has no spaces cut into its pairs of characters."""
    found = set[str]()
    for piece in PIECE.finditer(text):
        found.update(pairs(piece[0]) if piece["unspaced"] else [key_of(piece[0])])
    return found


def terms_in(data: Any) -> set[str]:
    """The terms of all keys and values in some JSON, and in any JSON that its texts hold."""
    found = set[str]()
    for text in {str(x) for path, value in leaves(data) for x in (*path[-1:], value)}:
        inner = [row for row in rows_of(text) if not isinstance(row, str)] if '"' in text else []
        found |= terms(text) | (terms_in(inner) if inner else set())
    return found


def pairs(stretch: str) -> list[str]:
    return [key_of(stretch[at : at + 2]) for at in range(max(1, len(stretch) - 1))]


def rows_of(result: str) -> list[Any]:
    """A result as one JSON value, or else as its lines, each of which may be JSON."""
    if not isinstance(whole := _parsed(result), str):
        return [whole]
    return [_parsed(line) for line in result.splitlines() if line.strip()]


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict | list):
            return bounded(value, "a result", DEEPEST)
    return text


def fields_of(calls: Iterable[ToolCall]) -> Iterator[Field]:
    """The calls' data. An error is the tool's own text, and no data."""
    for call in calls:
        rows = [] if call.failed else rows_of(call.result)
        for part, data in (("argument", call.arguments), *(("row", row) for row in rows)):
            if isinstance(data, str):
                yield Field(call.tool, "", data, "line")
                continue
            keys = set[str]()
            for path, value in leaves(data):
                keys.update(path)
                if type(value) in (str, int, float):
                    yield Field(call.tool, "".join(path[-1:]), str(value), part)
            yield from (Field(call.tool, "", key, "key") for key in keys)


def private_values(
    calls: Sequence[ToolCall], said: str, instructions: str, *, of_customer: bool, in_prose: bool
) -> set[str]:
    """The names, ids, amounts and dates in a run's tool data, as far as that one run shows.

    A word of the instructions or of a schema stays. In the owner's run, so does a choice: a word
    that the request has in lower case, or that several rows share. So do paths, versions, hashes,
    and the dates that a call was given, since "tomorrow" depends on them.

    Args:
        in_prose: Whether to look inside sentences, commands and results that are plain text.
    """
    fields, asked = Counter(fields_of(calls)), pieces(said)
    keys = [x.text for x in fields if x.part == "key" and not _is_id(x.text)]
    fixed = {x for x in pieces(" ".join([instructions, *keys])) if x.isalpha() or not of_customer}
    choices = set[str]()
    if not of_customer:
        choices = {key_of(x[0]) for x in PIECE.finditer(said) if x[0].isalpha() and x[0].islower()}
        choices |= {word[:-1] for word in choices}  # "leads" names the choice "Lead"
        shared = (x.text for x, count in fields.items() if count > 1 and x.part == "row")
        choices |= {key_of(x) for x in shared if x.isalpha()} - asked
        given = " ".join(x.text for x in fields if x.part == "argument")
        choices |= {x[0] for x in PIECE.finditer(given) if x["date"]}
    private = set[str]()
    for field in (x for x in fields if x.part != "key" or _is_id(x.text)):
        tokens = field.text.split()
        is_prose = field.part == "line" or len(tokens) > LABEL_WORDS
        in_any_case = of_customer and not is_prose and (in_prose or len(tokens) > 1)
        for before, token in pairwise([".", *tokens]) if in_prose or not is_prose else ():
            if "@" in token:
                private |= pieces(token.partition("@")[0] or token)
            elif of_customer or not TECHNICAL.fullmatch(token[:200]):
                may_be_name = not is_prose or (token.istitle() and not before.endswith("."))
                own = _private_pieces(token, may_be_name, in_any_case) - choices
                private |= {
                    x
                    for x in own
                    if field.part == "argument" or len(x.encode()) > 2 or (x[1:] and x.isalpha())
                }
    return private - fixed


def _private_pieces(token: str, may_be_name: bool, in_any_case: bool) -> set[str]:
    own = [x[0] for x in PIECE.finditer(token)]
    words = [x for x in own if not any(map(str.isdigit, x))]
    private = [x for x in own if x not in words and (len(x) >= SHORTEST_NUMBER or _is_id(token))]
    if _is_id(token):  # a lone word, as in `ORD-7`, names the kind of id
        private += words if len(words) > 1 else []
    elif may_be_name:  # a short word in capitals is a code, such as a currency's
        private += [
            x for x in words if (len(x) > 4 if x.isupper() else in_any_case or not x.islower())
        ]
    return set(map(key_of, private))


def names_in(prose: str, shortest: int = 2) -> list[set[str]]:
    """The pieces of each long number, and of each name of at least this many words.

    One capital shows little, since some languages give one to each noun.
    """
    found = [x for x in PIECE.finditer(prose) if not x["date"]]
    names = [[x[0]] for x in found if sum(map(str.isdigit, x[0])) >= SHORTEST_NUMBER]
    for is_name, run in groupby(found, _is_capitalised):
        if is_name and len(name := [x[0] for x in run]) >= shortest:
            names.append(name)
    return [set(map(key_of, name)) for name in names]


def _is_capitalised(piece: regex.Match[str]) -> bool:
    return piece[0][0].isupper() and len(piece[0]) > 1 and not opens_a_sentence(piece)


def opens_a_sentence(piece: regex.Match[str]) -> bool:
    before = piece.string[max(0, piece.start() - 3) : piece.start()].rstrip(" ")
    return before[-1:] in ".!?\n"


def unshared_values(calls: Sequence[ToolCall], others: Iterable[Sequence[ToolCall]]) -> set[str]:
    """The words in a customer's tool data that are theirs, given the calls of other customers.

    A word is a choice if most of those who have its field have it there too. So is the kind of an
    id, such as `gift_card`, that two of them have.
    """
    having, sharing = Counter[tuple[str, str]](), Counter[tuple[tuple[str, str], str]]()
    kinds = Counter[str]()
    for theirs in others:
        having.update((labels := _labels(theirs)).keys())
        sharing.update((field, piece) for field, found in labels.items() for piece in found)
        kinds.update(_kinds(theirs))
    own = {(field, piece) for field, found in _labels(calls).items() for piece in found}
    choices = {piece for field, piece in own if 2 * sharing[field, piece] > having[field]}
    choices |= {piece for kind in _kinds(calls) if kinds[kind] > 1 for piece in pieces(kind)}
    return {piece for _, piece in own if piece.isalpha() and len(piece.encode()) > 1} - choices


def identifying_values(calls: Sequence[ToolCall]) -> set[str]:
    """The numbers, dates and mailboxes in tool data. They are private however many share them."""
    private = set[str]()
    for field in fields_of(calls):
        for token in field.text.split():
            shortest = 1 if field.part == "argument" and _is_id(token) else SHORTEST_NUMBER
            private |= {x for x in pieces(token) if len(x) >= shortest and any(map(str.isdigit, x))}
            if "@" in token:
                private |= pieces(
                    "".join(x if x.isalpha() else " " for x in token.partition("@")[0])
                )
    return private


def ids_in(calls: Sequence[ToolCall]) -> set[str]:
    return {x.text for x in fields_of(calls) if x.name and " " not in x.text and _is_id(x.text)}


def _kinds(calls: Sequence[ToolCall]) -> set[str]:
    return {id.rstrip(digits) for id in ids_in(calls)}


def choices_in(calls: Sequence[ToolCall], shared: Iterable[ToolCall]) -> set[str]:
    """The words in a run's tool data that a shared procedure shows in a field of the same name."""
    own, shown = (
        {(name, x) for (_, name), found in _labels(y).items() for x in found}
        for y in (calls, shared)
    )
    return {piece for _, piece in own & shown if piece.isalpha()}


def _labels(calls: Iterable[ToolCall]) -> dict[tuple[str, str], set[str]]:
    """By tool and field, the pieces of its short values."""
    found = defaultdict[tuple[str, str], set[str]](set)
    for field in fields_of(calls):
        if field.name and len(field.text.split()) <= LABEL_WORDS:
            found[field.tool, field.name] |= pieces(field.text)
    return found


def _is_id(token: str) -> bool:
    """Whether it joins letters to digits, as `ORD-7` and `ann_lee_4397` do, or is an address."""
    return "@" in token or (any(map(str.isdigit, token)) and any(map(str.isalpha, token)))
