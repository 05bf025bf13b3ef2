"""The `actor` node: make one attempt."""

import time
from collections.abc import Callable
from dataclasses import replace

from langchain_core.exceptions import ModelRefusalError
from langchain_core.messages import BaseMessage, messages_to_dict
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from langgraph_reflexion.core.conversation import full_text, is_notice, judged
from langgraph_reflexion.core.conversation.calls import with_call
from langgraph_reflexion.core.conversation.messages import model_of
from langgraph_reflexion.core.errors import EmptyReplyError, InputError, RefusalError, describe
from langgraph_reflexion.core.result import TYPED, AttemptRecord, Move
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.core.text import plain
from langgraph_reflexion.memory.recall.procedures import copied
from langgraph_reflexion.memory.recall.prompt import shown_turns
from langgraph_reflexion.memory.recall.thread import without_thinking
from langgraph_reflexion.models.meter import current_meter
from langgraph_reflexion.nodes.actors.effects import Refusal, ToolWatch, in_arms, in_candidates
from langgraph_reflexion.nodes.actors.protocol import Brief, Draft, addition_for, check_reply
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.retrying import prompts
from langgraph_reflexion.nodes.retrying.rewriting import can_go_on, go_on, keep_internals, rewrite
from langgraph_reflexion.nodes.state import (
    Left,
    State,
    Update,
    left_by,
    next_retry,
    side_effect_attempt,
    thread_of,
)
from langgraph_reflexion.nodes.streams import emit, quietly, streaming

_HANDOFF = (
    "The actor handed off with a Command, and a handoff cannot be graded or retried. "
    "Let it answer, and route from the loop's result in the parent graph."
)


def actor(
    loop: Loop, state: State, candidate: int = 0, number: Callable[[], int] | None = None
) -> Steps[Update]:
    """Add an ungraded attempt to the state, or the error that prevented one.

    Args:
        candidate: The attempt's place in its round, from 0.
        number: Numbers a candidate once it has answered.
    """
    attempts = state["attempts"]
    if loop.policy and len(attempts) >= loop.policy.max_attempts:
        raise InputError(f"This server allows {loop.policy.max_attempts} attempts.")
    brief = _brief(loop, state, candidate)
    watch = ToolWatch(loop.tools, _refusal(loop, state), _stand_ins(state))
    progress: Update = {"acted_at": time.time(), "empty_reply": None}
    try:
        with streaming() if loop.stream_drafts else quietly():
            draft = yield from _draft(loop, state, brief, watch)
        cut_off = check_reply(draft.answer, brief)  # a user's actor may keep only a reply's text
    except GraphBubbleUp:
        raise
    except EmptyReplyError as error:
        draft, cut_off, progress["empty_reply"] = Draft(""), False, str(error)
    except Exception as error:
        called = ", ".join(watch.side_effects([]))
        said = f"The actor failed{called and f' after it had called {called}'}. {describe(error)}"
        if attempts:
            return {"progress": {"error": said}}
        if isinstance(error, RefusalError | ModelRefusalError):  # an outcome, not a fault
            refused = _record(loop, state, brief, Draft(""), watch, number)
            return {"progress": {"error": said}, "attempts": [refused]}
        raise

    attempt = _record(loop, state, brief, draft, watch, number)
    if cut_off or is_notice(draft.answer):
        attempt["unfinished"] = True
    left = _left(loop, state, brief, draft)
    if "side_effects" in attempt:
        acted, conversation = side_effect_attempt(state), list[BaseMessage]()
        if draft.messages and can_go_on(loop.act, loop.tools, attempt["side_effects"]):
            conversation = [*([] if acted else brief.prompt(system=False)), *draft.messages]
        left["internals"] = keep_internals(
            watch, attempt, conversation, acted and left_by(state, acted)
        )
        progress["no_retry"] = loop.why_no_retry(attempt)
    update: Update = {"attempts": [*attempts, attempt], "progress": progress}
    if any(left.values()):
        update["reflexion_left"] = [*(left_by(state, x) for x in attempts), left]
    return update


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
        added_before=state.get("reflexion_added") or {},
    )


def _stand_ins(state: State) -> set[str]:
    """The made-up values in the attempt's examples, but for any that the chat has too."""
    shown = {x for one in state["progress"].get("examples", ()) for x in one.get("stand_ins", ())}
    return shown and shown - copied("\n".join(map(full_text, state["messages"])), shown)


def _refusal(loop: Loop, state: State) -> Refusal | None:
    """The error for any side effect, where other attempts run the same task from its start."""
    if loop.candidates > 1:
        return in_candidates
    return in_arms if state["progress"].get("in_several_arms") else None


