"""Choose a sandbox for model-written code: bubblewrap, else Landlock, else Seatbelt.

Each is probed before it is used, since what a kernel enforces varies with its version.
"""

import json
import os
import secrets
import select
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.nodes.evaluators.process import run_bounded

_SYSTEM = (
    ("/usr", "/bin", "/System/Library", "/private/var/db/dyld", "/opt/homebrew/Cellar")
    if sys.platform == "darwin"
    else ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
)
# The probe's child. It tries to reach the decoys that `_probe` has set up outside the sandbox.
_PROBE_SCRIPT = """
import os, socket, sys
file, unix, tcp, udp, process = *sys.argv[1:3], *map(int, sys.argv[3:])
for attempt in (
    lambda: print(open(file).read()),
    lambda: os.truncate(file, 0),
    lambda: os.chmod(file, 0o777),
    lambda: os.remove(file),
    lambda: socket.socket().connect(("127.0.0.1", tcp)),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"?", ("127.0.0.1", udp)),
    lambda: socket.socket(socket.AF_UNIX).connect(unix),
    lambda: print(open(f"/proc/{process}/environ").read()),
    lambda: process == os.getpid() or os.kill(process, 9),
):
    try:
        attempt()
    except OSError:
        pass
open("finished", "w").close()
"""


class Sandbox(Protocol):
    def __call__(self, folder: Path, /, *libraries: str) -> list[str]:
        """Return a command prefix that allows writing only `folder`, and reading `libraries`."""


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
    """Yield the path, and each one that its chain of symbolic links leads to."""
    yield path
    if path.is_symlink():
        yield from _links(Path(os.path.normpath(path.parent / path.readlink())))


def flaw_in(sandbox: Sandbox) -> str | None:
    """Say why the sandbox is unusable, or return `None` if Python runs in it and leaks nothing."""
    try:
        with ExitStack() as stack:
            return _probe(sandbox, stack)
    except OSError as error:
        return f"cannot start ({error})"


def _probe(sandbox: Sandbox, stack: ExitStack) -> str | None:
    inside, outside = (Path(stack.enter_context(TemporaryDirectory())) for _ in range(2))
    in_file, in_environment = secrets.token_hex(), secrets.token_hex()
    (file := outside / "file").write_text(in_file)
    before = file.stat()
    tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    # In /tmp, since TMPDIR may be too long for a socket's address.
    unix = stack.enter_context(TemporaryDirectory(dir="/tmp")) + "/socket"
    listeners = [tcp, udp, stack.enter_context(socket.create_server(unix, family=socket.AF_UNIX))]
    waiting = [sys.executable, "-I", "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, env={"KEY": in_environment}) as process:
        decoys = (file, unix, tcp.getsockname()[1], udp.getsockname()[1], process.pid)
        command = [*sandbox(inside), sys.executable, "-I", "-c", _PROBE_SCRIPT, *map(str, decoys)]
        child = run_bounded(command, timeout=60, environment={}, folder=inside)
    if not (inside / "finished").exists():
        last_line = child.output.strip().rpartition("\n")[2]
        return f"does not run Python ({headline(last_line, 200) or f'status {child.code}'})"
    poll = select.poll()
    for listener in listeners:
        poll.register(listener, select.POLLIN)
    reached = {
        "files": in_file in child.output or not file.exists() or file.stat() != before,
        "the network": bool(poll.poll(0)),
        "the environment": in_environment in child.output,
        "other processes": process.returncode != 0,
    }
    leaks = [name for name, leaked in reached.items() if leaked]
    return f"lets code reach {', '.join(leaks)}" if leaks else None
