"""One figure for the whole memory: runs that had it, against the control that did not."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from langgraph_reflexion.memory.evidence import Counted, Effect
from langgraph_reflexion.memory.lesson import Trial
from langgraph_reflexion.memory.proof.outcomes import days_of, draws_of
from langgraph_reflexion.memory.storage.records import Records, evidence_in
from langgraph_reflexion.memory.storage.schema import CONTROL, DAYS, day_of


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What `LessonStore.summary` returns.

    Attributes:
        first_day, last_day: The dates of the earliest and the latest run, in UTC.
        passed: Those of the `graded` runs whose first attempt passed.
        tokens: What memory cost: its advice in prompts, as estimated, and its `model_calls`.
        learning_tokens: Those of `tokens` that the calls took.
        counted: The outcomes of the control's draws.
        effect: The gain in pass rate from memory as a whole, once both sides have an outcome.
    """

    first_day: str | None
    last_day: str | None
    runs: int
    graded: int
    passed: int
    tokens: int
    learning_tokens: int
    model_calls: int
    counted: Counted
    effect: Effect | None


def summary(records: Records, since: datetime | None) -> Summary:
    """Sum the days from `since` on, less the first day's earlier runs that are still known."""
    start = max(since.timestamp(), 0) if since else 0
    days, draws = records.days_since(day_of(start)), records.control_since(day_of(start))
    for run in records.runs_between(start - start % 86_400, start):
        days += days_of(run, -1)
        draws += (x for x in draws_of(run, -1) if x.subject == CONTROL)
    totals, activity = Counter[str](), Counter[str]()
    for day in days:
        totals.update({name: getattr(day, name) for name in DAYS.fields if name not in DAYS.key})
        activity[day.day] += day.runs + day.model_calls
    evidence, totals = evidence_in(draws, Trial()), +totals
    return Summary(
        first_day=min(+activity, default=None),
        last_day=max(+activity, default=None),
        **{name: totals[name] for name in ("runs", "graded", "passed", "model_calls")},
        tokens=totals["advice_tokens"] + totals["learning_tokens"],
        learning_tokens=totals["learning_tokens"],
        counted=evidence.total,
        effect=evidence.effect,
    )
