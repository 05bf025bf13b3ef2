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
    if len(words) < 2 or not "".join(words).isascii():  # then initials are not what is wanted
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


def _words(text: str) -> list[str]:
    plain = re.sub(r"[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", text))
    return re.findall(r"[^\W_]+", plain.upper())
