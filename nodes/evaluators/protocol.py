"""What an evaluator is given and returns, and how one is marked as calling a model."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import Move, ScoreRecord
from langgraph_reflexion.core.steps import Stepped, Steps, call


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One answer to grade.

    Attributes:
        task: The text of the last human message.
        messages: The conversation, without the answer.
        data: The run's `task_data`.
        threshold: The value at which a score passes in this run.
        state: A wrapped agent's final state, including any `structured_response`.
    """

    task: str = ""
    messages: Sequence[BaseMessage] = ()
    answer: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    trajectory: Sequence[Move] = ()
    artifacts: Mapping[str, Any] = field(default_factory=dict)
    number: int = 1
    threshold: float = 0.8
    state: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Score:
    """An evaluator's verdict.

    Attributes:
        value: A bool, or a number from 0 to 1.
        feedback: What the retry and the reflector are told when it fails.
        name: By default the evaluator's.
        passed: By default, whether `value` meets the threshold.
        mistakes: Messages by a key that is the same on every task. Each can become a rule.
        details: JSON for people. It never enters a prompt.
        facts: Diagnostics of a failure. The reflector and a repair see them; memory does not.
        outcome: The answer's result, such as a query's rows. Candidates agree if it is equal.

    Example:
        >>> Score(False, "No greeting.", mistakes={"greeting": "No greeting."}).value
        False
    """

    value: bool | float
    feedback: str = ""
    _: KW_ONLY
    name: str | None = None
    passed: bool | None = None
    mistakes: Mapping[str, str] | None = None
    details: Mapping[str, Any] | None = None
    facts: str = ""
    outcome: str | None = None

    @classmethod
    def from_record(cls, record: ScoreRecord) -> "Score":
        return cls(
            record["value"] or 0.0,
            record["feedback"],
            name=record["name"],
            passed=record["passed"],
            mistakes=record["mistakes"],
            details=record["details"],
            facts=record.get("facts", ""),
        )


EMPTY = Score(False, "The answer is empty.", passed=False)

Verdict = bool | float | Score | Sequence[Score]
Evaluator = Callable[[Attempt], Verdict | Awaitable[Verdict]]


def meets(value: float, threshold: float) -> bool:
    return value >= threshold - 1e-9  # so that 0.7 + 0.1 meets 0.8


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
