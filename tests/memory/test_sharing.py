"""Threads, processes, crashes and servers."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore, StoreError
from langgraph_reflexion.memory.storage.chroma import connection as servers
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import is_good, run
from tests.support.servers import free_port


def passing_run(store, task="The task."):
    return run(create_reflexion(ScriptedChatModel(["good"]), is_good, memory=store), task)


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


def test_a_frozen_index_costs_a_run_nothing(chroma, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(servers, "ANSWER_SECONDS", 0.2)
    with LessonStore(chroma.url, ledger=f"sqlite:///{tmp_path}/ledger.db") as store:
        store.add("Name the deadline.", task="How do I get a refund?")
        chroma.send(signal.SIGSTOP)
        result = passing_run(store, "How can I have my money refunded?")
        chroma.send(signal.SIGCONT)
    assert (len(result["attempts"][0]["lessons"]), result["warnings"]) == (1, [])
    assert "Lessons come from the ledger" in caplog.text


def test_a_dead_server_costs_a_run_a_warning_and_a_direct_call_an_error():
    dead = f"127.0.0.1:{free_port()}"
    with LessonStore(f"http://{dead}", ledger=f"postgresql://test@{dead}/x") as store:
        result = passing_run(store)
        assert (result["passed"], len(result["warnings"])) == (True, 1)
        with pytest.raises(StoreError, match=r"127\.0\.0\.1"):
            store.add("Never silently lost")


def test_the_token_and_headers_are_sent(tmp_path):
    seen = []

    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.headers["Authorization"], self.headers["X-Team"]))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        ledger = f"sqlite:///{tmp_path}/ledger.db"
        LessonStore(url, ledger=ledger, token="secret", headers={"X-Team": "blue"}).close()
        server.shutdown()
    assert set(seen) == {("Bearer secret", "blue")}


def test_threads_that_erase_and_learn_at_once_do_not_block_each_other(folder):
    def work(number):
        chat = [f"Task {number}", ("ai", "So.")]
        Learner(store).learn(chat, passed=True, user=str(number))
        return store.forget(user=str(number)) if number % 2 else 0

    with folder.open(examples=1) as store, ThreadPoolExecutor(16) as pool:
        assert (sum(pool.map(work, range(32))), len(store.examples())) == (16, 16)
