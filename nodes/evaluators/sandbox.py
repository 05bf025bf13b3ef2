"""Bubblewrap, where it works: no network, and no files but the system's and Python's."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from langgraph_reflexion.core.text import headline
from langgraph_reflexion.nodes.evaluators.process import run_bounded

logger = logging.getLogger(__name__)

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")


def wrapper(folder: Path, *libraries: str) -> list[str]:
    """What to put before a command so that it can write only to `folder`."""
    python = [sys.base_prefix, sys.prefix, *libraries]
    real = os.path.realpath(sys.executable)
    paths = {*map(Path, [*_SYSTEM, *python, *map(os.path.realpath, python), real])}
    readable = sorted(str(path) for path in paths if paths.isdisjoint(path.parents))
    # Python may be reached through a link in a folder that the code must not see.
    outside = [x for x in _links(Path(sys.executable)) if paths.isdisjoint([x, *x.parents])]
    return [
        *(shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"),
        *("--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"),
        *(word for path in readable for word in ("--ro-bind-try", path, path)),
        *(word for link in outside for word in ("--symlink", real, str(link))),
        *("--bind", str(folder), str(folder), "--chdir", str(folder), "--remount-ro", "/"),
    ]


def available() -> bool:
    return not obstacle()


@cache
def obstacle() -> str | None:
    """Why there is no sandbox. Containers often forbid the namespaces that it needs."""
    if not shutil.which("bwrap"):
        return "bubblewrap (bwrap) is not installed"
    with tempfile.TemporaryDirectory() as folder:
        command = [*wrapper(Path(folder)), sys.executable, "-I", "-c", "pass"]
        child = run_bounded(command, timeout=20, environment={})
    return f"bubblewrap does not work here ({headline(child.output, 200)})" if child.code else None


@cache
def warn_once() -> None:
    logger.warning(
        "Tested code runs with no sandbox, and can reach your files and the network: %s.",
        obstacle(),
    )


def _links(path: Path) -> Iterator[Path]:
    yield path
    if path.is_symlink():
        yield from _links(Path(os.path.normpath(path.parent / path.readlink())))
