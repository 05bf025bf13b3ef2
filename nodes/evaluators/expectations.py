"""Evaluators for a task file's promptfoo assertions. Their feedback hides what is expected."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import regex

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.nodes.evaluators.exact_match import ExactMatch
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score
from langgraph_reflexion.nodes.evaluators.rubric import Criterion, Rubric

_AGREES = "It says the same as this right answer, in any words: {}"
_JUDGED = {
    "llm-rubric": "{}",
    "model-graded-closedqa": "{}",
    "factuality": _AGREES,
    "model-graded-factuality": _AGREES,
}


class Assertions:
    """Checks the assertions in `task_data["assert"]` that need no model."""

    name = "assertions"

    @staticmethod
    def applies(data: Mapping[str, Any]) -> bool:
        return bool(_assertions(data, judged=False))

    def check_data(self, data: Mapping[str, Any]) -> None:
        for kind, value in _assertions(data, judged=False):
            try:
                _CHECKS[kind.removeprefix("not-")]("", value)
            except regex.error as error:
                raise InputError(f"{value!r} is not a regular expression: {error}.") from None

    def __call__(self, attempt: Attempt) -> Score:
        wanted = _assertions(attempt.data, judged=False)
        failed = [
            kind
            for kind, value in wanted
            if _CHECKS[kind.removeprefix("not-")](attempt.answer, value) == kind.startswith("not-")
        ]
        feedback = "\n".join(f"It fails a {kind!r} check." for kind in dict.fromkeys(failed))
        return Score(1 - len(failed) / len(wanted), feedback, passed=not failed)


class Agreement(Rubric):
    """Asks a model about `task_data["judged_answer"]` and the model-graded assertions."""

    def __init__(self) -> None:
        super().__init__([Criterion("expected", "It is what the task expects.")], name="reference")

    @staticmethod
    def applies(data: Mapping[str, Any]) -> bool:
        return "judged_answer" in data or bool(_assertions(data, judged=True))

    def steps(self, attempt: Attempt, /) -> Steps[Score]:
        demands = [
            ("This is NOT true of it: " if kind.startswith("not-") else "")
            + _JUDGED[kind.removeprefix("not-")].format(value)
            for kind, value in _assertions(attempt.data, judged=True)
        ]
        if (right := attempt.data.get("judged_answer")) is not None:
            several = right if isinstance(right, list) else [right]
            demands.append(_AGREES.format("\nOr as this one: ".join(map(str, several))))
        criteria = [
            Criterion(f"expected_{n}" if n > 1 else "expected", demand)
            for n, demand in enumerate(demands, 1)
        ]
        score = yield from Rubric(criteria, model=self.model).steps(attempt)
        passed = bool(score.passed) and not score.mistakes
        # The judge's reasons may quote the reference, so they stay in `details`.
        feedback = "" if passed else "That is not the expected answer."
        return replace(score, feedback=feedback, passed=passed, mistakes=None)


def _assertions(data: Mapping[str, Any], *, judged: bool) -> list[tuple[str, Any]]:
    pairs = ((one["type"], one["value"]) for one in data.get("assert", ()))
    return [pair for pair in pairs if (pair[0].removeprefix("not-") in _JUDGED) == judged]


def _parts(value: Any) -> list[str]:
    parts = value if isinstance(value, list) else str(value).split(",")
    return [text for part in parts if (text := str(part).strip())]


def _is_json(text: str) -> bool:
    try:
        json.dumps(json.loads(text), allow_nan=False)
    except (ValueError, RecursionError):
        return False
    return True


def _contains_json(text: str) -> bool:
    for start in islice(regex.finditer(r"[\[{]", text), 200):
        with suppress(ValueError, RecursionError):
            json.JSONDecoder().raw_decode(text, start.start())
            return True
    return False


_CHECKS: dict[str, Callable[[str, Any], bool]] = {
    "equals": lambda text, value: bool(ExactMatch(str(value))(Attempt(answer=text)).passed),
    "contains": lambda text, value: str(value) in text,
    "icontains": lambda text, value: str(value).lower() in text.lower(),
    "contains-any": lambda text, value: any(x in text for x in _parts(value)),
    "contains-all": lambda text, value: all(x in text for x in _parts(value)),
    "icontains-any": lambda text, value: any(x.lower() in text.lower() for x in _parts(value)),
    "icontains-all": lambda text, value: all(x.lower() in text.lower() for x in _parts(value)),
    "starts-with": lambda text, value: text.startswith(str(value)),
    "regex": lambda text, value: bool(regex.search(str(value), text, timeout=10)),
    "is-json": lambda text, _: _is_json(text),
    "contains-json": lambda text, _: _contains_json(text),
}
