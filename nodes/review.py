"""The `review` node: pause for a person to approve, edit, reject or send back the best attempt.

LangGraph runs it again from the top on resuming, so it must have no side effect.
"""

from typing import Any

from langgraph.types import interrupt

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import REVIEW, failed_by
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.state import State, Update, best_attempt, replaced

_TEXT_FIELD = {"approve": None, "edit": "answer", "feedback": "text", "reject": None}
_REPLIES = (
    '{"type": "approve"}, {"type": "edit", "answer": ...}, {"type": "feedback", "text": ...} '
    'or {"type": "reject"}'
)


def review(loop: Loop, state: State) -> Update:
    shown = best_attempt(state)
    reply = interrupt(
        {
            "type": REVIEW,
            "run_id": state["run"]["id"],
            "task": state["run"]["task"],
            "attempt": shown["number"],
            "answer": shown["answer"],
            "passed": shown["passed"],
            "score": shown["score"],
            "scores": shown["scores"],
            "error": state["progress"]["reply_problem"],
        }
    )
    try:
        kind, text = _parse(reply)
        if kind == "feedback" and (why := state["progress"].get("no_retry")):
            raise InputError(f"Approve, edit or reject. There can be no retry: {why}.")
        if loop.policy:
            loop.policy.check_size("The reply", text)
            if kind == "feedback" and len(state["attempts"]) >= loop.policy.max_attempts:
                raise InputError("This server allows no more attempts. Approve, edit or reject.")
    except InputError as error:
        return {"progress": {"reply_problem": str(error)}}
    if kind != "feedback":
        verdict = "rejected" if kind == "reject" else "approved"
        return {"progress": {"reply_problem": None, "verdict": verdict, "edited": text or None}}
    progress = {"feedback_on": shown["number"], "feedback_after": len(state["attempts"])}
    return {
        "attempts": replaced(state, shown, **failed_by(text, shown, len(loop.graders))),
        "progress": {"reply_problem": None, **progress},
    }


def _parse(reply: Any) -> tuple[str, str]:
    """The reply's type, and its text if that type has any. Plain text is feedback."""
    if isinstance(reply, str):
        reply = {"type": "feedback", "text": reply}
    kind = reply.get("type") if isinstance(reply, dict) else None
    if not isinstance(kind, str) or kind not in _TEXT_FIELD:
        raise InputError(f"The reply was {clip(repr(reply), 80)}. Reply with {_REPLIES}.")
    field = _TEXT_FIELD[kind]
    text = reply.get(field) if field else ""
    if not isinstance(text, str) or (field and not text.strip()):
        raise InputError(f'A reply of type "{kind}" needs text in "{field}".')
    return kind, text
