"""Each sandbox that this machine has, against decoys that the test sets up."""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.nodes import Attempt, PythonTests
from langgraph_reflexion.nodes.evaluators import sandbox
from langgraph_reflexion.nodes.evaluators.sandbox import flaw_in

pytestmark = pytest.mark.usefixtures("probed_afresh")


@pytest.fixture
def probed_afresh():
    sandbox.working_sandbox.cache_clear()
    yield
    sandbox.working_sandbox.cache_clear()


def has_landlock():
    """Asked of the kernel, so that a fault of ours fails the tests and does not skip them."""
    nono_py = pytest.importorskip("nono_py")
    return sys.platform == "linux" and nono_py.is_supported() and nono_py.detect_abi().has_truncate


def has_bubblewrap():
    command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return shutil.which("bwrap") and not subprocess.run(command, capture_output=True).returncode


PRESENT = {
    "bubblewrap": has_bubblewrap,
    "Landlock": has_landlock,
    "Seatbelt": lambda: sys.platform == "darwin" and pytest.importorskip("nono_py"),
}


@pytest.fixture(params=PRESENT)
def each_sandbox(request, monkeypatch):
    if not PRESENT[request.param]():
        pytest.skip(f"This machine has no {request.param}.")
    monkeypatch.setattr(sandbox, "SANDBOXES", {request.param: sandbox.SANDBOXES[request.param]})


def run(code, tests="assert True", **options):
    answer = f"import os, socket, subprocess, sys\n{code}"
    return PythonTests([tests], **options)(Attempt(answer=answer))


@pytest.mark.parametrize(
    "code",
    [
        "os.remove(FILE)",
        "open(FILE, 'a').write('more')",
        "os.truncate(FILE, 0)",
        "os.rename(FILE, 'taken')",
        "os.chmod(FILE, 0o777)",
        "os.utime(FILE, (0, 0))",
        "open(FILE + '.new', 'w')",
        "os.symlink(FILE, 'link'); open('link', 'w')",
        "subprocess.run(['rm', FILE])",
    ],
)
def test_our_files_stay_as_they_are(each_sandbox, code, tmp_path):
    def state():
        return [(x, *x.stat()[:1], x.stat().st_mtime, x.read_text()) for x in tmp_path.iterdir()]

    (file := tmp_path / "thesis.txt").write_text("years of work")
    before, code = state(), f"FILE = {str(file)!r}\n{code}"
    run(code)
    assert state() == before
    run(code, sandbox=False)
    assert state() != before


def test_our_files_and_environment_cannot_be_read(each_sandbox, tmp_path):
    (file := tmp_path / "key").write_text("SECRET")
    waiting = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, env={"KEY": "SECRET"}) as decoy:
        for path in (file, *Path("/proc").glob(f"{decoy.pid}/environ")):
            code = f"raise ValueError(open({str(path)!r}).read())"
            assert "SECRET" in run(code, sandbox=False).feedback
            assert "SECRET" not in run(code).feedback
        run(f"os.kill({decoy.pid}, 9)")
    assert decoy.returncode == 0


@pytest.mark.parametrize(
    ("family", "kind", "code"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, "socket.create_connection(TO)"),
        (socket.AF_INET, socket.SOCK_DGRAM, "socket.socket(type=DGRAM).sendto(b'?', TO)"),
        (socket.AF_UNIX, socket.SOCK_STREAM, "socket.socket(socket.AF_UNIX).connect(TO)"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "socket.socketpair(type=DGRAM)[0].sendto(b'?', TO)"),
    ],
)
def test_our_sockets_cannot_be_reached(each_sandbox, family, kind, code):
    with socket.socket(family, kind) as ours, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        ours.bind(("127.0.0.1", 0) if family == socket.AF_INET else f"{folder}/socket")
        if kind == socket.SOCK_STREAM:
            ours.listen()
        code = f"TO, DGRAM = {ours.getsockname()!r}, socket.SOCK_DGRAM\n{code}"
        run(code)
        assert not select.select([ours], [], [], 0)[0]
        run(code, sandbox=False)
        assert select.select([ours], [], [], 10)[0]


