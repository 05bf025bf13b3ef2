"""Count a run's first attempt once, and judge the lessons that it had or lacked.

A retry is no evidence, since it also had feedback.
"""

import time
from dataclasses import replace
from typing import Any, Literal

from langgraph_reflexion.core.attempts import Mistake, checks_of, failed, mistakes_in
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.memory.evidence import Evidence
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.learning.sources.tools import tool_mistakes, tools_that_failed
from langgraph_reflexion.memory.lesson import REPORT, Lesson, Trial
from langgraph_reflexion.memory.privacy.sharing import for_everyone
from langgraph_reflexion.memory.proof.chats import reply_key
from langgraph_reflexion.memory.proof.outcomes import count_by_tool, count_cost, settle
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import (
    DAYS,
    GROUP,
    RUNS,
    Curve,
    Day,
    ExamplesTrial,
    Outcome,
    Run,
    day_of,
)
from langgraph_reflexion.models.prices import nanodollars, price

CURVE_POINTS = 64


SHORTEST_ROUND = 6  # attempts without it
KEPT = 1 / 3  # of its gain, for a proven lesson to stay so

Verdict = Literal["proven", "harmful", "lapsed"]
_WHY = {
    "proven": ("proven", "runs go better with it"),
    "harmful": ("retired", "runs go worse with it"),
    "lapsed": ("trial", "its gain has gone, so a new trial begins"),
}


def count_first_attempt(learning: Learning) -> None:
    records, trace = learning.records, learning.trace
    first = next((x for x in learning.attempts or trace["attempts"] if x["number"] == 1), None)
    if not first:
        return
    before, newly_graded = records.run(trace["run_id"]), bool(learning.attempts)
    if not (before and before.outcome) and first["score"] is not None and not newly_graded:
        return  # it was counted so long ago that only its mark is left
    advised = first["lessons"] or first.get("holdout") or first.get("examples")
    shown = records.lessons(lesson["id"] for lesson in first["lessons"])
    changes: dict[str, Any] = {"lessons": tuple(lesson["id"] for lesson in first["lessons"])}
    if tokens := (before and before.tokens) or count_cost(records, trace["run_id"], shown, first):
        changes["tokens"] = tokens
        if (cost := nanodollars(price(first.get("model"), tokens))) is not None:
            changes["nanodollars"] = cost
    if newly_graded and first["score"] is not None:
        _count_mistakes(learning, first, shown)
        _extend_curve(records, first["passed"])
    outcome = _outcome(learning, first)
    if is_graded := outcome in ("passed", "failed"):
        changes["grade"] = outcome == "passed" and not (before and before.grade is False)
        if advised:
            records.set(Curve, has_advised=True)
    if before and before.turn and not first.get("unfinished"):
        changes["reply"] = reply_key(trace["answer"] or "")
    run = settle(records, digest(trace["run_id"]), outcome, holdout=first.get("holdout"), **changes)
    if outcome == "answered" and learning.is_first_heard:
        erred = tools_that_failed(first)
        for rule in (x for x in records.lessons(run.trials or ()) if x.tool and x.mistake):
            count_by_tool(records, run, rule, passed=rule.tool not in erred)
    earlier = _settle_the_chat(learning, first, run, outcome)
    if advised or is_graded or earlier:
        ids = (id for one in (run, *earlier) for id in (*one.lessons, *(one.trials or ())))
        _judge_lessons(learning, records.lessons(ids))
        _judge_examples(records)


def count_spending(learning: Learning) -> None:
    """Count the model calls on the day when they were made, since its budget pays for them."""
    if learning.spent:
        spent: dict[str, Any] = dict(learning.spent)
        learning.records.count(DAYS, [Day(day=day_of(time.time()), **spent)])


def _outcome(learning: Learning, first: AttemptRecord) -> Outcome:
    """A person's complaint or correction fails a run, whatever its checks said."""
    trace = learning.trace
    has_complaint = trace["passed"] is False and (trace["feedback"] or trace["correction"])
    if has_complaint or trace.get("overruled"):
        return "failed"
    if first["score"] is None:
        return "unfinished" if first.get("unfinished") else "answered"
    return "passed" if first["passed"] else "failed"


def _settle_the_chat(
    learning: Learning, first: AttemptRecord, run: Run, outcome: Outcome
) -> list[Run]:
    """Give this outcome to the draws of the chat's earlier turns, whose advice is still in it."""
    records, trace = learning.records, learning.trace
    if trace.get("closing") and first["scores"]:
        return []
    shared: Outcome = "failed" if outcome == "unfinished" else outcome
    keys = (*run.earlier, *map(digest, trace.get("earlier_draws", ())))
    drawn = [x for x in records.get_all(RUNS, keys) if x.holdout and x.outcome != shared]
    settled = [settle(records, x.run, shared) for x in drawn]
    return [new for old, new in zip(drawn, settled, strict=True) if new != old]


