"""Score the selectors on each new right answer, and keep the casebook.

Each is asked what it would have shown, so all are scored at once and no model is called.
"""

from langgraph_reflexion.core.ids import draw
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall import cost_of_examples
from langgraph_reflexion.memory.recall.examples import (
    Room,
    Selection,
    casebook,
    selected,
    shortlist_for,
)
from langgraph_reflexion.memory.recall.forms import form, likeness, parts
from langgraph_reflexion.memory.recall.prompt import as_recalled
from langgraph_reflexion.memory.recall.selectors import SELECTORS
from langgraph_reflexion.memory.storage.records import CASEBOOK, SELECTION
from langgraph_reflexion.memory.storage.transaction import Transaction

FADING = 0.99
ALL_SCORED, THEN_SCORED = 200, 0.1  # every answer at first, and after that this share
TOKENS_FOR_A_HIT = 4000  # what it is worth to have shown the answer's very form
CACHED_PRICE = 0.1
MOST_CASES = 256
SHORTEST_CASE = 4  # words. A label teaches no form


def score_selectors(room: Room, learning: Learning) -> None:
    records = learning.records
    for solved in (x for x in learning.learned if x.kind == "example"):
        record = records[SELECTION]
        due = record.answers < ALL_SCORED or draw("selection", solved.id) < THEN_SCORED
        # Nobody embeds while holding the store. Without the vector, this write starts again anyway.
        due = due and records.embedder.has_vector(solved.task or "")
        shortlist = shortlist_for(records, solved.task or "", room) if due else None
        if shortlist and solved.id not in shortlist.vectors:
            scores = {
                name: FADING * record.scores.get(name, 0) + _worth(selected(x, shortlist), solved)
                for name, x in SELECTORS.items()
            }
            records.update(SELECTION, answers=record.answers + 1, scores=scores)
        if solved.author == "person":
            _add_case(records, room, solved)


def _worth(selection: Selection, solved: Lesson) -> float:
    """A model copies the best example, or builds its answer from parts of all.

    A procedure that is nearly right leads to a wrong change, so there only the very form counts.
    """
    shown = [*selection.examples, *selection.casebook]
    fresh, cached = (cost_of_examples([*map(as_recalled, part)]) for part in selection)
    if not shown:
        return 0
    covered = len(parts(solved) & set().union(*map(parts, shown))) / len(parts(solved))
    hit = (likeness(shown[0], solved) ** 2 + covered**2) / 2
    hit = float(form(shown[0]) == form(solved)) if solved.is_procedure else hit
    return hit - (fresh + CACHED_PRICE * cached) / TOKENS_FOR_A_HIT


def _add_case(records: Transaction, room: Room, case: Lesson) -> None:
    """Cases only join at the end, so that a server reads the others once.

    When as many wait as fit, the older half of the book makes room.
    """
    book, waiting = casebook(records, room)
    if len(form(case).split()) < SHORTEST_CASE or form(case) in map(form, [*book, *waiting]):
        return
    gone = (
        {x.id for x in book[: len(book) // 2 + 1]} if len(waiting) >= max(len(book), 1) else set()
    )
    links = records[CASEBOOK].links
    live = records.lessons(links, baselines=False)
    kept = (x.id for x in live if x.status not in ("retired", "rejected") and x.id not in gone)
    records.update(CASEBOOK, links={id: links[id] for id in kept})
    records.link(CASEBOOK, case.id, keep=MOST_CASES)
