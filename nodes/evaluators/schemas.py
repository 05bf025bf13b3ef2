"""Build a jsonschema validator that keeps to the standard, and refuse a broken schema at once."""

import copy
import math
import re
import sys
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from langgraph_reflexion.core.errors import InputError

_TOKEN = regex.compile(r"\\[pP](?:\{[^}]*\}|\w)|\\.|\(\?<(?![=!])|\[\^?|.", regex.DOTALL)
_FORMATS = Draft202012Validator.FORMAT_CHECKER
# The standard's formats for which jsonschema needs a library. Without it, any value would pass.
_OPTIONAL_FORMATS = {
    *("date-time", "time", "duration", "hostname", "idn-hostname", "iri", "iri-reference"),
    *("uri", "uri-reference", "uri-template", "json-pointer", "relative-json-pointer"),
}
_ASCII = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_OUTSIDE_A_SET = {"$": r"\Z", "(?<": "(?P<", r"\D": "[^0-9]", r"\W": "[^A-Za-z0-9_]"}


def build_validator(given: Mapping[str, Any], *, strings: bool) -> Validator:
    """`strings` says whether it checks formats and patterns."""
    schema = copy.deepcopy(dict(given))
    kind: Any = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema, format_checker=None)
    except SchemaError as error:
        cause = f"{error.message} (at {error.json_path})"
        raise InputError(f"The JSON schema is invalid: {cause}") from None
    dialect = specification_with(kind.META_SCHEMA["$schema"])
    resolver = Registry().resolver_with_root(dialect.create_resource(schema))
    for part in list(_parts(schema, dialect, resolver, set())):
        if validator_for(part, default=kind) is kind:
            part.pop("$schema", None)  # or jsonschema would go back to its own multipleOf
        if not part.get("multipleOf", 1) < math.inf:
            raise InputError(f"The JSON schema has multipleOf {part['multipleOf']}. Use a number.")
        if strings and (name := part.get("format")) in _OPTIONAL_FORMATS - _FORMATS.checkers.keys():
            raise InputError(
                f'The format {name!r} needs the "json-formats" extra: pip install ".[json-formats]"'
            )
        pattern, by_name = part.pop("pattern", None), part.pop("patternProperties", {})
        if strings and pattern is not None:
            part["pattern"] = Pattern(pattern)
        if strings and by_name:
            part["patternProperties"] = {Pattern(key): value for key, value in by_name.items()}
    formats = _FORMATS if strings else None
    exact: type[Validator] = extend(kind, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
    return exact(schema, registry=Registry(), format_checker=formats)


def _parts(schema: Any, dialect: Any, resolver: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
    """It and every schema in it, each once. It raises for a reference that leads nowhere."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    for inner in dialect.subresources_of(schema):
        if isinstance(inner, dict):
            within = resolver.in_subresource(dialect.create_resource(inner))
            yield from _parts(inner, dialect, within, seen)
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
        yield from _parts(found.contents, dialect, found.resolver, seen)


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[ValidationError]:
    """In decimal, as both are written. In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


class Pattern(str):
    """A schema's ECMAScript pattern, spelt for the `re` module. Messages show it as written."""

    written: str

    def __new__(cls, written: str) -> "Pattern":
        try:
            pattern = super().__new__(cls, "".join(_respelt(written)))
            re.compile(pattern)
        except (re.error, regex.error) as error:
            raise InputError(f"The JSON schema's pattern {written!r} is invalid: {error}") from None
        pattern.written = written
        return pattern

    def __repr__(self) -> str:
        return repr(self.written)


def _respelt(pattern: str) -> Iterator[str]:
    in_set = False
    for token in _TOKEN.findall(pattern):
        if token in _ASCII or token.startswith((r"\p", r"\P")):
            members = _ASCII.get(token) or _members(token)
            yield members if in_set else f"[{members}]"
        else:
            yield token if in_set else _OUTSIDE_A_SET.get(token, token)
            in_set = token != "]" if in_set else token.startswith("[")


@cache
def _members(unicode_property: str) -> str:
    runs = regex.finditer(f"{unicode_property}+", "".join(map(chr, range(sys.maxunicode + 1))))
    return "".join(rf"\U{run.start():08x}-\U{run.end() - 1:08x}" for run in runs)
