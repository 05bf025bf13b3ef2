"""What changed between a failed answer and the next. A small model cannot be trusted to say."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from langgraph_reflexion.core.text import one_line
from langgraph_reflexion.core.words import stems

LONGEST_EDIT = 60  # characters on either side
MOST_TOKENS = 1500  # comparing takes quadratic time
_OPERATORS = ("in", "like", "not", "is")
_TOKEN = re.compile(r"(?<!\w)'[^'\n]{0,40}'(?!\w)|\w+|\S")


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
            return f"Add `{self.new}`" + (f" after `{self.place}`." if self.place else ".")
        return f"Write `{self.new}`, not `{self.old}`." if self.new else f"Leave out `{self.old}`."

    def is_named_in(self, complaint: str) -> bool:
        """Whether the complaint quotes what went, or what came."""
        came = stems(self.new) - stems(self.old)
        return self.removes_from(complaint) or (bool(came) and came <= stems(complaint))

    def removes_from(self, complaint: str) -> bool:
        recased = self.old.startswith("'") and self.old.casefold() == self.new.casefold()
        gone = stems(self.old) - (set() if recased else stems(self.new))
        return bool(gone) and 2 * len(gone & stems(complaint)) >= len(gone)


class Change(NamedTuple):
    """The distinct short edits between two texts. It is `small` if little else changed."""

    edits: list[Edit]
    small: bool


def change(before: str, after: str) -> Change:
    """What changed between a failed answer and the next. A small model cannot be trusted to say."""
    old, new = (list(_TOKEN.finditer(text)) for text in (before, after))
    first, second = ([token[0] for token in tokens] for tokens in (old, new))
    if max(len(first), len(second)) > MOST_TOKENS:
        return Change([], small=False)
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    found = {}
    for kind, a, b, c, d in matcher.get_opcodes():
        if kind != "equal":
            place = first[a - 1] if a == b > 0 else _subject(first[:a])
            edit = Edit(_span(old[a:b]), _span(new[c:d]), place)
            found[edit[:2]] = edit
    short = [x for x in found.values() if max(len(x.old), len(x.new)) <= LONGEST_EDIT]
    return Change(short, len(short) == len(found) <= 2 and matcher.ratio() >= 0.5)


def _subject(tokens: Sequence[str]) -> str:
    """The name that the next value is compared with or assigned to."""
    names = (x for x in reversed(tokens[-8:]) if x.isidentifier() and x.lower() not in _OPERATORS)
    return next(names, "")


def _span(tokens: Sequence[re.Match[str]]) -> str:
    return one_line(tokens[0].string[tokens[0].start() : tokens[-1].end()]) if tokens else ""
