"""Use an evaluator from the openevals library."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.steps import Stepped, Steps, call
from langgraph_reflexion.nodes.evaluators.json_schema import read_json
from langgraph_reflexion.nodes.evaluators.judge import name_of
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Evaluator, Score

# What True means to each of openevals' prompts. One that does not say, such as TOXICITY, is absent.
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
    """Adapt it, sync or async.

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
    """Whether its `True` means a fault. Raises `InputError` for a judge that might mean either."""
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
    """An openevals judge is a closure, and keeps its prompt nowhere else."""
    if isinstance(part, partial):
        return _prompt_of(part.func)
    if not inspect.isfunction(part) or not part.__module__.startswith("openevals."):
        return None
    names = inspect.getclosurevars(part).nonlocals
    inner = (_prompt_of(value) for value in names.values() if value is not part)
    return names["prompt"] if "prompt" in names else next(filter(None, inner), None)


class _Adapted(Stepped[Attempt, list[Score]]):
    def __init__(
        self,
        evaluator: Callable[..., Any],
        judge: bool,
        invert: bool,
        name: str | None,
        arguments: Callable[[Attempt], Mapping[str, Any]] | None,
    ) -> None:
        self._evaluator, self._arguments, self._given_name = evaluator, arguments, name
        self.is_judge, self.name, self._invert = judge, name or name_of(evaluator), invert

    def steps(self, attempt: Attempt, /) -> Steps[list[Score]]:
        keywords: dict[str, Any] = {"inputs": attempt.task, "outputs": attempt.answer}
        if "reference_outputs" in attempt.data:
            keywords["reference_outputs"] = attempt.data["reference_outputs"]
        keywords |= self._arguments(attempt) if self._arguments else {}
        is_json_match = getattr(self._evaluator, "__module__", "") == "openevals.json.match"
        if is_json_match and (complaint := _parse(keywords)):
            return [Score(False, complaint, name=self._given_name or "json_match")]
        found = yield from call(lambda: self._evaluator(**keywords))
        return [self._score(one) for one in (found if isinstance(found, list) else [found])]

    def _score(self, result: Mapping[str, Any]) -> Score:
        value = result["score"]
        if self._invert and isinstance(value, int | float):
            value = not value if isinstance(value, bool) else 1 - value
        return Score(value, result.get("comment") or "", name=self._given_name or result["key"])


def _parse(keywords: dict[str, Any]) -> str | None:
    """Turn both sides into values, or say why the answer cannot be compared."""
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
