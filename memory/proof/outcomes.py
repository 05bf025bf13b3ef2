"""Count a run from its draw on. It has failed until it answers, and a grade may come later."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from langgraph_reflexion.core.result import Holdout
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.evidence import Counted
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.proof.holdout import chance_shown
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import (
    CONTROL,
    DAYS,
    DRAWS,
    GROUP,
    Day,
    Draws,
    ExamplesTrial,
    Outcome,
    Run,
    day_of,
)

_ORDER = (None, *get_args(Outcome))


def note_recall(records: Records, advice: Advice, user: str | None) -> None:
    """Store the run, so that any process can learn from it by its id. A draw counts from now on."""
    known = records.run(advice.run_id)
    if known and known.outcome:
        return
    shown: dict[str, Any] = {
        "user": known.user if known else user,
        "task_id": advice.task_id,
        "lessons": tuple(lesson.id for lesson in advice.lessons),
        "examples": tuple(example.id for example in (*advice.casebook, *advice.examples)),
    }
    if advice.holdout:
        settle(records, advice.run_id, "open", holdout=advice.holdout, **shown)
    else:
        records.save_run(advice.run_id, **shown)


def settle(records: Records, run_id: str, outcome: Outcome, **changes: Any) -> Run:
    """Give a run its outcome, and move its counts.

    An outcome yields only to one that is later in `Outcome`, so one failure outweighs any pass.
    """
    old = records.run(run_id) or Run(run="")
    changes["outcome"] = max(old.outcome, outcome, key=_ORDER.index)
    if not old.outcome:
        changes["at"] = time.time()
    if old.trials is None and (holdout := changes.get("holdout", old.holdout)):
        changes["trials"] = _current_trials(records, holdout)
    new = records.save_run(run_id, **changes)
    live = {GROUP, CONTROL, *(x.id for x in records.lessons(new.trials or ()))}
    if (before := list(draws_of(old, -1))) != list(draws_of(new, -1)):
        records.count(DRAWS, [x for x in (*before, *draws_of(new)) if x.subject in live])
    if (earlier := list(days_of(old, -1))) != list(days_of(new, -1)):
        records.count(DAYS, [*earlier, *days_of(new)])
    return new


def count_by_tool(records: Records, run: Run, rule: Lesson, *, passed: bool) -> None:
    """Count an ungraded run for a tool's rule, by whether that tool gave an error."""
    draws = draws_of(replace(run, outcome="passed" if passed else "failed"))
    records.count(DRAWS, [replace(x, by_tool=True) for x in draws if x.subject == rule.id])


def draws_of(run: Run, sign: int = 1) -> Iterator[Draws]:
    """What a run adds to each trial that it counts in, and to the control."""
    if not (holdout := run.holdout) or run.outcome in (None, "answered"):
        return

    def count(*, shown: bool) -> dict[str, Any]:
        return {Counted._fields[2 * (not shown) + (run.outcome != "passed")]: sign}

    for subject, trial in (run.trials or {}).items():
        if subject in holdout["chances"]:
            chance, shown = chance_shown(holdout, subject), not holdout["without"]
            yield Draws(subject=subject, trial=trial, chance=chance, **count(shown=shown))
    if "control" in holdout:
        chance, shown = round(1 - holdout["control"], 9), holdout["without"] != CONTROL
        yield Draws(subject=CONTROL, day=day_of(run.at), chance=chance, **count(shown=shown))


def days_of(run: Run, sign: int = 1) -> Iterator[Day]:
    """What a run adds to its day."""
    if run.outcome:
        yield Day(
            day=day_of(run.at),
            runs=sign,
            graded=sign * (run.grade is not None),
            passed=sign * bool(run.grade),
            advice_tokens=sign * run.tokens,
        )


def _current_trials(records: Records, holdout: Holdout) -> dict[str, int]:
    """The trials that a run counts in: it had everything, or lacked only that one's subject."""
    names = [name for name in holdout["chances"] if holdout["without"] in (None, name)]
    trials = {lesson.id: lesson.trial.number for lesson in records.lessons(names)}
    return trials | ({GROUP: records.setting(ExamplesTrial).trial.number} if GROUP in names else {})