def _count_mistakes(learning: Learning, first: AttemptRecord, shown: list[Lesson]) -> None:
    """Count uses and baselines. They prove nothing, since a new model moves them too."""
    records, tools = learning.records, tool_mistakes(first)
    records.count_checks({x: bool(failed(first, x)) for x in (None, *checks_of(first), *tools)})
    of_tools = (
        Mistake(tool, key)
        for tool, keys in tools.items()
        for key in learning.known_keys(tool, list(keys))
    )
    for mistake in (*mistakes_in(first), *of_tools):
        records.save_mistake(mistake, failed=records.mistake(mistake).failed + 1)
    uses = {}
    for lesson in shown:
        missed = failed(first, lesson.check, lesson.mistake)
        if lesson.check in tools:
            missed = lesson.mistake in tools[lesson.check]
        if missed is None:
            continue
        by_task = lesson.audience != "everyone"
        is_repeat = missed and not learning.is_new_witness("missed", lesson.id, by_task=by_task)
        if is_repeat or lesson.task_id == learning.trace["task_id"]:
            uses[lesson.id] = {"own_uses": 1, "own_misses": missed}
        else:
            uses[lesson.id] = {"uses": 1, "helped": not missed}
    records.count_uses(uses)


def _extend_curve(records: Records, passed: bool) -> None:
    """Add an attempt to the learning curve. When it is full, each two points become one."""
    curve = records.setting(Curve)
    width, passes = curve.width, list(curve.passes)
    if curve.attempts == width * CURVE_POINTS:
        width, passes = width * 2, [sum(passes[i : i + 2]) for i in range(0, CURVE_POINTS, 2)]
    if curve.attempts % width == 0 or not passes:
        passes.append(0)
    passes[-1] += passed
    records.set(
        Curve,
        attempts=curve.attempts + 1,
        width=width,
        passes=tuple(passes),
    )


def _judge_lessons(learning: Learning, lessons: list[Lesson]) -> None:
    """Prove or retire each lesson in use, if its evidence now says so."""
    in_use = (x for x in lessons if x.kind != "example" and x.status in ("trial", "proven"))
    judged = [_with_grades_first(learning, lesson) for lesson in in_use]
    evidence = learning.records.evidence({lesson.id: lesson.trial for lesson in judged})
    for lesson in judged:
        verdict, trial = _advance(lesson.trial, evidence[lesson.id])
        learning.records.save(lesson, trial=trial)
        if verdict:
            status, why = _WHY[verdict]
            is_verified = verdict == "proven" and lesson.check == REPORT
            learning.change(
                lesson, why, status=status, **for_everyone(lesson) if is_verified else {}
            )
        elif (lesson.author, lesson.status) == ("model", "trial") and _plainly_fails(lesson):
            why = f"its own mistake was made in {lesson.uses - lesson.helped} of {lesson.uses} uses"
            learning.change(lesson, why, status="retired")


def _with_grades_first(learning: Learning, rule: Lesson) -> Lesson:
    """Once advised runs are graded, a tool's rule is no longer judged by the tool's errors."""
    if (
        not (rule.tool and rule.mistake)
        or rule.trial.graded
        or not learning.records.setting(Curve).has_advised
    ):
        return rule
    if rule.trial.proof:
        learning.change(rule, "grades have come, and outrank its tool's errors", status="trial")
    trial = replace(rule.trial, graded=True, proof=0, before_round=Evidence())
    return learning.records.save(rule, trial=trial)


def _judge_examples(records: Records) -> None:
    """Withdraw the examples if they harm. Many may help where few mislead, so they can return."""
    group = records.setting(ExamplesTrial)
    if group.withdrawn_at:
        if records.count_examples() >= 2 * group.withdrawn_at:
            records.set(ExamplesTrial, withdrawn_at=0, trial=group.trial.restarted("harmful"))
    elif group.prompts:
        verdict, trial = _advance(group.trial, records.evidence({GROUP: group.trial})[GROUP])
        count = max(1, records.count_examples()) if verdict == "harmful" else 0
        records.set(ExamplesTrial, trial=trial, withdrawn_at=count)


def _plainly_fails(lesson: Lesson) -> bool:
    """Whether its own mistake recurs in nearly every run that has it, graded or not.

    Among the graded alone, a team that grades only failures would retire every good rule.
    """
    runs = max(lesson.uses, lesson.prompts - lesson.own_uses)
    return bool(lesson.check) and lesson.uses >= 5 and 8 * (lesson.uses - lesson.helped) >= 7 * runs


def _advance(trial: Trial, whole: Evidence) -> tuple[Verdict | None, Trial]:
    """The verdict that the evidence gives, if any, and the trial's next state.

    A proven lesson is watched in rounds, since old passes would hide a change. A round has as many
    attempts without it as the proof took.
    """
    recent = whole.since(trial.before_round)
    if recent.harms or whole.harms:
        return "harmful", replace(trial, harmful=True, proof=0)
    if not trial.proof and whole.helps:
        return "proven", replace(trial, proof=whole.total.withheld, before_round=whole)
    if trial.proof and (whole.margin <= 0 or whole.is_uneven):  # later reports have undone it
        return "lapsed", replace(trial, proof=0, before_round=Evidence())
    if trial.proof and recent.total.withheld >= max(trial.proof, SHORTEST_ROUND):
        holds = recent.margin >= KEPT * whole.margin
        return (
            (None, replace(trial, before_round=whole))
            if holds
            else ("lapsed", trial.restarted("lapsed"))
        )
    return None, trial
