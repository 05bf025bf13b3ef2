"""How a new lesson stands to the others. Only equal words merge, since opposites embed alike."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.learning.context import Learning, Question
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.conflicts import contradicts
from langgraph_reflexion.memory.storage.similarity import Vector, unit
from langgraph_reflexion.memory.storage.vectors import Vectors

Relation = Literal["repeats", "replaces", "contradicts", "separate"]

NEAR = 0.5  # the similarity from which two texts may be on one point
CROWD = 5  # fewer texts that are alike may well make different points
_TOKEN = re.compile(r"""(?<!\w)'[^']+'|"[^"]+"|`[^`]+`|\d+(?:[.,]\d+)*|\w+|[^\w\s.,;:!?。，！-]""")
_ASKING = """Two notes were written for an assistant.
Older: {}
Newer: {}

Answer with one word.
repeats: they ask for the same thing.
contradicts: nobody could follow both.
replaces: the newer says all that the older does, and more.
separate: they ask for different things, and both can be followed."""


def equal_words(one: str, other: str) -> bool:
    """Whether two texts are the same but for spacing, punctuation and case outside quotes."""
    first, second = (
        [x if x[0] in "'\"`" else x.casefold() for x in _TOKEN.findall(text)]
        for text in (one, other)
    )
    return first == second and (bool(first) or one == other)


def are_rivals(one: str, other: str) -> bool:
    """Whether two texts differ in one place or only in order, as with gross and net."""
    first, second = words(one), words(other)
    changes = [x for x in SequenceMatcher(None, first, second).get_opcodes() if x[0] != "equal"]
    if len(changes) != 1:
        return bool(changes) and sorted(first) == sorted(second)
    kind, start, end, new_start, new_end = changes[0]
    return (
        kind == "replace"
        and max(end - start, new_end - new_start) <= 2
        and len(first) > end - start
    )


def similarities(vectors: Sequence[Vector]) -> Vector:
    """The cosine of each vector with each."""
    units = np.array(list(map(unit, vectors)))
    found: Vector = units @ units.T
    return found


def related(
    learning: Learning, text: str, others: Sequence[Lesson]
) -> tuple[Lesson | None, Relation | None]:
    """The nearest of the others, and how the model says that the text relates to it.

    The embedded model only guesses, so it is not asked.
    """
    if same := next((x for x in others if equal_words(x.statement, text)), None):
        return same, "repeats"
    if not others or learning.brief:
        return None, None
    vectors = learning.records.vectors
    alike = similarities([vectors.of_texts([text])[text], *vectors.of_statements(others)])[0, 1:]
    if alike.max() < NEAR:
        return None, None
    older = others[int(alike.argmax())]
    question = Question((("user", _ASKING.format(older.statement, text)),), optional=True)
    if (reply := learning.ask(question)) is None:
        return older, None
    first = "".join(words(reply)[:1])
    relation: Relation = next((x for x in get_args(Relation) if x[:6] == first[:6]), "separate")
    if relation != "repeats":
        return older, relation
    if contradicts(older.statement, text):  # a model too takes opposites for a repeat
        return older, "contradicts"
    return older, "separate" if are_rivals(older.statement, text) else relation


def crowds(vectors: Vectors, lessons: Sequence[Lesson]) -> list[list[Lesson]]:
    """The large groups of lessons that are worded alike."""
    if len(lessons) < CROWD:
        return []
    alike = similarities(vectors.of_statements(lessons))
    return [[lessons[n] for n in group] for group in clusters(alike, NEAR) if len(group) >= CROWD]


def clusters(alike: NDArray[Any], least: float) -> list[list[int]]:
    """Average linkage: join the two groups that are most alike, while they are `least` alike."""
    alike, groups = alike.astype(float), [[n] for n in range(len(alike))]
    np.fill_diagonal(alike, -np.inf)
    while alike.max() >= least:
        one, other = sorted(divmod(int(alike.argmax()), len(alike)))
        sizes = [len(groups[one]), len(groups[other])]
        alike[one] = alike[:, one] = np.average(alike[[one, other]], axis=0, weights=sizes)
        alike[other] = alike[:, other] = -np.inf
        groups[one], groups[other] = sorted(groups[one] + groups[other]), []
    return [group for group in groups if group]
