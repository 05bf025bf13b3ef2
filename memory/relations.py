"""How lessons relate: repeats, rivals and conflicts. Opposites embed alike, so words decide.

Of two that cannot both be followed, a prompt gets the newer, and both stay in the store.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import clauses, stems, words
from langgraph_reflexion.memory.lesson import REPORT, Lesson
from langgraph_reflexion.memory.storage.records import Filter, Records
from langgraph_reflexion.memory.storage.similarity import Vector, unit
from langgraph_reflexion.memory.storage.vectors import Vectors

LINES_PER_POINT = 2
# An order is denied only by its opening. Later in a clause, "no" or "skip" may be part of a name.
_CLAUSE = re.compile(
    r"""\W*(?:please\ |请)?(?:always\ )?(?P<negated>(?:do\ not|don['’]t|never|not|no)\ |不要|别|勿)?
    (?:(?P<omitted>avoid|omit|skip|exclude)\ |(?:use|include)\ )?
    (?P<rest>(?:[^,;:!?.，。；！]|\.\d)*)""",
    re.IGNORECASE | re.VERBOSE,
)

NEAR = 0.5  # the similarity from which two texts may be on one point
CROWD = 5  # fewer texts that are alike may well make different points
_TOKEN = re.compile(r"""(?<!\w)'[^']+'|"[^"]+"|`[^`]+`|\d+(?:[.,]\d+)*|\w+|[^\w\s.,;:!?。，！-]""")

REMARKS_COMPARED = 1000


def contradicts(one: str, other: str) -> bool:
    """Whether the same words are denied in one text and not in the other."""
    first, second = _gist(one), _gist(other)
    return first != second and dict(first).keys() == dict(second).keys()


def overrides(newer: Lesson, older: Lesson) -> bool:
    """Whether the newer lesson displaces the older.

    A learned one never displaces an added one, nor a user's own one that everyone hears.
    """
    if (older.audience, newer.audience) == ("everyone", "its user"):
        return False
    if _are_both_right(newer, older):
        return False
    conflict = newer.overrides == older.id or older.overrides == newer.id
    conflict = conflict or contradicts(older.statement, newer.statement)
    return conflict and not (older.run_id is None and newer.run_id is not None)


def _are_both_right(one: Lesson, other: Lesson) -> bool:
    """Whether a reviewer has said so of these words."""
    pairs = ((one, other), (other, one))
    return all(x.compatible and digest(y.statement) in x.compatible for x, y in pairs)


def current(lessons: Iterable[Lesson]) -> set[str]:
    """The ids that a prompt may get: the newer of a conflict, and two wordings of a point."""
    by_age, wordings = sorted(lessons, key=lambda x: x.said_at), dict[str, list[str]]()
    subjects = defaultdict[frozenset[str], list[Lesson]](list)
    for lesson in by_age:
        subjects[subject(lesson.statement)].append(lesson)
    linked = {id for x in by_age if x.overrides for id in (x.id, x.overrides)}
    groups = [*subjects.values(), [x for x in by_age if x.id in linked]]
    pairs = (pair for group in groups for pair in combinations(group, 2))
    displaced = {older.id for older, newer in pairs if overrides(newer, older)}
    for lesson in (x for x in by_age if x.id not in displaced):
        wordings.setdefault(lesson.point or lesson.id, []).append(lesson.id)
    return {id for ids in wordings.values() for id in ids[-LINES_PER_POINT:]}


def subject(text: str) -> frozenset[str]:
    """A key that is the same for any two texts that contradict each other."""
    return frozenset(dict(_gist(text)))


@lru_cache(4096)
def _gist(text: str) -> frozenset[tuple[str, bool]]:
    """A text's telling words, each with whether its clause is denied."""
    clauses = (
        (x["rest"], bool(x["negated"]) != bool(x["omitted"])) for x in _CLAUSE.finditer(text)
    )
    return frozenset((word, denied) for rest, denied in clauses for word in stems(rest))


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


def nearest_statement(
    vectors: Vectors, text: str, lessons: Sequence[Lesson]
) -> tuple[Lesson | None, float]:
    """The lesson that is worded most like the text, and how much so."""
    if not lessons:
        return None, 0
    alike = similarities([vectors.of_texts([text])[text], *vectors.of_statements(lessons)])[0, 1:]
    return lessons[int(alike.argmax())], float(alike.max())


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


def conflicts(records: Records) -> list[tuple[Lesson, Lesson]]:
    """The pairs, each with the older first. Those that displace one lead, then the latest."""
    found = records.search(Filter())
    live = {
        x.id: x for x in found if x.kind != "example" and x.status not in ("retired", "rejected")
    }
    pairs = [(x, live[x.overrides]) for x in live.values() if x.overrides in live]
    subjects = defaultdict[frozenset[str], list[Lesson]](list)
    for lesson in live.values():
        subjects[subject(lesson.statement)].append(lesson)
    for group in subjects.values():
        pairs += [
            (a, b) for a, b in combinations(group, 2) if contradicts(a.statement, b.statement)
        ]
    pairs += _rivals(
        records, [x for x in live.values() if x.is_a_persons_word or x.check == REPORT]
    )
    pairs = [(a, b) for a, b in pairs if "everyone" in (a.audience, b.audience) or a.user == b.user]
    pairs = [pair for pair in pairs if not _are_both_right(*pair)]
    whole = {x.id: x for x in records.measured(list({x for pair in pairs for x in pair}))}
    pairs = [(whole[a.id], whole[b.id]) for a, b in pairs]
    ordered = {(a, b) if a.said_at <= b.said_at else (b, a) for a, b in pairs}
    return sorted(ordered, key=lambda x: (overrides(x[1], x[0]), x[1].said_at, x[0].said_at))[::-1]


def _rivals(records: Records, remarks: list[Lesson]) -> list[tuple[Lesson, Lesson]]:
    """Remarks that differ in one place and are not wordings of one point. A person must judge."""
    if len(remarks := remarks[-REMARKS_COMPARED:]) < 2:
        return []
    alike = similarities(records.vectors.of_statements(remarks))
    near = ((remarks[a], remarks[b]) for a, b in np.argwhere(np.triu(alike, 1) >= NEAR))
    apart = ((a, b) for a, b in near if not a.point or a.point != b.point)
    return [(a, b) for a, b in apart if are_rivals(a.statement, b.statement) or _on_one_case(a, b)]


def _on_one_case(one: Lesson, other: Lesson) -> bool:
    """Whether two reports open with the same condition, and go on to speak of the same thing."""
    (case, *advice), (same, *rival) = (clauses(x.text) or [""] for x in (one, other))
    on_one_thing = stems(" ".join(advice)) & stems(" ".join(rival))
    return one.check == other.check == REPORT and words(case) == words(same) and bool(on_one_thing)
