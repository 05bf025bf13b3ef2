"""Run evaluators on an attempt, validate what they return, and record the scores."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import getdoc, isfunction
from numbers import Real
from statistics import fmean
from typing import Any, Literal

import numpy as np
from langchain_core.messages import BaseMessage
from langgraph.errors import GraphBubbleUp

from langgraph_reflexion.core.conversation import task_of
from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import ScoreRecord
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.core.text import clip, plain
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.evaluators.exact_match import ExactMatch
from langgraph_reflexion.nodes.evaluators.protocol import (
    EMPTY,
    Attempt,
    Evaluator,
    Score,
    meets,
    name_of,
)
from langgraph_reflexion.nodes.evaluators.rubric import Rubric

Condition = Callable[[Mapping[str, Any]], bool]

_FIELD_TYPES: dict[str, Any] = {
    "feedback": str | None,
    "name": str | None,
    "passed": bool | np.bool_ | None,
    "mistakes": Mapping | None,
    "details": Mapping | None,
    "facts": str,
    "outcome": str | None,
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class When:
    """An evaluator for only those tasks whose `task_data` meets a condition."""

    applies: Condition
    evaluator: Evaluator


@dataclass(frozen=True)
class Grader:
    """An evaluator as the loop runs it: named, and with its errors caught and recorded."""

    name: str
    evaluator: Evaluator
    applies: Condition

    @classmethod
    def of(cls, given: Evaluator | When, model: Model | None) -> "Grader":
        when = given if isinstance(given, When) else When(lambda data: True, given)
        evaluator = when.evaluator
        if not callable(evaluator) or isinstance(evaluator, type):
            raise InputError(
                f"The evaluator {evaluator!r} is not usable. Use a function of an Attempt, or an "
                "instance such as Rubric([...]) or PythonTests()."
            )
        if isinstance(evaluator, Rubric):
            evaluator = evaluator.judged_by(model)
        return cls(name_of(evaluator), evaluator, when.applies)

    @property
    def is_judge(self) -> bool:
        return bool(getattr(self.evaluator, "is_judge", False))

    @property
    def criteria(self) -> str:
        """What the evaluator looks for, as lines of the reflector's prompt."""
        if isinstance(self.evaluator, Rubric):
            return self.evaluator.scales
        if isinstance(self.evaluator, ExactMatch):  # or it reads "wrong" as "too brief"
            return "- Only the right few words pass. More detail or the same answer fails again."
        docstring = getdoc(self.evaluator) if isfunction(self.evaluator) else None
        return f"- {docstring.splitlines()[0]}" if docstring else ""

    def grade(self, attempt: Attempt) -> Steps[list[ScoreRecord]]:
        if self.is_judge and not (
            attempt.answer.strip() or attempt.trajectory or attempt.artifacts
        ):
            return [self._record(EMPTY, attempt.threshold)]  # a judge might pass it
        try:
            verdict = yield from call(self.evaluator, attempt)
            several = isinstance(verdict, list | tuple) and verdict
            return [self._record(one, attempt.threshold) for one in several or [verdict]]
        except GraphBubbleUp:
            raise
        except Exception as error:
            return [self._ungraded("error", f"The evaluator {self.name} failed. {describe(error)}")]

    def skipped(self) -> ScoreRecord:
        return self._ungraded("skipped", "")

    def _ungraded(self, status: Literal["skipped", "error"], feedback: str) -> ScoreRecord:
        return {
            "name": self.name,
            "status": status,
            "value": None,
            "passed": False,
            "feedback": feedback,
            "mistakes": {},
            "details": {},
        }

    def _record(self, verdict: Any, threshold: float) -> ScoreRecord:
        score = verdict if isinstance(verdict, Score) else Score(verdict)
        value: Any = score.value
        if isinstance(value, str):  # it may be praise or a complaint
            shown = clip(repr(value), 80)
            raise InputError(
                f"It returned the text {shown}, which does not say whether the answer passed. "
                f"Return Score(False, {shown}) to fail with that feedback, or True to pass."
            )
        is_bool = isinstance(value, bool | np.bool_)
        if not is_bool and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(
                f"It returned {clip(repr(value), 80)}. Return a bool, a float from 0 to 1, a Score "
                "or a list of scores."
            )
        for field, kind in _FIELD_TYPES.items():
            if not isinstance(found := getattr(score, field), kind):
                raise InputError(f"Its Score has {clip(repr(found), 80)} as {field}.")
        passed = bool(value) if is_bool else meets(float(value), threshold)
        passed = passed if score.passed is None else bool(score.passed)
        mistakes = {} if passed else score.mistakes or {}
        record: ScoreRecord = {
            "name": score.name or self.name,
            "status": "graded",
            "value": float(value),
            "passed": passed,
            "feedback": str(score.feedback or ""),
            "mistakes": {str(key): str(complaint) for key, complaint in mistakes.items()},
            "details": plain(score.details),
        }
        if score.facts and not passed:
            record["facts"] = score.facts
        if score.outcome is not None:
            record["outcome"] = digest(score.outcome)
        return record


