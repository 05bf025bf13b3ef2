"""`reflexion lessons backtest`."""

from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime

from langgraph_reflexion.cli.logs.files import Logs
from langgraph_reflexion.cli.logs.ratings import Scale
from langgraph_reflexion.cli.logs.runs import grade_of
from langgraph_reflexion.cli.tasks.entry import folded
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.conversation import trajectory
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments import wording
from langgraph_reflexion.memory import Lesson, LessonStore
from langgraph_reflexion.memory.guards.backtest import Recorded, backtest
from langgraph_reflexion.memory.learning.context import answered
from langgraph_reflexion.memory.mistakes.kept import recorded_chats, verdict_of

SHOWN = 20
_GRADES = {True: "passed", False: "failed", None: "ungraded"}


def show_backtest(store: LessonStore, lesson: Lesson, options: Namespace) -> None:
    if not (lesson.tool and (guard := lesson.guard or lesson.proposed_guard)):
        raise InputError(f"The lesson {lesson.id} has no guard. Add one with --tool and --guard.")
    runs = list(_logged(options)) if options.logs else recorded_chats(store.records())
    if not runs:
        raise InputError(f"No runs are kept in the namespace {store.namespace!r}. Name a log.")
    if all(run.passed is None for run in runs):
        raise InputError("No conversation has a rating, so none is known to have failed.")
    found = backtest(lesson.tool, guard, runs, strict=lesson.forbids, now=options.now).as_dict()
    if options.json:
        print_json(found)
        return
    terminal = Terminal()
    failed = f"{found['failed_flagged']:,} of {wording.counted(found['failed_runs'], 'failed run')}"
    passed = f"{found['passed_flagged']:,} of {found['passed_runs']:,} passed"
    terminal.line(f"It flags {failed}, and {passed}.", "bold")
    if found["lead"]:
        terminal.line(f"Failed runs lead by {wording.effect(found['lead'])}, with a 95% interval.")
    rows = [
        [
            x["run"],
            _GRADES[x["passed"]],
            headline(f"{x['error']}: " * bool(x["error"]) + x["call"], 160),
        ]
        for x in found["flagged"]
    ]
    if rows:
        terminal.table([["Run", "It", "The call"], *rows[:SHOWN]], wrap_from=2)
    if len(rows) > SHOWN:
        terminal.line(f"For the other {len(rows) - SHOWN:,}, add --json.")


def _logged(options: Namespace) -> Iterator[Recorded]:
    """Each conversation of the logs. It has failed if any of its replies did."""
    named = options.rating_field and folded(options.rating_field)
    chats = list(Logs(options.logs, options.encoding, named).chats())
    scale = Scale([turn.said for turns in chats for turn in turns], named, options.good_from)
    for turns in chats:
        first, passed = turns[0], verdict_of([grade_of(turn.said, scale) for turn in turns])
        at = None if first.at is None else datetime.fromtimestamp(first.at, UTC)
        yield Recorded(first.said.where, passed, answered(trajectory(first.conversation)), at)
