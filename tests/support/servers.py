"""Real Chroma and LangGraph servers, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, command, health, environment=None):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, "--host", "127.0.0.1", "--port", str(self.port)]
        self.health, self.environment = health, {**os.environ, **(environment or {})}
        self.log = folder / "server.log"
        folder.mkdir(exist_ok=True)

    def __enter__(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.HTTPError):
                if httpx.get(self.url + self.health).is_success:
                    return self
            time.sleep(0.1)
        self.__exit__()
        raise RuntimeError(self.log.read_text()[-4000:])

    def __exit__(self, *exception):
        self.send(signal.SIGKILL)
        self.process.wait()

    def send(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


class ChromaServer(Server):
    def __init__(self, folder):
        command = [PROGRAMS / "chroma", "run", "--path", folder / "data"]
        super().__init__(folder, command, "/api/v2/heartbeat")


class LangGraphServer(Server):
    """Serves one of the repository's configurations from a folder of its own."""

    def __init__(self, folder, configuration, environment, more_graphs=None, alone=False):
        if not find_spec("langgraph_api"):
            pytest.skip("needs the server extra")
        command = [PROGRAMS / "langgraph", "dev", "--no-browser", "--no-reload"]
        command += ["--n-jobs-per-worker", "4"]
        super().__init__(folder, command, "/ok", environment)
        settings = json.loads((ROOT / configuration).read_text())
        settings["graphs"] = ({} if alone else settings["graphs"]) | (more_graphs or {})
        (folder / "langgraph.json").write_text(json.dumps(settings))
