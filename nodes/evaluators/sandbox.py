"""Bubblewrap, where it works: no network, and no files but the system's and Python's."""

import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from langgraph_reflexion.nodes.evaluators.process import run_bounded

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")


def wrapper(folder: Path) -> list[str]:
    """What to put before a command so that it can write only to `folder`."""
    readable = dict.fromkeys([*_SYSTEM, sys.base_prefix, sys.prefix])
    return [
        *(shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"),
        *("--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"),
        *(word for path in readable for word in ("--ro-bind-try", path, path)),
        *("--bind", str(folder), str(folder), "--chdir", str(folder), "--remount-ro", "/"),
    ]


@cache
def available() -> bool:
    """Containers often have the program but forbid the namespaces that it needs."""
    if not shutil.which("bwrap"):
        return False
    with tempfile.TemporaryDirectory() as folder:
        command = [*wrapper(Path(folder)), sys.executable, "-I", "-c", "pass"]
        return run_bounded(command, timeout=20, environment={}).code == 0
