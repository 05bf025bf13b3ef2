"""Several attempts at once. benchmarks/candidates.py measures their time."""

import asyncio
import itertools
import json
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langgraph_reflexion.graphs import (
    InputError,
    Limits,
    Policy,
    compare,
    create_reflexion,
    recipes,
)
from langgraph_reflexion.models import ScriptedChatModel, load_model
from langgraph_reflexion.models.embedded import EMBEDDED
from langgraph_reflexion.nodes import Score
from tests.support.agents import REPEATING, calling, support_agent
from tests.support.loops import is_good, run, text_of

THREAD = {"configurable": {"thread_id": "1"}}
MODES = pytest.mark.parametrize("mode", ["sync", "async"])


@pytest.fixture
def patient(monkeypatch):
    """No candidate is abandoned, however busy the machine."""
    monkeypatch.setattr("langgraph_reflexion.nodes.candidates.LEAST_GRACE_SECONDS", 60)


def of(result, field):
    return [attempt[field] for attempt in result["attempts"]]


@MODES
def test_candidates_are_made_at_once_and_a_pass_ends_the_run(mode, patient):
    together, answers = threading.Barrier(4, timeout=30), ["bad", "good", "worse", "worst"]
    graph = create_reflexion(
        lambda _: answers[together.wait()], is_good, candidates=4, max_attempts=8, strategy="refine"
    )
    result = run(graph, mode=mode)
    assert (sorted(of(result, "answer")), result["answer"]) == (sorted(answers), "good")
    assert (of(result, "round"), of(result, "parent")) == ([1] * 4, [None] * 4)


def test_more_candidates_than_the_machine_has_threads_are_still_made_at_once():
    together = threading.Barrier(12, timeout=10)
    graph = create_reflexion(
        lambda _: str(together.wait()), is_good, candidates=12, strategy="refine"
    )
    assert len(run(graph)["attempts"]) == 12


def test_the_next_round_repairs_the_best_of_the_last_within_max_attempts():
    model = ScriptedChatModel(["0.1", "0.5", "0.3", "Aim higher.", "0.6", "0.7"])
    result = run(create_reflexion(model, lambda x: float(x.answer), candidates=3, max_attempts=5))
    best = of(result, "answer").index("0.5") + 1
    assert (of(result, "round"), of(result, "parent")[3:]) == ([1, 1, 1, 2, 2], [best] * 2)
    assert (result["stop_reason"], result["usage"]["calls"]) == ("max_attempts", 6)
    assert all("0.5" in text_of(x) and "0.3" not in text_of(x) for x in model.calls[3:])


def test_all_but_one_candidate_have_sampling_on(openai):
    run(create_reflexion(load_model("openai:m", temperature=0), is_good, candidates=3))
    assert sorted(request["temperature"] for request in openai.requests) == [0, 0.8, 0.8]


@MODES
def test_a_straggler_is_left_behind_and_calls_no_more_tools(mode):
    calls, ran, done, released = itertools.count(), [], threading.Event(), threading.Event()

    @tool
    def pay() -> str:
        """Pay."""
        ran.append(1)
        return "Paid."

    def reply(_):
        if next(calls) == 1:
            return "good"
        released.wait(60)
        done.set()
        return calling("pay")

    graph = create_reflexion(
        create_agent(ScriptedChatModel(reply), [pay]),
        is_good,
        candidates=2,
        strategy="refine",
        limits=REPEATING,
    )

    async def asynchronously():
        result = (await graph.ainvoke({"messages": "Go."}))["reflexion"]
        return result, done.is_set(), released.set()

    result, waited, _ = (
        asyncio.run(asynchronously())
        if mode == "async"
        else (run(graph), done.is_set(), released.set())
    )
    assert (of(result, "answer"), result["usage"]["calls"], waited) == (["good"], 2, False)
    assert done.wait(30)
    threading.Event().wait(0.3)
    assert ran == []


def test_the_embedded_model_is_asked_for_no_candidate_after_a_pass():
    model = ScriptedChatModel(["bad", "good"], metadata={EMBEDDED: True})
    result = run(create_reflexion(model, is_good, candidates=4))
    assert (of(result, "answer"), result["warnings"]) == (["bad", "good"], [])


