"""Compare the answer with a known one, without revealing it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score

# Numbers keep their sign and point, and each Chinese or Japanese character is a word.
_WORD = re.compile(
    r"(?<!\w)-?\d+(?:\.\d+)*(?![^\W\u3040-\u9fff])|[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
)
_IGNORED = re.compile(r"(?<=\d),(?=\d{3})|['’]|(?<=[^\W\d])\.(?=[^\W\d])")
_ARTICLES = {"a", "an", "the"}


class ExactMatch:
    """Passes on a match that ignores case, punctuation and articles. Its value is token F1.

    Args:
        expected: The answer, or several that all count. By default `task_data[key]`.
        key: By default `answer`, or else `expected`.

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
    ) -> None:
        self.expected, self.name = expected, name
        self.keys = [key] if key else ["answer", "expected"]

    def has_answer(self, data: Mapping[str, Any]) -> bool:
        return bool(self._expected(data))

    def check_data(self, data: Mapping[str, Any]) -> None:
        if not self.has_answer(data):
            raise InputError(f"ExactMatch needs the right answer in task_data[{self.keys[0]!r}].")

    def __call__(self, attempt: Attempt) -> Score:
        self.check_data(attempt.data)
        given, accepted = words(attempt.answer), [words(x) for x in self._expected(attempt.data)]
        f1, exact = max(_f1(given, right) for right in accepted), given in accepted
        feedback = "" if exact else "That is not the expected answer."
        return Score(f1, feedback, passed=exact, details={"exact": exact, "f1": f1})

    def _expected(self, data: Mapping[str, Any]) -> list[str]:
        found = (x for x in (self.expected, *map(data.get, self.keys)) if x not in (None, "", []))
        value = next(found, [])
        return [str(one) for one in (value if isinstance(value, list | tuple) else [value])]


def words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold()
    found = _WORD.findall(_IGNORED.sub("", text))
    # An answer such as "A" or "+" must not come out equal to an empty one.
    return [word for word in found if word not in _ARTICLES] or found or text.split()


def _f1(given: list[str], right: list[str]) -> float:
    shared = (Counter(given) & Counter(right)).total()
    return 2 * shared / (len(given) + len(right)) if shared else 0.0
