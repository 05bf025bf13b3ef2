"""The routes for agents: ask before a task, check before a call, and report afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import APIRouter

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import inert
from langgraph_reflexion.memory import Lesson
from langgraph_reflexion.memory.checking import as_call
from langgraph_reflexion.service.access import Calling
from langgraph_reflexion.service.bodies import CheckBody, LearnBody, RecallBody
from langgraph_reflexion.service.replies import Reply
from langgraph_reflexion.service.schemas import Checked, Learned, Recalled

router = APIRouter(tags=["agents"])


@router.post("/recall", response_model=Recalled)
def recall(body: RecallBody, caller: Calling) -> Reply:
    """The advice for a task. Give `run_id` back to `/v1/learn`, on any replica."""
    with _blaming_the_messages():
        sent = body.messages or [{"role": "user", "content": body.task}]
        advice = caller.learner(body.namespace).recall(
            sent, tools=body.tools, user=body.user, follows=body.follows
        )
        messages = advice.added_to_dicts(sent)
    shown = advice.record().get("examples", [])
    return Reply(
        {
            "run_id": advice.run_id,
            "messages": messages,
            "lessons": [advised(lesson) for lesson in advice.lessons],
            "examples": [
                advised(example) | {"task": inert(own["task"]), "text": inert(own["text"])}
                for example, own in zip([*advice.casebook, *advice.examples], shown, strict=True)
            ],
            "tool_notes": advice.tool_notes,
        }
    )


@router.post("/check", response_model=Checked)
def check(body: CheckBody, caller: Calling) -> Reply:
    """Whether a tool's call may run."""
    call = as_call(body.call)
    with _blaming_the_messages():
        learner = caller.learner(body.namespace)
        found = learner.check(body.messages, call, user=body.user, run_id=body.run_id)
    lessons = list(map(advised, found.lessons))
    return Reply({"ok": found.ok, "lessons": lessons, "message": found.message})


@router.post("/learn", response_model=Learned)
def learn(body: LearnBody, caller: Calling) -> Reply:
    """Learn from a finished run. It is stored before the reply. A repeat changes nothing.

    Feedback on a `user`'s run reaches only them, unless it comes with a reviewer's token.
    """
    with _blaming_the_messages():
        learned = caller.learner(body.namespace).learn(
            body.messages,
            run_id=body.run_id,
            passed=body.passed,
            feedback=body.feedback or "",
            correction=body.correction,
            user=body.user,
            agent_model=body.agent_model,
            by=caller.token.name if caller.token.reviews else None,
        )
    return Reply({"learned": [advised(lesson) for lesson in learned]})


def advised(lesson: Lesson) -> dict[str, Any]:
    """A lesson as an agent may see it. Its origin holds another user's words, and is left out."""
    return {
        "id": lesson.id,
        "kind": lesson.kind,
        "status": lesson.status,
        "audience": lesson.audience,
        "text": lesson.prompt_text,
    }


@contextmanager
def _blaming_the_messages() -> Iterator[None]:
    """The schema has passed every other field."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"messages: {error}") from None
