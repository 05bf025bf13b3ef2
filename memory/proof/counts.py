"""Count a run's first attempt, once. A retry is no evidence, since it also had feedback."""

import time
from collections.abc import Iterable
from typing import Any

from langgraph_reflexion.core.mistakes import checks_of, failed, mistakes_in, tool_of
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.learning.runs import known_run
from langgraph_reflexion.memory.learning.sources.tools import tool_mistakes, tools_that_failed
from langgraph_reflexion.memory.proof.curve import extend_curve
from langgraph_reflexion.memory.proof.outcomes import count_without_grade, settle
from langgraph_reflexion.memory.proof.verdicts import judge_examples, judge_lesson
from langgraph_reflexion.memory.recall import cost_of_examples, cost_of_lesson
from langgraph_reflexion.memory.storage.records import (
    GROUP,
    GROWTH,
    KnownRun,
    Outcome,
    check_key,
    day_key,
    day_of,
    lesson_key,
    mistake_key,
    trial_key,
)


def count_first_attempt(learning: Learning) -> None:
    records, trace = learning.records, learning.trace
    first = next((x for x in learning.attempts or trace["attempts"] if x["number"] == 1), None)
    if not first or learning.counted_before:
        return
    before, newly_graded = known_run(records, trace["run_id"]), bool(learning.attempts)
    if not (before and "at" in before) and first["score"] is not None and not newly_graded:
        return  # it was counted so long ago that only its mark is left
    advised = first["lessons"] or first.get("holdout") or first.get("examples")
    changes: dict[str, Any] = {"lessons": [lesson["id"] for lesson in first["lessons"]]}
    if advised and learning.is_new("advice"):
        changes["tokens"] = _count_cost(learning, first)
    if newly_graded and first["score"] is not None:
        _count_mistakes(learning, first)
        extend_curve(records, first["passed"])
        records.count(GROWTH, graded_with_advice=bool(advised))

    outcome = _outcome(learning, first)
    if outcome in ("passed", "failed"):
        changes["grade"] = outcome == "passed" and not (before and before.get("grade") is False)
    settle(records, trace["run_id"], outcome, holdout=first.get("holdout"), **changes)
    if outcome == "answered" and (not before or before.get("outcome") in (None, "open")):
        _count_tool_errors(learning, first)
    chat = [trace["run_id"], *_settle_the_chat(learning, first, outcome)]
    if advised or newly_graded or chat[1:]:
        _judge(learning, filter(None, (known_run(records, id) for id in chat)))


def count_spending(learning: Learning) -> None:
    """On the day when the calls were made, since that day's budget pays for them."""
    if learning.spent:
        learning.records.update(key := day_key(now := time.time()), date=day_of(now))
        learning.records.count(key, **learning.spent)


def _outcome(learning: Learning, first: AttemptRecord) -> Outcome:
    if first["score"] is None:
        return "open" if first.get("unfinished") else "answered"
    return "passed" if first["passed"] and not learning.trace.get("overruled") else "failed"


def _settle_the_chat(learning: Learning, first: AttemptRecord, outcome: Outcome) -> list[str]:
    """Advice stays in a chat's prompt, so the draws of its earlier turns share this outcome."""
    if outcome == "answered" or (learning.trace.get("closing") and first["scores"]):
        return []
    earlier = [x for x in learning.trace.get("earlier_draws", ()) if known_run(learning.records, x)]
    for run_id in earlier:
        settle(learning.records, run_id, "passed" if outcome == "passed" else "failed")
    return earlier


def _count_tool_errors(learning: Learning, first: AttemptRecord) -> None:
    run, erred = known_run(learning.records, learning.trace["run_id"]), tools_that_failed(first)
    for rule in learning.records.lessons(set(run.get("trials", ()) if run else ()) - {GROUP}):
        if run and tool_of(rule.check):
            count_without_grade(learning.records, run, rule.id, passed=rule.check not in erred)


def _judge(learning: Learning, runs: Iterable[KnownRun]) -> None:
    ids = [id for run in runs for id in (*run["lessons"], *run.get("trials", ())) if id != GROUP]
    for lesson in learning.records.lessons(ids):
        judge_lesson(learning, lesson)
    judge_examples(learning)


def _count_cost(learning: Learning, first: AttemptRecord) -> int:
    records, examples = learning.records, first.get("examples")
    lessons = records.lessons(x["id"] for x in first["lessons"])
    costs = {lesson.id: cost_of_lesson(lesson) for lesson in lessons}
    costs |= {GROUP: cost_of_examples(examples)} if examples else {}
    for name, cost in costs.items():
        records.count(trial_key(name), prompts=1, tokens=cost)
    return sum(costs.values())


def _count_mistakes(learning: Learning, first: AttemptRecord) -> None:
    """Counts that prove nothing, since a change of model or of tasks moves them too."""
    records, tools = learning.records, tool_mistakes(learning, first)
    for check in (None, *checks_of(first), *tools):
        records.count(check_key(check), graded=1, failed=bool(failed(first, check)))
    for check, key in [*mistakes_in(first), *((tool, x) for tool in tools for x in tools[tool])]:
        records.count(mistake_key(check, key), failed=1)
    for lesson in records.lessons(x["id"] for x in first["lessons"]):
        missed = failed(first, lesson.check, lesson.mistake)
        if lesson.check in tools:
            missed = lesson.mistake in tools[lesson.check]
        if missed is None:
            continue
        if lesson.task_id == learning.trace["task_id"]:
            records.count(lesson_key(lesson.id), own_uses=1, own_misses=missed)
        else:
            records.count(lesson_key(lesson.id), uses=1, helped=not missed)
