"""When a run stops, and why. These are pure functions of its state and limits."""

import re

from langgraph_reflexion.core.attempts import last_round, merit, same_answer
from langgraph_reflexion.core.result import StopReason, Usage
from langgraph_reflexion.models.meter import tokens
from langgraph_reflexion.nodes.settings import Limits
from langgraph_reflexion.nodes.state import State, sent_back, strategy_of


def stop_reason(state: State, limits: Limits) -> StopReason | None:
    """Why the run stops now, or `None` if it should make another attempt."""
    attempts, progress = state["attempts"], state["progress"]
    newest = last_round(attempts)
    if progress["verdict"]:
        return progress["verdict"]
    if progress["error"]:
        return "error"
    if sent_back(state):
        return None
    if any(attempt["passed"] for attempt in newest):
        return "passed"
    earlier = attempts[: -len(newest)]
    repeats = all(any(same_answer(new, old) for old in earlier) for new in newest)
    if repeats and strategy_of(state) != "search":  # `search` starts afresh after a repeat
        return "no_progress"
    if len(attempts) >= state["run"]["settings"]["max_attempts"]:
        return "max_attempts"
    if reached(state, limits):
        return "limit"
    if not limits.patience:
        return None
    waited = len(attempts) - max(max(attempts, key=merit)["number"], progress["feedback_after"])
    return "no_progress" if waited >= limits.patience else None


def reached(state: State, limits: Limits) -> str | None:
    """A description of the limit that forbids a retry, if any does."""
    last, progress = state["attempts"][-1], state["progress"]
    steps = (re.split(r"[\s(\[]", move["action"])[0] for move in last["trajectory"])
    for tool in (*steps, *last.get("side_effects", ())):
        if tool in limits.irreversible_tools:
            return f"the irreversible tool {tool} was called"
    return progress.get("no_retry") or spent(progress["usage"], progress["seconds"], limits)


def spent(usage: Usage, seconds: float, limits: Limits) -> str | None:
    """A description of the budget that is used up, if any is."""
    amounts = {"calls": usage["calls"], "tokens": tokens(usage), "seconds": seconds}
    for name, amount in amounts.items():
        if (limit := getattr(limits, name)) and amount >= limit:
            return f"the limit of {limit:g} {name} was reached"
    return None
