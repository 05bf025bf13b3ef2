"""reflector: say what went wrong, and what to do next time."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.errors import GraphBubbleUp

from langgraph_reflexion.core.errors import ModelError, describe
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.models.asking import ask
from langgraph_reflexion.models.meter import current_meter, total, warn
from langgraph_reflexion.models.tuning import Model, terse
from langgraph_reflexion.nodes import prompts
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score
from langgraph_reflexion.nodes.events import emit
from langgraph_reflexion.nodes.parts import Parts
from langgraph_reflexion.nodes.quiet import quietly
from langgraph_reflexion.nodes.state import State, Update, as_attempt, latest_failure, replaced


def reflector(parts: Parts, state: State) -> Steps[Update]:
    record = latest_failure(state)
    data = state["run"]["data"]
    criteria = [x.criteria for x in parts.graders if x.applies(data) and x.criteria]
    try:
        text = yield from reflect(parts.reflector, as_attempt(state, record), record, criteria)
    except GraphBubbleUp:
        raise
    except Exception as error:
        warn(f"The reflector failed, so only the raw feedback is used. {describe(error)}")
        text = None
    else:
        emit("reflected", state, record["number"], reflection=text)
    usage = total(record["usage"], current_meter().usage)
    return {"attempts": replaced(state, record, reflection=text, usage=usage)}


def reflect(
    reflector: Model | Callable[..., Any] | None,
    attempt: Attempt,
    record: AttemptRecord,
    criteria: Sequence[str] = (),
) -> Steps[str]:
    text = None
    with quietly():
        if isinstance(reflector, Runnable):
            prompt = prompts.reflection(attempt.messages, record, criteria)
            text = yield from ask(terse(reflector, 90, stop=["```", "\n\n"]), prompt)
        elif reflector:
            scores = [Score.from_record(s) for s in record["scores"] if s["status"] == "graded"]
            text = yield from call(reflector, attempt, scores)
    if not isinstance(text, str) or not text.strip():
        raise ModelError(f"It returned {text!r}, not a reflection.")
    return text.strip()
