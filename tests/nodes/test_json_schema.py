import json
import random
from datetime import datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, field_validator, model_validator

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.nodes import Attempt, JsonSchema

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def mistakes(schema, value):
    return JsonSchema(schema)(Attempt(answer=json.dumps(value))).mistakes


class Stay(BaseModel):
    guests: list[str]
    arrives: datetime
    nights: int = 1
    town: str = Field("Köln", pattern=r"^\p{Lu}\w+$")

    @field_validator("guests")
    @classmethod
    def named(cls, guests):
        assert all(guests), "each guest has a name"
        return guests

    @model_validator(mode="after")
    def short(self):
        if self.nights * len(self.guests) > 9:
            raise ValueError("too long")
        return self


@pytest.mark.parametrize(
    ("change", "keys"),
    [
        ({"town": "Évry"}, []),
        ({"town": "Köln"}, []),
        ({"guests": [""]}, ["$.guests assertion_error"]),
        ({"nights": 10}, ["$ value_error"]),
        ({"nights": "2"}, ["$.nights type"]),
        ({"town": "évry"}, ["$.town string_pattern_mismatch"]),
        ({"arrives": "soon"}, ["$.arrives datetime_from_date_parsing"]),
    ],
)
def test_a_models_own_validators_run(change, keys):
    assert list(mistakes(Stay, {"guests": ["Ada"], "arrives": "2024-05-01T15:00"} | change)) == keys


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"format": "date-time"}, "2024-05-01T15:00:00Z", "2024-13-01T15:00:00Z"),
        ({"format": "uri"}, "https://example.com/a", "not a link"),
        ({"$schema": DRAFT_7, "format": "uuid"}, "-".join("0" * n for n in (8, 4, 4, 4, 12)), "0"),
        ({"pattern": r"^[\p{L} -]+\P{L}$"}, "Zoë 北京!", "R2!"),
        ({"pattern": r"^(?<year>\d{4})[$]$"}, "2024$", "2024$\n"),
        ({"pattern": r"^\d$"}, "7", "٧"),
        (
            {"patternProperties": {r"^\p{L}$": {}}, "additionalProperties": False},
            {"é": 1},
            {"1": 1},
        ),
        ({"properties": {"pattern": {"const": "$"}}}, {"pattern": "$"}, {"pattern": "x"}),
        ({"$schema": DRAFT_7, "items": {"$ref": "#"}, "multipleOf": 0.01}, [19.99], [19.995]),
        ({"$ref": "#/parts/name", "parts": {"name": {"pattern": r"\p{Lu}"}}}, "É", "é"),
        ({"$ref": DRAFT_7}, {"type": "string"}, {"type": "text"}),
    ],
)
def test_it_keeps_to_the_standard(schema, valid, invalid):
    before = json.dumps(schema)
    assert (bool(mistakes(schema, valid)), bool(mistakes(schema, invalid))) == (False, True)
    assert json.dumps(schema) == before


def test_feedback_shows_a_pattern_as_it_was_written():
    assert mistakes({"pattern": r"\p{L}"}, "1") == {"$ pattern": r"$: '1' does not match '\\p{L}'"}


@pytest.mark.parametrize("seed", range(20))
def test_multiples_are_decimal(seed):
    dice = random.Random(seed)
    step = Decimal(dice.choice(["0.01", "0.1", "0.05", "0.0001", "2.5"]))
    value, schema = step * dice.randint(-99_999, 99_999), {"multipleOf": float(step)}
    assert not mistakes(schema, float(value))
    assert mistakes(schema, float(value + step / 10))


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"properties": {"rare": {"$ref": "#/$defs/gone"}}}, "gone"),
        ({"$defs": {"unused": {"$ref": "other.json"}}}, "other.json"),
        ({"items": {"pattern": "(a"}}, "pattern"),
        ({"items": {"multipleOf": float("nan")}}, "multipleOf"),
        ({"items": {"type": "Number"}}, "items.type"),
        ({"pattern": r"\p{Nothing}"}, "pattern"),
    ],
)
def test_a_broken_schema_is_refused_when_built(schema, named):
    with pytest.raises(InputError, match=named):
        JsonSchema(schema)


def test_which_part_of_an_answer_is_read():
    check = JsonSchema({"type": "number", "multipleOf": 0.5})
    assert check(Attempt(answer="```sh\ncat price\n```\n```json\n1.5\n```")).value
    assert list(check(Attempt(answer="1e999")).mistakes) == ["syntax"]