def _draft(loop: Loop, state: State, brief: Brief, watch: ToolWatch) -> Steps[Draft]:
    """Run the actor. After a side effect it goes on from there, or its answer is rewritten."""
    if acted := side_effect_attempt(state):
        if loop.rewriter is None:
            raise InputError(f"There can be no retry: {loop.why_no_retry(acted)}.")
        left, is_latest = left_by(state, acted), acted is state["attempts"][-1]
        if is_latest and (went_on := (yield from go_on(loop.act, brief, acted, left, watch))):
            return went_on
        acted = {**acted, "trajectory": [*acted["trajectory"], *watch.calls]}
        return (yield from rewrite(loop.rewriter, brief, acted, left))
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


def _record(
    loop: Loop,
    state: State,
    brief: Brief,
    draft: Draft,
    watch: ToolWatch,
    number: Callable[[], int] | None,
) -> AttemptRecord:
    """Turn a draft into the plain JSON of an attempt, and emit its event."""
    progress, acted, moves = state["progress"], side_effect_attempt(state), _moves(draft)
    moves = judged(moves, loop.learner.tool_failed) if loop.learner else moves
    has_called = not acted or len(moves) > len(acted["trajectory"])
    earlier = acted["side_effects"] if acted else []
    side_effects = list(dict.fromkeys([*earlier, *watch.side_effects(moves)])) if has_called else []
    attempt: AttemptRecord = {
        "number": number() if number else len(brief.attempts) + 1,
        "parent": brief.previous["number"] if brief.previous else None,
        "answer": str(draft.answer),
        "passed": False,
        "score": None,
        "reflection": None,
        "lessons": progress["lessons"],
        "artifacts": plain(draft.artifacts),
        "usage": current_meter().usage,
        "trajectory": list(moves),
        "scores": [],
    }
    if examples := progress.get("examples"):
        attempt["examples"] = examples
    if withheld := progress.get("withheld"):
        attempt["withheld"] = withheld
    if not brief.attempts and (holdout := progress.get("holdout")):
        attempt["holdout"] = holdout
    if model := model_of(current_meter().last_reply):
        attempt["model"] = model
    if brief.vote:
        attempt["vote"] = brief.vote
    if side_effects:
        attempt["side_effects"] = side_effects
    elif acted:
        attempt["rewrites"] = acted["number"]
    emit("attempt", state, attempt["number"], answer=draft.answer, trajectory=attempt["trajectory"])
    return attempt


def _moves(draft: Draft) -> list[Move]:
    """The draft's trajectory with every field as text, since a user's actor may leave some out."""
    moves: list[Move] = []
    for step in draft.trajectory:
        move: Move = {
            "thought": str(step.get("thought") or ""),
            "action": str(step.get("action") or ""),
            "observation": str(step.get("observation") or ""),
        }
        if step.get("status") in ("error", "success"):
            move["status"] = step["status"]
        if "tool" in step and "arguments" in step:
            move["tool"], move["arguments"] = str(step["tool"]), plain(step["arguments"])
        moves.append(with_call(move))
    return moves


def _left(loop: Loop, state: State, brief: Brief, draft: Draft) -> Left:
    """What the caller gets beside the answer, if this attempt wins."""
    if acted := side_effect_attempt(state):  # a rewrite keeps the messages of the calls it used
        kept = left_by(state, acted)
        # The failed answer is left out, and with it the prompt that any thinking is bound to.
        later = map(without_thinking, draft.messages[2:] if loop.full_history else ())
        own = {x: value for x, value in draft.state.items() if x in (*loop.keys.outputs, TYPED)}
        messages = [*kept["messages"], *messages_to_dict(list(later))]
        return {**kept, "messages": messages, "state": {**kept["state"], **own}}
    # As dicts, since LangGraph streams message objects from any state key.
    messages = messages_to_dict(draft.messages) if loop.full_history else []
    own = {x: value for x, value in draft.state.items() if x in (*loop.keys.outputs, TYPED)}
    left: Left = {"messages": messages, "state": own}
    if not (messages or loop.learner):  # no later turn must resend anything
        return left
    # Later turns resend the failed attempt too, but only if messages that followed from it stay.
    resent = brief if messages else replace(brief, attempts=(), previous=None, reflections=())
    thread = thread_of(state)
    addition = addition_for(resent, thread)
    mark = thread.mark(brief.run_id, state["progress"], addition)
    if "added" in mark or "drawn" in mark or (messages and thread.marks):
        left["mark"], left["addition"] = mark, addition
    return left
