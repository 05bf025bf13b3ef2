"""Ordinary words that a translation has left in the source's language."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import regex

from langgraph_reflexion.graphs.recipes.translation.markdown import Outline

# Not part of a path, a flag, an address or an identifier.
_ENGLISH = regex.compile(
    r"(?<![A-Za-z\d_./@#$-])[A-Za-z]{3,}(?:-[a-z]+)*(?![A-Za-z\d_@(/=-]|\.[a-z])"
)
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]{2,}", regex.V1)
_TITLE = regex.compile(r"[A-Z]\w*(?:(?: [a-z]+){1,2} [A-Z]\w*)+", regex.A)  # Bank of Japan
_QUOTED = regex.compile(r'"[^"\n]*"|“[^”\n]*”|「[^」\n]*」')
_BRACKETED = regex.compile(r"[(（][^()（）\n]*[)）]")
# The dictionary has these, but technical writing keeps them, as names or as loans.
_KEPT = """
    bash bug cargo curl docker email false git lambda make null ping pip python shell token true vim
    yarn
"""


def leftovers(
    before: Outline, after: Outline, script: str, glossary: Mapping[str, str]
) -> list[str]:
    """Names, code, glossary terms, quotations and a term's original in brackets may all stay.

    Args:
        script: A pattern for the target language's letters.
    """
    free = _TITLE.sub(" ", _QUOTED.sub(" ", before.prose))
    asides = {x[1:-1] for x in _BRACKETED.findall(before.prose)}
    text = _BRACKETED.sub(lambda x: x[0] if x[0][1:-1] in asides else " ", after.prose)
    settled = " ".join([*before.code, *glossary, *glossary.values()]).casefold()
    if regex.match(script, "a"):
        found = [x for x in _NOT_LATIN.findall(text) if x in free and x.casefold() not in settled]
    else:
        ordinary = {word for word in _ENGLISH.findall(free) if word.islower()}
        ordinary -= {*_KEPT.split(), *regex.findall(r"[a-z]+", settled)}
        left = (
            word.lower() for word in _ENGLISH.findall(_TITLE.sub(" ", text)) if word[1:].islower()
        )
        found = [x for x in left if x in ordinary and not _dictionary().unknown(x.split("-"))]
    return list(dict.fromkeys(found))


@cache
def _dictionary() -> Any:
    from spellchecker import SpellChecker

    return SpellChecker()
