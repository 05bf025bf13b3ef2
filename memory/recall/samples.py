"""What stands for a run's values in a procedure that is shown. No tool must be given one."""

import calendar
import re
from collections.abc import Iterable

from langgraph_reflexion.memory.lesson import PLACEHOLDER
from langgraph_reflexion.memory.recall.procedures import RESULT

_NAMES = [
    "Alice",
    "Bruno",
    "Chiara",
    "Dmitri",
    "Elif",
    "Farid",
    "Greta",
    "Hugo",
    "Ingrid",
    "Jonas",
    "Keiko",
    "Luca",
]
_PLACES = range(len(_NAMES))
_SAMPLES = {
    "name": _NAMES,
    # An address that followed from the name would teach a model to guess addresses.
    "email": [f"u{(41 + 37 * n) % 100}@example.com" for n in _PLACES],
    "number": [str(9000 + (212 + 137 * n) % 1000) for n in _PLACES],
}
_ANY = re.compile(
    rf"{PLACEHOLDER.pattern}|{RESULT}"
    rf"|\b(?:{'|'.join(re.escape(x) for kind in _SAMPLES.values() for x in kind)})\b"
)
_DAY = re.compile(rf"\b({'|'.join(calendar.month_name[1:])}) <number>")
_EACH_EXAMPLE = 3


def with_samples(text: str, example: int) -> str:
    """One placeholder is one value throughout an example, and another in the next."""

    def sample(found: re.Match[str]) -> str:
        kind, _, letter = found[0].strip("<>").partition("_")
        place = _EACH_EXAMPLE * example + ord(letter or "a") - ord("a")
        return _SAMPLES[kind][place % len(_NAMES)] if kind in _SAMPLES else found[0]

    return PLACEHOLDER.sub(sample, _DAY.sub(r"\1 14", text)).replace(RESULT, "OK")


def stand_ins(texts: Iterable[str]) -> set[str]:
    """The placeholders and sample values in these."""
    return {found for text in texts for found in _ANY.findall(text)}
