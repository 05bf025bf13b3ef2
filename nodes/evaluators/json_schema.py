"""`JsonSchema`: check that the answer is JSON of a given shape."""

import copy
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any

import pydantic
import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, fenced_blocks
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score

MAX_MISTAKES = 20
_TOKEN = regex.compile(r"\\[pP](?:\{[^}]*\}|\w)|\\.|\(\?<(?![=!])|\[\^?|.", regex.DOTALL)
_FORMATS = Draft202012Validator.FORMAT_CHECKER
# Standard formats whose library is not installed. For them, jsonschema accepts any value.
_UNCHECKED_FORMATS = {
    *("date-time", "time", "duration", "hostname", "idn-hostname", "iri", "iri-reference"),
    *("uri", "uri-reference", "uri-template", "json-pointer", "relative-json-pointer"),
} - _FORMATS.checkers.keys()
_ASCII = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_OUTSIDE_A_SET = {"$": r"\Z", "(?<": "(?P<", r"\D": "[^0-9]", r"\W": "[^A-Za-z0-9_]"}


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
        self._validator = _validator(schema, check_strings=self._model is None)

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
    """Return an answer's JSON as text and as a value, or raise `ValueError` with feedback."""
    blocks = sorted(fenced_blocks(answer), key=lambda block: (block[0] != "json", block[0] != ""))
    text = blocks[0][1] if blocks else answer.removeprefix("\ufeff")
    try:
        return text, json.loads(text, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The answer is not JSON alone: {error}") from None


def _keyed(error: ValidationError) -> tuple[str, str]:
    """A mistake's key, which is its path and keyword, and its message."""
    path = _path(error.absolute_path)
    if error.validator == "required":
        names: Any = error.validator_value
        path += next((f".{name}" for name in names if error.message.startswith(repr(name))), "")
    return f"{path} {error.validator}", f"{error.json_path}: {clip(error.message, 300)}"


def _path(steps: Any, *, indexed: bool = False) -> str:
    """A path such as `$.items[].id`. It has list indexes only if `indexed`."""
    item = "[{}]" if indexed else "[]"
    return "$" + "".join(item.format(x) if isinstance(x, int) else f".{x}" for x in steps)


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{clip(number, 40)} is not a finite number")
    return value


def _validator(given: Mapping[str, Any], *, check_strings: bool) -> Validator:
    """Build a validator, or raise `InputError` for a broken schema.

    `check_strings` is false for a Pydantic model, which checks formats and patterns itself.
    """
    schema = copy.deepcopy(dict(given))
    kind: Any = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema, format_checker=None)
    except SchemaError as error:
        cause = f"{error.message} (at {error.json_path})"
        raise InputError(f"The JSON schema is invalid: {cause}") from None
    dialect = specification_with(kind.META_SCHEMA["$schema"])
    resolver = Registry().resolver_with_root(dialect.create_resource(schema))
    for part in list(_subschemas(schema, dialect, resolver, set())):
        if validator_for(part, default=kind) is kind:
            part.pop("$schema", None)  # or jsonschema would go back to its own multipleOf
        if not part.get("multipleOf", 1) < math.inf:
            raise InputError(f"The JSON schema has multipleOf {part['multipleOf']}. Use a number.")
        if check_strings and (name := str(part.get("format"))) in _UNCHECKED_FORMATS:
            raise InputError(
                f'The format {name!r} needs the "json-formats" extra: pip install ".[json-formats]"'
            )
        pattern, by_name = part.pop("pattern", None), part.pop("patternProperties", {})
        if check_strings and pattern is not None:
            part["pattern"] = Pattern(pattern)
        if check_strings and by_name:
            part["patternProperties"] = {Pattern(key): value for key, value in by_name.items()}
    formats = _FORMATS if check_strings else None
    exact: type[Validator] = extend(kind, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
    return exact(schema, registry=Registry(), format_checker=formats)


def _subschemas(
    schema: Any, dialect: Any, resolver: Any, seen: set[int]
) -> Iterator[dict[str, Any]]:
    """Yield the schema and each one in it, once. Raise for a `$ref` that leads nowhere."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    for inner in dialect.subresources_of(schema):
        if isinstance(inner, dict):
            within = resolver.in_subresource(dialect.create_resource(inner))
            yield from _subschemas(inner, dialect, within, seen)
    for reference in filter(None, map(schema.get, ("$ref", "$dynamicRef"))):
        if re.match(r"https?://json-schema\.org/draft", reference):
            continue  # jsonschema brings the standard's own schemas
        try:
            found = resolver.lookup(reference)
        except (Unresolvable, ValueError):
            raise InputError(
                f"The JSON schema's $ref {reference!r} leads nowhere. Other files and URLs are not "
                "fetched, so put their schemas in $defs."
            ) from None
        yield from _subschemas(found.contents, dialect, found.resolver, seen)


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[ValidationError]:
    """`multipleOf` in decimal arithmetic. As floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


class Pattern(str):
    """An ECMAScript pattern, translated for `re`. Its `repr`, for messages, is the original."""

    written: str

    def __new__(cls, written: str) -> "Pattern":
        try:
            pattern = super().__new__(cls, "".join(_translated(written)))
            re.compile(pattern)
        except (re.error, regex.error) as error:
            raise InputError(f"The JSON schema's pattern {written!r} is invalid: {error}") from None
        pattern.written = written
        return pattern

    def __repr__(self) -> str:
        return repr(self.written)


def _translated(pattern: str) -> Iterator[str]:
    in_set = False
    for token in _TOKEN.findall(pattern):
        if token in _ASCII or token.startswith((r"\p", r"\P")):
            members = _ASCII.get(token) or _ranges(token)
            yield members if in_set else f"[{members}]"
        else:
            yield token if in_set else _OUTSIDE_A_SET.get(token, token)
            in_set = token != "]" if in_set else token.startswith("[")


@cache
def _ranges(unicode_property: str) -> str:
    """The characters of a property such as `\\p{L}`, as ranges, since `re` has no properties."""
    runs = regex.finditer(f"{unicode_property}+", "".join(map(chr, range(sys.maxunicode + 1))))
    return "".join(rf"\U{run.start():08x}-\U{run.end() - 1:08x}" for run in runs)
