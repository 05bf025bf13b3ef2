"""Give a lesson the form in which everyone may hear it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from langgraph_reflexion.memory.lesson import Lesson, call_line
from langgraph_reflexion.memory.privacy.masks import Mask, StandIns, template_of
from langgraph_reflexion.memory.privacy.values import SHORTEST_NUMBER, terms_in

OFFSETS = 16  # of stand-ins


def for_everyone(
    lesson: Lesson, values: Collection[str] | None = None, rare: Collection[str] = ()
) -> dict[str, Any]:
    """The changes that share a lesson. Its `failure`, and a lesson's `task`, stay for reviewers.

    Args:
        values: The pieces to replace; by default the lesson's `own_values`.
        rare: Its user's terms that must go too.
    """
    values = lesson.own_values if values is None else values
    changes: dict[str, Any] = {"audience": "everyone", "own_values": (), "own_terms": ()}
    if lesson.calls:
        own = StandIns(values, rare, lesson.shown_text, len(lesson.shown_text) % OFFSETS)
        calls = tuple(map(own.in_call, lesson.calls))
        changes |= {
            "task": own(lesson.task or ""),
            "text": own.in_prose(lesson.text),
            "calls": calls,
        }
        changes["steps"] = "\n".join(map(call_line, calls))
        changes["stand_ins"] = (*lesson.stand_ins, *own.made_up)
        filed_under = template_of(
            lesson.search_text, values
        )  # or its names would decide who finds it
    else:
        mask = Mask([x for x in values if len(x) >= SHORTEST_NUMBER or x.isalpha()], rare)
        changes["text"], filed_under = mask(lesson.text), lesson.search_text
        if lesson.kind == "example":
            changes |= {
                "task": mask(lesson.task or ""),
                "steps": lesson.steps and mask(lesson.steps),
            }
    if changes.get("task", lesson.task) != lesson.task:
        changes["filed_under"] = filed_under
    return changes


def terms_of(example: Lesson) -> set[str]:
    """The terms of all that an example shows."""
    steps = [[x.arguments, x.result] for x in example.calls] or example.steps or ""
    return terms_in([example.search_text, example.text, steps])


def as_heard_by(lesson: Lesson, user: str | None) -> Lesson:
    """The lesson without what it keeps of another user's run for reviewers."""
    if lesson.user in (None, user):
        return lesson
    task = lesson.task if lesson.kind == "example" else None
    blank: dict[str, Any] = dict.fromkeys(["user", "failure", "edit", "mistake", "filed_under"])
    return replace(lesson, task=task, about=(), **blank)
