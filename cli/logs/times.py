"""When a record or a message was written."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from langgraph_reflexion.cli.tasks.entry import decoded, folded

_TIMES = (
    "starttime",
    "starttimeunixnano",
    "timestamp",
    "createdat",
    "created",
    "createtime",
    "time",
)
_GROUPS = ("metadata", "response", "output", "outputs")
# A number is read in the unit that puts it between 1973 and 5138. Only one can.
_EARLIEST, _UNITS = 10**8, (1, 10**3, 10**6, 10**9)


def time_in(fields: Mapping[str, Any]) -> float | None:
    """Seconds since the epoch, from the first field with a readable time."""
    return next((at for at in map(_seconds, _times(fields)) if at is not None), None)


def _times(fields: Mapping[str, Any]) -> Iterator[Any]:
    named = {folded(name).replace("_", ""): value for name, value in fields.items()}
    yield from (named[name] for name in _TIMES if name in named)
    for group in (decoded(named.get(name)) for name in _GROUPS):
        if isinstance(group, dict):
            # A reply's other fields may be what the agent looked up, such as an order's date.
            is_own = group is named.get("metadata") or group.keys() & {"object", "choices"}
            yield from _times(group) if is_own else ()


def _seconds(value: Any) -> float | None:
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    with suppress(ValueError):
        number = float(text)
        return next((number / x for x in _UNITS if 1 <= number / x / _EARLIEST < 1000), None)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None
