"""`reflexion lessons backtest`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from langgraph_reflexion.cli.logs.files import Logs
from langgraph_reflexion.cli.logs.ratings import Scale
from langgraph_reflexion.cli.tasks.entry import folded
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.conversation import trajectory
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments import wording
from langgraph_reflexion.memory import Lesson
from langgraph_reflexion.memory.guards.backtest import Recorded, backtest
from langgraph_reflexion.memory.learning.context import answered

SHOWN = 20


def show_backtest(lesson: Lesson, options: Namespace) -> None:
    if not (lesson.tool and (guard := lesson.guard or lesson.proposed_guard)):
        raise InputError(f"The lesson {lesson.id} has no guard. Add one with --tool and --guard.")
    runs = [
        x
        for log in options.logs
        for x in graded_runs(log, options.encoding, options.rating_field, options.good_from)
    ]
    if not runs:
        raise InputError(
            "No conversation in the logs has a rating, so none is known to have failed."
        )
    found = backtest(lesson.tool, guard, runs, strict=lesson.forbids, now=options.now)
    lead = found.lead and found.lead._asdict()
    flags = [
        {"run": run.name, "passed": run.passed, "call": call.action, "error": error}
        for run, call, error in found.flags
    ]
    if options.json:
        names = ("failed_runs", "failed_flagged", "passed_runs", "passed_flagged")
        print_json({x: getattr(found, x) for x in names} | {"lead": lead, "flagged": flags})
        return
    terminal = Terminal()
    failed = f"{found.failed_flagged:,} of {wording.counted(found.failed_runs, 'failed run')}"
    terminal.line(
        f"It flags {failed}, and {found.passed_flagged:,} of {found.passed_runs:,} passed.", "bold"
    )
    if lead:
        terminal.line(f"Failed runs lead by {wording.effect(lead)}, with a 95% interval.")
    rows = [
        [
            run.name,
            "passed" if run.passed else "failed",
            headline(f"{error}: " * bool(error) + call.action, 160),
        ]
        for run, call, error in sorted(found.flags, key=lambda flag: not flag.run.passed)
    ]
    if rows:
        terminal.table([["Run", "It", "The call"], *rows[:SHOWN]], wrap_from=2)
    if len(rows) > SHOWN:
        terminal.line(f"For the other {len(rows) - SHOWN:,}, add --json.")


def graded_runs(
    path: Path, encoding: str | None, rating_field: str | None, good_from: float | None
) -> Iterator[Recorded]:
    """Each rated conversation of a log. It has failed if any of its replies did."""
    named = rating_field and folded(rating_field)
    turns = [turn for chat in Logs([path], encoding, named).chats() for turn in chat]
    scale, grades = (
        Scale([turn.said for turn in turns], named, good_from),
        dict[int, list[bool | None]](),
    )
    for turn in turns:
        passed = scale.passed(turn.said)
        has_complaint = turn.said.correction or (passed is None and turn.said.comments)
        grades.setdefault(id(turn.conversation), []).append(False if has_complaint else passed)
    chats = {id(turn.conversation): turn.conversation for turn in turns}
    for number, (key, chat) in enumerate(chats.items(), 1):
        if any(grade is not None for grade in grades[key]):
            yield Recorded(
                f"{path.name}, chat {number}", False not in grades[key], answered(trajectory(chat))
            )
