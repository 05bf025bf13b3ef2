"""`LessonMiddleware` in real agents."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_reflexion.graphs import InputError, LessonMiddleware
from langgraph_reflexion.graphs.middleware import backlog
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from langgraph_reflexion.nodes.policy import Caller
from tests.support.agents import calling, clerk, refund_tool, support_agent, tool_errors
from tests.support.loops import TOPICS, text_of
from tests.support.servers import ROOT

THREAD = {"configurable": {"thread_id": "1"}}
PRIVATE = {"reflexion_advice"}


def ask(agent, number=1, mode="sync", **options):
    input = {"messages": f"Refund order {number}."}
    return agent.invoke(input, **options) if mode == "sync" else asyncio.run(agent.ainvoke(input))


def deep_agent(lessons):
    deepagents = pytest.importorskip("deepagents")
    return deepagents.create_deep_agent(
        ScriptedChatModel(clerk), [refund_tool([])], middleware=[lessons]
    )


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("build", [support_agent, deep_agent])
def test_a_tools_error_is_made_once(store, build, mode):
    agent, errors = build(lessons := LessonMiddleware(store)), []
    for number in range(4):
        errors.append(tool_errors(ask(agent, number, mode)))
        assert lessons.flush()
    assert (errors, len(store.lessons())) == ([1, 0, 0, 0], 1)


def test_runs_that_repeat_a_tools_error_up_to_the_recursion_limit_still_teach(store):
    def guesser(prompt):
        told = any("ORD-" in message.text for message in prompt if message.type == "human")
        return clerk(prompt) if told else calling("refund", order=f"X{len(prompt)}")

    lessons = LessonMiddleware(store)
    agent = support_agent(lessons, model=ScriptedChatModel(guesser))
    for number in (1, 2):
        with pytest.raises(GraphRecursionError):
            ask(agent, number, config={"recursion_limit": 12})
        lessons.flush()
    assert tool_errors(ask(agent, 3, config={"recursion_limit": 12})) == 0
    (rule,) = store.lessons()
    assert rule.text.startswith("When you call refund: Order ids start with ORD-.")


@pytest.mark.parametrize("stuck", [False, True])
@pytest.mark.parametrize("trust", ["shared", None])
def test_what_one_user_teaches_is_theirs_however_the_run_ends(store, stuck, trust, monkeypatch):
    own = Caller("acme", "ann", trust)
    monkeypatch.setattr("langgraph_reflexion.graphs.middleware.lessons.caller_of", lambda *_: own)
    down = lambda prompt: RuntimeError() if prompt[-1].text == "Refunded." else clerk(prompt)  # noqa: E731
    lessons = LessonMiddleware(store)
    with suppress(RuntimeError):
        ask(support_agent(lessons, model=ScriptedChatModel(down if stuck else clerk)))
    lessons.flush()
    assert [(x.audience, x.user) for x in store.scoped("acme").lessons()] == [("its user", "ann")]


def test_a_failed_check_teaches_and_never_retries(store):
    refunds, model = [], ScriptedChatModel(clerk)
    lessons = LessonMiddleware(store, evaluators=lambda _: Score(False, "Say sorry for the wait."))
    agent = support_agent(lessons, refunds=refunds, model=model)
    for number in range(3):
        ask(agent, number)
        lessons.flush()
    assert (refunds, len(model.calls)) == (["ORD-0", "ORD-1", "ORD-2"], 3 + 2 + 2)
    assert "Say sorry for the wait." in text_of(model.calls[-1])


@pytest.mark.parametrize("mode", ["messages", "updates", "values"])
def test_streams_and_checkpoints_are_the_bare_agents_but_for_one_private_key(store, mode):
    store.add("Be brief.")

    def seen(*middleware):
        agent = support_agent(*middleware, checkpointer=InMemorySaver())
        parts = list(agent.stream({"messages": "Refund order 1."}, THREAD, stream_mode=mode))
        shapes = [x[0].text if mode == "messages" else set(x) - PRIVATE for x in parts]
        history = [set(x.values) - PRIVATE for x in agent.get_state_history(THREAD)]
        return shapes, history, text_of(agent.get_state(THREAD).values["messages"])

    judge = ScriptedChatModel(lambda prompt: "Say it all.")
    check = lambda _: Score(False, mistakes={"all": "It is short."})  # noqa: E731
    lessons = LessonMiddleware(store, judge, evaluators=check)
    assert seen(lessons) == seen()
    lessons.flush()
    assert judge.calls


def test_a_run_that_pauses_and_resumes_on_another_replica_is_learned_once(store):
    saver, refunds, asking = InMemorySaver(), [], HumanInTheLoopMiddleware({"refund": True})
    out, input = {"__interrupt__": True}, {"messages": "Refund order 1."}
    while "__interrupt__" in out:
        lessons = LessonMiddleware(store, evaluators=lambda _: True)
        out = support_agent(lessons, asking, refunds=refunds, checkpointer=saver).invoke(
            input, THREAD
        )
        input = Command(resume={"decisions": [{"type": "approve"}]})
        lessons.flush()
    assert (refunds, len(store.lessons()), store.summary().graded) == (["ORD-1"], 1, 1)


def test_a_typed_answer_and_a_direct_return_end_a_run_too(store):
    class Reply(BaseModel):
        amount: int

    @tool(return_direct=True)
    def hand_over() -> str:
        """Hand over to a person."""
        return "A person will write."

    seen = []
    lessons = LessonMiddleware(store, evaluators=lambda attempt: seen.append(attempt) or True)
    model = ScriptedChatModel([calling("Reply", amount=5), calling("hand_over")])
    typed = create_agent(model, [], response_format=Reply, middleware=[lessons])
    assert ask(typed)["structured_response"] == Reply(amount=5)
    ask(create_agent(model, [hand_over], middleware=[lessons]))
    lessons.flush()
    assert [attempt.answer for attempt in seen] == ['{"amount": 5}', "A person will write."]


def test_feedback_that_comes_later_finds_its_run_in_any_process(store):
    rule, lessons = store.add("Be brief.", trial=True), LessonMiddleware(store)
    out = ask(support_agent(lessons), context={"reflexion": {"user": "ann"}})
    lessons.flush()
    saved = json.dumps(messages_to_dict(out["messages"]))
    for _ in range(2):
        Learner(store).learn(
            messages_from_dict(json.loads(saved)), passed=False, feedback="Say when."
        )
    lessons.feedback(out, passed=False, feedback="Say when.")
    lessons.flush()
    assert (store.get(rule.id).uses, store.summary().graded) == (1, 1)
    assert [(x.user, x.copies) for x in store.lessons()[1:]] == [("ann", 0)] * 2


def test_the_request_does_not_wait_for_learning_and_the_queue_is_bounded(store, caplog):
    gate = threading.Event()
    lessons = LessonMiddleware(store, evaluators=lambda _: gate.wait(60), backlog=3)
    agent = support_agent(lessons)
    for number in range(5):
        ask(agent, number)
    assert not lessons.flush(0.01)
    gate.set()
    assert lessons.flush()
    assert (store.summary().graded, caplog.text.count("one is dropped")) == (3, 2)


def test_learning_gives_way_to_a_recall(monkeypatch):
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", 600)
    queue, done = backlog.Backlog(10), []
    with queue.giving_way():
        queue.add(lambda: done.append("learned"))
        assert not queue.wait(0.2)
        done.append("recalled")
    assert queue.wait(60)
    assert done == ["recalled", "learned"]


@pytest.mark.parametrize(("patience", "size"), [(0.05, 10), (600, 2)])
def test_learning_gives_way_neither_for_ever_nor_until_the_queue_is_full(
    monkeypatch, patience, size
):
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", patience)
    queue = backlog.Backlog(size)
    with queue.giving_way():
        queue.add(lambda: None)
        assert queue.wait(60)


def test_what_is_broken_is_logged_and_never_fails_the_agent(store, chroma, postgres, caplog):
    def answers(lessons):
        caplog.clear()
        assert ask(support_agent(lessons))["messages"][-1].text == "The money is on its way."
        lessons.flush()
        assert "Refund order" not in caplog.text
        return caplog.text

    down = ScriptedChatModel(lambda prompt: RuntimeError("Refund order"))
    keyed = lambda _: Score(False, mistakes={"a": "Wrong."})  # noqa: E731
    assert "model failed" in answers(LessonMiddleware(store, down, evaluators=keyed))
    assert "evaluator failed" in answers(LessonMiddleware(store, evaluators=lambda _: 1 / 0))
    with LessonStore(chroma.url, ledger=postgres.url) as remote:
        lessons = LessonMiddleware(remote, timeout=0.3)
        with postgres.frozen():
            assert tool_errors(ask(support_agent(lessons))) == 1
        assert "no answer within 0.3 seconds" in caplog.text
        postgres.stop()
        assert "without its lessons" in answers(lessons)
    store.close()
    assert "is closed" in answers(LessonMiddleware(store))


def test_what_waits_is_learned_as_the_program_exits(tmp_path):
    code = (
        "import sys, time\n"
        "from langgraph_reflexion.graphs import LessonMiddleware\n"
        "from langgraph_reflexion.memory import LessonStore\n"
        "from tests.support.agents import support_agent\n"
        "slow = lambda _: time.sleep(0.5) or True\n"
        "agent = support_agent(LessonMiddleware(LessonStore(sys.argv[1]), evaluators=slow))\n"
        "for n in range(4): agent.invoke({'messages': f'Refund order {n}.'})\n"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, check=True)
    with LessonStore(tmp_path) as store:
        assert (len(store.lessons()), store.summary().graded) == (1, 4)


@pytest.mark.parametrize("judge_seconds", [0.2, 600], ids=["a slow judge", "one that hangs"])
def test_feedback_outlasts_a_sigterm_right_after_it(tmp_path, judge_seconds):
    code = (
        "import os, signal, sys, time\n"
        "from langgraph_reflexion.graphs import LessonMiddleware\n"
        "from langgraph_reflexion.memory import LessonStore\n"
        "from tests.support.agents import support_agent\n"
        f"slow = lambda _: time.sleep({judge_seconds}) or True\n"
        "lessons = LessonMiddleware(LessonStore(sys.argv[1]), evaluators=slow, timeout=2)\n"
        "ann = {'reflexion': {'user': 'ann'}}\n"
        "out = support_agent(lessons).invoke({'messages': 'Refund it.'}, context=ann)\n"
        "lessons.feedback(out, passed=False, feedback='Say when.')\n"
        "os.kill(os.getpid(), signal.SIGTERM)\n"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT).returncode < 0
    with LessonStore(tmp_path) as store:
        (remark,), summary = store.search("Say when."), store.summary()
    assert (remark.user, summary.runs, summary.graded, summary.passed) == ("ann", 1, 1, 0)


def test_a_frozen_memory_is_recalled_and_stays_as_it_is(store, tmp_path):
    store.add("Order ids start with ORD-.")
    store.export(tmp_path / "before")
    lessons = LessonMiddleware(store.frozen(), evaluators=lambda _: False)
    lessons.feedback(out := ask(support_agent(lessons)), feedback="Say when.")
    lessons.flush()
    store.export(tmp_path / "after")
    assert tool_errors(out) == 0
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_the_holdout_proves_a_rule_through_the_middleware(store):
    store.holdout = 0.5
    agent = support_agent(lessons := LessonMiddleware(store))
    for number, topic in enumerate(TOPICS):
        agent.invoke(
            {"messages": [{"role": "user", "content": f"Refund order {number}.", "id": topic}]}
        )
        lessons.flush()
    assert [(rule.status, rule.effect.gain) for rule in store.lessons()] == [("proven", 1)]


@pytest.mark.parametrize("bad", [{"timeout": 0}, {"backlog": "9"}, {"tenant": "acme"}])
def test_a_bad_argument_is_named(store, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        LessonMiddleware(store, **bad)
