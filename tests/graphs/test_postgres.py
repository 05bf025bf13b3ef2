"""The loop resumes from a real Postgres checkpointer, in another process."""

import signal
import subprocess
import sys

from langgraph.types import Command

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.nodes import Score
from tests.support.agents import support_agent
from tests.support.servers import ROOT

THREAD = {"configurable": {"thread_id": "1"}}
KILLED = """
import os, sys
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph_reflexion.memory import LessonStore
from tests.graphs.test_postgres import THREAD, loop

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    graph = loop(saver, LessonStore(sys.argv[2]), [], lambda *_: os.kill(os.getpid(), 9))
    graph.invoke({"messages": "Refund order 7."}, THREAD, durability="sync")
"""


def loop(saver, store, refunds, reflector):
    def second_time(attempt):
        return Score(attempt.number > 1, "Apologise.")

    options = {"review": "always", "output_mode": "full_history", "model": "openai:m"}
    agent = support_agent(refunds=refunds)
    return create_reflexion(
        agent, second_time, reflector=reflector, memory=store, checkpointer=saver, **options
    )


def test_a_killed_run_goes_on_where_it_stopped_and_is_learned_once(postgres, tmp_path, openai):
    from langgraph.checkpoint.postgres import PostgresSaver

    command = [sys.executable, "-c", KILLED, postgres.url, tmp_path]
    assert subprocess.run(command, cwd=ROOT, check=False).returncode == -signal.SIGKILL
    refunds = []
    with LessonStore(tmp_path) as store:
        for input in (None, Command(resume={"type": "approve"})):  # each on a new connection
            with PostgresSaver.from_conn_string(postgres.url) as saver:
                out = loop(saver, store, refunds, lambda *_: "Say sorry.").invoke(input, THREAD)
        first, _ = out["reflexion"]["attempts"]
        assert (first["reflection"], out["reflexion"]["stop_reason"]) == ("Say sorry.", "approved")
        assert refunds == []  # the killed process has paid
        assert [x.type for x in out["messages"]] == ["human", "ai", "tool", "ai", "tool", "ai"]
        assert store.summary().graded == 1
        assert any("ORD-" in lesson.text for lesson in store.lessons())
