"""`reflexion init`: add our hooks to a project's settings, or take them out."""

import shlex
import shutil
import sys
import sysconfig
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from langgraph_reflexion.cli.editors.channel import WAIT_SECONDS
from langgraph_reflexion.cli.editors.hook import EVENTS, own_folder
from langgraph_reflexion.cli.editors.settings import Settings
from langgraph_reflexion.cli.terminal import Terminal
from langgraph_reflexion.core.errors import InputError, ModelError, describe
from langgraph_reflexion.core.files import check_writable

STALLED_SECONDS = 15
_DEFAULTS = {"memory": ".reflexion", "namespace": "default", "embeddings": "default"}


class Editor(NamedTuple):
    """An editor whose hooks follow Claude Code's protocol.

    Attributes:
        root: The project's folder, as a hook's shell finds it.
        next: What the user has yet to do.
    """

    settings: str
    root: str
    next: str


EDITORS = {
    "claude": Editor(
        ".claude/settings.json", "$CLAUDE_PROJECT_DIR", "Start a new Claude Code session here."
    ),
    "codex": Editor(
        ".codex/hooks.json",
        "$(git rev-parse --show-toplevel)",
        "Start Codex here, and trust the hooks in /hooks.",
    ),
}


def main(options: Namespace) -> int:
    editor, say = EDITORS[options.editor], Terminal().line
    settings = Settings(Path(editor.settings))
    if options.remove:
        _remove(settings)
        changed = settings.save()
        say(
            f"Removed the hooks from {settings.path}." if changed else "There are no hooks of ours."
        )
        say("The lessons are kept.")
        return 0

    arguments, folder = _arguments(options), own_folder(options.memory)
    ours = {event: command for (_, event, *_), command in _our_hooks(settings)}
    command = next(iter(ours.values()), f"{_program(editor)} {arguments}")
    added = [event for event in EVENTS if event not in ours]
    for event in added:
        _add(settings, event, command)
    check_writable(folder / "ledger.sqlite3", "the store")
    settings.save()

    undo = f"reflexion init{'' if options.editor == 'claude' else f' {options.editor}'} --remove"
    if added:
        say(f"Added to {settings.path}, for {', '.join(added)}: {command}")
    else:
        say(f"{settings.path} has the hooks already: {command}")
    if command.endswith(arguments):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # by which a hook knows the project
    else:
        say(f"Their options are kept. To change those, edit them, or first run `{undo}`.")
    if settings.value.get("disableAllHooks"):
        say("No hook runs while that file sets disableAllHooks.", "yellow")
    if Path.cwd() == Path.home():
        say("This is your home folder, so the hooks run in every project.", "yellow")
    if command.startswith("reflexion "):
        say("The editor needs `reflexion` on its PATH, here and for each teammate.")
    say(f"{editor.next} To undo this: {undo}")
    if options.embeddings == "default" and "--embeddings" not in command:
        _download_embedding()
    return 0


def _arguments(options: Namespace) -> str:
    """The hook's arguments for a shell. A store in the project is named relative to it."""
    given = {name: getattr(options, name) for name in _DEFAULTS}
    if not options.namespace.strip():
        raise InputError("--namespace is empty. Use some text.")
    if options.embeddings != "default":
        from langgraph_reflexion.models.names import load_embeddings

        load_embeddings(options.embeddings)  # a hook would hide the error
    if "://" not in options.memory:
        with suppress(ValueError):
            inner = own_folder(options.memory).resolve().relative_to(Path.cwd())
            given["memory"] = inner.as_posix()
    flags = (f"--{x}={shlex.quote(value)}" for x, value in given.items() if value != _DEFAULTS[x])
    return " ".join(["hook", *flags])


def _program(editor: Editor) -> str:
    """`reflexion` by its name, which teammates have too. Ours is added last to the PATH."""
    scripts, here = Path(sysconfig.get_path("scripts")), Path.cwd()
    if sys.platform == "win32":  # the shell may be PowerShell
        return "reflexion"
    if scripts.is_relative_to(here):  # the project's environment, which an editor may not activate
        inner = shlex.quote(str(scripts.relative_to(here)))
        return f'PATH="$PATH:{editor.root}"/{inner} reflexion'
    if shutil.which("reflexion"):
        return "reflexion"
    return f'PATH="$PATH":{shlex.quote(str(scripts))} reflexion'


def _our_hooks(settings: Settings) -> Iterator[tuple[tuple[str, str, int, str, int], str]]:
    """The place and the command of each hook that runs `reflexion hook`."""

    def checked(value: Any, kind: type, name: str) -> Any:
        if not isinstance(value, kind):
            wanted = "a list" if kind is list else "an object"
            raise InputError(f"{settings.path}: {name} must be {wanted}. Nothing was changed.")
        return value

    events = checked(settings.value.get("hooks", {}), dict, "hooks")
    for event in EVENTS:
        for n, group in enumerate(checked(events.get(event, []), list, f"hooks.{event}")):
            name = f"hooks.{event}[{n}]"
            hooks = checked(checked(group, dict, name).get("hooks", []), list, f"{name}.hooks")
            for m, hook in enumerate(hooks):
                if _is_ours(command := checked(hook, dict, f"{name}.hooks[{m}]").get("command")):
                    yield ("hooks", event, n, "hooks", m), command


def _is_ours(command: object) -> bool:
    with suppress(ValueError):  # another shell's quoting
        words = shlex.split(command) if isinstance(command, str) else []
        return any(Path(x).stem == "reflexion" and y == "hook" for x, y in pairwise(words))
    return False


def _add(settings: Settings, event: str, command: str) -> None:
    hook: dict[str, object] = {"type": "command", "command": command}
    if event != "SessionEnd":  # editors give that one about a second, which is enough
        hook["timeout"] = WAIT_SECONDS + 5
    if "hooks" not in settings.value:
        settings.add([], {}, "hooks")
    if event not in settings.value["hooks"]:
        settings.add(["hooks"], [], event)
    settings.add(["hooks", event], {"hooks": [hook]})


def _remove(settings: Settings) -> None:
    """Remove our hooks, and what held nothing else."""
    for place, _ in reversed(list(_our_hooks(settings))):
        events, (_, event, group, *_) = settings.value["hooks"], place
        if len(events[event][group]["hooks"]) > 1:
            settings.remove(place)
        elif len(events[event]) > 1:
            settings.remove(place[:3])
        else:
            settings.remove(place[:2] if len(events) > 1 else place[:1])


def _download_embedding() -> None:
    """Download the default model while that makes progress. Failing that, the worker does."""
    from langgraph_reflexion.models.embeddings import REPOSITORY, REVISION, bert
    from langgraph_reflexion.models.hub import fetch, folder_of

    problems = ["The download has stalled."]

    def download() -> None:
        try:
            fetch(REPOSITORY, bert.FILES, size="480 MB", revision=REVISION)
            problems.clear()
        except ModelError as error:
            problems[0] = describe(error)

    def arrived() -> int:
        size = 0
        for file in folder_of(REPOSITORY).rglob("*"):
            with suppress(OSError):  # a finished file moves
                size += file.stat().st_size
        return size

    (downloading := threading.Thread(target=download, daemon=True)).start()
    before = -1
    while downloading.is_alive() and (size := arrived()) != before:
        before = size
        downloading.join(STALLED_SECONDS)
    for problem in problems.copy():
        later = "Guards work without it. For lessons, run `reflexion init` again when online."
        Terminal(stderr=True).line(f"The embedding model is missing. {problem} {later}", "yellow")
