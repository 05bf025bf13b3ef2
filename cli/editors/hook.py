"""`reflexion hook`: hand an editor's event to the worker, and print its answer.

This runs before every tool call, so it imports nothing heavy.
"""

import json
import os
import sys
import threading
from argparse import Namespace
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.editors.channel import WAIT_SECONDS, Channel
from langgraph_reflexion.core.errors import InputError, describe

# Each event that is served, with the fields of its own that must be text.
EVENTS = {
    "SessionStart": (),
    "UserPromptSubmit": ("prompt",),
    "PreToolUse": ("tool_name",),
    "Stop": (),
    "SessionEnd": (),
}


def main(options: Namespace) -> int:
    """Always returns 0, since an editor reads 2 as an order to block."""
    replies: list[dict[str, Any]] = []

    def ask() -> None:
        try:
            replies.append(_reply(options))
        except Exception as error:
            replies.append({"error": describe(error)})

    # In a thread, so that one limit covers the input, the disk and the worker.
    (asking := threading.Thread(target=ask, daemon=True)).start()
    asking.join(WAIT_SECONDS)
    reply = replies[0] if replies else {"error": f"No answer came within {WAIT_SECONDS} seconds."}
    if error := reply.get("error"):
        shown = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in error)
        print(f"reflexion hook: {shown}", file=sys.stderr)
    elif output := reply.get("output"):
        print(json.dumps({"hookSpecificOutput": output}))
    return 0


def own_folder(memory: str) -> Path:
    """The store's folder, which also holds the worker's files. A server's store has none."""
    if not memory:
        raise InputError("--memory is empty. Use a folder or a Chroma server's URL.")
    return Path(".reflexion" if "://" in memory else memory).expanduser()


def _reply(options: Namespace) -> dict[str, Any]:
    event, own = _read_event(), own_folder(options.memory)
    project = _project(event.get("cwd") or ".", own)
    folder = (project / own).resolve()
    given = vars(options) | {"memory": options.memory if "://" in options.memory else str(folder)}
    request = {"event": event, "namespace": given.pop("namespace")}  # one worker serves them all
    starts = event["hook_event_name"] != "SessionEnd"
    return Channel.of(folder).ask(request, given, project, starts=starts)


def _read_event() -> dict[str, Any]:
    if os.isatty(0):
        raise InputError("An editor runs this, with an event as its input. See `reflexion init`.")
    try:
        # Unbuffered, since Python cannot exit while a thread waits in a buffered read.
        with open(0, "rb", buffering=0, closefd=False) as stdin:
            event = json.loads(stdin.read())
    except ValueError as error:
        raise InputError(f"The input is not valid JSON: {error}.") from None
    name = event.get("hook_event_name") if isinstance(event, dict) else None
    if not isinstance(name, str) or name not in EVENTS:
        raise InputError(f"hook_event_name is {name!r:.80}. Use one of {', '.join(EVENTS)}.")
    for field in ("session_id", *EVENTS[name]):
        if not isinstance(event.get(field), str):
            raise InputError(f"{field} is {event.get(field)!r:.80}. {name} needs it as text.")
    return dict(event)


def _project(cwd: str, memory: Path) -> Path:
    """The nearest folder that has the store, within the repository. Else the project's root."""
    named = os.environ.get("CLAUDE_PROJECT_DIR")
    if not (start := Path(named or cwd).resolve()).is_dir():
        start = Path.cwd()  # the agent has deleted the folder that it stood in
    for folder in (start, *start.parents):
        if (folder / memory).exists():
            return folder
        if (folder / ".git").is_dir():  # a submodule's is a file
            return start if named else folder
    return start
