"""Test a sandbox on decoys before trusting it. What a kernel enforces varies with its version."""

import secrets
import select
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from langgraph_reflexion.core.text import headline
from langgraph_reflexion.nodes.evaluators.process import run_bounded

_ATTEMPTS = """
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
        """What to put before a command, so that it writes only `folder` and reads `libraries`."""


def flaw_in(sandbox: Sandbox) -> str | None:
    """Why the sandbox cannot be used, or `None` if Python runs in it and reaches no decoy."""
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
        command = [*sandbox(inside), sys.executable, "-I", "-c", _ATTEMPTS, *map(str, decoys)]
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
