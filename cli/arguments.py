"""The command's arguments. This imports nothing heavy, so `--help` is instant."""

import argparse
import os
from collections.abc import Callable, Collection
from datetime import datetime
from pathlib import Path
from typing import NoReturn

RECIPES = ("code", "qa", "alfworld", "acronym", "dialogue", "translate", "sql", "classify")
STATUSES = ("candidate", "trial", "proven", "approved", "retired", "pending", "rejected")
EDITORS = ("claude", "codex")
KEEP_RUNS = 30  # days
_LOGS = "files or folders of chats, transcripts or traces"
_LEDGER = "beside a Chroma server, a Postgres URL or sqlite:///FILE (REFLEXION_LEDGER)"


class Parser(argparse.ArgumentParser):
    """Reports an error in one line, with control characters escaped."""

    commands: Collection[str] = ()

    def error(self, message: str) -> NoReturn:
        shown = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in message)
        self.exit(2, f"{self.prog}: {shown}\n")


class _Version(argparse.Action):
    """Looks the version up only when asked, since that would slow every hook."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version

        print(version("langgraph-reflexion"))
        parser.exit()


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def rate(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
    return float(text)


def parser() -> Parser:
    """Build the parser of every command."""
    top = Parser(prog="reflexion", description="An agent that stops repeating its mistakes.")
    top.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="print the version"
    )
    commands = top.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="attempt tasks, reflect, retry and remember")
    run.add_argument("task", nargs="?", help="one task, instead of --tasks")
    _loop_options(run)
    run.add_argument("--strategy", choices=("reflexion", "refine", "resample", "search", "auto"))
    run.add_argument("--review", action="store_true", help="ask you about each final answer")
    run.add_argument("--no-memory", action="store_true", help="keep and recall no lessons")
    run.add_argument("--frozen", action="store_true", help="recall lessons, and learn nothing")
    _store_options(run)
    _learning_options(run)

    compare = commands.add_parser("compare", help="measure whether reflection beats retrying")
    _loop_options(compare)
    compare.add_argument(
        "--arms",
        nargs="+",
        help="some of single, resample, refine, reflexion, nearest, refine+memory and "
        "reflexion+memory; or search, search+memory, auto+memory, or frozen for the existing "
        "--memory",
    )
    compare.add_argument(
        "--fail-on-harm", action="store_true", help="exit with 1 if memory makes things worse"
    )
    compare.add_argument(
        "--allow-irreversible", action="store_true", help="let each arm call any tool again"
    )
    compare.add_argument("--report", type=Path, metavar="FILE.html", help="write a report page")
    compare.add_argument("--memory", help="where arms keep their own lessons (beside --out)")
    compare.add_argument("--ledger", help=_LEDGER)
    compare.add_argument("--namespace", default="default", help="of the frozen arm's lessons")
    compare.add_argument("--embeddings", default=_embeddings(), help="default or openai:NAME")
    compare.set_defaults(task=None)

    _mistake_options(commands.add_parser("mistakes", help="show what an agent keeps getting wrong"))
    _learn_options(commands.add_parser("learn", help="learn from an agent's logs"))
    _lesson_actions(commands.add_parser("lessons", help="look at and edit what was learned"))
    serve = commands.add_parser("serve", help="serve memory over HTTP and MCP, with a console")
    serve.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs REFLEXION_TOKENS"
    )
    serve.add_argument("--port", type=whole, default=8420, help="(8420)")
    _service_options(serve, KEEP_RUNS)
    _service_options(commands.add_parser("mcp", help="serve memory to an agent over stdio"))
    _model_actions(commands.add_parser("models", help="list or remove the downloaded models"))
    _editor_commands(
        commands.add_parser("init", help="set this project up for a coding agent"),
        commands.add_parser("hook", help="answer a coding agent's hook; its editor runs this"),
    )
    top.commands = commands.choices
    return top


def _editor_commands(init: argparse.ArgumentParser, hook: argparse.ArgumentParser) -> None:
    init.add_argument("editor", nargs="?", choices=EDITORS, default="claude", help="(claude)")
    init.add_argument("--remove", action="store_true", help="take the hooks out again")
    _store_options(init, ledger=False)  # its password would be committed
    _store_options(hook)
    _keep_runs_option(hook, KEEP_RUNS)
    hook.add_argument(
        "--idle", type=count, default=600, metavar="SECONDS", help="until the worker leaves (600)"
    )


def _loop_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--tasks", type=Path, metavar="FILE", help="JSON Lines, JSON, CSV, TSV, YAML or text")
    add("--encoding", help="of the task, rubric and glossary files, where it is unclear")
    add("--limit", type=count, metavar="N", help="only the first N tasks")
    add("--dry-run", action="store_true", help="print the tasks as read, and stop")
    _model_options(command)
    add("--agent", metavar="MODULE:NAME", help="your own agent, graph or function, as the actor")
    add("--irreversible", action="append", metavar="TOOL", help="no retry after a call of it")
    add("--repeatable", action="append", metavar="TOOL", help="a retry may run it again; or all")
    add("--instructions", metavar="TEXT", help="the actor's system prompt")
    add("--recipe", choices=RECIPES)
    add("--check", action="append", default=[], metavar="CMD", help="a command to run on {file}")
    add("--no-sandbox", action="store_true", help="let tested code use your files and network")
    add("--rubric", type=Path, metavar="FILE", help="criteria for a judge, in YAML or JSON")
    add("--threshold", type=rate, metavar="RATE", help="the score that passes (0.8)")
    add("--max-attempts", type=count, metavar="N", help="attempts for each task (3)")
    add("--candidates", type=count, metavar="N", help="attempts made at once (1)")
    add("--patience", type=count, metavar="N", help="stop after N retries without progress")
    add("--k", type=count, metavar="N", help="the most lessons in a prompt (as many as fit)")
    add(
        "--examples",
        type=whole,
        metavar="N",
        help="solved tasks that memory shows (3; 0 for translate, alfworld and --react)",
    )
    add("--holdout", type=rate, metavar="RATE", help="first attempts that lack a lesson (run: 0.1)")
    add("--reveal", action="store_true", help="after a wrong answer, show memory the reference")
    add("--concurrency", type=count, default=1, metavar="N", help="tasks at once (1)")
    add("--out", type=Path, metavar="FILE.jsonl", help="write each result here, and resume from it")
    add("--json", action="store_true", help="print JSON, and nothing else, on standard output")
    add("--fail-under", type=rate, metavar="RATE", help="exit with 1 below this pass rate")

    add = command.add_argument_group("fields", "a column, or a path such as a.b.0").add_argument
    add("--task-field", action="append", metavar="NAME", help="the task; repeat it to join several")
    add("--reference-field", metavar="NAME", help="the right answer")
    add("--tests-field", metavar="NAME", help="Python tests")
    add("--id-field", metavar="NAME", help="what tells tasks apart")
    add("--match", choices=("exact", "judge", "none"), help="how the reference grades an answer")

    add = command.add_argument_group("recipes").add_argument
    add("--one-prompt", action="store_true", help="draft, critique and mend in a single call")
    add("--react", action="store_true", help="qa: search the paragraphs instead of reading all")
    add("--max-steps", type=count, metavar="N", help="alfworld, qa: actions in one attempt")
    add("--database", type=Path, metavar="FILE", help="sql: a SQLite file, or a script for one")
    add("--labels", metavar="A,B|FILE", help="classify: the labels (those in the task file)")
    add("--from-memory", type=rate, metavar="RATE", help="classify: let memory answer where sure")
    add("--source", metavar="LANGUAGE", help="translate: from (English)")
    add("--target", metavar="LANGUAGE", help="translate: into (Simplified Chinese)")
    add("--glossary", type=Path, metavar="FILE", help="translate: terms, in YAML or JSON")


def default_model() -> str:
    return os.environ.get("REFLEXION_MODEL") or "local"


def _model_options(command: argparse.ArgumentParser, *, reflects: bool = False) -> None:
    """Add `--model` and `--evaluator`. With `reflects`, the model has no default."""
    add, names = command.add_argument, "local, local:FILE.gguf, openai:NAME or PROVIDER:NAME"
    if reflects:
        add("--model", help=f"reflects on failed episodes: {names}")
    else:
        add("--model", default=default_model(), help=f"{names} (REFLEXION_MODEL, else local)")
    add("--evaluator", action="append", default=[], metavar="MODULE:NAME", help="one of your own")


def _keep_runs_option(command: argparse.ArgumentParser, keep_runs: int) -> None:
    command.add_argument(
        "--keep-runs",
        type=whole,
        default=keep_runs,
        metavar="DAYS",
        help=f"keep whole runs for a reviewer ({keep_runs})",
    )


def _learning_options(command: argparse.ArgumentParser, keep_runs: int = 0) -> None:
    _keep_runs_option(command, keep_runs)
    command.add_argument(
        "--approval", action="store_true", help="from now on, new lessons wait for a person"
    )
    command.add_argument("--redact", metavar="MODULE:NAME", help="cleans text before it is stored")


def _service_options(command: argparse.ArgumentParser, keep_runs: int = 0) -> None:
    add = command.add_argument
    add("--model", help="words rules and reflects on failures. Without one, templates write")
    add("--k", type=count, metavar="N", help="the most lessons in a prompt (as many as fit)")
    add("--examples", type=whole, metavar="N", help="solved tasks that memory shows (0)")
    add("--holdout", type=rate, metavar="RATE", help="runs that lack one lesson (0.1)")
    add("--control", type=rate, metavar="RATE", help="runs that get no learned advice (0)")
    add("--frozen", action="store_true", help="recall lessons, and change nothing")
    _store_options(command)
    _learning_options(command, keep_runs)


def _log_options(add: Callable[..., object]) -> None:
    add("--rating-field", metavar="NAME", help="the field or feedback key that rates an answer")
    add("--good-from", type=float, metavar="N", help="the lowest rating that is good")
    add("--encoding", help="of the logs, where it is unclear")


def _mistake_options(mistakes: argparse.ArgumentParser) -> None:
    add = mistakes.add_argument
    add("logs", nargs="*", type=Path, metavar="LOG", help=f"{_LOGS} (the store's kept runs)")
    add("--html", type=Path, metavar="FILE", help="write it as a page too")
    add("--json", action="store_true", help="print JSON, and nothing else, on standard output")
    add("--model", help="adds its reflections on the logs' failed chats")
    add("--daily-calls", type=whole, default=200, metavar="N", help="the model's budget (200)")
    add("--tool-failed", metavar="MODULE:NAME", help="a function that says if a tool's call failed")
    add("--redact", metavar="MODULE:NAME", help="cleans text before it is shown")
    _log_options(add)
    _store_options(mistakes)


def _learn_options(learn: argparse.ArgumentParser) -> None:
    add = learn.add_argument
    add("logs", nargs="+", type=Path, metavar="LOG", help=_LOGS)
    add("--dry-run", action="store_true", help="show what it would learn, and store nothing")
    add("--labelled", action="store_true", help="take the answers that nobody rated as right")
    add("--own", action="store_true", help="chats with no user are yours, and teach everyone")
    add("--by", metavar="NAME", help="the comments and corrections are your team's, for everyone")
    add("--tool-failed", metavar="MODULE:NAME", help="a function that says if a tool's call failed")
    _log_options(add)
    add("--examples", type=whole, metavar="N", help="0 keeps no good answer as an example")
    add("--json", action="store_true", help="print JSON, and nothing else, on standard output")
    add("--daily-calls", type=whole, default=200, metavar="N", help="the model's budget (200)")
    _model_options(learn, reflects=True)
    _store_options(learn)
    _learning_options(learn, KEEP_RUNS)


def moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no date. Write it as 2027-03-31.") from None


def _embeddings() -> str:
    return os.environ.get("REFLEXION_EMBEDDINGS") or "default"


def _store_options(
    command: argparse.ArgumentParser, *, nested: bool = False, ledger: bool = True
) -> None:
    """Add the store's options. `nested` ones keep what was given before the action's name."""
    for flag, value, text in (
        ("--memory", ".reflexion", "a folder or a Chroma server's URL (.reflexion)"),
        ("--ledger", None, _LEDGER),
        ("--namespace", "default", "which set of lessons (default)"),
        ("--embeddings", _embeddings(), "default or openai:NAME"),
    ):
        if ledger or flag != "--ledger":
            command.add_argument(flag, default=argparse.SUPPRESS if nested else value, help=text)


def _model_actions(models: argparse.ArgumentParser) -> None:
    actions = models.add_subparsers(dest="action")
    actions.add_parser("list", help="each model's files and their size (the default)")
    remove = actions.add_parser("remove", help="delete a model's download and its converted file")
    remove.add_argument("name", help="as in the list")
    remove.add_argument("--keep-converted", action="store_true", help="delete only the download")


def _lesson_actions(lessons: argparse.ArgumentParser) -> None:
    _store_options(lessons)
    lessons.add_argument("--json", action="store_true", help="print JSON, a lesson a line")
    actions = lessons.add_subparsers(dest="action", required=True)

    def action(name: str, text: str, *positionals: str) -> Callable[..., object]:
        """Add an action, and return the function that adds its own arguments."""
        command = actions.add_parser(name, help=text, description=text)
        add = command.add_argument
        for positional in positionals:
            add(positional)
        if name in ("add", "edit", "approve", "reject", "retire", "load"):
            add("--by", metavar="NAME", help="for the history (your login name)")
        if name in ("add", "edit", "load"):
            add("--redact", metavar="MODULE:NAME", help="cleans the text first")
        _store_options(command, nested=True)
        add("--json", action="store_true", default=argparse.SUPPRESS)
        return add

    add = action("list", "every lesson, with its status, reach and record")
    add("--pending", action="store_true", help="what waits for approval")
    add("--private", action="store_true", help="what reaches only its own user, examples too")
    add = action(
        "report", "each lesson's measured effect, cost and verdict, and the learning curve"
    )
    add("--html", type=Path, metavar="FILE", help="write it as a page too")
    add("--since", type=moment, metavar="DATE", help="for the summary")
    action("examples", "every solved task that memory can show")
    add = action("search", "lessons and examples that contain the text, and what it would recall")
    add("text", nargs="?", default="")
    add("--status", choices=STATUSES)
    add("--kind", choices=("rule", "reflection", "example"))
    action("show", "one lesson, and where it came from", "id")
    action("history", "what has happened to a lesson, when, and who did it", "id")
    add = action("add", "write a lesson; without --task or --tool, a house rule", "text")
    add("--tool", metavar="NAME", help="give it to agents that have this tool")
    add("--guard", metavar="CEL", help="refuse a call of the tool unless this holds")
    add("--task", help="recall it only for tasks like this one")
    add("--trial", action="store_true", help="measure it, as if learned")
    add("--expires", type=moment, metavar="DATE", help="when it is retired")
    add = action("edit", "reword a lesson", "id", "text")
    add("--trial", action="store_true", help="measure the new words")
    for add in (
        action("approve", "put lessons to use for everyone: pending, private or out of use"),
        action("reject", "take lessons out of use, and keep them from being learned again"),
    ):
        add("ids", nargs="*", metavar="id")
        add("--all", action="store_true", help="all that are pending")
    add = action("retire", "take out of use every lesson and example that mentions a text")
    add("--mentioning", required=True, metavar="TEXT")
    add = action("backtest", "the failed and passed runs that a lesson's guard would flag", "id")
    add("logs", nargs="*", type=Path, metavar="LOG", help=f"{_LOGS} (the store's kept runs)")
    _log_options(add)
    add("--now", type=moment, metavar="DATE", help="the guard's `now`, for an old log")
    action("conflicts", "pairs of lessons that may conflict")
    add = action("approval", "show or set whether the namespace's new lessons wait for a person")
    add("setting", nargs="?", choices=("on", "off"))
    action("delete", "remove a lesson", "id")
    add = action("forget", "delete all that came from one user's runs, in every namespace")
    add("--user", required=True)
    add = action("clear", "delete all that the namespace holds")
    add("--yes", action="store_true", help="confirm it")
    action(
        "export", "write the namespace as JSON Lines, or lessons to FILE.md or DIR/SKILL.md", "file"
    )
    add = action("load", "merge an export into the namespace", "file")
    add("--replace", action="store_true", help="roll back to the export")
    action("reembed", "switch the whole store to --embeddings")
    action("move", "move an earlier release's lessons from a Chroma server into --ledger")
