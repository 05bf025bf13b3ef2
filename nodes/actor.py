"""actor: make one attempt."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.exceptions import ModelRefusalError
from langchain_core.messages import messages_to_dict
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from langgraph_reflexion.core.conversation import is_notice, judged
from langgraph_reflexion.core.errors import EmptyReplyError, InputError, RefusalError, describe
from langgraph_reflexion.core.result import TYPED, AttemptRecord, Move
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.core.telemetry import note_attempt
from langgraph_reflexion.core.text import plain
from langgraph_reflexion.memory.recall.prompt import shown_turns
from langgraph_reflexion.models.meter import current_meter
from langgraph_reflexion.nodes import prompts
from langgraph_reflexion.nodes.actors.chat import check_reply
from langgraph_reflexion.nodes.actors.effects import Refusal, ToolWatch, in_arms, in_candidates
from langgraph_reflexion.nodes.actors.protocol import Brief, Draft, addition_for
from langgraph_reflexion.nodes.events import emit
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.quiet import audibly, quietly
from langgraph_reflexion.nodes.rewriting import keep_internals, rewrite
from langgraph_reflexion.nodes.state import (
    Left,
    State,
    Update,
    left_by,
    next_retry,
    thread_of,
    with_side_effects,
)
from langgraph_reflexion.nodes.stopping import stop_reason

_HANDOFF = (
    "The actor handed off with a Command, and a handoff cannot be graded or retried. "
    "Let it answer, and route from the loop's result in the parent graph."
)


def actor(
    loop: Loop, state: State, candidate: int = 0, number: Callable[[], int] | None = None
) -> Steps[Update]:
    """A `candidate` has a place in its round, and gets its `number` once it has answered."""
    attempts = state["attempts"]
    if loop.policy and len(attempts) >= loop.policy.max_attempts:
        raise InputError(f"This server allows {loop.policy.max_attempts} attempts.")
    brief, began, acted = _brief(loop, state, candidate), time.time(), with_side_effects(state)
    watch = ToolWatch(loop.tools, _refusal(loop, state))

    def recorded(draft: Draft) -> AttemptRecord:
        effects = [] if acted else watch.checked_side_effects(draft.trajectory)
        attempt = _recorded(state, brief, draft, number() if number else len(attempts) + 1)
        if effects:
            attempt["side_effects"] = effects
        if acted:
            attempt["rewrites"] = acted["number"]
        return attempt

    try:
        with audibly() if loop.stream_drafts else quietly():
            if acted:
                draft = yield from rewrite(loop, brief, acted, left_by(state, acted))
            else:
                draft = yield from _draft(loop, brief, watch)
            # An actor of the user's may have kept only a reply's text.
            cut_off = check_reply(draft.answer, brief)
    except GraphBubbleUp:
        raise
    except EmptyReplyError as error:
        update = _update(loop, state, brief, Draft(""), recorded(Draft("")), watch)
        return _unanswered(loop, state, update, str(error))
    except Exception as error:
        called = ", ".join(watch.checked_side_effects([]))
        said = f"The actor failed{called and f' after it had called {called}'}. {describe(error)}"
        if attempts:
            return {"progress": {"error": said}}
        if isinstance(error, RefusalError | ModelRefusalError):  # an outcome, not a fault
            return {"progress": {"error": said}, "attempts": [recorded(Draft(""))]}
        raise
    moves = judged(_moves(draft), loop.learner.tool_failed) if loop.learner else _moves(draft)
    attempt = recorded(replace(draft, trajectory=moves))
    if cut_off or is_notice(draft.answer):
        attempt["unfinished"] = True
    update = _update(loop, state, brief, draft, attempt, watch)
    update["progress"]["acted_at"] = began
    return update


def _refusal(loop: Loop, state: State) -> Refusal | None:
    """Where other attempts run the same task from its start, none may have a side effect."""
    if loop.candidates > 1:
        return in_candidates
    return in_arms if state["progress"].get("in_several_arms") else None


def _update(
    loop: Loop, state: State, brief: Brief, draft: Draft, attempt: AttemptRecord, watch: ToolWatch
) -> Update:
    """The state with the new attempt, and with what that leaves for the caller or a rewrite."""
    if acted := with_side_effects(state):  # a rewrite has the messages of the calls that it used
        left = left_by(state, acted).copy()
        left["state"] = {**left["state"], **draft.state}
    else:
        left = _left(loop, state, brief, draft)
    if "side_effects" in attempt:
        left["internals"] = keep_internals(watch, attempt)
    progress = {"no_retry": why} if (why := loop.bars_a_retry(attempt)) else {}
    update: Update = {"attempts": [*state["attempts"], attempt], "progress": progress}
    if any(left.values()):
        update["reflexion_left"] = [*(left_by(state, x) for x in state["attempts"]), left]
    return update


def _left(loop: Loop, state: State, brief: Brief, draft: Draft) -> Left:
    """As dicts, since message objects in any state key would stream."""
    messages = messages_to_dict(draft.messages) if loop.full_history else []
    own = {x: value for x, value in draft.state.items() if x in (*loop.keys.outputs, TYPED)}
    left: Left = {"messages": messages, "state": own}
    # Later turns get the failed attempt too, only if messages that followed from it are kept.
    thread = thread_of(state)
    addition = addition_for(
        brief if messages else replace(brief, attempts=(), previous=None, reflections=()), thread
    )
    mark = thread.mark(brief.run_id, state["progress"], addition)
    if "added" in mark or "drawn" in mark or (messages and thread.marks):
        left["mark"], left["addition"] = mark, addition
    return left


def _recorded(state: State, brief: Brief, draft: Draft, number: int) -> AttemptRecord:
    attempt: AttemptRecord = {
        "number": number,
        "parent": brief.previous["number"] if brief.previous else None,
        "answer": str(draft.answer),
        "passed": False,
        "score": None,
        "reflection": None,
        "lessons": state["progress"]["lessons"],
        "artifacts": plain(draft.artifacts),
        "usage": current_meter().usage,
        "trajectory": list(draft.trajectory),
        "scores": [],
    }
    if examples := state["progress"].get("examples"):
        attempt["examples"] = examples
    if withheld := state["progress"].get("withheld"):
        attempt["withheld"] = withheld
    if not state["attempts"] and (holdout := state["progress"].get("holdout")):
        attempt["holdout"] = holdout
    if brief.vote:
        attempt["vote"] = brief.vote
    emit("attempt", state, attempt["number"], answer=draft.answer, trajectory=attempt["trajectory"])
    return attempt


def _unanswered(loop: Loop, state: State, update: Update, cause: str) -> Update:
    """Fail the attempt here, since many checks find no fault with nothing. A retry may answer."""
    attempt = update["attempts"][-1]
    attempt["scores"] = [
        {
            "name": "answered",
            "status": "graded",
            "value": 0.0,
            "passed": False,
            "feedback": f"{cause} Write an answer.",
            "mistakes": {},
            "details": {},
        }
    ]
    emit("scored", state, attempt["number"], passed=False, score=None, scores=attempt["scores"])
    note_attempt(state["run"]["id"], attempt, None)
    after: Any = {**state, **update, "progress": {**state["progress"], **update["progress"]}}
    error = f"The actor failed. {cause}" if stop_reason(after, loop.limits) else None
    return {**update, "progress": {**update["progress"], "error": error}}


def _brief(loop: Loop, state: State, candidate: int) -> Brief:
    run, attempts, retry = state["run"], state["attempts"], next_retry(state)
    casebook, examples = shown_turns(state["progress"])
    return Brief(
        task=run["task"],
        messages=list(state["messages"]),
        data=plain(run["data"]),
        instructions=loop.instructions,
        lessons=[lesson["text"] for lesson in state["progress"]["lessons"]],
        examples=examples,
        casebook=casebook,
        vote=None if attempts else state["progress"].get("vote"),
        attempts=attempts,
        previous=retry.repairs,
        reflections=prompts.for_a_fresh_start(attempts) if retry.informed else (),
        candidate=candidate,
        run_id=run["id"],
        state={name: value for name, value in state.items() if name in loop.keys.inputs},
        added_before=thread_of(state).additions,
    )


def _draft(loop: Loop, brief: Brief, watch: ToolWatch) -> Steps[Draft]:
    try:
        with watch.listening():
            draft = yield from call(loop.act, brief)
    except ParentCommand:
        raise InputError(_HANDOFF) from None
    if isinstance(draft, Command):
        raise InputError(_HANDOFF)
    if not isinstance(draft, Draft) or not isinstance(draft.answer, str):
        raise InputError(f"The actor returned {draft!r}. Return text, a message or a Draft.")
    return draft


def _moves(draft: Draft) -> list[Move]:
    moves: list[Move] = []
    for step in draft.trajectory:
        moves.append(
            {
                "thought": str(step.get("thought") or ""),
                "action": str(step.get("action") or ""),
                "observation": str(step.get("observation") or ""),
            }
        )
        if step.get("status") in ("error", "success"):
            moves[-1]["status"] = step["status"]
    return moves
