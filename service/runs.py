"""The routes for reviewers on kept runs: what recurs in them, one of them, and a backtest."""

from contextlib import suppress
from dataclasses import asdict

from fastapi import APIRouter

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.experiments import findings
from langgraph_reflexion.memory.guards.backtest import backtest
from langgraph_reflexion.memory.guards.expressions import checked_guard
from langgraph_reflexion.memory.mistakes.groups import grouped
from langgraph_reflexion.memory.mistakes.kept import (
    conversation_of,
    kept_chats,
    recorded_chats,
    verdict_of,
)
from langgraph_reflexion.memory.mistakes.overview import iso, with_reflections
from langgraph_reflexion.service import bodies, schemas
from langgraph_reflexion.service.access import Reviewing
from langgraph_reflexion.service.replies import Reply

router = APIRouter(tags=["reviewers"])

FLAGS_SHOWN = 20


@router.get("/mistakes", response_model=schemas.Mistakes)
def mistakes(desk: Reviewing) -> Reply:
    """What recurs in the kept runs, the most frequent first."""
    with suppress(StoreError):  # a quiet namespace has no write that would delete them
        desk.store.database.drop_expired_runs()
    found = findings.mistakes(kept_chats(desk.store.records()), desk.store)
    return Reply({**found, "keep_runs": desk.store.keep_runs})


@router.get("/runs/{id:path}", response_model=schemas.Conversation)
def run(id: bodies.Name, desk: Reviewing) -> Reply:
    """A run's whole conversation, with what was recalled, checked and graded."""
    runs = conversation_of(records := desk.store.records(), id)
    ids = [x for run in runs for x in (*run.recalled, *run.withheld, *run.taught)]
    ids += [x for run in runs for step in run.steps for x in step.guards]
    turns = [
        {name: getattr(run, name) for name in ("id", "passed", "recalled", "withheld", "taught")}
        | {"at": iso(run.at), "steps": list(map(asdict, run.steps))}
        for run in runs
    ]
    return Reply(
        {
            "id": id,
            "user": runs[-1].user,
            "passed": verdict_of([run.passed for run in runs]),
            "expires": iso(runs[0].expires),
            "turns": turns,
            "lessons": {
                x.id: findings.described(x) for x in records.measured(records.lessons(ids))
            },
        }
    )


@router.post("/backtest", response_model=schemas.Backtested)
def try_guard(body: bodies.NewGuard, desk: Reviewing) -> Reply:
    """The kept runs in which a person's guard would have refused a call. Nothing is stored."""
    guard, records = checked_guard(body.guard), desk.store.records()
    runs = recorded_chats(records)
    found = backtest(body.tool, guard, runs, strict=True)
    groups = grouped(with_reflections(kept_chats(records), records)) if body.mistake else []
    had = {id for x in groups if body.mistake in x.ids for id in x.chats}
    counts = {
        "calling_runs": sum(any(x.tool == body.tool for x in run.calls) for run in runs),
        "mistake_runs": sum(run.name in had for run in runs),
        "mistake_flagged": sum(flag.run.name in had for flag in found.flags),
        "unevaluated": sum(bool(flag.error) for flag in found.flags),
    }
    whole = found.as_dict()
    return Reply(whole | counts | {"flagged": whole["flagged"][:FLAGS_SHOWN]})
