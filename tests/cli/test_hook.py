"""`reflexion hook`, as an editor runs it: a new process for each event."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path
from uuid import uuid4

import pytest

from langgraph_reflexion.cli.editors.channel import Channel
from langgraph_reflexion.cli.editors.hook import EVENTS
from langgraph_reflexion.memory import LessonStore
from tests.memory.test_guards import LESSON, taught
from tests.support.chats import ANSWER, CALLS, REQUEST

PROGRAM = Path(sys.executable).with_name("reflexion")
NO_FORCE = {"tool": "Bash", "guard": '!args.command.contains("--force")'}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Project:
    def __init__(self, path):
        self.path, self.namespace = path, "default"
        self.channel = Channel.of(path / ".reflexion")

    def __enter__(self):
        (self.path / ".git").mkdir(parents=True)
        return self

    def __exit__(self, *exception):
        for pid in self.workers():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        eventually(lambda: not self.workers())

    def run(self, given, *options, env=()):
        own = {x: value for x, value in os.environ.items() if x != "CLAUDE_PROJECT_DIR"}
        done = subprocess.run(
            [PROGRAM, *options],
            input=given,
            cwd=self.path,
            env=own | dict(env),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 0
        return done

    def send(self, name, *options, env=(), **fields):
        event = {"hook_event_name": name, "session_id": "one", "cwd": str(self.path), **fields}
        return self.run(json.dumps(event), "hook", "--namespace", self.namespace, *options, env=env)

    def output(self, name, *options, **fields):
        done = self.send(name, *options, **fields)
        assert done.stderr == ""
        output = json.loads(done.stdout)["hookSpecificOutput"] if done.stdout else {}
        assert output.pop("hookEventName", name) == name
        return output

    def prompt(self, prompt="Fix the parser.", **fields):
        return self.output("UserPromptSubmit", prompt=prompt, **fields).get("additionalContext")

    def call(self, tool, arguments, **fields):
        output = self.output("PreToolUse", tool_name=tool, tool_input=arguments, **fields)
        assert not output or output["permissionDecision"] == "deny"
        return output.get("permissionDecisionReason")

    def workers(self):
        listed = subprocess.check_output(["ps", "-axww", "-o", "pid=,args="], text=True)
        return [int(x.split()[0]) for x in listed.splitlines() if f".worker {self.path}/" in x]

    def pid(self):
        return self.channel.read_card()["pid"]


@pytest.fixture
def cold(tmp_path):
    with Project(tmp_path / "it's mine") as project:
        yield project


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("project")) as project:
        (project.path / "filelock.py").write_text("raise SystemExit('The project was imported.')")
        yield project


@pytest.fixture
def warm(shared):
    """One worker serves these tests, each in a namespace of its own."""
    shared.namespace = uuid4().hex
    with LessonStore(shared.path / ".reflexion", namespace=shared.namespace) as shared.store:
        yield shared


def transcript(folder, calls=CALLS, answer=ANSWER):
    """In Claude Code's layout."""
    messages = [{"role": "user", "content": REQUEST}]
    for id, result in calls:
        use = {"type": "tool_use", "id": id, "name": "refund", "input": {"order": id}}
        said = {"type": "tool_result", "tool_use_id": id, "content": result}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [said]}]
    messages += [{"role": "assistant", "content": answer}] * bool(answer)
    lines = (
        {"type": x["role"], "uuid": str(n + 1), "parentUuid": str(n) if n else None, "message": x}
        for n, x in enumerate(messages)
    )
    (path := folder / "transcript.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return str(path)


def test_a_session_hears_each_lesson_once_until_it_is_compacted(warm):
    assert warm.prompt() is None
    warm.store.add("Run the linter.")
    assert "Run the linter." in warm.prompt()
    assert warm.prompt("Go on.") is None
    warm.store.add("Quote paths.", tool="Bash")
    assert "Quote paths." in (said := warm.prompt()) and "linter" not in said
    assert "linter" in warm.prompt(session_id="../two")
    assert warm.output("SessionStart", source="compact") == {}
    assert warm.prompt("") is None and "linter" in warm.prompt()


def test_the_store_is_found_from_a_subfolder_or_from_outside(warm, tmp_path):
    warm.store.add("Never force.", **NO_FORCE)
    (inner := warm.path / "src/deep").mkdir(parents=True)
    assert warm.call("Bash", {"command": "--force"}, cwd=str(inner))
    env = {"CLAUDE_PROJECT_DIR": str(warm.path)}
    assert warm.call("Bash", {"command": "--force"}, cwd=str(tmp_path), env=env)
    assert not list(inner.iterdir()) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [None, b"", b"\0\xff{"])
