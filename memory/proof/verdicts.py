"""From the evidence to a status: for a lesson, and for the examples as a group."""

from dataclasses import replace
from typing import Literal

from langgraph_reflexion.memory.evidence import Evidence
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.lesson import Lesson, Trial
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import GROUP, Curve, ExamplesTrial

SHORTEST_ROUND = 6  # attempts without it
KEPT = 1 / 3  # of its gain, for a proven lesson to stay so

Verdict = Literal["proven", "harmful", "lapsed"]
_WHY = {
    "proven": ("proven", "more attempts pass with it"),
    "harmful": ("retired", "fewer attempts pass with it"),
    "lapsed": ("trial", "its gain has gone, so a new trial begins"),
}


def judge_lesson(learning: Learning, lesson: Lesson) -> None:
    """Prove or retire a lesson in use, if its evidence now says so."""
    if lesson.kind == "example" or lesson.status not in ("trial", "proven"):
        return
    records, trial = learning.records, lesson.trial
    if lesson.tool and not trial.graded and records.setting(Curve).has_advised:
        if trial.proof:
            why = "grades have come, and outrank its tool's errors"
            lesson = learning.change(lesson, why, status="trial")
        trial = replace(trial, graded=True, proof=0, before_round=Evidence())
    verdict, trial = _advance(trial, records.evidence(lesson.id, trial))
    if trial != lesson.trial:
        records.save(lesson, trial=trial)
    if verdict:
        status, why = _WHY[verdict]
        learning.change(lesson, why, status=status)
    elif (lesson.author, lesson.status) == ("model", "trial") and _plainly_fails(lesson):
        why = f"its own mistake was made in {lesson.uses - lesson.helped} of {lesson.uses} uses"
        learning.change(lesson, why, status="retired")


def judge_examples(records: Records) -> None:
    """Withdraw the examples if they harm. Many may help where few mislead, so they can return."""
    group = records.setting(ExamplesTrial)
    if group.withdrawn_at:
        if records.vectors.size("examples") >= 2 * group.withdrawn_at:
            records.set(ExamplesTrial, withdrawn_at=0, trial=group.trial.restarted())
    elif group.prompts:
        verdict, trial = _advance(group.trial, records.evidence(GROUP, group.trial))
        count = max(1, records.vectors.size("examples")) if verdict == "harmful" else 0
        records.set(ExamplesTrial, trial=trial, withdrawn_at=count)


def _plainly_fails(lesson: Lesson) -> bool:
    return lesson.uses >= 5 and lesson.helped * 8 <= lesson.uses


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
    if trial.proof and (whole.gain or 0) <= 0:  # late grades have undone it
        return "lapsed", replace(trial, proof=0, before_round=Evidence())
    if trial.proof and recent.total.withheld >= max(trial.proof, SHORTEST_ROUND):
        holds = (recent.gain or 0) >= KEPT * (whole.gain or 0) > 0
        return (
            (None, replace(trial, before_round=whole)) if holds else ("lapsed", trial.restarted())
        )
    return None, trial
