"""Ask the person at the terminal about an answer."""

import sys
from collections.abc import Mapping
from typing import Any

from langgraph_reflexion.cli.terminal import Terminal
from langgraph_reflexion.core.errors import InputError


def ask(terminal: Terminal, question: Mapping[str, Any]) -> dict[str, str]:
    """The reply to resume with. The graph asks again if it is malformed."""
    if question["error"]:
        terminal.field("review", "That was not one of the choices, or it had no text.", "red")
    else:
        terminal.field("review", question["answer"], "magenta")
    terminal.line("  [a]pprove, [e]dit, [f]eedback or [r]eject?")
    choice = _line().strip().lower()
    kinds = ("approve", "edit", "feedback", "reject")
    kind = next((kind for kind in kinds if choice and kind.startswith(choice)), choice)
    if kind == "feedback":
        terminal.line("  Your feedback:")
        return {"type": kind, "text": _line()}
    if kind == "edit":
        terminal.line("  The new answer, then a line with only a full stop:")
        return {"type": kind, "answer": "\n".join(iter(_line, "."))}
    return {"type": kind}


def _line() -> str:
    if not (line := sys.stdin.readline()):
        raise InputError("--review needs a reply, and standard input has ended.")
    return line.rstrip("\r\n")
