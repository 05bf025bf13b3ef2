"""What changed between a text that failed and one that worked. A small model cannot say."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from langgraph_reflexion.core.text import one_line, stems, words

LONGEST_EDIT = 60  # characters on either side
MOST_TOKENS = 1500  # comparing takes quadratic time

_TOKEN = regex.compile(r"(?P<quoted>(?<!\w)'[^'\n]{0,200}'(?!\w))|\w+|\S")
_OPERATORS = ("in", "like", "not", "is")  # SQL's, which stand between a column and its value


class Edit(NamedTuple):
    """One replacement. Its `place` is the token before an addition, or the name before a value."""

    old: str
    new: str
    place: str = ""

    @property
    def case(self) -> str:
        """`lower` or `upper`, if nothing but the case of a quoted value changed."""
        forms = {"lower": self.old.lower(), "upper": self.old.upper()}
        quoted = self.old.startswith("'") and self.place
        return next((name for name, form in forms.items() if quoted and form == self.new), "")

    @property
    def advice(self) -> str:
        if self.case:  # with no sample it can follow the task, where a small model heeds it
            other = "capital" if self.case == "lower" else "small"
            own = f"Write each {self.place} in {self.case} case."
            return f"Never use a {other} letter between the quotes after {self.place}. {own}"
        if not self.old:
            return f"Add `{self.new}`" + (
                f" after `{self.place}`." if self.place else " at the start."
            )
        return f"Write `{self.new}`, not `{self.old}`." if self.new else f"Leave out `{self.old}`."

    def named_in(self, complaint: str) -> "Edit | None":
        """The part of it that the complaint asks for, by quoting what went or what came."""
        if self.removes_from(complaint):
            return self
        came = stems(self.new) - stems(self.old)
        if came and came <= stems(complaint) and words(self.old):
            # What stood at the start may have gone by chance, since nothing names it.
            return self if self.place else self._replace(old="")
        if words(self.old):
            return None
        named = [x for x in self.new.split() if stems(x) and stems(x) <= stems(complaint)]
        is_opening = named and self.new.startswith(" ".join(named))
        return self._replace(old="", new=" ".join(named)) if is_opening else None

    def removes_from(self, complaint: str) -> bool:
        recased = self.old.startswith("'") and self.old.casefold() == self.new.casefold()
        gone = stems(self.old) - (set() if recased else stems(self.new))
        return bool(gone) and 2 * len(gone & stems(complaint)) >= len(gone)


class Change(NamedTuple):
    """The distinct short edits between two texts. It is `small` if little else changed."""

    edits: list[Edit]
    small: bool


def change(before: str, after: str, token: regex.Pattern[str] = _TOKEN) -> Change:
    old, new = (list(token.finditer(text)) for text in (before, after))
    first, second = ([found[0] for found in tokens] for tokens in (old, new))
    if max(len(first), len(second)) > MOST_TOKENS:
        return Change([], small=False)
    matcher, edits = SequenceMatcher(None, first, second, autojunk=False), {}
    for kind, a, b, c, d in matcher.get_opcodes():
        if kind != "equal":
            is_addition = any(map(words, first[:a])) and not words("".join(first[a:b]))
            edit = Edit(
                _span(old[a:b]),
                _span(new[c:d]),
                first[a - 1] if is_addition else _subject(first[:a]),
            )
            edits[edit[:2]] = edit
    short = [x for x in edits.values() if max(len(x.old), len(x.new)) <= LONGEST_EDIT]
    return Change(short, len(short) == len(edits) <= 2 and matcher.ratio() >= 0.5)


def without_quotes(text: str) -> str:
    """The text with each quoted value emptied."""
    return _TOKEN.sub(lambda token: "''" if token["quoted"] else token[0], text)


def _subject(tokens: Sequence[str]) -> str:
    """The name that the next value is compared with or assigned to."""
    names = (x for x in reversed(tokens[-8:]) if x.isidentifier() and x.lower() not in _OPERATORS)
    return next(names, "")


def _span(tokens: Sequence[regex.Match[str]]) -> str:
    return one_line(tokens[0].string[tokens[0].start() : tokens[-1].end()]) if tokens else ""
