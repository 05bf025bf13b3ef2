"""Count a run from its draw on, and sum the runs up.

Its outcome is unknown until somebody reports it, and a grade may come at any time.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, get_args

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import Holdout, Recalled
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.evidence import Counted, Effect, Evidence
from langgraph_reflexion.memory.lesson import Lesson, Trial
from langgraph_reflexion.memory.proof.holdout import chance_shown
from langgraph_reflexion.memory.recall.budget import cost_of_examples, cost_of_lesson
from langgraph_reflexion.memory.storage.records import Records, evidence_in
from langgraph_reflexion.memory.storage.schema import (
    CONTROL,
    DAYS,
    DRAWS,
    GROUP,
    RUNS,
    Day,
    Draws,
    ExamplesTrial,
    Outcome,
    Run,
    day_of,
)

_ORDER = (None, *get_args(Outcome))
_CELLS = {"open": "silent", "unfinished": "failed", "answered": "ungraded"}


def note_recall(records: Records, advice: Advice) -> None:
    """Store the run, so that any process can learn from it by its id. It counts from now on."""
    known = records.run(advice.run_id)
    if known and known.outcome:
        return
    shown: dict[str, Any] = {
        "user": known.user if known else advice.user,
        "task_id": advice.task_id,
        "lessons": tuple(lesson.id for lesson in advice.lessons),
        "examples": tuple(example.id for example in (*advice.casebook, *advice.examples)),
        "turn": advice.turn,
        "earlier": advice.earlier,
        "tokens": count_cost(records, advice.run_id, advice.lessons, advice.record()),
    }
    settle(records, digest(advice.run_id), "open", holdout=advice.holdout, **shown)


def count_cost(records: Records, run_id: str, shown: Sequence[Lesson], recalled: Recalled) -> int:
    """Count, once for a run, what each part of its advice cost in tokens. Returns the sum."""
    examples = cost_of_examples(recalled.get("examples", ()))
    if not (shown or examples) or not records.mark_learned(run_id, "advice"):
        return 0
    records.count_uses({x.id: {"prompts": 1, "tokens": cost_of_lesson(x)} for x in shown})
    if examples:
        group = records.setting(ExamplesTrial)
        records.set(ExamplesTrial, prompts=group.prompts + 1, tokens=group.tokens + examples)
    return examples + sum(map(cost_of_lesson, shown))


def settle(records: Records, key: str, outcome: Outcome, **changes: Any) -> Run:
    """Give the run with this digest its outcome, and move its counts.

    An outcome yields only to one that is later in `Outcome`, so one failure outweighs any pass.
    """
    old = records.get(RUNS, key) or Run(run=key)
    changes["outcome"] = max(old.outcome, outcome, key=_ORDER.index)
    if not old.outcome:
        changes["at"] = time.time()
    if old.trials is None and (holdout := changes.get("holdout", old.holdout)):
        changes["trials"] = _current_trials(records, holdout)
    new = records.change_run(old, **changes)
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
    if not (holdout := run.holdout) or not run.outcome:
        return
    cell = _CELLS.get(run.outcome, run.outcome)

    def count(*, shown: bool) -> dict[str, Any]:
        return {f"{'shown' if shown else 'withheld'}_{cell}": sign}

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
            graded=sign * (run.grade is not None or run.outcome == "unfinished"),
            passed=sign * bool(run.grade),
            advice_tokens=sign * run.tokens,
            priced_tokens=sign * run.tokens * (run.nanodollars is not None),
            nanodollars=sign * (run.nanodollars or 0),
        )


def _current_trials(records: Records, holdout: Holdout) -> dict[str, int]:
    """The trials that a run counts in: it had everything, or lacked only that one's subject."""
    names = [name for name in holdout["chances"] if holdout["without"] in (None, name)]
    trials = {lesson.id: lesson.trial.number for lesson in records.lessons(names)}
    return trials | ({GROUP: records.setting(ExamplesTrial).trial.number} if GROUP in names else {})


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What `LessonStore.summary` returns.

    Attributes:
        first_day, last_day: The dates of the earliest and the latest run, in UTC.
        passed: Those of the `graded` runs whose first attempt passed. One that ended with no answer
            has failed.
        tokens: What memory cost: its advice in prompts, as estimated, and its `model_calls`.
        learning_tokens: Those of `tokens` that the calls took.
        cost: The list price in US dollars of the `priced_tokens`, those whose model is known.
        learned: The lessons and examples that runs have taught. A control run lacks only those.
        evidence: The control's draws.
        counted: How those ended.
        effect: The gain from memory as a whole, once the two sides can be compared.
    """

    first_day: str | None
    last_day: str | None
    runs: int
    graded: int
    passed: int
    tokens: int
    learning_tokens: int
    model_calls: int
    cost: float | None
    priced_tokens: int
    learned: int
    evidence: Evidence
    counted: Counted
    effect: Effect | None


def summary(records: Records, since: datetime | None) -> Summary:
    """Sum the days from `since` on, less the first day's earlier runs that are still known."""
    start = max(since.timestamp(), 0) if since else 0
    days, draws = records.days_since(day_of(start)), records.control_since(day_of(start))
    for run in records.runs_between(start - start % 86_400, start):
        days += days_of(run, -1)
        draws += (x for x in draws_of(run, -1) if x.subject == CONTROL)
    totals, activity = Counter[str](), Counter[str]()
    for day in days:
        totals.update({name: getattr(day, name) for name in DAYS.fields if name not in DAYS.key})
        activity[day.day] += day.runs + day.model_calls
    evidence, totals = evidence_in(draws, Trial()), +totals
    return Summary(
        first_day=min(+activity, default=None),
        last_day=max(+activity, default=None),
        **{name: totals[name] for name in ("runs", "graded", "passed", "model_calls")},
        tokens=totals["advice_tokens"] + totals["learning_tokens"],
        learning_tokens=totals["learning_tokens"],
        cost=totals["nanodollars"] / 1e9 if totals["priced_tokens"] else None,
        priced_tokens=totals["priced_tokens"],
        learned=records.count_learned(),
        evidence=evidence,
        counted=evidence.total,
        effect=evidence.effect,
    )
