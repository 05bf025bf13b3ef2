"""Whether an acronym's letters come from its title, which a model cannot be trusted to judge."""

import re
import unicodedata

from langgraph_reflexion.core.text import clip

_LONGEST = 40  # letters, far beyond any acronym


def misfit(acronym: str, title: str) -> str:
    """Why the acronym is not made of the beginnings of the title's words, in order. Empty if it is.

    Example:
        >>> misfit("RADAR", "Radio Detection and Ranging")
        ''
    """
    words, letters = _words(title), "".join(_words(acronym))
    if not _has_initials(words):
        return ""
    spelled = {0}
    for word in words:
        spelled |= {
            end
            for start in spelled
            for end in range(start, min(len(letters), _LONGEST) + 1)
            if word.startswith(letters[start:end])
        }
    if len(letters) > 1 and len(letters) in spelled and letters not in words:
        return "" if letters != "".join(words) else "That is the whole title. Shorten it."
    initials = ", ".join(f"{word[0]} ({word.title()})" for word in words[:_LONGEST])
    return (
        f"{clip(acronym, _LONGEST)} does not spell out the title. Take the first letters of "
        f"several words, in this order, and add none: {initials}."
    )


def grammar(title: str) -> str:
    """In GBNF, the beginnings of two or more of the title's words, in order. Empty for no limit."""
    words = _words(title)[:_LONGEST]
    if not _has_initials(words):
        return ""
    starts = [" | ".join(f'"{word[:end]}"' for end in (1, 2, 3)) for word in words]
    # fromN is the beginning of word N or of a later one, and then perhaps of more.
    rules = [f"from{n} ::= ({x}) from{n + 1}? | from{n + 1}" for n, x in enumerate(starts[:-1])]
    root = " | ".join(f"({x}) from{n + 1}" for n, x in enumerate(starts[:-1]))
    return "\n".join([f"root ::= {root}", *rules, f"from{len(rules)} ::= {starts[-1]}"])


def _has_initials(words: list[str]) -> bool:
    return len(words) > 1 and "".join(words).isascii()


def _words(text: str) -> list[str]:
    plain = re.sub(r"[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", text))
    return re.findall(r"[^\W_]+", plain.upper())
