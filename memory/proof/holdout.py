"""The draw: which one thing a first attempt goes without, so that its effect can be measured."""

from collections.abc import Iterable, Sequence

from langgraph_reflexion.core.ids import draw
from langgraph_reflexion.core.result import REVIEW, Holdout
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.budget import ALL_FIT, MAY_APPLY, Chosen
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import CONTROL, GROUP, ExamplesTrial

HOLDOUT = 0.1
GRACE = 5  # first attempts that a new lesson serves before it is ever withheld
RARER = 3  # how much less often a proven one is


def hold_out(
    records: Records,
    lessons: Chosen,
    examples: Sequence[Lesson],
    thread: Thread,
    *,
    task: str,
    task_id: str,
    run_id: str,
    share: float,
) -> Holdout | None:
    """Draw what a first attempt goes without. `share` is split among the lessons on trial.

    A lesson from this very task is never withheld. A chat draws once for each lesson, since what it
    was shown stays in its prompt. So that unrelated lessons do not use the share up, those that are
    sent because all fit count as one, and those that only may apply are not drawn.
    """
    close = (lesson for lesson, why in lessons.items() if why != MAY_APPLY)
    new = [x for x in close if x.task_id != task_id and not thread.was_shown(x)]
    tested = {x.id: (x.trial, max(x.prompts, x.uses)) for x in new if is_tested(x)}
    if examples and all(x.search_text != task for x in examples) and not thread.has_examples:
        group = records.setting(ExamplesTrial)
        tested[GROUP] = group.trial, group.prompts
    ready = (name for name in sorted(tested) if tested[name][1] >= GRACE)
    trials = {name: tested[name][0] for name in ready if name not in thread.withheld}
    if not trials or not share:
        return None
    # Set as odds against an attempt that has everything, so that a lesson's `chance_shown` takes
    # few distinct values. Its counts are kept apart for each.
    spare = {x.id for x in new if lessons[x] == ALL_FIT} & trials.keys()
    even = share / (1 - share) / (len(trials) - len(spare) + bool(spare))
    odds = {
        name: even / (RARER if trial.proof else 1) / (len(spare) if name in spare else 1)
        for name, trial in trials.items()
    }
    chances = {name: own / (1 + sum(odds.values())) for name, own in odds.items()}
    left = draw("holdout", run_id)
    without = next((name for name in chances if (left := left - chances[name]) < 0), None)
    return {"chances": chances, "without": without}


def is_control(share: float, run_id: str, thread: Thread) -> bool:
    """Whether the run gets no learned advice. A chat's first turn decides for all of it."""
    if thread.has_begun:
        return CONTROL in thread.withheld
    return draw("control", run_id) < share


def withheld_by(
    holdout: Holdout | None, thread: Thread, lessons: Iterable[Lesson], examples: Iterable[Lesson]
) -> list[Lesson]:
    """What this draw or an earlier one of the chat withholds, unless a retry has shown it since."""
    names = {*thread.withheld, holdout["without"] if holdout else None}
    withheld = [x for x in lessons if x.id in names and not thread.has_lesson(x.prompt_text)]
    return [*withheld, *examples] if GROUP in names and not thread.has_examples else withheld


def chance_shown(holdout: Holdout, name: str) -> float:
    """The chance that an attempt has it, among those that have everything or lack only it."""
    everything = 1 - sum(holdout["chances"].values())
    return round(everything / (everything + holdout["chances"][name]), 9)


def is_tested(lesson: Lesson) -> bool:
    """Whether it may be withheld. A person's words never are, unless they put them on trial."""
    if lesson.author == "person":
        return lesson.status in ("trial", "proven")
    return lesson.check != REVIEW
