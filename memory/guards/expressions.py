"""Compile and evaluate a guard, which is an expression in CEL.

The library limits its nesting to 32 levels and its loops to 10,000 turns in all.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from typing import Any

from langgraph_reflexion.core.conversation import ToolCall
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, encodable, one_line

GUARD_CHARACTERS = 1000
MOST_TURNS, MOST_COPIED = 10_000, 2 * 10**8  # of loops; the bytes that those may handle
DEEPEST = 50  # levels of data
_LOOPS = ("all", "exists", "filter", "map")


class UnevaluatedError(Exception):
    """A guard gave neither true nor false."""


def checked_guard(guard: object) -> str:
    """Return the guard, or raise `InputError` with why it does not compile."""
    if not isinstance(guard, str) or not guard.strip():
        raise InputError(f"guard is {clip(repr(guard), 80)}. Use an expression in CEL.")
    if len(guard) > GUARD_CHARACTERS:
        raise InputError(
            f"The guard has {len(guard):,} characters. Use at most {GUARD_CHARACTERS:,}."
        )
    try:
        kind = _compiled(guard).return_type().name()
    except RuntimeError as error:
        raise InputError(f"The guard does not compile: {_said(error)}") from None
    if kind not in ("BOOL", "DYN"):
        raise InputError(f"The guard gives a value of type {kind.lower()}. Make it true or false.")
    return guard


class Moment:
    """What guards see just before a call: its `args`, the chat's `results` by tool, and `now`."""

    def __init__(
        self, call: ToolCall, earlier: Iterable[ToolCall], now: datetime | None = None
    ) -> None:
        self.call, self._earlier, self._now = call, earlier, now or datetime.now(UTC)
        self._longest_text = self._longest_list = 1

    def holds(self, guard: str) -> bool:
        """Raises `UnevaluatedError`, as when a field is missing."""
        activation = self._activation
        # Each `+` may copy the longest value, in each turn of a loop, and `map` can repeat that.
        turns = min(
            MOST_TURNS, (self._longest_list + guard.count(",")) ** sum(map(guard.count, _LOOPS))
        )
        copies = (1 + guard.count("+")) ** (1 + guard.count("map"))
        if turns * copies * max(self._longest_text, len(guard), self._longest_list) > MOST_COPIED:
            raise UnevaluatedError("it would take too long on this much data")
        try:
            found = _compiled(guard).eval(activation)
        except RuntimeError as error:
            raise UnevaluatedError(_said(error)) from None
        if (kind := found.type().name()) != "BOOL":
            raise UnevaluatedError(
                _said(found.value()) if kind == "ERROR" else "it gave no true or false"
            )
        return bool(found.value())

    def breaks(self, guard: str) -> bool:
        """Whether the guard is false. One that cannot be evaluated is not."""
        try:
            return not self.holds(guard)
        except UnevaluatedError:
            return False

    @cached_property
    def _activation(self) -> Any:
        results = defaultdict[str, list[Any]](list)
        for call in (x for x in self._earlier if not x.failed):
            try:
                results[call.tool].append(json.loads(call.result))
            except (ValueError, RecursionError):
                results[call.tool].append(call.result)
        data = {"args": self._plain(self.call.arguments), "results": self._plain(results)}
        return _environment().Activation({**data, "now": self._now.astimezone(UTC)})

    def _plain(self, value: Any, depth: int = 0) -> Any:
        """JSON in the types that CEL has. It notes the longest text and list."""
        if isinstance(value, dict | list):
            self._longest_list = max(self._longest_list, len(value))
            if depth > DEEPEST:
                return None
            if isinstance(value, list):
                return [self._plain(item, depth + 1) for item in value]
            return {encodable(str(name)): self._plain(x, depth + 1) for name, x in value.items()}
        if isinstance(value, str):
            self._longest_text = max(self._longest_text, len(value))
            return encodable(value)
        if isinstance(value, int) and abs(value) >= 2**63:
            return float(max(-(10**308), min(value, 10**308)))
        return value


@lru_cache(1024)
def _compiled(guard: str) -> Any:
    return _environment().compile(encodable(guard))


@cache
def _environment() -> Any:
    """Made on first use, since the library is large and most stores have no guard."""
    from cel_expr_python import cel

    kind = cel.Type
    args, results = (kind.Map(kind.STRING, x) for x in (kind.DYN, kind.List(kind.DYN)))
    return cel.NewEnv(variables={"args": args, "results": results, "now": kind.TIMESTAMP})


def _said(error: object) -> str:
    return clip(one_line(str(error).partition("\n")[0]), 200)
