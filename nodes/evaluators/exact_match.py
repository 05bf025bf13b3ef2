"""`ExactMatch`: compare the answer with a reference, without revealing the reference."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import regex

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score
from langgraph_reflexion.nodes.evaluators.wording import (
    final_answer,
    hotpot_words,
    words,
    worked_result,
)

_KEYS = ("answer", "expected")
_CLOSED = (["yes"], ["no"], ["noanswer"])  # these are right or wrong, never partly right
_QUANTITY = regex.compile(r"-?[0-9]{1,99}(?:\.[0-9]{1,99}| / [1-9][0-9]{0,99})?")
# Words after a number that change it or hedge it, and so are not its unit.
_NO_UNIT = regex.compile(
    r"or|and|to|not?|isnt|is|than|more|less|fewer|least|most|plus|minus|negative|maybe|wrong|squared|cubed"
    r"|(?:hundred|thousand|[a-z]+illion|dozen|half|halve|third|quarter|tenth)(?:th)?s?|k|bn|.*[\W\d].*|[十百千万亿或]"
)


class ExactMatch:
    """Passes on a match that ignores case, punctuation and articles. Its value is token F1.

    Numbers compare as numbers. Reasoning may come first if it ends in a marked answer, such as
    "The answer is 18", and the reference may be a worked solution that ends in `#### 18`.

    Args:
        expected: The answer, or several that all count. By default `task_data[key]`.
        key: By default `answer`, or else `expected`.
        hotpot: Whether to compare words as HotpotQA's script does, for figures like its own.

    Example:
        >>> score = ExactMatch("the Eiffel Tower")(Attempt(answer="Eiffel tower."))
        >>> score.passed, score.value
        (True, 1.0)
    """

    def __init__(
        self,
        expected: str | Sequence[str] | None = None,
        *,
        key: str | None = None,
        name: str = "exact_match",
        hotpot: bool = False,
    ) -> None:
        self.expected, self.name, self.hotpot = expected, name, hotpot
        self.keys = (key,) if key else _KEYS

    def has_answer(self, data: Mapping[str, Any]) -> bool:
        return bool(self._expected(data))

    def check_data(self, data: Mapping[str, Any]) -> None:
        if not self.has_answer(data):
            raise InputError(f"ExactMatch needs the right answer in task_data[{self.keys[0]!r}].")

    def __call__(self, attempt: Attempt) -> Score:
        self.check_data(attempt.data)
        f1, exact = 0.0, False
        for reference in self._expected(attempt.data):
            result = (worked_result(reference) or "").strip()
            right = result or reference
            split = hotpot_words if self.hotpot and _suits_hotpot(right) else words
            given, wanted = split(attempt.answer), split(right)
            if split is hotpot_words and not _QUANTITY.fullmatch(" ".join(words(right))):
                exact |= given == wanted
            else:
                readings = (attempt.answer, final_answer(attempt.answer) or "")
                exact |= any(_same(one, right, any_unit=bool(result)) for one in readings)
            exact |= attempt.answer == reference
            f1 = 1.0 if exact else max(f1, _f1(given, wanted))
        feedback = "" if exact else "That is not the expected answer."
        return Score(f1, feedback, passed=exact, details={"exact": exact, "f1": f1})

    def _expected(self, data: Mapping[str, Any]) -> list[str]:
        return list(map(str, _filled(self.expected) or references_in(data, self.keys)))


def references_in(data: Mapping[str, Any], keys: Sequence[str] = _KEYS) -> list[Any]:
    """A task's accepted answers, from the first of `keys` that has any."""
    return next(filter(None, (_filled(data.get(key)) for key in keys)), [])


def _filled(value: Any) -> list[Any]:
    several = value if isinstance(value, list | tuple | set) else [value]
    # A table's empty cell is None, blank or NaN. Only NaN differs from itself.
    return [x for x in several if x is not None and x == x and str(x).strip()]


def _suits_hotpot(reference: str) -> bool:
    """False for a reference that HotpotQA's script mangles: one not in Latin letters, or "A"."""
    has_words = any(map(str.isalnum, "".join(hotpot_words(reference))))
    return has_words and not regex.search(r"[^\P{L}\p{Latin}]", reference)


def _same(answer: str, reference: str, *, any_unit: bool) -> bool:
    """Compare as numbers or as words. With `any_unit`, a unit may follow the number."""
    signs = [set(regex.findall(r"[\p{Sc}%]", text)) for text in (answer, reference)]
    if all(signs) and signs[0].isdisjoint(signs[1]):  # $5 is 5, but it is not €5
        return False
    given, right = words(answer), words(reference)
    if not _QUANTITY.fullmatch(wanted := " ".join(right)):
        return given == right
    if any_unit and len(given) <= 4 and not any(map(_NO_UNIT.fullmatch, given[1:])):
        given = given[:1]
    found = " ".join(given)
    if _QUANTITY.fullmatch(found) and ("/" in found) != ("/" in wanted):
        return Fraction(found.replace(" ", "")) == Fraction(wanted.replace(" ", ""))
    return found == wanted


def _f1(given: list[str], right: list[str]) -> float:
    if given != right and (given in _CLOSED or right in _CLOSED):
        return 0.0
    shared = (Counter(given) & Counter(right)).total()
    return 2 * shared / (len(given) + len(right)) if shared else 0.0
