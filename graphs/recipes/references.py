"""A task's right answers, for the recipes that grade by them."""

from collections.abc import Mapping
from typing import Any


def references_in(data: Mapping[str, Any]) -> list[Any]:
    """`answer` or `expected` holds one, or a list of which any will do."""
    given = data.get("answer", data.get("expected"))
    return [x for x in (given if isinstance(given, list) else [given]) if x not in (None, "")]
