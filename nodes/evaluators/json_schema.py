"""Check that the answer is JSON of a given shape."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import validator_for
from pydantic import BaseModel
from referencing import Registry

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, fenced_blocks
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score

MAX_MISTAKES = 20


class JsonSchema:
    """Passes when the answer, or its first code fence, is valid. Remote `$ref`s are not fetched.

    Example:
        >>> JsonSchema({"required": ["id"]})(Attempt(answer="{}")).mistakes
        {'$.id required': "$: 'id' is a required property"}
    """

    def __init__(
        self, schema: Mapping[str, Any] | type[BaseModel], *, name: str = "json_schema"
    ) -> None:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema = schema.model_json_schema()
        if not isinstance(schema, Mapping):
            raise InputError(f"The schema is {schema!r}. Use a dict or a Pydantic model.")
        validator = validator_for(schema, default=Draft202012Validator)
        try:
            validator.check_schema(dict(schema))
        except SchemaError as error:
            raise InputError(f"The JSON schema is invalid: {error.message}") from None
        self._validator = validator(
            schema, registry=Registry(), format_checker=validator.FORMAT_CHECKER
        )
        self.name = name

    def __call__(self, attempt: Attempt) -> Score:
        blocks = fenced_blocks(attempt.answer)
        try:
            value = json.loads(blocks[0][1] if blocks else attempt.answer, parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            mistakes = {"syntax": f"The answer is not JSON alone: {error}"}
        else:
            errors = self._validator.iter_errors(value)
            mistakes = dict([pair for error in errors for pair in _keyed(error)][:MAX_MISTAKES])
        return Score(not mistakes, "\n".join(mistakes.values()), mistakes=mistakes)


def _keyed(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Keyed by path and keyword. All items of a list share a path."""
    steps = ("[]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    path = "$" + "".join(steps)
    if error.validator == "required":
        names: Any = error.validator_value
        path += next((f".{name}" for name in names if error.message.startswith(repr(name))), "")
    yield f"{path} {error.validator}", f"{error.json_path}: {clip(error.message, 300)}"


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
