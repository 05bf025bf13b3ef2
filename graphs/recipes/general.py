"""The default criteria for any task, and the recipe that does Self-Refine in one prompt."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.asking import ask_json, object_schema, text_field
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Attempt, Brief, Criterion, Draft, Rubric
from langgraph_reflexion.nodes.actors.protocol import ModelActor, model_for
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

GENERAL_CRITERIA = (
    Criterion("correct", "It is true, and does what was asked."),
    Criterion("complete", "It covers every part of the request."),
    Criterion("clear", "It is easy to follow, and no longer than it needs to be."),
)
THREE_STEPS = (
    "Work in three steps. Write a draft. List its specific problems under these criteria:\n"
    "{criteria}\n"
    "Then write the final answer, which mends them. Reply as JSON: "
    '{{"draft": "...", "problems": ["..."], "final": "..."}}'
)
_TEXT = {"type": "string"}
_PROBLEMS = {"type": "array", "items": _TEXT, "maxItems": 5}
_SCHEMA = object_schema({"draft": _TEXT, "problems": _PROBLEMS, "final": _TEXT})


def create_one_prompt(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    criteria: Sequence[Criterion | str | Mapping[str, Any]] = GENERAL_CRITERIA,
    **options: Any,
) -> Graph:
    """Draft, critique and mend in a single model call. The steps are in the attempt's artifacts.

    Nothing grades the answer against `criteria`: without `evaluators`, passing means only that
    the three steps came back.
    """
    model = as_model(actor, "actor")
    defaults: dict[str, Any] = {
        "model": model,
        "max_attempts": 1,
        "strategy": "refine",
        "name": "one_prompt",
    }
    critic = SelfCritic(model, Rubric(criteria).scales)
    return create_reflexion(critic, listed(evaluators) or [answered], **defaults | options)


def answered(attempt: Attempt) -> bool:
    return bool(attempt.answer.strip())


class SelfCritic(ModelActor):
    """Asks for a draft, its problems and a final answer in one reply."""

    def __init__(self, model: Model, criteria: str) -> None:
        super().__init__(model)
        self._request = THREE_STEPS.format(criteria=criteria)

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        prompt, model = brief.prompt(closing=self._request), model_for(brief, self.model)
        return (yield from ask_json(model, prompt, _SCHEMA, _read, repair=False))


def _read(reply: dict[str, Any]) -> Draft:
    draft, final = text_field(reply, "draft"), text_field(reply, "final")
    if not isinstance(found := reply.get("problems"), list | str):
        raise ValueError('it needs a list of "problems"')
    problems = [str(problem) for problem in ([found] if isinstance(found, str) else found)]
    steps = titled({"Draft": draft, "Problems": listing(problems), "Final answer": final})
    return Draft(final, artifacts={"draft": draft, "problems": problems, "steps": steps})


def titled(steps: Mapping[str, str]) -> list[dict[str, str]]:
    """Make the `steps` artifact, which the command and the notebook display print."""
    return [{"title": title, "text": text} for title, text in steps.items()]


def listing(problems: Sequence[str]) -> str:
    return "\n".join(f"- {problem}" for problem in problems) or "None found."
