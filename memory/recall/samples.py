"""What stands for a run's values in a procedure that is shown. No tool must be given one."""

import calendar
import re
from collections.abc import Callable, Iterable
from datetime import date

from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.lesson import DATE, PLACEHOLDER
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
    rf"{PLACEHOLDER.pattern}|{RESULT}|{DATE}"
    rf"|\b(?:{'|'.join(re.escape(x) for kind in _SAMPLES.values() for x in kind)})\b"
)
_MONTHS = list(calendar.month_name)
_DAY = re.compile(rf"\b({'|'.join(_MONTHS[1:])}) <number>")
_ISO_DATE = re.compile(r"\b\d{4}-\d\d-\d\d\b")
_SAMPLE_DAY, _EACH_EXAMPLE = 14, 3


class Samples:
    """Values that look real. None is a name in the request, which would seem already looked up."""

    def __init__(self, request: str, instructions: str) -> None:
        taken = set(words(request))
        names = [name for name in _NAMES if name.lower() not in taken]
        self._values = {**_SAMPLES, "name": names or _NAMES}
        self._today = str(next(iter(_ISO_DATE.findall(instructions)), date.today()))

    def filler(self, task: str, example: int) -> Callable[[str], str]:
        """One placeholder is one value throughout an example, and another in the next.

        A date is the day that the task names, in this year, or else today.
        """
        day = self._today
        if named := _DAY.search(task):
            day = f"{day[:4]}-{_MONTHS.index(named[1]):02}-{_SAMPLE_DAY}"

        def sample(found: re.Match[str]) -> str:
            kind, _, letter = found[0].strip("<>").partition("_")
            place = _EACH_EXAMPLE * example + ord(letter or "a") - ord("a")
            values = self._values.get(kind, [found[0]])
            return values[place % len(values)]

        def filled(text: str) -> str:
            text = _DAY.sub(rf"\1 {_SAMPLE_DAY}", text).replace(DATE, day)
            return PLACEHOLDER.sub(sample, text).replace(RESULT, "OK")

        return filled


def stand_ins(texts: Iterable[str]) -> set[str]:
    """The placeholders and sample values in these."""
    return {found for text in texts for found in _ANY.findall(text)}
