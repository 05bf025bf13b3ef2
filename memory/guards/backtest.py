"""Replay recorded calls, to see which failed and which passed runs a guard would have flagged."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import hypot
from typing import Any, NamedTuple

from langgraph_reflexion.core.conversation import ToolCall
from langgraph_reflexion.memory.evidence import Effect, wilson
from langgraph_reflexion.memory.guards.expressions import Moment, UnevaluatedError

RUNS_KEPT = 1000


class Recorded(NamedTuple):
    """A run's calls in order, with its grade and its time if they are known."""

    name: str
    passed: bool | None
    calls: Sequence[ToolCall]
    at: datetime | None = None


class RecentRuns:
    """The latest graded runs that this process has learned from. They are never stored."""

    def __init__(self) -> None:
        self._runs = OrderedDict[tuple[str, str], Recorded]()

    def note(self, namespace: str, run: Recorded | None) -> None:
        if run:
            self._runs[namespace, run.name] = run
        if len(self._runs) > RUNS_KEPT:
            self._runs.popitem(last=False)

    def of(self, namespace: str) -> list[Recorded]:
        return [run for (own, _), run in self._runs.copy().items() if own == namespace]


class Flag(NamedTuple):
    """The first call of a run that a guard stops, and why if it could not be evaluated."""

    run: Recorded
    call: ToolCall
    error: str | None


@dataclass(frozen=True)
class Backtest:
    failed_runs: int
    passed_runs: int
    ungraded_runs: int
    flags: Sequence[Flag]

    @property
    def passed_flagged(self) -> int:
        return sum(flag.run.passed is True for flag in self.flags)

    @property
    def failed_flagged(self) -> int:
        return sum(flag.run.passed is False for flag in self.flags)

    @property
    def lead(self) -> Effect | None:
        """The share of failed runs flagged less that of passed ones, with Newcombe's interval."""
        if not (self.failed_runs and self.passed_runs):
            return None
        failed, failed_low, failed_high = wilson(self.failed_flagged, self.failed_runs)
        passed, passed_low, passed_high = wilson(self.passed_flagged, self.passed_runs)
        lead = failed - passed
        below = hypot(failed - failed_low, passed_high - passed)
        return Effect(lead, lead - below, lead + hypot(failed_high - failed, passed - passed_low))

    def as_dict(self) -> dict[str, Any]:
        """For JSON. Passed runs stand first, since each may be a false alarm."""
        names = ("failed_runs", "failed_flagged", "passed_runs", "passed_flagged", "ungraded_runs")
        return {name: getattr(self, name) for name in names} | {
            "ungraded_flagged": sum(flag.run.passed is None for flag in self.flags),
            "lead": self.lead and self.lead._asdict(),
            "flagged": [
                {"run": run.name, "passed": run.passed, "call": call.action, "error": error}
                for run, call, error in sorted(self.flags, key=lambda flag: not flag.run.passed)
            ],
        }


def backtest(
    tool: str,
    guard: str,
    runs: Iterable[Recorded],
    *,
    strict: bool = False,
    now: datetime | None = None,
) -> Backtest:
    """With `strict`, as for a person's guard, a call that it cannot evaluate is flagged too."""

    def flag(run: Recorded) -> Flag | None:
        for place, call in enumerate(run.calls):
            try:
                if call.tool == tool and not Moment(call, run.calls[:place], now or run.at).holds(
                    guard
                ):
                    return Flag(run, call, None)
            except UnevaluatedError as error:
                if strict:
                    return Flag(run, call, str(error))
        return None

    runs = list(runs)
    grades = Counter(run.passed for run in runs)
    flags = list(filter(None, map(flag, runs)))
    return Backtest(grades[False], grades[True], grades[None], flags)
