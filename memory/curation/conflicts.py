"""Pairs of lessons that may conflict, for a person to decide."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from langgraph_reflexion.memory.learning.relations import NEAR, are_rivals, similarities
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.conflicts import contradicts, subject
from langgraph_reflexion.memory.storage.records import Filter, Records

REMARKS_COMPARED = 1000


def conflicts(records: Records) -> list[tuple[Lesson, Lesson]]:
    """The pairs, the latest first. In each, the older lesson comes first."""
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
    pairs += _rivals(records, [x for x in live.values() if x.is_a_persons_word])
    whole = {x.id: x for x in records.measured(list({x for pair in pairs for x in pair}))}
    pairs = [(whole[a.id], whole[b.id]) for a, b in pairs]
    ordered = {(a, b) if a.said_at <= b.said_at else (b, a) for a, b in pairs}
    return sorted(ordered, key=lambda pair: (pair[1].said_at, pair[0].said_at), reverse=True)


def _rivals(records: Records, remarks: list[Lesson]) -> list[tuple[Lesson, Lesson]]:
    """Remarks that differ in one place and are not wordings of one point. A person must judge."""
    if len(remarks := remarks[-REMARKS_COMPARED:]) < 2:
        return []
    alike = similarities(records.vectors.of_statements(remarks))
    near = ((remarks[a], remarks[b]) for a, b in np.argwhere(np.triu(alike, 1) >= NEAR))
    apart = ((a, b) for a, b in near if not a.point or a.point != b.point)
    return [(a, b) for a, b in apart if are_rivals(a.statement, b.statement)]
