"""The entry point: pick the command, and turn errors into exit statuses."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from langgraph_reflexion.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """0: it ran. 1: below `--fail-under`. 2: bad input, or nothing could run. 130: Ctrl-C."""
    options = parser().parse_args(arguments)
    try:
        return _dispatch(options.command, options)
    except KeyboardInterrupt:
        resume = " Run the same command to resume." if getattr(options, "out", None) else ""
        print(f"\nreflexion: interrupted.{resume}", file=sys.stderr, flush=True)
        os._exit(130)  # a normal exit would wait for the embedded model to finish its reply
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _dispatch(command: str, options: object) -> int:
    from langgraph_reflexion.cli.terminal import harmless
    from langgraph_reflexion.models.errors import ReflexionError, describe

    try:
        status: int = import_module(f"langgraph_reflexion.cli.{command}").main(options)
    except BrokenPipeError:
        raise
    except (ReflexionError, OSError) as error:
        print(f"reflexion: {harmless(describe(error))}", file=sys.stderr)
        return 2
    return status
