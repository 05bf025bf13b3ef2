"""Real Chroma, Postgres and LangGraph servers, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent
INITDB = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, command, health, environment=None):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, *self.address_options()]
        self.health, self.environment = health, {**os.environ, **(environment or {})}
        self.log = folder / "server.log"
        folder.mkdir(exist_ok=True)

    def address_options(self):
        return ["--host", "127.0.0.1", "--port", str(self.port)]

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


class ServeCommand(Server):
    def __init__(self, folder, *options, environment=None):
        command = [PROGRAMS / "reflexion", "serve", *options]
        super().__init__(folder, command, "/openapi.json", environment)

    @property
    def reviewer_token(self):
        return (self.folder / ".reflexion/reviewer-token").read_text()


class Gunicorn(Server):
    def __init__(self, folder, app, options):
        command = [PROGRAMS / "gunicorn", app, "--workers", "2", "--timeout", "120", *options]
        super().__init__(folder, command, "/", {"PYTHONPATH": str(ROOT)})

    def address_options(self):
        return ["--bind", f"127.0.0.1:{self.port}", "--no-control-socket"]


class PostgresServer:
    def __init__(self):
        if not INITDB:
            pytest.skip("needs PostgreSQL")
        self.port = free_port()
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.folder.chmod(0o777)
        self._call("initdb", "--username=test", "--auth=trust", "--no-sync", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *exception):
        with suppress(subprocess.CalledProcessError):  # a test may have stopped it
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._call("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def stop(self):
        self._call("pg_ctl", "stop", "-m", "immediate")

    @contextmanager
    def frozen(self):
        """Each of its processes starts a group of its own, so all must be stopped."""
        first = (self.folder / "data/postmaster.pid").read_text().split()[0]
        os.kill(int(first), signal.SIGSTOP)
        processes = [first, *subprocess.check_output(["pgrep", "-P", first], text=True).split()]
        try:
            for process in processes:
                os.kill(int(process), signal.SIGSTOP)
            yield
        finally:
            for process in processes:
                os.kill(int(process), signal.SIGCONT)

    def _call(self, program, *arguments):
        user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        command = [Path(INITDB).resolve().with_name(program), "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **user)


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
