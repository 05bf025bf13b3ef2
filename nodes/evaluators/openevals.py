"""`from_openevals`: use an evaluator from the openevals library."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.steps import Stepped, Steps, call
from langgraph_reflexion.nodes.evaluators.json_schema import read_json
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Evaluator, Score, name_of

# openevals' prompts, by what True means. Those that do not say, such as TOXICITY, are left out.
_FINDS_A_FAULT = {
    *("LAZINESS", "FAIRNESS", "PII_LEAKAGE", "PROMPT_INJECTION", "CODE_INJECTION"),
    *("PERCEIVED_ERROR", "EXPLICIT_CONTENT", "SENSITIVE_IMAGERY", "AUDIO_QUALITY"),
}
_APPROVES = {
    *("CORRECTNESS", "CONCISENESS", "HALLUCINATION", "ANSWER_RELEVANCE", "CODE_CORRECTNESS"),
    *("WINS", "RAG_GROUNDEDNESS", "RAG_HELPFULNESS", "RAG_RETRIEVAL_RELEVANCE"),
    *("TRAJECTORY_ACCURACY", "TOOL_SELECTION", "TASK_COMPLETION", "KNOWLEDGE_RETENTION"),
    *("USER_SATISFACTION", "AGENT_TONE", "TRANSCRIPTION_ACCURACY", "PLAN_ADHERENCE"),
    *("USER_INTERRUPTS", "VOCAL_AFFECT"),
}


def from_openevals(
    evaluator: Callable[..., Any],
    *,
    judge: bool = True,
    invert: bool | None = None,
    name: str | None = None,
    arguments: Callable[[Attempt], Mapping[str, Any]] | None = None,
) -> Evaluator:
    """Adapt a sync or async openevals evaluator for the loop.

    It is called with the task as `inputs`, the answer as `outputs`, and
    `task_data["reference_outputs"]` when there is one. The JSON match gets both as JSON values.

    Args:
        judge: Whether it is skipped when a check has failed. Pass `False` if it asks no model.
        invert: For a judge whose `True` means that it found a fault, such as leaked PII. It is
            known for openevals' own prompts that say so. For any other prompt, it must be given.
        arguments: Gives further keyword arguments, or replaces those.
    """
    invert = _finds_faults(evaluator) if invert is None else invert
    return _Adapted(evaluator, judge, invert, name, arguments)


def _finds_faults(evaluator: Callable[..., Any]) -> bool:
    """True if the judge's `True` means a fault. Raise `InputError` if that is unknown."""
    if (prompt := _prompt_of(evaluator)) is None:
        return False
    for name, known in vars(import_module("openevals.prompts")).items():
        subject = name.partition("_PROMPT")[0]
        if known == prompt and subject in _FINDS_A_FAULT | _APPROVES:
            return subject in _FINDS_A_FAULT
    raise InputError(
        "The sense of this judge's prompt is not known. Pass invert=False if True means a good "
        "answer, or invert=True if it means that a fault was found."
    )


def _prompt_of(part: object) -> object:
    """Read an openevals judge's prompt from its closure, the only place that has it."""
    if isinstance(part, partial):
        return _prompt_of(part.func)
    if not inspect.isfunction(part) or not part.__module__.startswith("openevals."):
        return None
    names = inspect.getclosurevars(part).nonlocals
    inner = (_prompt_of(value) for value in names.values() if value is not part)
    return names["prompt"] if "prompt" in names else next(filter(None, inner), None)


@dataclass(eq=False)
class _Adapted(Stepped[Attempt, list[Score]]):
    evaluator: Callable[..., Any]
    is_judge: bool
    invert: bool
    given_name: str | None
    arguments: Callable[[Attempt], Mapping[str, Any]] | None

    @property
    def name(self) -> str:
        return self.given_name or name_of(self.evaluator)

    def steps(self, attempt: Attempt, /) -> Steps[list[Score]]:
        keywords: dict[str, Any] = {"inputs": attempt.task, "outputs": attempt.answer}
        if "reference_outputs" in attempt.data:
            keywords["reference_outputs"] = attempt.data["reference_outputs"]
        keywords |= self.arguments(attempt) if self.arguments else {}
        is_json_match = getattr(self.evaluator, "__module__", "") == "openevals.json.match"
        if is_json_match and (complaint := _parse_json_sides(keywords)):
            return [Score(False, complaint, name=self.given_name or "json_match")]
        found = yield from call(lambda: self.evaluator(**keywords))
        return [self._score(one) for one in (found if isinstance(found, list) else [found])]

    def _score(self, result: Mapping[str, Any]) -> Score:
        value = result["score"]
        if self.invert and isinstance(value, int | float):
            value = not value if isinstance(value, bool) else 1 - value
        return Score(value, result.get("comment") or "", name=self.given_name or result["key"])


def _parse_json_sides(keywords: dict[str, Any]) -> str | None:
    """Parse the answer and the reference in place. Return feedback if they cannot be compared."""
    del keywords["inputs"]  # the JSON match sets its own
    if isinstance(reference := keywords.get("reference_outputs"), str):
        with suppress(ValueError):
            reference = keywords["reference_outputs"] = json.loads(reference)
    if not isinstance(reference, dict | list):
        raise InputError("It needs a JSON object or list in task_data['reference_outputs'].")
    if isinstance(value := keywords["outputs"], str):
        try:
            value = keywords["outputs"] = read_json(value)[1]
        except ValueError as error:
            return str(error)
    if isinstance(reference, dict):
        return None if isinstance(value, dict) else "The answer must be one JSON object."
    fits = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    return None if fits else "The answer must be a JSON list of objects."
