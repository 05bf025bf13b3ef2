"""Run a child process with bounds on its time and output, and end its whole group."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MAX_OUTPUT_BYTES = 1 << 20


@dataclass(frozen=True)
class Finished:
    code: int
    output: str
    stopped_for: Literal["time", "output"] | None


def run_bounded(
    command: Sequence[str],
    *,
    timeout: float,
    environment: Mapping[str, str],
    folder: Path | None = None,
    keep_open: Sequence[int] = (),
) -> Finished:
    """Run a command to its end or its limit. `keep_open` are descriptors that it inherits."""
    child = subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        pass_fds=keep_open,
    )
    output = bytearray()

    def collect() -> None:
        assert child.stdout
        with child.stdout:
            while len(output) <= MAX_OUTPUT_BYTES and (chunk := child.stdout.read(1 << 16)):
                output.extend(chunk)
            if len(output) > MAX_OUTPUT_BYTES:
                _end_group(child)

    reader = threading.Thread(target=collect, daemon=True)
    reader.start()
    stopped_for: Literal["time", "output"] | None = None
    try:
        child.wait(timeout)
    except subprocess.TimeoutExpired:
        stopped_for = "time"
    finally:
        _end_group(child)
        child.wait()
    reader.join(1)  # a process that left the group may hold the pipe open for ever
    if len(output) > MAX_OUTPUT_BYTES:
        stopped_for = "output"
    return Finished(child.returncode, output.decode(errors="replace"), stopped_for)


def _end_group(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
