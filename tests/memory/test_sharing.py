"""Threads, processes, crashes and servers."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import LessonStore, StoreError
from langgraph_reflexion.memory.chroma import server as servers
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import is_good, run
from tests.support.servers import free_port

WORKER = """
import sys
from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import LessonStore
location, name, count = sys.argv[1:]
graph = create_reflexion(
    lambda prompt: str(len(prompt)),
    lambda attempt: attempt.number == 2,
    reflector=lambda attempt, scores: attempt.task,
    memory=LessonStore(location),
)
for number in range(int(count)):
    result = graph.invoke({"messages": f"Task {name}-{number}"})["reflexion"]
    assert not result["warnings"], result["warnings"]
print("done", flush=True)
sys.stdin.read()
"""


def worker(*arguments):
    command = [sys.executable, "-c", WORKER, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def passing_run(store, task="The task."):
    return run(create_reflexion(ScriptedChatModel(["good"]), is_good, memory=store), task)


def test_a_second_process_is_refused_and_lessons_survive_kill_9(tmp_path):
    with worker(tmp_path, "a", 1) as process:
        assert process.stdout.readline() == "done\n"
        with pytest.raises(StoreError, match=r"server mode.*chroma run"):
            LessonStore(tmp_path)
        process.kill()
    with LessonStore(tmp_path) as store:
        assert [lesson.text for lesson in store.recall("Task a-0", task_id="new")] == ["Task a-0"]


def test_16_threads_lose_no_lesson_and_no_count(tmp_path):
    def work(number):
        with LessonStore(tmp_path) as own:
            model = ScriptedChatModel(["bad", f"Reflection {number}", "good"])
            graph = create_reflexion(model, lambda attempt: attempt.answer == "good", memory=own)
            return run(graph, f"Task {number}")["warnings"]

    with LessonStore(tmp_path) as store:
        rule = store.add("A house rule")
        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(work, range(32))) == [[]] * 32
        assert (len(store.lessons()), store.get(rule.id).uses) == (33, 32)


def test_4_processes_on_one_server_lose_no_lesson_and_no_count(chroma):
    with LessonStore(chroma.url) as store:
        rule = store.add("A house rule")
        processes = [worker(chroma.url, name, 10) for name in "abcd"]
        assert [process.communicate()[0] for process in processes] == ["done\n"] * 4
        assert (len(store.lessons()), store.get(rule.id).uses) == (41, 40)


def test_a_frozen_server_costs_a_warning_and_is_used_again_when_it_thaws(chroma, monkeypatch):
    with LessonStore(chroma.url) as store:
        store.add("A house rule")
        chroma.send(signal.SIGSTOP)
        with monkeypatch.context() as patched:
            patched.setattr(servers, "ANSWER_SECONDS", 0.2)
            patched.setattr(servers, "REST_SECONDS", 0)
            result = passing_run(store)
        chroma.send(signal.SIGCONT)
        assert result["passed"]
        (warning,) = result["warnings"]
        assert "no answer within 0.2 seconds" in warning
        assert len(passing_run(store)["attempts"][0]["lessons"]) == 1


def test_a_dead_server_costs_a_run_a_warning_and_a_direct_call_an_error():
    with LessonStore(f"http://127.0.0.1:{free_port()}") as store:
        result = passing_run(store)
        assert (result["passed"], len(result["warnings"])) == (True, 1)
        with pytest.raises(StoreError, match=r"127\.0\.0\.1"):
            store.add("Never silently lost")


def test_the_token_and_headers_are_sent():
    seen = []

    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.headers["Authorization"], self.headers["X-Team"]))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        LessonStore(url, token="secret", headers={"X-Team": "blue"}).close()
        server.shutdown()
    assert set(seen) == {("Bearer secret", "blue")}