Evaluators = Evaluator | When | Sequence[Evaluator | When]


def listed(evaluators: Evaluators) -> list[Evaluator | When]:
    many = isinstance(evaluators, Sequence) and not isinstance(evaluators, str)
    return list(evaluators) if many else [evaluators]  # type: ignore[arg-type, list-item]


def graders(evaluators: Evaluators, model: Model | None) -> list[Grader]:
    """Make a `Grader` of each evaluator, with distinct names."""
    found = [Grader.of(evaluator, model) for evaluator in listed(evaluators)]
    if not found:
        raise InputError("evaluators is empty. Give at least one, such as a function or a Rubric.")
    names = _distinct([grader.name for grader in found])
    return [replace(grader, name=name) for grader, name in zip(found, names, strict=True)]


def grade_all(graders: Sequence[Grader], attempt: Callable[[], Attempt]) -> Steps[dict[str, Any]]:
    """Return an attempt's `passed`, `score` and `scores`. Judges run only if the checks pass."""
    groups: dict[str, list[ScoreRecord]] = {}
    # Every check runs, so that one retry can fix everything.
    for grader in graders:
        if not grader.is_judge:
            groups[grader.name] = yield from grader.grade(attempt())
    checks_passed = all(score["passed"] for group in groups.values() for score in group)
    for grader in graders:
        if grader.is_judge and checks_passed:
            groups[grader.name] = yield from grader.grade(attempt())
        elif grader.is_judge:
            groups[grader.name] = [grader.skipped()]

    scores = [score for grader in graders for score in groups[grader.name]]
    for score, name in zip(scores, _distinct([score["name"] for score in scores]), strict=True):
        score["name"] = name
    means = [fmean(score["value"] or 0 for score in group) for group in groups.values()]
    return {
        "passed": all(score["passed"] for score in scores),
        "score": None if any(x["status"] == "error" for x in scores) else fmean(means),
        "scores": scores,
    }


def _distinct(names: Sequence[str]) -> list[str]:
    """Number repeated names, since track records are kept by a score's name."""
    repeats = [names[:position].count(name) for position, name in enumerate(names)]
    return [f"{name} #{n + 1}" if n else name for name, n in zip(names, repeats, strict=True)]


def grade_trace(
    trace: Trace,
    graders: Sequence[Grader],
    asked: Sequence[BaseMessage],
    state: Mapping[str, Any],
) -> Steps[None]:
    """Record the scores of a run's last answer in it. If an evaluator raises, it stays ungraded."""
    record, data = trace["attempts"][-1], state.get("task_data") or {}
    if not (graders := [grader for grader in graders if grader.applies(data)]):
        return
    parts: dict[str, Any] = {
        "answer": record["answer"],
        "trajectory": record["trajectory"],
        "state": state,
    }
    verdict = yield from grade_all(
        graders,
        lambda: Attempt(
            task=task_of(asked), messages=list(asked), data=data, number=record["number"], **parts
        ),
    )
    if verdict["score"] is None:
        broken = [score["name"] for score in verdict["scores"] if score["status"] == "error"]
        logger.warning("A run goes ungraded, as an evaluator failed: %s", ", ".join(broken))
        return
    record.update(verdict)  # type: ignore[typeddict-item]
    trace["passed"] = verdict["passed"]
