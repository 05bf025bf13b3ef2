"""Use an evaluator from the openevals library."""

from collections.abc import Callable, Mapping
from typing import Any

from langgraph_reflexion.core.steps import Stepped, Steps, call
from langgraph_reflexion.nodes.evaluators.judge import name_of
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Evaluator, Score


def from_openevals(
    evaluator: Callable[..., Any],
    *,
    judge: bool = True,
    name: str | None = None,
    arguments: Callable[[Attempt], Mapping[str, Any]] | None = None,
) -> Evaluator:
    """Adapt it, sync or async.

    It is called with the task as `inputs`, the answer as `outputs`, and
    `task_data["reference_outputs"]` when there is one.

    Args:
        judge: Whether it is skipped when a check has failed. Pass `False` if it asks no model.
        arguments: Gives further keyword arguments, or replaces those.
    """
    return _Adapted(evaluator, judge, name, arguments)


class _Adapted(Stepped[Attempt, list[Score]]):
    def __init__(
        self,
        evaluator: Callable[..., Any],
        judge: bool,
        name: str | None,
        arguments: Callable[[Attempt], Mapping[str, Any]] | None,
    ) -> None:
        self._evaluator, self._arguments, self._given_name = evaluator, arguments, name
        self.is_judge, self.name = judge, name or name_of(evaluator)

    def steps(self, attempt: Attempt, /) -> Steps[list[Score]]:
        keywords: dict[str, Any] = {"inputs": attempt.task, "outputs": attempt.answer}
        if "reference_outputs" in attempt.data:
            keywords["reference_outputs"] = attempt.data["reference_outputs"]
        keywords |= self._arguments(attempt) if self._arguments else {}
        found = yield from call(lambda: self._evaluator(**keywords))
        return [
            Score(one["score"], one.get("comment") or "", name=self._given_name or one["key"])
            for one in (found if isinstance(found, list) else [found])
        ]
