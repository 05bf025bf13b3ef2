"""Start the server as a process of its own, since OpenVINO holds the interpreter as it works."""

import json
import subprocess
import sys
import weakref
from pathlib import Path

from langgraph_reflexion.core.errors import ModelError


class Process:
    """It ends when its input closes, so it cannot outlive this program, however that ends."""

    def __init__(self, folder: Path, threads: int | None, slots: int, key: str) -> None:
        child = subprocess.Popen(
            # -P keeps a user's own files from standing in for the modules that it imports.
            [sys.executable, "-P", "-m", "langgraph_reflexion.models.int8.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # an interrupted notebook keeps its model
        )
        assert child.stdin and child.stdout
        weakref.finalize(self, child.communicate)
        orders = {"folder": str(folder), "threads": threads, "slots": slots, "key": key}
        print(json.dumps(orders), file=child.stdin, flush=True)
        if not (port := child.stdout.readline().strip()).isdecimal():
            raise ModelError(f"OpenVINO cannot load {folder}. Delete it to convert it again.")
        self.listening_address = f"http://127.0.0.1:{port}"
