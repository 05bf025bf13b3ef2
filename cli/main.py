"""The entry point: pick the command, and turn errors into exit statuses."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from langgraph_reflexion.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """0: it ran. 1: below `--fail-under`. 2: bad input, or nothing could run. 130: Ctrl-C."""
    options = parser().parse_args(arguments)
    resume = " Run the same command to resume." if getattr(options, "out", None) else ""

    def interrupted(*_: object) -> None:
        """Leave at once, since unwinding would wait for the model. Results are on disk."""
        os.write(2, f"\nreflexion: interrupted.{resume}\n".encode())
        os._exit(130)

    before = signal.signal(signal.SIGINT, interrupted)
    try:
        return _dispatch(options.command, options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        signal.signal(signal.SIGINT, before)


def _dispatch(command: str, options: Namespace) -> int:
    from langgraph_reflexion.cli.inputs import check_outputs, task_file
    from langgraph_reflexion.cli.terminal import harmless
    from langgraph_reflexion.core.errors import ReflexionError, describe

    try:
        inputs = []
        if command in ("run", "compare"):  # before the command's imports, which take seconds
            check_outputs(options)
            inputs.append(task_file(options))
        status: int = import_module(f"langgraph_reflexion.cli.{command}").main(options, *inputs)
    except BrokenPipeError:
        raise
    except (ReflexionError, OSError) as error:
        print(f"reflexion: {harmless(describe(error))}", file=sys.stderr)
        return 2
    return status
