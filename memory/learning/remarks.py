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
from langgraph_reflexion.memory.storage.similarity import Embedder, Vector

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
    """Spacing, a sentence's punctuation and case do not count, except between quotes."""
    first, second = (
        [x if x[0] in "'\"`" else x.casefold() for x in _TOKEN.findall(text)]
        for text in (one, other)
    )
    return first == second and (bool(first) or one == other)


def are_rivals(one: str, other: str) -> bool:
    """Whether they differ in one place, or only in order: as gross and net do, or time and date."""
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


def similarities(embedder: Embedder, texts: Sequence[str]) -> Vector:
    """Of each text to each."""
    vectors = np.array([embedder.embed(text).vector for text in texts])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    found: Vector = vectors @ vectors.T
    return found


def related(
    learning: Learning, text: str, others: Sequence[Lesson]
) -> tuple[Lesson | None, Relation | None]:
    """The nearest of the others, and the model's word on it. The embedded one only guesses."""
    if same := next((x for x in others if equal_words(x.statement, text)), None):
        return same, "repeats"
    if not others or learning.brief:
        return None, None
    alike = similarities(learning.records.embedder, [text, *(x.statement for x in others)])[0, 1:]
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


def crowds(embedder: Embedder, lessons: Sequence[Lesson]) -> list[list[Lesson]]:
    """Large groups that are worded alike."""
    if len(lessons) < CROWD:
        return []
    alike = similarities(embedder, [lesson.statement for lesson in lessons])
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
