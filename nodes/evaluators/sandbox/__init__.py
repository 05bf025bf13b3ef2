"""Choose a sandbox for model-written code: bubblewrap, else Landlock, else Seatbelt."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.nodes.evaluators.sandbox.probe import Sandbox, flaw_in

_SYSTEM = (
    ("/usr", "/bin", "/System/Library", "/private/var/db/dyld", "/opt/homebrew/Cellar")
    if sys.platform == "darwin"
    else ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
)


def bubblewrap(folder: Path, /, *libraries: str) -> list[str]:
    """Run the command in new namespaces, which show only the readable paths and `folder`."""
    if not (program := shutil.which("bwrap")):
        raise FileNotFoundError("bwrap is not on PATH")
    readable, real = _readable(libraries), os.path.realpath(sys.executable)
    # Python may be reached through a link in a folder that the code must not see.
    hidden = [x for x in _links(Path(sys.executable)) if not any(map(x.is_relative_to, readable))]
    return [
        *(program, "--unshare-all", "--die-with-parent"),
        *("--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"),
        *(word for path in readable for word in ("--ro-bind-try", path, path)),
        *(word for link in hidden for word in ("--symlink", real, str(link))),
        *("--bind", str(folder), str(folder), "--chdir", str(folder), "--remount-ro", "/"),
    ]


def landlock_or_seatbelt(folder: Path, /, *libraries: str) -> list[str]:
    """Start the command through `confine.py`, which needs no namespaces."""
    needed = ["nono_py", "pyseccomp"] if sys.platform == "linux" else ["nono_py"]
    if missing := next((name for name in needed if not find_spec(name)), None):
        raise FileNotFoundError(f'it needs {missing}, from the "code" extra: pip install ".[code]"')
    imports = [os.path.realpath(path) for path in sys.path if path]
    policy = {"folder": str(folder), "readable": _readable(libraries), "imports": imports}
    return [sys.executable, "-I", str(Path(__file__).with_name("confine.py")), json.dumps(policy)]


SANDBOXES: dict[str, Sandbox] = (
    {"Seatbelt": landlock_or_seatbelt}
    if sys.platform == "darwin"
    else {"bubblewrap": bubblewrap, "Landlock": landlock_or_seatbelt}
)


@cache
def working_sandbox() -> Sandbox:
    """The first sandbox that passes the probe. Raises `InputError` if none does."""
    flaws = []
    for name, sandbox in SANDBOXES.items():
        if not (flaw := flaw_in(sandbox)):
            return sandbox
        flaws.append(f"{name} {flaw}")
    raise InputError(
        f"Model-written code needs a sandbox, and none works here: {'; '.join(flaws)}. To run it "
        "with access to your files and the network, pass sandbox=False, or --no-sandbox."
    )


def _readable(libraries: tuple[str, ...]) -> list[str]:
    """The system's and Python's paths, without those that another one contains."""
    python = [sys.base_prefix, sys.prefix, *libraries]
    paths = {*map(Path, [*_SYSTEM, *python, *map(os.path.realpath, [*python, sys.executable])])}
    return sorted(str(path) for path in paths if paths.isdisjoint(path.parents))


def _links(path: Path) -> Iterator[Path]:
    yield path
    if path.is_symlink():
        yield from _links(Path(os.path.normpath(path.parent / path.readlink())))
