"""`reflexion learn`."""

import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.runnables import RunnableLambda
from tqdm import tqdm

from langgraph_reflexion.cli.arguments import default_model
from langgraph_reflexion.cli.logs.customers import Customers
from langgraph_reflexion.cli.logs.files import Logs, Turn
from langgraph_reflexion.cli.logs.ratings import Scale
from langgraph_reflexion.cli.logs.runs import SHOWN, comments, describe_logs, trace_of
from langgraph_reflexion.cli.objects import (
    EXAMPLES,
    evaluators_named,
    exists,
    load_object,
    model_when_needed,
    open_store,
)
from langgraph_reflexion.cli.tasks.entry import folded
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.conversation import exchange
from langgraph_reflexion.core.conversation.requests import request_places
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.steps import run
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.experiments.wording import counted
from langgraph_reflexion.memory import SOURCES, Learner, Lesson, LessonStore
from langgraph_reflexion.memory.learning.context import calls_today
from langgraph_reflexion.memory.learning.sources.episodes import reflect_on_failures
from langgraph_reflexion.memory.learning.sources.follow_ups import keep_standing_corrections
from langgraph_reflexion.memory.learning.sources.guards import try_guards
from langgraph_reflexion.models.meter import metering
from langgraph_reflexion.models.wrappers import DeferredModel
from langgraph_reflexion.nodes.evaluators.grading import Grader, grade_trace, graders

BY_A_MODEL = (reflect_on_failures, keep_standing_corrections)
_SILENT = RunnableLambda[object, str](lambda _: "")  # a dry run counts the calls, and makes none
_PRIVATE = (
    "Reaching only the customer that they came from: {count:,}. To share them, see `reflexion "
    "lessons list --private`, and approve. For your own chats, add --own to the first `learn` of "
    "a log, and for your team's comments, --by NAME."
)
_UNRATED = (
    "Answers with no rating: {count:,}. They become no examples, since they may be wrong. If they "
    "are right, add --labelled. To grade them, add --evaluator."
)


def main(options: Namespace) -> int:
    named = options.rating_field and folded(options.rating_field)
    log = Logs(options.logs, options.encoding, named)
    turns = [turn for chat in log.chats() for turn in chat]
    scale = Scale([turn.said for turn in turns], named, options.good_from)
    notes, terminal = Terminal(stderr=True), Terminal(stderr=options.json)
    describe_logs(notes, log, scale)

    with _store(options) as store, metering() as meter:
        before = store.summary()
        ids, known, failed = _learn(store, turns, scale, options)
        records, after = store.records(), store.summary()
        lessons = records.measured(records.lessons(ids))
        is_spent = calls_today(records) >= options.daily_calls
    calls = after.model_calls - before.model_calls
    tokens = after.learning_tokens - before.learning_tokens

    if options.json:
        counts = {"turns": len(turns), "learned_before": known, "skipped": len(log.skipped)}
        counts |= {"unreadable": len(log.odd), "model_calls": calls, "tokens": tokens}
        print_json(
            {**counts, "dry_run": options.dry_run, "learned": [x.as_dict() for x in lessons]}
        )
    for lesson in (x for x in lessons if x.kind != "example"):
        terminal.field(lesson.id[:8], headline(lesson.text, 400), indent=0)
    terminal.line(_summary(lessons, len(turns), known, dry_run=options.dry_run), "bold")
    if calls:
        cost = f"{counted(calls, 'model call')} and {counted(tokens, 'token')}"
        terminal.line(f"It would take about {cost}." if options.dry_run else f"It took {cost}.")
    for warning in [] if options.dry_run else list(dict.fromkeys(meter.warnings))[:SHOWN]:
        notes.line(f"{warning} ({counted(meter.warnings.count(warning), 'time')})", "yellow")
    if failed and not options.model:
        notes.line(f"Failed episodes: {failed:,}. To reflect on them, add --model.")
    if failed:
        notes.line("To see what recurs, run `reflexion mistakes` on the same logs.")
    if options.model and is_spent:
        notes.line("Today's model calls are spent. To go on, run it again with more --daily-calls.")
    if private := sum(lesson.audience != "everyone" for lesson in lessons):
        notes.line(_PRIVATE.format(count=private))
    unrated = sum(not turn.rated for turn in turns)
    has_examples = any(lesson.kind == "example" for lesson in lessons)
    if unrated and not (options.labelled or options.evaluator or has_examples):
        notes.line(_UNRATED.format(count=unrated))
    return 0


