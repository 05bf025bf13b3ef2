"""Give plain feedback the keys that a linter's messages have: one for each fact.

"No such column: surname" and "no such column: price" are two facts, since each fix took its word
away. "No docstring in `add`" and "no docstring in `sub`" are one, since the fixes kept theirs.
"""

from collections.abc import Iterator
from itertools import groupby
from textwrap import dedent
from typing import NamedTuple

import regex

from langgraph_reflexion.core.text import is_identifier, one_line, words
from langgraph_reflexion.memory.learning.edits import Change, Edit

MOST_COMPLAINTS, MOST_LINES, COMPLAINT_CHARACTERS = 5, 50, 300
_NAME = regex.compile(r"`[^`]+`|\"[^\"]+\"|(?<!\w)'[^']+'(?!\w)|\w+(?:[-./:]\w+)*")


class Fact(NamedTuple):
    """A mistake's key with its complaint, which is empty where the check only said "wrong"."""

    key: str
    complaint: str
    edit: Edit | None = None


def complaints_in(feedback: str, answer: str = "") -> list[str]:
    """The statements in some feedback, by its layout."""
    lines = [x[: 4 * COMPLAINT_CHARACTERS] for x in dedent(feedback).splitlines() if x.strip()]
    found = [one_line(x)[:COMPLAINT_CHARACTERS] for x in _statements(lines[:MOST_LINES])]
    tallies = {
        x for x in found[:1] + found[-1:] if str(len(found) - 1) in words(x)[:2] and ":" not in x
    }
    # A call of the answer's own function is a test, and true of that task alone.
    calls = tuple(
        x.partition("(")[0] + "(" for x in answer.split() if "(" in x[1:] and x[0].islower()
    )
    tests = {x for x in found for word in x.split() if word.startswith(calls) and "()" not in word}
    general = (x for x in dict.fromkeys(found) if x not in tests | tallies)
    return [x for x in general if any(map(str.isalpha, x))][:MOST_COMPLAINTS]


def _statements(lines: list[str]) -> Iterator[str]:
    """Indented lines are statements under a heading, and elsewhere they echo code."""
    starts = [n for n, line in enumerate(lines) if n == 0 or not line[0].isspace()]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        head, below = lines[start].strip(), lines[start + 1 : end]
        levels = [(depth, [x.strip() for x in run]) for depth, run in groupby(below, _depth)]
        listed = [x.lstrip("-* ") for depth, run in levels if depth == levels[0][0] for x in run]
        if head[0] + head[-1] in ("[]", "()") or (listed and not words(listed[0])):
            continue  # an aside, or code with a caret under it
        if listed and " " not in head and not head.endswith(":"):  # a field, or a file
            yield from (f"{head}: " * ("/" not in head) + x.partition(" [")[0] for x in listed)
        elif listed and head.endswith(":"):
            yield from listed if len(levels) == 1 else ()  # a stack trace has several levels
        else:
            yield head


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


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
        edit = next(filter(None, (x.named_in(complaint) for x in made.edits)), None)
        if not edit and made.small and len(complaints) == len(made.edits) == 1:
            edit = made.edits[0] if words(made.edits[0].old + made.edits[0].new) else None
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
    kept = {name for name in subjects if not any(x[0].isdigit() for x in words(name))}
    blanks = set(names) - kept
    return " ".join(words(_NAME.sub(lambda x: " _ " if x[0] in blanks else x[0], complaint)))
