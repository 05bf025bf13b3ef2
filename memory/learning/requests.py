"""A new request as it would be stored. Its own names would keep it far from a procedure."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle
from string import ascii_lowercase

from langgraph_reflexion.core.words import FILLER, words
from langgraph_reflexion.memory.learning.values import OwnValues

_TOKEN = re.compile(r"<\w+>|\w+|[.!?]")
_EDGE = "."


def without_values(request: str, stored: Sequence[str]) -> str:
    """A word that no `stored` task has is a name too, if it stands where they have names."""
    text = OwnValues([request], [], [], named=True, wary=True).general(request)
    known = FILLER.union(*map(words, stored))
    slots = [x for task in stored for x in _in_context(task) if x[1][0].startswith("<name")]
    befores, afters = ({slot[side] for slot in slots} for side in (0, 2))
    for before, word, after in reversed(list(_in_context(text))):
        is_new = word[0].isalpha() and word[0].casefold() not in known
        if is_new and before in befores and after in afters:
            text = f"{text[: word.start()]}<name>{text[word.end() :]}"
    letters = cycle(ascii_lowercase)
    several = text.count("<name>") > 1
    return re.sub("<name>", lambda _: f"<name_{next(letters)}>", text) if several else text


def _in_context(text: str) -> Iterator[tuple[str, re.Match[str], str]]:
    """Each token between its neighbours."""
    tokens = list(_TOKEN.finditer(text))
    plain = [_EDGE, *(_EDGE if x[0] in "!?" else x[0].casefold() for x in tokens), _EDGE]
    return zip(plain, tokens, plain[2:], strict=False)
