"""Why a run stops: a pure function of its state and limits."""

import re

from langgraph_reflexion.core.result import AttemptRecord, StopReason, Usage
from langgraph_reflexion.models.meter import tokens
from langgraph_reflexion.nodes.settings import Limits
from langgraph_reflexion.nodes.state import State, sent_back


def stop_reason(state: State, limits: Limits) -> StopReason | None:
    """`None` means that the run wants another attempt."""
    attempts, progress = state["attempts"], state["progress"]
    last = attempts[-1]
    if progress["verdict"]:
        return progress["verdict"]
    if progress["error"]:
        return "error"
    if sent_back(state):
        return None
    if last["passed"]:
        return "passed"
    if any(_same(last, earlier) for earlier in attempts[:-1]):
        return "no_progress"
    if len(attempts) >= state["run"]["settings"]["max_attempts"]:
        return "max_attempts"
    if reached(state, limits):
        return "limit"
    if not limits.patience:
        return None
    waited = len(attempts) - max(max(attempts, key=_merit)["number"], progress["feedback_after"])
    return "no_progress" if waited >= limits.patience else None


def reached(state: State, limits: Limits) -> str | None:
    """The limit that forbids a retry, in words."""
    for move in state["attempts"][-1]["trajectory"]:
        if (tool := re.split(r"[\s(\[]", move["action"])[0]) in limits.irreversible_tools:
            return f"the irreversible tool {tool} was called"
    return spent(state["progress"]["usage"], state["progress"]["seconds"], limits)


def spent(usage: Usage, seconds: float, limits: Limits) -> str | None:
    """The budget that is used up, in words."""
    for name, amount in (
        ("calls", usage["calls"]),
        ("tokens", tokens(usage)),
        ("seconds", seconds),
    ):
        if (limit := getattr(limits, name)) and amount >= limit:
            return f"the limit of {limit:g} {name} was reached"
    return None


def _merit(attempt: AttemptRecord) -> tuple[float, int]:
    """At the same score, fewer mistakes is progress too."""
    return attempt["score"] or 0, -sum(len(score["mistakes"]) for score in attempt["scores"])


def _same(one: AttemptRecord, other: AttemptRecord) -> bool:
    """An agent that says "Done" twice has made progress if it acted differently."""
    return one["answer"].strip() == other["answer"].strip() and _actions(one) == _actions(other)


def _actions(attempt: AttemptRecord) -> list[str]:
    return [move["action"] for move in attempt["trajectory"]]
