"""Keep whole runs for some days, and read them back as conversations."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

from langgraph_reflexion.core.conversation import ToolCall
from langgraph_reflexion.core.errors import MissingRunError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import headline, without_thinking
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.guards.backtest import Recorded
from langgraph_reflexion.memory.guards.expressions import Moment
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.mistakes.signs import (
    QUOTE_CHARACTERS,
    signs_in,
    steps_of_attempts,
    steps_of_feedback,
    steps_of_turns,
)
from langgraph_reflexion.memory.runs import KeptRun, RunFacts, Step
from langgraph_reflexion.memory.storage.records import PRUNE_EVERY, Records
from langgraph_reflexion.memory.storage.schema import KEPT_FACTS, KEPT_RUNS

T = TypeVar("T")
R = TypeVar("R", bound=RunFacts)

MOST_KEPT = 100_000  # runs of a namespace
BACKTESTED = 2000  # the latest conversations
_LIVE = "AND expires > ?"
_GRADES = ("check", "feedback", "correction")


def keep_run(learning: Learning, days: float) -> None:
    """Store the run, or add a later grade to it."""
    trace, records = learning.trace, learning.records
    records.remove(KEPT_RUNS, "expires <= ?", time.time())
    passed = None if trace.get("form_only") else trace["passed"]
    steps = list(steps_of_attempts(trace["attempts"]))
    steps += steps_of_feedback(passed, trace["feedback"], trace["correction"])
    if run := records.get(KEPT_RUNS, trace["run_id"]):
        steps = [*run.steps, *(x for x in steps if x.kind in _GRADES and x not in run.steps)]
    else:
        run = _new(records, trace, time.time() + days * 86_400)
        steps = list(_with_guards(records, [*run.steps, *steps]))
    if trace["user"] and not run.user:  # so that forgetting them finds the whole conversation
        records.update(
            KEPT_RUNS, '"user" = ?', 'chat = ? AND "user" IS NULL', [trace["user"], run.chat]
        )
    taught = [x.id for x in learning.learned if x.kind != "example"]
    records.put(
        KEPT_RUNS,
        replace(
            run,
            user=run.user or trace["user"],
            passed=verdict_of([run.passed, passed]),
            steps=tuple(steps),
            signs=signs_in(steps),
            taught=_distinct(run.taught, taught, records.needed),
        ),
    )


def _new(records: Records, trace: Trace, expires: float) -> KeptRun:
    """The run, with the turns that no kept run of its conversation has."""
    *earlier, (ending, _) = _endings(trace)
    starts, id = dict(earlier), trace["run_id"]
    before = max(records.among(KEPT_RUNS, "ending", starts), key=lambda x: x.number, default=None)
    if before:
        records.update(KEPT_RUNS, "ending = NULL", "id = ?", [before.id])
    if int(digest(id), 16) % PRUNE_EVERY == 0:
        records.keep_newest(KEPT_RUNS, MOST_KEPT)
    advice = [[*x["lessons"], *x.get("examples", ())] for x in trace["attempts"]]
    holdouts = (x["holdout"]["without"] for x in trace["attempts"] if "holdout" in x)
    return KeptRun(
        id=id,
        chat=before.chat if before else id,
        number=before.number + 1 if before else 0,
        namespace=records.namespace,
        at=trace.get("at") or time.time(),
        expires=expires,
        request=headline(trace["task"], QUOTE_CHARACTERS),
        ending=ending,
        recalled=_distinct(*([x["id"] for x in own] for own in advice)),
        withheld=_distinct(
            *(x.get("withheld", ()) for x in trace["attempts"]), filter(None, holdouts)
        ),
        steps=tuple(
            steps_of_turns(trace["messages"][starts[before.ending or ""] if before else 0 :])
        ),
    )


def _endings(trace: Trace) -> Iterator[tuple[str, int]]:
    """For each answered turn, a digest of the conversation so far, and where the next begins."""
    asked, reply = digest(trace["user"]), ""
    for place, turn in enumerate(trace["messages"]):
        if turn["role"] == "human":
            yield digest(asked, without_thinking(reply).strip()), place
            asked, reply = digest(asked, turn["text"]), ""
        elif turn["role"] == "ai":
            reply = turn["text"]
    yield digest(asked, (trace["answer"] or "").strip()), len(trace["messages"])


def _with_guards(records: Records, steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, where a call that was sent back names the guards that it breaks."""
    for place, step in enumerate(steps):
        if step.status != "sent back":
            yield step
            continue
        moment = Moment(ToolCall(step.name, step.arguments or {}), _calls(steps[:place]))
        guards = records.guarding(step.name)
        yield replace(step, guards=tuple(x.id for x in guards if moment.breaks(x.guard or "")))


def kept_chats(records: Records) -> list[RunFacts]:
    """The facts of each kept conversation, the oldest first."""
    runs = records.select(KEPT_FACTS, f"{_LIVE} ORDER BY at, number", time.time())
    return [
        replace(
            own[0],
            passed=verdict_of([x.passed for x in own]),
            signs=_distinct(*(x.signs for x in own)),
            withheld=_distinct(*(x.withheld for x in own)),
            taught=_distinct(*(x.taught for x in own)),
        )
        for own in _by_chat(runs)
    ]


def conversation_of(records: Records, run_id: str) -> list[KeptRun]:
    """The runs of this run's conversation, in order."""
    if not (found := records.select(KEPT_RUNS, f"{_LIVE} AND id = ?", time.time(), run_id)):
        raise MissingRunError(
            f"No run {run_id!r} is kept in the namespace {records.namespace!r}. It may have "
            "expired or been erased."
        )
    return records.select(
        KEPT_RUNS, f"{_LIVE} AND chat = ? ORDER BY number", time.time(), found[0].chat
    )


def recorded_chats(records: Records) -> list[Recorded]:
    """The calls of the latest kept conversations, to backtest a guard on."""
    latest = [chat.chat for chat in kept_chats(records)[-BACKTESTED:]]
    runs = (x for x in records.among(KEPT_RUNS, "chat", latest) if x.expires > time.time())
    return [
        Recorded(
            own[0].id,
            verdict_of([x.passed for x in own]),
            _calls([step for run in own for step in run.steps]),
            datetime.fromtimestamp(own[0].at or 0, UTC),
        )
        for own in _by_chat(sorted(runs, key=lambda x: (x.at, x.number)))
    ]


def _by_chat(runs: Iterable[R]) -> Iterable[list[R]]:
    found = defaultdict[str, list[R]](list)
    for run in runs:
        found[run.chat].append(run)
    return found.values()


def _calls(steps: Iterable[Step]) -> list[ToolCall]:
    return [call for step in steps if (call := step.call)]


def verdict_of(grades: Sequence[bool | None]) -> bool | None:
    """One failure decides."""
    return False if False in grades else True if True in grades else None


def _distinct(*parts: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(x for part in parts for x in part))
