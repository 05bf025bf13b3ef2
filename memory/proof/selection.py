"""Keep score of how examples are chosen: the selectors, the casebook and the votes on labels.

Each selector is asked what it would have shown, so all are scored at once and no model is called.
"""

import time

from langgraph_reflexion.core.ids import digest, draw
from langgraph_reflexion.core.result import CHECKS_MEMORY, checks_only_form
from langgraph_reflexion.core.trace import Trace, right_answer
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.budget import cost_of_examples
from langgraph_reflexion.memory.recall.examples import (
    SELECTORS,
    Room,
    Selection,
    casebook,
    form,
    likeness,
    parts,
    selected,
    shortlist_for,
)
from langgraph_reflexion.memory.recall.prompt import as_recalled
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import SelectorScores, Votes

FADING = 0.99
ALL_SCORED, THEN_SCORED = 200, 0.1  # every answer at first, and after that this share
TOKENS_FOR_A_HIT = 4000  # what it is worth to have shown the answer's very form
CACHED_PRICE = 0.1
MOST_CASES = 256
SHORTEST_CASE = 4  # words. A label teaches no form

VOTES_KEPT = 300  # so that drift is noticed


def score_selectors(room: Room, learning: Learning) -> None:
    """Score each selector on the run's new examples, and add a correction to the casebook."""
    records = learning.records
    for solved in (x for x in learning.learned if x.kind == "example"):
        record = records.setting(SelectorScores)
        due = record.answers < ALL_SCORED or draw("selection", solved.id) < THEN_SCORED
        # Nobody embeds while holding the store. Without the vector, this write starts again anyway.
        due = due and records.embedder.has_vector(solved.search_text)
        shortlist = shortlist_for(records, solved.search_text, room) if due else None
        if shortlist and solved.id not in shortlist.vectors:
            scores = {
                name: FADING * record.scores.get(name, 0)
                + selector_score(selected(x, shortlist), solved)
                for name, x in SELECTORS.items()
            }
            records.set(SelectorScores, answers=record.answers + 1, scores=scores)
        if solved.author == "person":
            _add_case(records, room, solved)


def selector_score(selection: Selection, solved: Lesson) -> float:
    """How close a selection comes to the right answer, less its cost in tokens.

    A model copies the best example, or builds its answer from parts of all. A procedure that is
    nearly right leads to a wrong change, so there only the exact form counts.
    """
    shown = [*selection.examples, *selection.casebook]
    fresh, cached = (cost_of_examples([*map(as_recalled, part)]) for part in selection)
    if not shown:
        return 0
    covered = len(parts(solved) & set().union(*map(parts, shown))) / len(parts(solved))
    hit = (likeness(shown[0], solved) ** 2 + covered**2) / 2
    hit = float(form(shown[0]) == form(solved)) if solved.is_procedure else hit
    return hit - (fresh + CACHED_PRICE * cached) / TOKENS_FOR_A_HIT


def _add_case(records: Records, room: Room, case: Lesson) -> None:
    """Add a correction with a new form to the casebook's end, so that a cached prefix stays valid.

    When as many cases wait as fit, the older half of the book makes room.
    """
    book, waiting = casebook(records, room)
    if len(form(case).split()) < SHORTEST_CASE or form(case) in map(form, [*book, *waiting]):
        return
    older_half = book[: len(book) // 2 + 1] if len(waiting) >= max(len(book), 1) else []
    cases = records.cases()
    live = [x for x in cases if x.status not in ("retired", "rejected")]
    kept = [x for x in live if x not in older_half][1 - MOST_CASES :]
    for gone in set(cases).difference(kept):
        records.save(gone, cased_at=None)
    records.save(case, cased_at=time.time())


def count_vote(learning: Learning) -> None:
    """Record whether memory's vote on a label was right. A later report replaces an earlier one."""
    trace = learning.trace
    vote = trace["attempts"][0].get("vote") if trace["attempts"] else None
    if vote and (right := _was_right(vote["labels"][0], trace)) is not None:
        outcomes = {
            **learning.records.setting(Votes).outcomes,
            digest(trace["run_id"]): (vote["margin"], right),
        }
        learning.records.set(Votes, outcomes=dict(list(outcomes.items())[-VOTES_KEPT:]))


def _was_right(label: str, trace: Trace) -> bool | None:
    """Whether the label was right, if known. A run that checks memory trusts the model."""
    first = trace["attempts"][0]
    if known := right_answer(trace):
        return label.casefold() == known.casefold()
    if trace["passed"] is False:
        return False if any(x["answer"] == label for x in trace["attempts"]) else None
    is_check = first["artifacts"].get(CHECKS_MEMORY) and checks_only_form(first)
    return label == first["answer"] if is_check else None
