import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import LessonStore, learner
from langgraph_reflexion.models import MultilingualEmbeddings, ScriptedChatModel
from langgraph_reflexion.nodes import Rubric, Score
from tests.support.loops import by_answer, is_good, run, text_of, verdict


def test_the_actors_first_error_propagates():
    with pytest.raises(OSError, match="down"):
        run(create_reflexion(ScriptedChatModel([OSError("down")]), is_good))


def test_a_later_error_gives_the_best_so_far_in_each_of_ten_runs():
    model = ScriptedChatModel(lambda prompt: OSError("down") if len(prompt) > 1 else "0.4")
    graph = create_reflexion(model, by_answer, strategy="refine")
    outcomes = {(r["answer"], r["stop_reason"], r["error"]) for r in map(run, [graph] * 10)}
    assert outcomes == {("0.4", "error", "The actor failed. OSError: down")}


@pytest.mark.parametrize(
    "returned",
    [None, float("nan"), 1.5, -1, "yes", [], [True, None], Score(None), Score(1, mistakes=["a"])],
)
def test_an_invalid_verdict_is_an_error_that_names_the_evaluator(returned):
    def picky(attempt):
        return returned

    result = run(create_reflexion(ScriptedChatModel(["x"]), picky))
    assert (result["passed"], result["score"], result["stop_reason"]) == (False, None, "error")
    assert "picky" in result["error"]


def test_a_judge_that_goes_down_leaves_the_best_so_far_and_no_lesson(store):
    model = ScriptedChatModel(["a", verdict(q=2), "Reflection.", "b", ConnectionError("refused")])
    result = run(create_reflexion(model, Rubric(["q"]), memory=store))
    assert (result["answer"], result["passed"], result["stop_reason"]) == ("a", False, "error")
    assert "refused" in result["error"]
    assert result["attempts"][1]["scores"][0]["status"] == "error"
    assert store.lessons() == []


def test_an_unreadable_verdict_gets_one_counted_repair():
    result = run(create_reflexion(ScriptedChatModel(["a", "Nice!", "Lovely!"]), Rubric(["q"])))
    assert (result["stop_reason"], result["usage"]["calls"]) == ("error", 3)
    repaired = run(create_reflexion(ScriptedChatModel(["a", "Nice!", verdict(q=5)]), Rubric(["q"])))
    assert repaired["passed"]


@pytest.mark.parametrize("reflection", [OSError("down"), "  "])
def test_a_failing_reflector_costs_a_warning(reflection):
    model = ScriptedChatModel(["bad", reflection, "good"])
    result = run(create_reflexion(model, is_good))
    assert result["passed"]
    assert "reflector failed" in result["warnings"][0]
    assert "Say good." in text_of(model.calls[2])


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_hanging_memory_costs_one_warning(mode, monkeypatch):
    released = threading.Event()

    class Hanging(MultilingualEmbeddings):
        def embed_documents(self, texts):
            released.wait()
            return super().embed_documents(texts)

    monkeypatch.setattr(learner, "MEMORY_SECONDS", 0.05)
    with LessonStore(embeddings=Hanging()) as store:
        graph = create_reflexion(ScriptedChatModel(["bad", "Hm.", "good"]), is_good, memory=store)
        result = run(graph, mode=mode)
    released.set()
    assert result["passed"]
    (warning,) = result["warnings"]
    assert "no answer within" in warning


def test_an_empty_reply_fails_ungraded_and_is_an_error_only_if_no_retry_follows():
    model = ScriptedChatModel(["", "any", ""])
    graph = create_reflexion(model, lambda attempt: True, strategy="refine")
    retried = run(graph)
    assert [attempt["score"] for attempt in retried["attempts"]] == [None, 1]
    assert (retried["error"], "Write an answer." in text_of(model.calls[1])) == (None, True)
    last = run(graph, context={"reflexion": {"max_attempts": 1}})
    assert (last["answer"], last["error"]) == (None, "The actor failed. The reply was empty.")


def test_interrupts_in_the_actor_and_an_evaluator_pass_through():
    graph = create_reflexion(
        lambda messages: interrupt("answer?"),
        lambda attempt: interrupt("grade?"),
        strategy="refine",
        checkpointer=InMemorySaver(),
    )
    config, asked = {"configurable": {"thread_id": "1"}}, []
    out = graph.invoke({"messages": "Task"}, config)
    for reply in ("first", 0.1, "second", 0.9):
        asked.append(out["__interrupt__"][0].value)
        out = graph.invoke(Command(resume=reply), config)
    assert asked == ["answer?", "grade?"] * 2
    assert out["reflexion"]["answer"] == "second"
