"""A folder that gunicorn's workers share with the command."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from langgraph_reflexion.memory import LessonStore
from tests.support.servers import PROGRAMS, Gunicorn

QUEUED_AT_FORK = """
import threading
from langchain.agents import create_agent
from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.models import ScriptedChatModel

parent, forked = os.getpid(), threading.Event()
lessons = LessonMiddleware(
    place.open(examples=1), evaluators=lambda attempt: os.getpid() != parent or forked.wait()
)
agent = create_agent(ScriptedChatModel(lambda prompt: "Done."), [], middleware=[lessons])
agent.invoke({"messages": "The parent's"})
if not os.fork():
    agent.invoke({"messages": "The child's"})
    os._exit(not lessons.flush(30))
forked.set()
sys.exit(os.wait()[1])
"""
HUNG_AT_EXIT = """
import threading
from langchain.agents import create_agent
from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.graphs.middleware import backlog
from langgraph_reflexion.models import ScriptedChatModel

backlog.EXIT_SECONDS, begun = 0.5, threading.Event()
hang = lambda attempt: begun.set() or threading.Event().wait()
lessons = LessonMiddleware(place.open(), evaluators=hang)
create_agent(ScriptedChatModel(["Done."]), [], middleware=[lessons]).invoke({"messages": "Go."})
begun.wait()
"""

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs fork")]


@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["plain", "preload"])
def test_workers_count_exactly_and_see_what_the_command_changes(tmp_path, options):
    def ask_every_worker():
        """Each worker's prompts."""
        replies, deadline = {}, time.monotonic() + 120
        while len(replies) < 2 and time.monotonic() < deadline:
            urls = [f"{server.url}/?Refund my order {len(asked) + n}." for n in range(8)]
            asked.extend(urls)
            for reply in pool.map(lambda url: httpx.get(url, timeout=60).text, urls):
                replies.setdefault(reply.split()[0], set()).add(reply.partition("Follow it:")[2])
        return list(replies.values())

    with LessonStore(tmp_path / "store") as store:
        rule = store.add("Be brief.")
        lesson = store.add("Name the deadline.", task="Refund my order, please.")
    asked = []
    with (
        Gunicorn(tmp_path, "tests.support.web_agent:app", options) as server,
        ThreadPoolExecutor(8) as pool,
    ):
        assert ask_every_worker() == [{"\n- Be brief.\n- Name the deadline."}] * 2
        for change in (["add", "Apologise.", "--task", "I want a refund."], ["delete", lesson.id]):
            command = [PROGRAMS / "reflexion", "lessons", "--memory", "store", *change]
            subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        assert ask_every_worker() == [{"\n- Be brief.\n- Apologise."}] * 2
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
    with LessonStore(tmp_path / "store") as store:
        assert store.get(rule.id).uses == len(asked) + (1 if options else 2)  # with the warm-ups


def test_a_child_learns_though_a_run_was_queued_at_the_fork(folder):
    with folder.start(QUEUED_AT_FORK) as process:
        assert process.wait(90) == 0
    with folder.open() as store:
        assert sorted(x.task for x in store.examples()) == ["The child's", "The parent's"]
        assert store.examples()[0].baseline_uses == 2


def test_a_hung_evaluator_does_not_keep_python_from_exiting(folder):
    with folder.start(HUNG_AT_EXIT) as process:
        assert process.wait(90) == 0
