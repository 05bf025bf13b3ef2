"""Give plain feedback the keys that a linter's messages have: one for each fact.

"No such column: surname" and "no such column: price" are two facts, since each fix took its word
away. "No docstring in `add`" and "no docstring in `sub`" are one, since the fixes kept theirs.
"""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from langgraph_reflexion.core.text import one_line
from langgraph_reflexion.core.words import is_identifier, stems, words
from langgraph_reflexion.memory.learning.edits import Change, Edit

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
        subjects = set(filter(is_subject, _names(complaint, task, before)))
        key = _key(complaint, task, before, subjects)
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
    names = list(_names(complaint, task, answer))[:4]
    choices = [set(names), *({name} for name in names), set[str]()]
    return list(dict.fromkeys(_key(complaint, task, answer, kept) for kept in choices))


def _names(complaint: str, task: str, answer: str) -> Iterator[str]:
    """The parts of a complaint that may differ from one occurrence to the next."""
    for found in _NAME.finditer(complaint):
        name = found[0]
        proper = name.istitle() and found.start() > 0 and name in task
        if name[0] in "`\"'" or is_identifier(name) or proper or f" {name}(" in answer:
            yield name


def _key(complaint: str, task: str, answer: str, subjects: set[str]) -> str:
    """The complaint's words, with a blank for each id and each name that is not a subject."""
    kept = {name for name in subjects if not re.search(r"(?<![^\W\d])\d", name)}
    blanks = set(_names(complaint, task, answer)) - kept
    return " ".join(words(_NAME.sub(lambda x: " _ " if x[0] in blanks else x[0], complaint)))
