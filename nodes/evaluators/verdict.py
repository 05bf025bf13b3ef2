"""The form that a rubric's judge fills in, and how its own marks are told from quoted ones."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from unicodedata import normalize

from langgraph_reflexion.core.text import json_objects
from langgraph_reflexion.models.asking import object_schema
from langgraph_reflexion.nodes.evaluators.criteria import Criterion, key

_SAFE_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")  # Anthropic refuses a schema with any other


class Mark(NamedTuple):
    points: int
    reason: str


class VerdictForm:
    """For one attempt. `material` is the text that the judge is shown, and so may quote."""

    def __init__(self, criteria: Sequence[Criterion], material: Iterable[str]) -> None:
        self._fields, self._material = _fields(criteria), list(material)

    @property
    def labels(self) -> dict[str, Criterion]:
        """Each criterion's name for the prompt, led by its field where that reads differently."""
        return {
            c.name if key(field) == key(c.name) else f"{field}, for {c.name}": c
            for field, c in self._fields.items()
        }

    @property
    def schema(self) -> dict[str, Any]:
        def mark(criterion: Criterion) -> dict[str, Any]:
            points = {"type": "integer", "enum": list(range(criterion.points + 1))}
            return object_schema({"reason": {"type": "string", "maxLength": 240}, "points": points})

        return object_schema({field: mark(c) for field, c in self._fields.items()})

    def read(self, verdict: dict[str, Any]) -> list[Mark]:
        marks = self._marks(verdict)
        # Without punctuation, a quotation is found in YAML, Python or escaped JSON too.
        words = key(json.dumps(verdict, ensure_ascii=False))
        if marks in self._shown() or any(words in key(text) for text in self._material):
            raise ValueError("it only repeats a verdict from the material, so give your own")
        return marks

    def _shown(self) -> Iterator[list[Mark]]:
        for text in self._material:
            for found in json_objects(text):
                with suppress(ValueError):
                    yield self._marks(found)

    def _marks(self, verdict: dict[str, Any]) -> list[Mark]:
        marks = []
        for field, criterion in self._fields.items():
            names = {key(field), key(criterion.name), key(f"{field}, for {criterion.name}")}
            entries = [entry for name, entry in verdict.items() if key(name) in names]
            entries = entries or [entry for name, entry in _wrapped(verdict) if key(name) in names]
            found = [_mark(criterion, entry) for entry in entries or [None]]
            if len({mark.points for mark in found}) > 1:
                raise ValueError(f"it marks {criterion.name!r} twice")
            marks.append(found[0])
        return marks


def final_verdict(verdicts: list[list[Mark]]) -> list[Mark]:
    """Of a reply's verdicts, last first. A kinder last one may be a reworded quotation."""
    last, *earlier = verdicts
    if any(a.points > b.points for other in earlier for a, b in zip(last, other, strict=True)):
        raise ValueError("it holds verdicts that disagree")
    return last


def _fields(criteria: Sequence[Criterion]) -> dict[str, Criterion]:
    """The criteria by keys that every provider takes, and that no other criterion answers to."""
    fields, taken = {}, {key(criterion.name) for criterion in criteria}
    for number, criterion in enumerate(criteria, 1):
        field = criterion.name
        if not _SAFE_KEY.fullmatch(field):
            letters = normalize("NFKD", field).encode("ascii", "ignore").decode()
            field = "_".join(re.findall(r"[a-zA-Z0-9]+", letters))[:64]
        while not field or (key(field) != key(criterion.name) and key(field) in taken):
            field, number = f"criterion_{number}", number + len(criteria)
        taken.add(key(field))
        fields[field] = criterion
    return fields


def _wrapped(verdict: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Marks one level down, as in {"criteria": [...]}."""
    for value in verdict.values():
        if isinstance(value, dict):
            yield from value.items()
        elif isinstance(value, list):
            items = (item for item in value if isinstance(item, dict))
            yield from ((str(item.get("name", item.get("criterion"))), item) for item in items)


def _mark(criterion: Criterion, entry: Any) -> Mark:
    fields = {key(k): v for k, v in entry.items()} if isinstance(entry, dict) else {"points": entry}
    given = str(fields.get("points", fields.get("score"))).strip()
    whole = re.fullmatch(rf"(\d{{1,3}})(\.0+)?(\s*/\s*{criterion.points})?", given)
    if not whole or int(whole[1]) > criterion.points:
        raise ValueError(f"{criterion.name!r} needs whole points from 0 to {criterion.points}")
    return Mark(int(whole[1]), str(fields.get("reason") or "").strip())