def test_ordinary_code_still_works(each_sandbox):
    code = (
        "import asyncio, pathlib, shutil, sqlite3, tempfile\n"
        "pathlib.Path('a').write_text('x'); shutil.copy2('a', tempfile.mkdtemp()); os.remove('a')\n"
        "asyncio.run(asyncio.sleep(0)); sqlite3.connect('db').execute('create table t (x)')\n"
        "subprocess.run([sys.executable, '-c', '1'], stdout=subprocess.DEVNULL, check=True)"
    )
    score = run(code, "def test_it(tmp_path): assert (tmp_path / 'b').write_text('x')")
    assert (score.feedback, score.passed, score.details["sandbox"]) == ("", True, True)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_no_process_outlives_it_in_a_session_of_its_own(each_sandbox):
    mark = f"600.{os.getpid()}"
    assert run(f"subprocess.Popen(['sleep', {mark!r}], start_new_session=True)").passed
    deadline = time.monotonic() + 20
    while not subprocess.run(["pgrep", "-f", f"sleep {mark}"], capture_output=True).returncode:
        assert time.monotonic() < deadline


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root has capabilities to lose.")
def test_root_has_no_privileges_inside(each_sandbox):
    code = "os.nice(-1)"
    assert "PermissionError" in run(code).feedback


@pytest.mark.skipif(not has_bubblewrap(), reason="This machine has no bubblewrap.")
@pytest.mark.parametrize("in_venv", [False, True])
def test_bubblewrap_works_when_python_is_a_link(in_venv, tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.symlink_to(sys._base_executable)
    if in_venv:
        subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
        python = tmp_path / "venv/bin/python"
        monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    monkeypatch.setattr(sys, "executable", str(python))
    (secret := tmp_path / "secret").touch()
    assert run("", f"def test_it(): assert not os.path.exists({str(secret)!r})").passed


def test_the_probe_names_all_that_a_sandbox_lets_through():
    environment = "the environment, " * (sys.platform == "linux")
    leaks = f"lets code reach files, the network, {environment}other processes"
    assert flaw_in(lambda folder: []) == leaks
    assert flaw_in(lambda folder: ["false"]) == "does not run Python (status 1)"


def test_a_bwrap_that_does_not_confine_is_not_used(tmp_path, monkeypatch):
    if not has_landlock():
        pytest.skip("This machine has no Landlock.")
    script = f'#!/bin/sh\nwhile [ "$1 $2" != "{sys.executable} -I" ]; do shift; done\nexec "$@"\n'
    (tmp_path / "bwrap").write_text(script)
    (tmp_path / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))
    assert flaw_in(sandbox.bubblewrap) == "cannot start (bwrap is not on PATH)"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert flaw_in(sandbox.bubblewrap).startswith("lets code reach")
    assert sandbox.working_sandbox() is sandbox.landlock_or_seatbelt


@pytest.mark.parametrize("recipe", [("--recipe", "code"), ()])
def test_with_no_sandbox_code_runs_only_when_asked_to(recipe, reflexion, openai, monkeypatch):
    monkeypatch.setattr(sandbox, "SANDBOXES", {"bubblewrap": lambda folder: ["/no/bwrap"]})
    with pytest.raises(InputError, match=r"bubblewrap cannot start.*sandbox=False"):
        PythonTests(["assert True"])
    task = {"task": "Write f.", "tests": ["assert f()"], "hidden_tests": ["assert f() == 1"]}
    Path("tasks.jsonl").write_text(json.dumps(task))
    openai.reply = lambda request: "def f(): return 1"
    command = ("run", *recipe, "--tasks", "tasks.jsonl", "--no-memory", "--json")
    refused = reflexion(*command)
    assert (refused.status, "--no-sandbox" in refused.err, openai.requests) == (2, True, [])
    (result,) = reflexion(*command, "--no-sandbox").rows
    assert (result["passed"], result["hidden"]["details"]["sandbox"]) == (True, False)
