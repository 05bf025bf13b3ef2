"""`Judge`, which marks an evaluator that calls a model."""

from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.steps import Stepped, Steps, call
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Evaluator


class Judge(Stepped[Attempt, Any]):
    """Wraps or decorates an evaluator, so that it runs only when every check has passed."""

    is_judge = True

    def __init__(self, function: Evaluator, *, name: str | None = None) -> None:
        if not callable(function):
            raise InputError(f"Judge got {function!r}. Give it a function of an Attempt.")
        self.function, self.name = function, name or name_of(function)

    def steps(self, attempt: Attempt, /) -> Steps[Any]:
        return (yield from call(self.function, attempt))


def name_of(evaluator: object) -> str:
    """The default name of an evaluator's scores."""
    evaluator = getattr(evaluator, "func", evaluator)  # a partial
    name = getattr(evaluator, "name", None) or getattr(evaluator, "__name__", None)
    return name if isinstance(name, str) else type(evaluator).__name__
