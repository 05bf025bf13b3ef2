"""Choose the solved examples for a task, with the selector that has served its namespace best."""

from itertools import accumulate, takewhile
from typing import NamedTuple

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory.lesson import PLACEHOLDER, Lesson
from langgraph_reflexion.memory.masking import without_values
from langgraph_reflexion.memory.recall.budget import cost_of_examples
from langgraph_reflexion.memory.recall.prompt import as_recalled
from langgraph_reflexion.memory.recall.selectors import SELECTORS, Selector, Shortlist
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import ExamplesTrial, SelectorScores

CANDIDATES = 32
CASEBOOK_SHARE = 2 / 3  # of the store's budget


class Room(NamedTuple):
    """A store's limits on examples: its `examples`, `min_similarity` and `budget`."""

    examples: int
    floor: float
    budget: int


class Selection(NamedTuple):
    """The chosen examples with their similarity, the best first, and the casebook in its order."""

    examples: dict[Lesson, float]
    casebook: list[Lesson]


def choose_examples(
    records: Records,
    task: str,
    room: Room,
    selector: Selector | None,
) -> Selection:
    """The task's examples. It is also looked up with its values masked, as procedures are."""
    if not (shortlist := shortlist_for(records, task, room)):
        return Selection({}, [])
    if records.setting(
        ExamplesTrial
    ).withdrawn_at:  # they were found to hurt, but a task's own cannot
        return Selection({x: 1.0 for x in shortlist.similarity if x.task == task}, [])
    masked = [x.task for x in shortlist.similarity if x.task and PLACEHOLDER.search(x.task)]
    if masked and (hidden := without_values(task, masked)) != task:
        rivals = filter(None, [shortlist, shortlist_for(records, hidden, room)])
        shortlist = max(rivals, key=lambda own: max(own.similarity.values()))
    scores = records.setting(SelectorScores).scores
    # An embedding hardly tells "from A to B" from its reverse, and an agent acts on its example.
    acts = next(iter(shortlist.similarity)).is_procedure
    names = (name for name in SELECTORS if not (acts and name == "nearest"))
    best = max(names, key=lambda name: scores.get(name, 0))
    return selected(selector or SELECTORS[best], shortlist)


def shortlist_for(records: Records, task: str, room: Room) -> Shortlist | None:
    """The examples that a task may be shown, or `None` if there are none."""
    wanted = max(CANDIDATES, 2 * room.examples)
    near = records.vectors.nearest("examples", task, wanted) if room.examples else {}
    live = [x for x in records.lessons(near) if x.reach != "nothing"]
    if not live:
        return None
    embedded = records.embedder.embed(task)
    alike = {x: embedded.similarity(x.task or "", near[x.id]) for x in live}
    return Shortlist(
        task=task,
        vector=embedded.vector,
        similarity=dict(sorted(alike.items(), key=lambda pair: -pair[1])),
        vectors=near,
        casebook=casebook(records, room)[0],
        count=room.examples,
        floor=room.floor,
    )


def selected(selector: Selector, shortlist: Shortlist) -> Selection:
    """Apply a selector. A case that it picks is shown again, as a model heeds the last most."""
    chosen, book = list(selector(shortlist)), list(shortlist.casebook)
    book = book if book and len(chosen) > len(book) and chosen[-len(book) :] == book else []
    chosen = chosen[: len(chosen) - len(book)]
    if not all(x in shortlist.similarity or x in shortlist.casebook for x in chosen):
        raise InputError("The selector returned something that is not on its shortlist.")
    chosen.sort(key=lambda example: example.task != shortlist.task)
    return Selection({x: shortlist.similarity.get(x, 0) for x in chosen[: shortlist.count]}, book)


def casebook(records: Records, room: Room) -> tuple[list[Lesson], list[Lesson]]:
    """The cases that fit, oldest first, and those that wait for a place."""
    cases = [case for case in records.cases() if case.reach != "nothing"]
    costs = accumulate(cost_of_examples([as_recalled(case)]) for case in cases)
    fitting = len(list(takewhile(lambda cost: cost <= CASEBOOK_SHARE * room.budget, costs)))
    return cases[:fitting], cases[fitting:]
