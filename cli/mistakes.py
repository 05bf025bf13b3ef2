"""`reflexion mistakes`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from langgraph_reflexion.cli.learn import BY_A_MODEL
from langgraph_reflexion.cli.logs.files import Logs, Turn
from langgraph_reflexion.cli.logs.ratings import Scale
from langgraph_reflexion.cli.logs.runs import SHOWN, LoggedChats, describe_logs, grade_of, trace_of
from langgraph_reflexion.cli.objects import exists, load_object, model_when_needed, open_store
from langgraph_reflexion.cli.tasks.entry import folded
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import check_writable
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.steps import run
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments import recurring
from langgraph_reflexion.experiments.findings import mistakes
from langgraph_reflexion.experiments.pages import mistakes_page
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.memory.learning.context import calls_today
from langgraph_reflexion.memory.mistakes.kept import kept_chats
from langgraph_reflexion.memory.mistakes.overview import with_reflections
from langgraph_reflexion.memory.privacy.redaction import checked_redact
from langgraph_reflexion.memory.runs import RunFacts
from langgraph_reflexion.memory.storage.schema import KEPT_FACTS
from langgraph_reflexion.models.meter import metering

RUNS_SHOWN = 2


def main(options: Namespace) -> int:
    _check(options)
    chats = _of_logs(options) if options.logs else None
    if exists(options.memory):
        with open_store(options.memory, options) as store:
            found = mistakes(kept_chats(store.records()) if chats is None else chats, store)
    else:
        found = mistakes(chats or [], None)
    if not found["runs"]:
        raise InputError(
            f"No runs are kept in the namespace {options.namespace!r} of {options.memory}. Name a "
            "log, as in `reflexion mistakes chats.jsonl`, or open the store with keep_runs."
        )
    if options.html:
        options.html.parent.mkdir(parents=True, exist_ok=True)
        options.html.touch(0o600)  # it quotes customers
        options.html.write_text(mistakes_page(found), encoding="utf-8")
    if options.json:
        print_json(found)
    else:
        _show(found)
    return 0


def _check(options: Namespace) -> None:
    if options.model and not options.logs:
        raise InputError("--model reflects on logs. Name one, or give the model to `serve`.")
    if options.html:
        check_writable(options.html, "--html")
        if options.html.resolve() in [log.resolve() for log in options.logs]:
            raise InputError(f"--html {options.html} is one of the logs. Name another file.")


def _of_logs(options: Namespace) -> list[RunFacts]:
    named = options.rating_field and folded(options.rating_field)
    logs, whole = Logs(options.logs, options.encoding, named), dict[str, Sequence[Turn]]()
    redact = checked_redact(options.redact and load_object("--redact", options.redact))
    tool_failed = options.tool_failed and load_object("--tool-failed", options.tool_failed)
    logged = LoggedChats(tool_failed, redact)
    for turns in tqdm(logs.chats(), "Reading", unit=" chats", delay=2, leave=False, disable=None):
        id = logged.add(turns, logs.file)
        if options.model:
            whole[id] = turns
    scale = Scale(logged.said, named, options.good_from)
    describe_logs(Terminal(stderr=True), logs, scale)
    chats = logged.graded(scale)
    if not options.model:
        return chats
    with open_store(None, options) as scratch, metering() as meter:
        scratch.keep_runs = 1
        model = model_when_needed(options.model)
        learner = Learner(
            scratch,
            model,
            sources=BY_A_MODEL,
            tool_failed=tool_failed,
            daily_calls=options.daily_calls,
        )
        chats = _reflected(learner, chats, whole, scale)
        if calls_today(scratch.records()) >= options.daily_calls:
            meter.warnings.append("The model's calls are spent. For more, raise --daily-calls.")
    for warning in list(dict.fromkeys(meter.warnings))[:SHOWN]:
        Terminal(stderr=True).line(warning, "yellow")
    return chats


def _reflected(
    learner: Learner, chats: list[RunFacts], turns: Mapping[str, Sequence[Turn]], scale: Scale
) -> list[RunFacts]:
    """The chats with a model's reflections. Passed ones go first, to stand beside the failures."""
    taught = {chat.id: list[str]() for chat in chats}
    in_order = sorted(chats, key=lambda chat: not chat.passed)
    for chat in tqdm(in_order, "Reflecting", unit=" chats", mininterval=1):
        for turn in turns[chat.id]:
            trace = trace_of(turn, grade_of(turn.said, scale)) | {
                "user": chat.user,
                "run_id": digest(chat.id, turn.end),
            }
            run(learner.learning(trace))
            kept = learner.memory.records().get(KEPT_FACTS, trace["run_id"])
            taught[chat.id] += kept.taught if kept else ()
    chats = [replace(chat, taught=tuple(taught[chat.id])) for chat in chats]
    return [replace(x, taught=()) for x in with_reflections(chats, learner.memory.records())]


def _show(found: Mapping[str, Any]) -> None:
    terminal = Terminal()
    terminal.line(recurring.heading(found), "bold")
    for number, mistake in enumerate(found["mistakes"], 1):
        terminal.line()
        terminal.line(f"{number}. {headline(mistake['title'], 400)}", "bold")
        terminal.field("what", recurring.kind(mistake, found))
        terminal.field("how often", recurring.frequency(mistake))
        if mistake["days"]:
            terminal.field("state", recurring.state(mistake))
        for one in mistake["runs"][:RUNS_SHOWN]:
            terminal.field("run", f"{one['id']}: {headline(one['request'], 80)}", "dim")
        for lesson in mistake["lessons"]:
            said = (
                f"{lesson['id'][:8]} ({recurring.standing(lesson)}) {headline(lesson['text'], 200)}"
            )
            terminal.field("guard" if lesson["guard"] else "lesson", said)
    terminal.line()
    for line in recurring.rest(found):
        terminal.line(line)
