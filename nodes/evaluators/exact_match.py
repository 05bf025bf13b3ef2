"""`ExactMatch`: compare the answer with a reference, without revealing the reference."""

import string
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from typing import Any
from unicodedata import normalize

import regex

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score

_KEYS = ("answer", "expected")
_CLOSED = (["yes"], ["no"], ["noanswer"])  # these are right or wrong, never partly right
_QUANTITY = regex.compile(r"-?[0-9]{1,99}(?:\.[0-9]{1,99}| / [1-9][0-9]{0,99})?")
# Words after a number that change it or hedge it, and so are not its unit.
_NO_UNIT = regex.compile(
    r"or|and|to|not?|isnt|is|than|more|less|fewer|least|most|plus|minus|negative|maybe|wrong|squared|cubed"
    r"|(?:hundred|thousand|[a-z]+illion|dozen|half|halve|third|quarter|tenth)(?:th)?s?|k|bn|.*[\W\d].*|[十百千万亿或]"
)

# Applied in this order, after case and width are gone.
_TIDYING = [
    (r"[\p{Cf}\p{Variation_Selector}'’]|(?<=\p{L})\.(?=\p{L})", ""),
    (r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", ""),
    (r"\p{Dash}", "-"),
    ("⁄", "/"),
    ("!=", "≠"),
    (r"-(\p{Sc})", r"\1-"),
]
_UNSPACED = r"[\u3040-\u9fff]"  # each Chinese or Japanese character is a word
_LETTER = rf"[\w--{_UNSPACED}]"
_NUMBER = r"(?:\d++(?:\.\d++)?|(?<!\.)\.\d++)(?:e[+-]?\d{1,3})?"
_WORD = regex.compile(
    rf"""
      (?<!{_LETTER}) (?P<number>-?{_NUMBER}) (?!{_LETTER}|\.\d)
    | (?<!{_LETTER}) -?\d*+ (?:(?<!\.)\.\d++)++ {_LETTER}*     # a version, or 1.5km
    | (?<!\w) [a-z] (?:\#|-(?![\w-]))                          # C#, or the grade A-
    | (?:(?<!\w) - (?=\d|[a-z]\b))? {_LETTER}+ | {_UNSPACED}
    | [+<>≤≥≠±√×÷^\p{{Emoji_Presentation}}]                    # signs that carry meaning
    | (?<=(?:\d|\b[a-z])[ ]?) [/*] (?=[ ]?(?:\d|[a-z]\b))
    """,
    regex.VERBOSE | regex.V1,
)
# In "A, C" and in "plan A" it is no article.
_ARTICLE = regex.compile(r"(?<![\w-])(?:the|an|a(?!\s+\p{L}\b))\s+(?=\W*\w)")
_PUNCTUATION = regex.compile(
    rf"((?<!\S)-(?=\$?\.?\d)|(?<![^\s\d$-])\.(?=\d))|[{regex.escape(string.punctuation)}]"
)
_HEADING = regex.compile(r"(?:^|\s)####[ \t]*+(\S.*)\Z")
_BOX = regex.compile(r"\\boxed(\{((?:[^{}]++|(?1))*+)\})")
_LABEL = regex.compile(
    r"""
    (?: ^ | [.,;!:] | \b(?:so|thus|hence|therefore) ) [ *_#]*+
    (?:(?:the|my|our)[ ])? (?:(?:final|correct)[ ])? answer [*_]*+ (?:[ ]is\b:?|:) [\s*_]*+
    | <answer>\s*+ | 答案(?:是[:：]?|[:：])
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.MULTILINE,
)
_ENDING = 2000  # characters in which a final answer is looked for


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


def words(written: str) -> list[str]:
    """Split a text into words, without case, punctuation or articles, and normalize numbers."""
    text = regex.sub(r"(?<=\d)(?=\p{Dt=Super})", "^", written)  # or 2² would become 22
    text = normalize("NFKC", regex.sub(r"(?=\p{Dt=Fraction})", " ", text)).casefold()
    for pattern, replacement in _TIDYING:
        text = regex.sub(pattern, replacement, text)
    if not regex.search(r"\w", text):  # in an answer such as "> )", punctuation is all there is
        return regex.findall(r"\S", text) or written.split()
    found = _WORD.finditer(_ARTICLE.sub("", text))
    return [_number(x[0]) if x["number"] else x[0] for x in found] or written.split()


def hotpot_words(text: str) -> list[str]:
    """Split a text as HotpotQA's script does, except that a number keeps its sign and point."""
    text = _PUNCTUATION.sub(r"\1", regex.sub(r"(?<!\S)\p{Dash}(?=\d)", "-", text.lower()))
    return regex.sub(r"\b(?:a|an|the)\b", " ", text).split()


def worked_result(text: str) -> str | None:
    """The result that ends a worked solution: GSM8K's `#### 18`, or MATH's `\\boxed{18}`."""
    ending = regex.sub(r"(?r)(?:\s|\$|\\\])+\Z", "", text[-_ENDING:]).rpartition("\n")[2]
    boxes = list(_BOX.finditer(ending))
    if not boxes:
        return heading[1] if (heading := _HEADING.search(ending)) else None
    before, after = ending[: boxes[0].start()], ending[boxes[-1].end() :]
    hedged = regex.search(r"\b(?:or|not)\W*$", before) or regex.search(r"\d|\b(?:or|not)\b", after)
    if hedged or len({box[2] for box in boxes}) > 1:
        return None
    return regex.sub(r"\\text\b|\\(?=[$%])|\\[,!]", "", boxes[0][2])


def final_answer(text: str) -> str | None:
    """The marked answer that ends a reply, as in "The answer is 18", or `None`."""
    ending = (worked_result(text) or text[-_ENDING:]).strip().removesuffix("</answer>").rstrip()
    rests = (ending[label.end() :] for label in _LABEL.finditer(ending))
    # From the last line's first label, so that "Answer: 1. Answer: 2" is not taken for 2.
    rest = next((rest for rest in rests if "\n" not in rest), None)
    if rest is None:
        return worked_result(text)
    return rest[again.end() :] if (again := _LABEL.match(rest)) else rest


def _number(text: str) -> str:
    if regex.match(r"0\d", text):  # a code, such as 007
        return text
    return f"{Decimal(text).normalize(Context(MAX_PREC)):f}" if Decimal(text) else "0"
