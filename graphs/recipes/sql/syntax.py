"""A tokenizer for SQLite queries, and the few facts that grading reads from the tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

Token = re.Match[str]

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) )
    | (?P<quoted> '(?:[^']|'')*+' | "(?:[^"]|"")*+" | `(?:[^`]|``)*+` | \[[^]]*] )
    | [\w$\x80-\U0010ffff]+ | [<>!=]+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = """abort action add after all alter always analyze and as asc attach autoincrement
    before begin between by cascade case cast check collate column commit conflict constraint
    create cross current current_date current_time current_timestamp database default deferrable
    deferred delete desc detach distinct do drop each else end escape except exclude exclusive
    exists explain fail filter first following for foreign from full generated glob group groups
    having if ignore immediate in index indexed initially inner insert instead intersect into is
    isnull join key last left like limit match materialized natural no not nothing notnull null
    nulls of offset on or order others outer over partition plan pragma preceding primary query
    raise range recursive references regexp reindex release rename replace restrict returning
    right rollback row rows savepoint select set table temp temporary then ties to transaction
    trigger unbounded union unique update using vacuum values view virtual when where window with
    without"""
KEYWORDS = frozenset(_KEYWORDS.split())


class Ordering(NamedTuple):
    """A sorted query without its `LIMIT`, and the SQL expression for its offset."""

    unlimited: str
    offset: str


def tokens(query: str) -> list[Token]:
    return [token for token in _TOKEN.finditer(query) if not token["comment"]]


def quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, mark * 2) + mark


def unquoted(token: Token) -> str:
    mark = token[0][-1]
    return token[0][1:-1].replace(mark * 2, mark) if token["quoted"] else token[0]


def as_name(name: str) -> str:
    """Quote a table's or column's name if SQL requires it."""
    return name if name.isidentifier() and name.lower() not in KEYWORDS else quoted(name)


def texts(query: str, mark: str) -> list[str]:
    """Return the distinct strings that the query has in quotes of the kind `mark`."""
    return list(dict.fromkeys(unquoted(x) for x in tokens(query) if _is_in(x, mark)))


def with_backticks(query: str, name: str) -> str:
    """Put a double-quoted name in backticks, where SQLite cannot mistake it for text."""
    old, new = quoted(name), f" {quoted(name, '`')} "
    return _TOKEN.sub(lambda token: new if token[0] == old else token[0], query)


def is_select(query: str) -> bool:
    """True if the query begins like a read. This is no guard: a write can begin with `WITH`."""
    words = (token[0].lower() for token in tokens(query) if token[0] != ";")
    return next(words, "") in ("select", "with", "values")


def compared(query: str) -> list[tuple[str, str]]:
    """Return the (column, text) pairs of `column = 'text'` and `column IN ('text', ...)`."""
    pairs, column, name = [], "", ""
    for token in tokens(query):
        word = token[0].lower()
        if word in ("=", "==", "<>", "!=", "in"):
            column = name
        elif column and _is_in(token, "'\""):
            pairs.append((column, unquoted(token)))
        elif word not in ("(", ",", "not"):
            column, name = "", unquoted(token)
    return list(dict.fromkeys(pairs))


def ordering(query: str) -> Ordering | None:
    """Split a query at its `LIMIT`, or return `None` if it has no outer `ORDER BY`."""
    outer = [token for token in _outermost(query) if token[0] != ";"]
    words = [token[0].lower() for token in outer]
    if "order" not in words:
        return None
    limit = words.index("limit") if "limit" in words else len(words)
    offset = "0"
    if "offset" in words[limit:]:
        offset = query[outer[words.index("offset", limit)].end() : outer[-1].end()]
    elif "," in words[limit:]:
        offset = query[outer[limit].end() : outer[words.index(",", limit)].start()]
    return Ordering(query[: outer[limit - 1].end()], offset)


def _is_in(token: Token, marks: str) -> bool:
    return bool(token["quoted"]) and token[0][0] in marks


def _outermost(query: str) -> Iterator[Token]:
    """Yield the tokens outside parentheses. A closing one stands for what it encloses."""
    depth = 0
    for token in tokens(query):
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth:
            yield token