def test_a_persons_guard_denies_each_time_whatever_the_transcript(warm, tmp_path, content):
    warm.store.add("Never force.", **NO_FORCE)
    warm.store.add("Do not retry.", tool="Bash", guard="!has(results.Bash)")
    path = tmp_path / "transcript.jsonl"
    if content is not None:
        path.write_bytes(content)
    for _ in range(2):
        assert "Never force." in warm.call(
            "Bash", {"command": "--force"}, transcript_path=str(path)
        )
    assert warm.call("Bash", {"command": "ls"}, transcript_path=str(path)) is None
    assert warm.call("Read", {}) is None


def test_a_guard_sees_the_transcripts_results(warm, tmp_path):
    warm.store.add("Refund first.", tool="close", guard="has(results.refund)")
    assert warm.call("close", {}, transcript_path=transcript(tmp_path, CALLS[:1], ""))
    assert not warm.call("close", {}, transcript_path=transcript(tmp_path, CALLS, ""))


def test_a_learned_guard_sends_a_call_back_once(warm):
    taught(warm.store, "args.amount <= 100")
    assert LESSON in warm.call("refund", {"amount": 500})
    assert warm.call("refund", {"amount": 500}) is None
    assert LESSON in warm.call("refund", {"amount": 500}, session_id="two")


@pytest.mark.parametrize("written", [ANSWER, ""])
def test_a_turn_teaches_as_the_run_that_was_recalled_with_no_grade(warm, tmp_path, written):
    warm.prompt(REQUEST)
    own = {
        "transcript_path": transcript(tmp_path, answer=written),
        "last_assistant_message": ANSWER,
    }
    for _ in range(2):
        assert warm.output("Stop", **own) == {}
    (lesson,) = eventually(warm.store.lessons)
    assert (lesson.tool, lesson.user, lesson.audience) == ("refund", None, "everyone")
    assert (warm.store.summary().runs, warm.store.summary().graded) == (1, 0)
    assert "ORD-" in warm.prompt(session_id="two")


def test_a_sessions_turns_are_one_chat(warm):
    runs = []
    for prompt in ("Fix the parser.", "Go on."):
        warm.prompt(prompt)
        latest = max(warm.channel.folder.glob("session-*"), key=os.path.getmtime)
        runs.append(warm.store.records().run(json.loads(latest.read_text())["run_id"]))
    assert runs[1].earlier == (runs[0].run,)


def test_only_the_user_can_reach_the_worker(warm):
    warm.output("SessionStart")
    address = warm.channel.read_card()["address"]
    assert [x.stat().st_mode & 0o077 for x in (warm.channel.card, Path(address).parent)] == [0, 0]
    with pytest.raises(AuthenticationError):
        Client(address, authkey=b"wrong")
    assert warm.prompt() is None


