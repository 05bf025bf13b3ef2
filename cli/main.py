"""The entry point: pick the command, and turn errors into exit statuses."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from langgraph_reflexion.cli.arguments import parser
from langgraph_reflexion.core.errors import InputError, ReflexionError, describe
from langgraph_reflexion.core.files import check_writable

_ENTRIES = {"mcp": "serve:mcp", "init": "editors.init:main", "hook": "editors.hook:main"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 if it ran, 1 below `--fail-under`, and 2 for bad input. Ctrl-C exits with 130."""
    top, given = parser(), sys.argv[1:] if arguments is None else arguments
    try:
        options = top.parse_args(given)
    except SystemExit:
        if next((x for x in given if x in top.commands), None) == "hook":
            return 0  # an editor reads 2 as an order to block
        raise
    resume = " Run the same command to resume." if getattr(options, "out", None) else ""

    def interrupted(*_: object) -> None:
        """Leave at once, since unwinding would wait for the model. Results are on disk."""
        os.write(2, f"\nreflexion: interrupted.{resume}\n".encode())
        os._exit(130)

    before = signal.signal(signal.SIGINT, interrupted)
    try:
        return _dispatch(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        signal.signal(signal.SIGINT, before)


def _dispatch(options: Namespace) -> int:
    try:
        inputs = []
        if options.command in ("run", "compare"):  # bad files are refused before the slow imports
            from langgraph_reflexion.cli.tasks.files import task_file

            _check_outputs(options)
            inputs.append(task_file(options))
        name = _ENTRIES.get(options.command, f"{options.command}:main")
        return int(resolve_name(f"langgraph_reflexion.cli.{name}")(options, *inputs))
    except BrokenPipeError:
        raise
    except (ReflexionError, OSError) as error:
        from langgraph_reflexion.cli.terminal import harmless

        print(f"reflexion: {harmless(describe(error))}", file=sys.stderr)
        return 2


def _check_outputs(options: Namespace) -> None:
    """Refuse an `--out` or a `--report` that cannot be written, or would overwrite an input."""
    out, report = options.out, getattr(options, "report", None)
    taken = [options.tasks, options.rubric, options.glossary, options.database]
    taken += [Path(options.labels)] if options.labels and "," not in options.labels else []
    for flag, path in (("--out", out), ("--report", report)):
        if path:
            check_writable(path, flag)
            if path.resolve() in [other.resolve() for other in taken if other]:
                raise InputError(f"{flag} {path} is in use by this command. Name another file.")
            taken += [path, *(Path(f"{path}.{end}") for end in ("meta", "lock", "memory"))]
