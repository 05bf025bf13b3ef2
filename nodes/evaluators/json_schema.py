"""Check that the answer is JSON of a given shape."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pydantic
from jsonschema import ValidationError

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, fenced_blocks
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score
from langgraph_reflexion.nodes.evaluators.schemas import build_validator

MAX_MISTAKES = 20


class JsonSchema:
    """Passes when the answer, or its first JSON fence, is valid. Remote `$ref`s are refused.

    Args:
        schema: A dict, or a Pydantic model, whose own validators then run too.

    Example:
        >>> JsonSchema({"required": ["id"]})(Attempt(answer="{}")).mistakes
        {'$.id required': "$: 'id' is a required property"}
    """

    def __init__(
        self, schema: Mapping[str, Any] | type[pydantic.BaseModel], *, name: str = "json_schema"
    ) -> None:
        self.name, self._model = name, None
        if isinstance(schema, type) and issubclass(schema, pydantic.BaseModel):
            self._model, schema = schema, schema.model_json_schema()
        if not isinstance(schema, Mapping):
            raise InputError(f"The schema is {schema!r}. Use a dict or a Pydantic model.")
        self._validator = build_validator(schema, strings=self._model is None)

    def __call__(self, attempt: Attempt) -> Score:
        try:
            text, value = read_json(attempt.answer)
        except ValueError as error:
            mistakes = {"syntax": str(error)}
        else:
            errors = map(_keyed, self._validator.iter_errors(value))
            mistakes = dict(islice(errors, MAX_MISTAKES))
            mistakes = mistakes or dict(islice(self._model_errors(text), MAX_MISTAKES))
        return Score(not mistakes, "\n".join(mistakes.values()), mistakes=mistakes)

    def _model_errors(self, text: str) -> Iterator[tuple[str, str]]:
        try:
            if self._model:
                self._model.model_validate_json(text)
        except pydantic.ValidationError as failure:
            for error in failure.errors():
                complaint = f"{_path(error['loc'], indexed=True)}: {clip(error['msg'], 300)}"
                yield f"{_path(error['loc'])} {error['type']}", complaint


def read_json(answer: str) -> tuple[str, Any]:
    """An answer's JSON, as text and as a value. A `ValueError` holds the feedback."""
    blocks = sorted(fenced_blocks(answer), key=lambda block: (block[0] != "json", block[0] != ""))
    text = blocks[0][1] if blocks else answer.removeprefix("\ufeff")
    try:
        return text, json.loads(text, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The answer is not JSON alone: {error}") from None


def _keyed(error: ValidationError) -> tuple[str, str]:
    """Keyed by path and keyword."""
    path = _path(error.absolute_path)
    if error.validator == "required":
        names: Any = error.validator_value
        path += next((f".{name}" for name in names if error.message.startswith(repr(name))), "")
    return f"{path} {error.validator}", f"{error.json_path}: {clip(error.message, 300)}"


def _path(steps: Any, *, indexed: bool = False) -> str:
    """Unless it is `indexed`, all items of a list share one."""
    item = "[{}]" if indexed else "[]"
    return "$" + "".join(item.format(x) if isinstance(x, int) else f".{x}" for x in steps)


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{clip(number, 40)} is not a finite number")
    return value