@pytest.mark.parametrize(
    ("given", "options", "says"),
    [
        ("", ["hook"], "not valid JSON"),
        ("[]", ["hook"], "hook_event_name"),
        ('{"hook_event_name": "Other\\n"}', ["hook"], "Other"),
        ('{"hook_event_name": "Stop"}', ["hook"], "session_id"),
        ('{"hook_event_name": "PreToolUse", "session_id": "a"}', ["hook"], "tool_name"),
        ("{}", ["hook", "--what"], "--what"),
        ("{}", ["--namespace", "a", "hook"], "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_blocks_nothing(cold, given, options, says):
    done = cold.run(given, *options)
    assert (done.stdout, len(done.stderr.splitlines()), says in done.stderr) == ("", 1, True)
    assert not (cold.path / ".reflexion").exists()


def test_a_broken_store_blocks_nothing_and_is_used_once_mended(cold):
    (ledger := cold.path / ".reflexion/ledger.sqlite3").parent.mkdir()
    ledger.write_text("Not a database. " * 100)
    done = cold.send("PreToolUse", tool_name="Bash")
    assert (done.stdout, len(done.stderr.splitlines()), "ledger" in done.stderr) == ("", 1, True)
    ledger.unlink()
    assert cold.call("Bash", {}) is None


def test_hooks_that_race_get_their_answers_from_one_worker(cold):
    with LessonStore(cold.path / ".reflexion") as store:
        store.add("Never force.", **NO_FORCE)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: cold.call("Bash", {"command": "--force"}), range(4)))
    assert cold.workers() == [cold.pid()]


def test_a_session_outlasts_its_worker(cold):
    with LessonStore(cold.path / ".reflexion") as store:
        store.add("Run the linter.")
    assert cold.prompt()
    left = Path(cold.channel.read_card()["address"]).parent
    os.kill(cold.pid(), signal.SIGKILL)
    assert cold.prompt() is None and not left.exists()


def test_the_worker_leaves_with_its_last_session(cold):
    assert cold.output("SessionEnd") == {} and not cold.workers()
    for session in ("one", "two"):
        cold.output("SessionStart", session_id=session)
    pid, address = cold.pid(), cold.channel.read_card()["address"]
    cold.output("SessionEnd", session_id="one")
    cold.output("SessionStart", session_id="two")
    assert cold.pid() == pid
    cold.output("SessionEnd", session_id="two")
    eventually(lambda: not cold.workers())
    assert not Path(address).parent.exists()


def test_the_worker_leaves_when_idle(cold):
    cold.output("SessionStart", "--idle", "1")
    eventually(lambda: not cold.workers())


def test_the_worker_leaves_when_its_folder_is_deleted(cold):
    cold.output("SessionStart")
    shutil.rmtree(cold.path / ".reflexion")
    eventually(lambda: not cold.workers())
    assert not (cold.path / ".reflexion").exists()


def test_other_options_or_newer_code_replace_the_worker(cold, tmp_path):
    package = Path(sys.modules[Channel.__module__].__file__).parents[2]
    copy = shutil.copytree(package, tmp_path / "site" / package.name)
    env, pids = {"PYTHONPATH": str(copy.parent)}, []
    for options in ([], [], ["--keep-runs", "0"], ["--keep-runs", "0"]):
        if len(pids) == 3:
            (copy / "memory/learner.py").touch()
        cold.output("SessionStart", *options, env=env)
        pids.append(cold.pid())
    assert pids[0] == pids[1] and len(set(pids)) == 3 and cold.workers() == pids[-1:]


@pytest.mark.slow
def test_a_frozen_worker_holds_up_one_hook(cold):
    cold.output("SessionStart")
    os.kill(frozen := cold.pid(), signal.SIGSTOP)
    done = cold.send("PreToolUse", tool_name="Bash")
    assert (done.stdout, len(done.stderr.splitlines()), "frozen" in done.stderr) == ("", 1, True)
    cold.output("SessionStart")
    assert cold.workers() == [cold.pid()] != [frozen]


@pytest.mark.slow
def test_input_that_never_ends_blocks_nothing():
    with subprocess.Popen([PROGRAM, "hook"], stdin=subprocess.PIPE) as hook:
        assert hook.wait(60) == 0


@pytest.mark.parametrize("name", EVENTS)
def test_a_hook_imports_only_the_standard_library(warm, name):
    warm.output("SessionStart", session_id="stays")
    done = warm.send(name, prompt="Hi.", tool_name="Bash", env={"PYTHONPROFILEIMPORTTIME": "1"})
    lines = done.stderr.partition("| site\n")[2].splitlines()
    imported = {x.split("|")[-1].strip().split(".")[0] for x in lines if "|" in x}
    # `copy` and `pickle` look for Jython's `org`.
    assert imported - sys.stdlib_module_names - {"org"} == {"langgraph_reflexion"}
