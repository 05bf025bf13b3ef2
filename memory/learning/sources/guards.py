"""A model's guard for its lesson. It goes on trial only once a backtest bears it out."""

from collections.abc import Mapping

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory.guards.backtest import backtest
from langgraph_reflexion.memory.guards.expressions import checked_guard
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.privacy.values import (
    SHORTEST_NUMBER,
    fields_of,
    terms,
    terms_in,
)

BACKTESTED = 16  # proposals, for each run
CLEARLY = 2  # times the share of passed runs, that of failed ones must be flagged

_OF_CEL = (
    "args results now all exists exists_one filter map has size true false null timestamp duration"
)
DETAILS = ("tool", "guard")
ASKING = """If the instructions forbid one of the calls, and its data shows that, also give that \
"tool" and a "guard": an expression in CEL that is true whenever such a call is allowed. It can \
read `args`, the call's arguments; `results.TOOL`, the list of that tool's earlier results as \
JSON; and `now`. Use no value but those of the instructions. Otherwise leave both empty."""


def proposal(learning: Learning, details: Mapping[str, str]) -> dict[str, str]:
    """A lesson's fields for this guard, if it compiles, flags this run and holds nothing of it."""
    tool, guard, run = details.get("tool"), details.get("guard"), learning.recorded
    if not (tool and guard and run):
        return {}
    try:
        checked_guard(guard)
    except InputError:
        return {}
    said = [turn["text"] for turn in learning.trace["messages"] if turn["role"] == "human"]
    told = [turn["text"] for turn in learning.trace["messages"] if turn["role"] == "system"]
    data = list(fields_of(run.calls))
    names = [x.name for x in data if x.name.replace("_", "").isalpha()]
    public = terms_in([told, names, [x.tool for x in run.calls], _OF_CEL])
    own = (terms(guard) & terms_in([said, [x.text for x in data]])) - public
    if any(len(x) >= SHORTEST_NUMBER or not x.isascii() for x in own):
        return {}
    return {"tool": tool, "proposed_guard": guard} if backtest(tool, guard, [run]).flags else {}


def try_guards(learning: Learning) -> None:
    """Backtest the waiting guards of this run's tools, on all recent runs but each one's own."""
    if not (learning.daily_calls and (run := learning.recorded)):
        return
    records = learning.records
    for lesson in records.proposing_guards({call.tool for call in run.calls}, BACKTESTED):
        runs = {x.name: x for x in (*learning.recent.of(records.namespace), run)}
        runs.pop(lesson.run_id or "", None)
        found = backtest(lesson.tool or "", lesson.proposed_guard or "", runs.values())
        failed, passed = (
            found.failed_flagged * found.passed_runs,
            found.passed_flagged * found.failed_runs,
        )
        if found.lead and found.lead.low > 0 and failed >= CLEARLY * passed:
            why = (
                f"its guard flags {found.failed_flagged} of {found.failed_runs} failed runs, and "
                f"{found.passed_flagged} of {found.passed_runs} passed ones"
            )
            changes = {"guard": lesson.proposed_guard, "proposed_guard": None}
            # With a guard it acts differently, so it is measured anew.
            status = "pending" if learning.approval else "trial"
            learning.change(
                lesson, why, **changes, status=status, trial=lesson.trial.restarted("guarded")
            )