def test_a_fault_costs_one_candidate_unless_all_have_one(patient):
    model = ScriptedChatModel([RuntimeError("down"), "", "good"])
    result = run(create_reflexion(model, is_good, candidates=3))
    assert (result["answer"], result["error"], "down" in result["warnings"][0]) == (
        "good",
        None,
        True,
    )
    with pytest.raises(RuntimeError, match="down"):
        run(create_reflexion(ScriptedChatModel([RuntimeError("down")] * 2), is_good, candidates=2))
    model = ScriptedChatModel(["a", "b", *[RuntimeError("down")] * 2])
    result = run(create_reflexion(model, is_good, candidates=2, max_attempts=4, strategy="refine"))
    assert (result["stop_reason"], len(result["attempts"])) == ("error", 2)


def test_bad_set_ups_are_refused():
    limits = Limits(irreversible_tools=["refund"])
    with pytest.raises(InputError, match="could call refund"):
        create_reflexion(support_agent(), is_good, candidates=2, limits=limits, strategy="refine")
    for bad in (0, 1.5, True, "2"):
        with pytest.raises(InputError, match="candidates is"):
            create_reflexion(ScriptedChatModel([]), is_good, candidates=bad)
    with pytest.raises(InputError, match="allows 5"):
        run(create_reflexion(ScriptedChatModel([]), is_good, candidates=6, policy=Policy()))


def test_events_carry_each_attempts_number_and_only_the_winner_streams(patient):
    graph = create_reflexion(ScriptedChatModel(["bad", "good", "worse"]), is_good, candidates=3)
    parts = list(graph.stream({"messages": "Go."}, stream_mode=["custom", "messages"]))
    events = [part for mode, part in parts if mode == "custom"]
    told = {x["attempt"]: x["answer"] for x in events if x["type"] == "attempt"}
    assert told == dict(enumerate(of(events[-1]["result"], "answer"), 1))
    assert sorted(x["attempt"] for x in events if x["type"] == "scored") == [1, 2, 3]
    assert [part[0].text for mode, part in parts if mode == "messages"] == ["good"]


def test_a_paused_candidate_resumes_without_its_siblings_running_again():
    calls = itertools.count()

    def actor(_):
        return interrupt("Which?") if next(calls) in (0, 3) else "bad"

    options = {"candidates": 3, "strategy": "refine", "checkpointer": InMemorySaver()}
    graph = create_reflexion(actor, is_good, **options)
    assert "__interrupt__" in graph.invoke({"messages": "Go."}, THREAD)
    result = graph.invoke(Command(resume="good"), THREAD)["reflexion"]
    assert (of(result, "answer"), next(calls)) == (["bad", "bad", "good"], 4)
    assert json.loads(json.dumps(result)) == result
    assert len(graph.invoke({"messages": "Again."}, THREAD)["reflexion"]["attempts"]) == 3


def test_a_reviewer_sees_the_winner_once_and_feedback_buys_an_attempt(patient):
    model = ScriptedChatModel(["bad", "good", "good"])
    options = {"review": "always", "checkpointer": InMemorySaver(), "strategy": "refine"}
    graph = create_reflexion(model, is_good, candidates=2, max_attempts=2, **options)
    (asked,) = graph.invoke({"messages": "Go."}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume="Be warmer."), THREAD)
    result = graph.invoke(Command(resume={"type": "approve"}), THREAD)["reflexion"]
    assert (asked.value["answer"], result["best"]) == ("good", 3)
    assert of(result, "parent") == [None, None, asked.value["attempt"]]


def test_the_winners_own_messages_come_back(patient):
    numbers = itertools.count(1)

    def reply(prompt):
        if prompt[-1].type == "human":
            return calling("refund", order=f"ORD-{next(numbers)}")
        return prompt[-2].tool_calls[0]["args"]["order"]

    agent = support_agent(model=ScriptedChatModel(reply))
    options = {"candidates": 3, "strategy": "refine", "output_mode": "full_history"}
    graph = create_reflexion(
        agent,
        lambda x: x.answer == "ORD-2",
        checkpointer=InMemorySaver(),
        limits=REPEATING,
        **options,
    )
    _, call, _, answer = graph.invoke({"messages": "Go."}, THREAD)["messages"]
    assert (call.tool_calls[0]["args"], answer.text) == ({"order": "ORD-2"}, "ORD-2")