def _learn(
    store: LessonStore, turns: Sequence[Turn], scale: Scale, options: Namespace
) -> tuple[list[str], int, int]:
    """The new lessons' ids, and how many turns were learned from before, and have failed.

    The model reads last, so that each failure can stand beside any passed episode of the log.
    """
    model = model_when_needed(options.model or default_model())
    evaluators = evaluators_named(options.evaluator)
    grading = graders(evaluators, model) if evaluators else []
    learner = Learner(
        store,
        DeferredModel(lambda: _SILENT, embedded=model.embedded) if options.dry_run else model,
        tool_failed=options.tool_failed and load_object("--tool-failed", options.tool_failed),
        daily_calls=options.daily_calls if options.model else 0,
    )
    learned, known, failed, to_read = list[Lesson](), 0, 0, list[Trace]()
    resumed = dict[int, str]()
    are_own = options.own or options.labelled
    customers, began = Customers(), time.time()
    chats = {id(turn.conversation): turn.conversation for turn in turns}
    names = {key: customers.add(chat) for key, chat in chats.items()}
    for turn in tqdm(turns, "Learning", unit=" turns", mininterval=1):
        customer = None if are_own else customers.of(names[id(turn.conversation)])
        passed = (options.labelled and not turn.rated) or scale.passed(turn.said)
        trace, mark = trace_of(turn, passed, options.by), _mark(turn, passed, grading, options.by)
        trace.setdefault("at", began)  # one moment for all, since a log's order need not be time's
        trace["user"] = turn.user or resumed.get(id(turn.conversation), customer)
        if (records := store.records()).marked_at("learned", trace["run_id"], mark) is not None:
            known += 1
            # The same calls with the same results show that a chat has only grown since.
            if (
                customer
                and trace["attempts"][0]["trajectory"]
                and (same := records.run(trace["run_id"]))
            ):
                resumed[id(turn.conversation)] = same.user or customer
        else:
            if trace["passed"] is None:
                run(grade_trace(trace, grading, exchange(turn.messages)[0], {}))
            learner.sources = [x for x in SOURCES if x not in BY_A_MODEL]
            learner.sources.append(methodcaller("is_new", mark))  # in the same write
            learned += run(learner.learning(trace))
        failed += trace["passed"] is False
        is_follow_up = len(request_places(turn.conversation)) > 1
        to_read += [trace] if options.model and (trace["passed"] is False or is_follow_up) else []
    learner.sources = [*BY_A_MODEL, try_guards]
    to_read.sort(key=lambda trace: trace["passed"] is not False)
    for trace in tqdm(to_read, "Reflecting", unit=" turns", mininterval=1) if to_read else ():
        learned += run(learner.learning(trace))
    return [lesson.id for lesson in learned], known, failed


def _mark(turn: Turn, passed: bool | None, grading: Sequence[Grader], by: str | None) -> str:
    """A mark of having learned the turn, which changes with its rating."""
    said, names = turn.said, [grader.name for grader in grading]
    return digest("log", passed, comments(said), said.correction, names, *filter(None, [by]))


@contextmanager
def _store(options: Namespace) -> Iterator[LessonStore]:
    """A dry run learns into a copy."""
    with open_store(None if options.dry_run else options.memory, options, EXAMPLES) as store:
        if options.dry_run and exists(options.memory):
            with open_store(options.memory, options) as real, TemporaryDirectory() as folder:
                real.export(copy := Path(folder, "copy.jsonl"))
                store.load(copy, replace=True)
        yield store


def _summary(lessons: Sequence[Lesson], turns: int, known: int, *, dry_run: bool) -> str:
    examples = sum(lesson.kind == "example" for lesson in lessons)
    waiting = sum(lesson.status == "pending" for lesson in lessons)
    return (
        f"{'Would learn' if dry_run else 'Learned'} {counted(len(lessons) - examples, 'lesson')} "
        f"and {counted(examples, 'example')} from {counted(turns, 'turn')}."
        + (f" Learned from before: {known:,}." if known else "")
        + (f" Waiting for approval: {waiting}." if waiting and not dry_run else "")
    )
