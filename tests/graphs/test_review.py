import subprocess
import sys

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langgraph_reflexion.graphs import InputError, create_feedback, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import by_answer, is_good, run, text_of

THREAD = {"configurable": {"thread_id": "1"}}


def paused(script, evaluator=is_good, **options):
    model = ScriptedChatModel(script)
    options = {"review": "always", "max_attempts": 1, **options}
    graph = create_reflexion(model, evaluator, checkpointer=InMemorySaver(), **options)
    out = graph.invoke({"messages": "How do I get a refund?"}, THREAD)
    return (lambda reply: graph.invoke(Command(resume=reply), THREAD)), out, model


@pytest.mark.parametrize(
    ("reply", "reason", "messages"),
    [
        ({"type": "approve"}, "approved", ["bad"]),
        ({"type": "edit", "answer": "mine"}, "approved", ["mine"]),
        ({"type": "reject"}, "rejected", []),
    ],
)
def test_a_reviewer_approves_edits_or_rejects(reply, reason, messages):
    resume, out, _ = paused(["bad"])
    question = out["__interrupt__"][0].value
    assert (question["answer"], question["scores"][0]["feedback"]) == ("bad", "Say good.")
    out = resume(reply)
    assert (out["reflexion"]["stop_reason"], out["reflexion"]["passed"]) == (reason, bool(messages))
    assert [message.text for message in out["messages"][1:]] == messages


def test_on_failure_asks_only_when_the_loop_fails():
    options = {"review": "on_failure", "strategy": "refine", "max_attempts": 2}
    assert paused(["bad", "good"], **options)[1]["reflexion"]["passed"]
    assert "__interrupt__" in paused(["bad", "worse"], **options)[1]


@pytest.mark.parametrize("reply", ["Shorter.", {"type": "feedback", "text": "Shorter."}])
def test_feedback_reaches_the_reflector_and_buys_an_attempt(reply, store):
    resume, _, model = paused(["1.0", "I will cut it.", "0.9"], by_answer, memory=store)
    assert resume(reply)["__interrupt__"][0].value["answer"] == "0.9"
    result = resume({"type": "approve"})["reflexion"]
    assert (result["best"], result["attempts"][0]["passed"]) == (2, False)
    assert all("Shorter." in text_of(prompt) for prompt in model.calls[1:])
    (lesson,) = store.recall("How can I have my money refunded?")
    assert "Shorter." in lesson.text


@pytest.mark.parametrize("strategy", ["refine", "resample"])
def test_feedback_is_about_the_attempt_that_was_shown(strategy):
    options = {"strategy": strategy, "max_attempts": 2}
    resume, out, model = paused(["0.6", "0.2", "0.1"], by_answer, **options)
    assert out["__interrupt__"][0].value["attempt"] == 1
    assert resume("More.")["__interrupt__"][0].value["attempt"] == 3
    assert model.calls[2][1].text == "0.6"
    assert "More." in model.calls[2][2].text


def test_a_malformed_reply_asks_again_and_loses_nothing():
    resume, _, model = paused(["good"])
    for reply in (7, " ", {"type": "ok"}, {"type": []}, {"type": "edit"}, {"text": "x"}, [1]):
        question = resume(reply)["__interrupt__"][0].value
        assert question["error"]
        assert question["answer"] == "good"
    assert resume({"type": "approve"})["reflexion"]["passed"]
    assert len(model.calls) == 1


def test_a_paused_run_still_waits_for_its_reviewer_after_an_update_of_its_state():
    model = ScriptedChatModel(["good"])
    graph = create_reflexion(model, is_good, review="always", checkpointer=InMemorySaver())
    graph.invoke({"messages": "Task"}, THREAD)
    graph.update_state(THREAD, {"messages": [("system", "A note.")]})
    assert graph.get_state(THREAD).next == ("review",)


def test_a_rejected_run_teaches_nothing(store):
    resume, _, _ = paused(["bad", "Hm.", "good"], max_attempts=2, memory=store)
    resume({"type": "reject"})
    assert store.lessons() == []


def test_a_pause_and_its_settings_survive_a_restart(tmp_path):
    database = str(tmp_path / "checkpoints.db")
    first = f"""
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_reflexion.graphs import create_reflexion
with SqliteSaver.from_conn_string({database!r}) as saver:
    graph = create_reflexion(lambda m: "0.6", lambda a: 0.6, strategy="refine", checkpointer=saver)
    settings = {{"review": "always", "threshold": 0.5, "strategy": "refine"}}
    graph.invoke({{"messages": "Task"}}, {THREAD}, context={{"reflexion": settings}})
"""
    subprocess.run([sys.executable, "-c", first], check=True)
    with SqliteSaver.from_conn_string(database) as saver:
        graph = create_reflexion(ScriptedChatModel(["0.55"]), by_answer, checkpointer=saver)
        question = graph.invoke(Command(resume="Again."), THREAD)["__interrupt__"][0].value
    assert (question["answer"], question["passed"]) == ("0.55", True)


def test_late_feedback_becomes_one_lesson_for_similar_tasks(store):
    loop = create_reflexion(ScriptedChatModel(["good"]), is_good)
    result = run(loop, "How do I get a refund?", context={"reflexion": {"namespace": "shop"}})
    reflector = ScriptedChatModel(["I will name the deadline.", OSError("down")])
    graph = create_feedback(reflector, store)
    input = {"reflexion": result, "feedback": "It is 30 days."}
    assert graph.invoke(input)["warnings"] == []
    assert "reflector failed" in graph.invoke(input)["warnings"][0]
    assert "It is 30 days." in text_of(reflector.calls[0])
    (lesson,) = store.scoped("shop").recall("How can I have my money refunded?")
    assert lesson.text == "A reviewer said: It is 30 days. I will name the deadline."
    assert lesson.run_id == result["run_id"]
    assert store.scoped("shop").recall("Write a haiku.") == store.lessons() == []
    for bad in (
        {"feedback": " "},
        {"reflexion": {"task": "x"}},
        {"reflexion": {**result, "best": 9}},
    ):
        with pytest.raises(InputError):
            graph.invoke(input | bad)
