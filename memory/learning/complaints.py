"""Give plain feedback the keys that a linter's messages have: one for each fact.

"No such column: surname" and "no such column: price" are two facts, since each fix took its word
away. "No docstring in `add`" and "no docstring in `sub`" are one, since the fixes kept theirs.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from textwrap import dedent
from typing import NamedTuple

from langgraph_reflexion.core.text import is_identifier, one_line, stems, words

LONGEST_EDIT = 60  # characters on either side
MOST_TOKENS = 1500  # comparing takes quadratic time
_OPERATORS = ("in", "like", "not", "is")
_PIECE = re.compile(r"(?<!\w)'[^'\n]{0,40}'(?!\w)|\w+|\S")

MOST_COMPLAINTS = 5
COMPLAINT_CHARACTERS = 300
_NAME = re.compile(r"`[^`]+`|\"[^\"]+\"|(?<!\w)'[^']+'(?!\w)|\w+(?:[-./:]\w+)*")
_ECHO = re.compile(r"Traceback \(|LINE \d+:|\[SQL:|\(Background on")  # parts of a stack trace
_COUNT = re.compile(r"\W*(?:found )?\d+ (?:\w+ )?(?:error|problem|warning|issue)s?\b", re.I)
_ASIDE = re.compile(r"\[type=.*|^\s*\d+:\d+\s+(?:error|warning)|^\s*[-*] |.*https?://.*")
_TEST = re.compile(r"\b(assert|test_\w+)\b")
_VERDICTS = stems(
    """wrong incorrect right correct expected unexpected bad good fail failed failure not no nope
    answer reply result output rows query ran returned got match differ different accepted task
    completed try error check tests more doesn't didn't isn't"""
)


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
    old, new = (list(_PIECE.finditer(text)) for text in (before, after))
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


class Fact(NamedTuple):
    """A mistake's key with its complaint, which is empty where the check only said "wrong"."""

    key: str
    complaint: str
    edit: Edit | None = None


def complaints_in(feedback: str) -> list[str]:
    """The lines that say something, beyond a verdict or a test of this one task."""
    found = dict.fromkeys(one_line(line)[:COMPLAINT_CHARACTERS] for line in _statements(feedback))
    telling = (
        line
        for line in found
        if not _TEST.search(line) and any(map(str.isalpha, "".join(stems(line) - _VERDICTS)))
    )
    return list(telling)[:MOST_COMPLAINTS]


def _statements(feedback: str) -> Iterator[str]:
    """The feedback's statements. Indented lines count under a heading, and elsewhere echo code."""
    for block in re.split(r"\n(?=\S)", "\n".join(dedent(feedback).strip().splitlines()[:50])):
        head, *indented = block.splitlines() or [""]
        is_field = bool(re.fullmatch(r"[\w.\[\]-]+", head.strip()))
        is_heading = " " not in head.strip() or head.rstrip().endswith(":") or _COUNT.match(head)
        lines = [said for line in indented if (said := _ASIDE.sub("", line).strip())]
        if _ECHO.match(head):
            continue
        if is_heading and lines:
            yield from (f"{head}: {line}" if is_field else line for line in lines)
        elif not _COUNT.match(head) or (":" in head.rstrip(": ") and not lines):
            yield head


def facts_of_fix(
    complaints: list[str], task: str, before: str, after: str, made: Change
) -> list[Fact]:
    """A fact for each complaint that was gone after the change."""
    asked, used = set(words(task)), set(words(before))
    removed = used - set(words(after))

    def is_subject(name: str) -> bool:
        own = set(words(name))
        return bool(own & removed) if own <= asked | used else True

    facts: dict[object, Fact] = {}
    for complaint in complaints:
        edit = next((x for x in made.edits if x.is_named_in(complaint)), None)
        if not edit and made.small and len(complaints) == len(made.edits) == 1:
            edit = made.edits[0]
        names = list(_names(complaint, task, before))
        key = _key(complaint, names, set(filter(is_subject, names)))
        facts.setdefault(edit or key, Fact(key, complaint, edit))  # an error and its hint are one
    return list(facts.values())


def facts_of_edits(made: Change) -> list[Fact]:
    """The facts where the feedback says nothing, and only the fix shows what was wrong."""
    telling = (x for x in made.edits if x.case or (made.small and words(x.old + x.new)))
    keyed = {
        f"{x.case} case of {x.place}" if x.case else f"{x.old} -> {x.new}".casefold(): x
        for x in telling
    }
    return [Fact(key, "", edit) for key, edit in keyed.items()]


def possible_keys(complaint: str, task: str, answer: str) -> list[str]:
    """The keys that a complaint with no known fix may have, the most specific first."""
    names = list(_names(complaint, task, answer))
    choices = [set(names[:4]), *({name} for name in names[:4]), set[str]()]
    return list(dict.fromkeys(_key(complaint, names, kept) for kept in choices))


def _names(complaint: str, task: str, answer: str) -> Iterator[str]:
    """The parts of a complaint that may differ from one occurrence to the next."""
    for found in _NAME.finditer(complaint):
        name = found[0]
        proper = name.istitle() and found.start() > 0 and name in task
        if name[0] in "`\"'" or is_identifier(name) or proper or f" {name}(" in answer:
            yield name


def _key(complaint: str, names: list[str], subjects: set[str]) -> str:
    """The complaint's words, with a blank for each id and each name that is not a subject."""
    kept = {name for name in subjects if not re.search(r"(?<![^\W\d])\d", name)}
    blanks = set(names) - kept
    return " ".join(words(_NAME.sub(lambda x: " _ " if x[0] in blanks else x[0], complaint)))
