"""Ask a reflector to explain a failed attempt. This needs no graph around it."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable

from langgraph_reflexion.core.errors import ModelError
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.models.asking import ask
from langgraph_reflexion.models.embedded import held_to, terse
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score
from langgraph_reflexion.nodes.retrying.prompts import ReflectorContext, reflection
from langgraph_reflexion.nodes.streams import quietly

# Without a grammar, the embedded model writes a paragraph of vague advice to "ensure" and "verify".
_A_FAULT_AND_A_CHANGE = r"""
root ::= "It failed because" words " Next time, " change words
change ::= "write" | "use" | "add" | "put" | "start" | "remove" | "return" | "give" | "call" | "go"
words ::= (" " word)+ "."
word ::= [^ .\n"]+ ("." [a-z0-9_] [^ .\n"]*)* | "("? ("e.g." | "i.e.") ","?
"""


def reflect(
    reflector: Model | Callable[..., Any] | None,
    attempt: Attempt,
    record: AttemptRecord,
    setting: ReflectorContext,
) -> Steps[str]:
    """The reflection of a model or a function. Raises `ModelError` if it gives no text."""
    text = None
    with quietly():
        if isinstance(reflector, Runnable):
            prompt = reflection(attempt.messages, record, setting)
            text = yield from ask(held_to(terse(reflector, 90), _A_FAULT_AND_A_CHANGE), prompt)
        elif reflector:
            scores = [Score.from_record(s) for s in record["scores"] if s["status"] == "graded"]
            text = yield from call(reflector, attempt, scores)
    if not isinstance(text, str) or not text.strip():
        raise ModelError(f"It returned {text!r}, not a reflection.")
    return text.strip()