@pytest.mark.parametrize(("candidates", "rules"), [(1, 1), (2, 0)])
def test_a_passing_candidate_is_not_learned_as_the_fix_of_a_failed_one(
    store, patient, candidates, rules
):
    def check(attempt):
        return Score("nm_last" in attempt.answer, "no such column: surname")

    model = ScriptedChatModel(["SELECT surname FROM t", "SELECT nm_last FROM t"])
    run(create_reflexion(model, check, candidates=candidates, strategy="refine", memory=store))
    assert len(store.lessons()) == rules


@pytest.mark.parametrize(("candidates", "rules"), [(1, 1), (2, 0)])
def test_a_candidates_call_is_not_learned_as_the_fix_of_anothers_tool_error(
    store, patient, candidates, rules
):
    orders = iter(["7", "ORD-7"])

    def reply(prompt):
        return (
            calling("refund", order=next(orders)) if prompt[-1].type == "human" else prompt[-1].text
        )

    model = ScriptedChatModel(reply)
    options = {"candidates": candidates, "strategy": "refine", "memory": store, "model": model}
    options["limits"] = REPEATING
    run(create_reflexion(support_agent(model=model), lambda x: x.answer == "Refunded.", **options))
    assert sum(x.check == "tool refund" for x in store.lessons()) == rules


def test_the_commonest_label_wins_and_teaches_nothing(store):
    store.examples_shown = 3
    model = ScriptedChatModel(["a", "B", "b.", "c"])
    result = run(recipes.create_classify(model, labels=["a", "b", "c"], candidates=4, memory=store))
    assert (result["answer"], len(result["attempts"]), store.examples()) == ("b", 4, [])


def test_queries_agree_by_their_rows_but_not_on_finding_nothing(tmp_path):
    (script := tmp_path / "t.sql").write_text("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2);")
    agreeing = ["SELECT max(n) FROM t", "SELECT n FROM t WHERE n > 1"]
    empty = [f"SELECT n FROM t WHERE n > {n}" for n in (5, 6, 7)]
    model = ScriptedChatModel(["SELECT min(n) FROM t", *empty, *agreeing])
    assert run(recipes.create_sql(model, database=script, candidates=6))["answer"] in agreeing


def test_programs_that_pass_alike_agree_by_their_outputs_on_other_inputs(patient):
    answers = [
        f"def double(n):\n    return {body}" for body in ("n * n", "n + n", "n + 2", "2 * n")
    ]
    graph = recipes.create_code(ScriptedChatModel(answers), candidates=4)
    assert run(graph, data={"tests": ["assert double(2) == 4"]})["answer"] in answers[1::2]


def test_one_candidate_writes_the_tests_for_all():
    def reply(prompt):
        return "assert f(1) == 2" if "Do not solve" in prompt[-1].text else "def f(n): return n"

    result = run(recipes.create_code(ScriptedChatModel(reply), candidates=3))
    assert (result["usage"]["calls"], of(result, "artifacts")) == (
        4,
        [{"tests": ["assert f(1) == 2"]}] * 3,
    )


def test_compare_votes_on_a_question_whose_reference_is_hidden():
    answers = ["Lyon", "Paris", "the Paris", "Nice"]
    model = ScriptedChatModel([json.dumps({"reasoning": "Hm.", "answer": x}) for x in answers])
    tasks = [{"task": "The capital of France?", "hidden_answer": "Paris"}]
    found = compare(model, [], tasks, recipe=recipes.create_qa, arms="single,search", candidates=4)
    (result,), (pair,) = found.results["search"], found.summary["differences"]
    assert (of(result, "round"), result["usage"]["calls"]) == ([1] * 4, 4)
    assert (result["hidden"]["passed"], pair["hidden_pass_rate"]["value"]) == (True, 1)
    assert not any("Paris" in text_of(call) for call in model.calls)
