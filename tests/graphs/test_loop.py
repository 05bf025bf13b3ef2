import asyncio
import json

import numpy as np
import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tracers.context import collect_runs
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_reflexion.graphs import InputError, Limits, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Draft, Judge, PythonTests, Rubric, Score
from tests.support.loops import by_answer, is_good, run, text_of, verdict

both_modes = pytest.mark.parametrize("mode", ["sync", "async"])


@both_modes
def test_fails_reflects_and_passes(mode):
    model = ScriptedChatModel(["bad", "I will say good.", "good"])
    result = run(create_reflexion(model, is_good), mode=mode)
    assert (result["answer"], result["passed"], result["best"]) == ("good", True, 2)
    assert [a["reflection"] for a in result["attempts"]] == ["I will say good.", None]
    assert [a["usage"]["calls"] for a in result["attempts"]] == [2, 1]
    assert result["usage"]["calls"] == 3
    assert result["usage"]["output_tokens"] == 6
    assert "Say good." in text_of(model.calls[1])
    assert all(part in text_of(model.calls[2]) for part in ("bad", "Say good.", "I will say good."))
    assert all(isinstance(prompt[-1], HumanMessage) for prompt in model.calls)
    assert model.calls[2][0].content == model.calls[0][0].content


def test_the_result_is_plain_json_with_the_documented_fields():
    out = create_reflexion(ScriptedChatModel(["good"]), is_good).invoke({"messages": "Hi"})
    result = out["reflexion"]
    assert set(out) == {"messages", "reflexion"}
    assert [m.text for m in out["messages"]] == ["Hi", "good"]
    assert json.loads(json.dumps(result)) == result
    assert " ".join(result) == (
        "run_id task task_id namespace answer passed score best error warnings stop_reason "
        "attempts usage"
    )
    (attempt,) = result["attempts"]
    assert " ".join(attempt) == (
        "number parent answer passed score reflection lessons artifacts usage trajectory scores"
    )
    assert " ".join(attempt["scores"][0]) == "name status value passed feedback mistakes details"


@pytest.mark.parametrize(
    ("answers", "best"), [(["0.5", "0.7", "0.2"], 2), (["0.5", "0.50", "0.1"], 1)]
)
def test_the_best_attempt_comes_back_and_the_earliest_on_a_tie(answers, best):
    result = run(create_reflexion(ScriptedChatModel(answers), by_answer, strategy="refine"))
    assert (result["best"], result["answer"]) == (best, answers[best - 1])
    assert [a["score"] for a in result["attempts"]] == list(map(float, answers))
    assert (result["stop_reason"], result["passed"]) == ("max_attempts", False)


def test_refine_shows_feedback_and_resample_shows_nothing():
    refine, resample = ScriptedChatModel(["bad", "good"]), ScriptedChatModel(["bad", "good"])
    run(create_reflexion(refine, is_good, strategy="refine"))
    run(create_reflexion(resample, is_good), context={"reflexion": {"strategy": "resample"}})
    assert "Say good." in text_of(refine.calls[1])
    assert text_of(resample.calls[1]) == text_of(resample.calls[0]) == "The task."


def test_scores_average_within_then_across_and_judges_wait_for_checks():
    def pair(attempt):
        return [Score(1.0, name="a"), Score(np.float64(0.5), name="b")]

    evaluators = [Judge(lambda attempt: 1 / 0), pair, lambda attempt: np.True_]
    result = run(create_reflexion(ScriptedChatModel(["x"]), evaluators, max_attempts=1))
    assert [s["status"] for s in result["attempts"][0]["scores"]] == ["skipped", *["graded"] * 3]
    assert result["score"] == pytest.approx((0 + 0.75 + 1) / 3)


def test_false_never_passes_and_passed_overrides_the_threshold():
    def passes(evaluator, **options):
        graph = create_reflexion(ScriptedChatModel(["x"]), evaluator, max_attempts=1, **options)
        return run(graph)["passed"]

    assert not passes(lambda attempt: False, threshold=0)
    assert passes(lambda attempt: 0.7 + 0.1)
    assert passes(lambda attempt: Score(0.1, passed=True))
    assert not passes(lambda attempt: Score(1.0, passed=False))


@both_modes
def test_async_functions_serve_both_modes(mode):
    async def answer(messages):
        await asyncio.sleep(0)
        return AIMessage("good" if "Try harder" in text_of(messages) else "bad")

    async def check(attempt):
        return attempt.answer == "good"

    async def reflect(attempt, scores):
        return f"Try harder than {attempt.answer}, which got {scores[0].value}."

    result = run(create_reflexion(answer, check, reflector=reflect), mode=mode)
    assert result["passed"]
    assert result["attempts"][0]["reflection"] == "Try harder than bad, which got 0.0."


def test_a_custom_actor_gets_the_brief_and_its_artifacts_reach_evaluators():
    class Counter:
        def act(self, brief):
            count = brief.data["start"] + len(brief.attempts)
            return Draft(str(count), [{"action": "count"}], {"count": np.int64(count)})

    graph = create_reflexion(Counter(), lambda a: a.artifacts["count"] == 8, strategy="refine")
    result = run(graph, data={"start": 7})
    assert result["answer"] == "8"
    assert result["attempts"][0]["trajectory"] == [
        {"thought": "", "action": "count", "observation": ""}
    ]


def test_task_data_enters_no_prompt():
    model = ScriptedChatModel(["a", verdict(tone=1), "Reflection.", "b", verdict(tone=5)])
    assert run(create_reflexion(model, Rubric(["tone"])), data={"gold": "SECRET"})["passed"]
    assert not any("SECRET" in text_of(prompt) for prompt in model.calls)


def test_thinking_is_not_the_answer():
    blocks = [{"type": "thinking", "thinking": "bad"}, {"type": "text", "text": "good"}]
    for reply in (AIMessage(blocks), "<think>bad</think>\ngood"):
        assert run(create_reflexion(ScriptedChatModel([reply]), is_good))["answer"] == "good"


def test_one_system_message_comes_first_and_a_user_turn_last():
    model = ScriptedChatModel(["good"])
    conversation = [HumanMessage("Task"), SystemMessage("Theirs."), AIMessage("Some research.")]
    run(create_reflexion(model, is_good, instructions="Ours."), conversation)
    assert [m.type for m in model.calls[0]] == ["system", "human", "ai", "human"]
    assert model.calls[0][0].text == "Ours.\n\nTheirs."


def test_images_reach_the_actor_the_judge_and_the_reflector(store):
    store.add("Be brief.")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    model = ScriptedChatModel(["a", verdict(q=0), "Look again.", "b", verdict(q=5), "A rule."])
    task = [HumanMessage([{"type": "text", "text": "What is this?"}, image])]
    result = run(create_reflexion(model, Rubric(["q"]), memory=store), task)
    assert (result["passed"], result["task"]) == (True, "What is this?")
    assert all(image in prompt[0].content for prompt in model.calls[:5])


def test_a_second_message_on_a_thread_is_a_fresh_run():
    seen = []
    model = ScriptedChatModel(["bad", "Reflection.", "good", "good"])
    checks = [is_good, lambda attempt: seen.append(attempt.data) or True]
    graph = create_reflexion(model, checks, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    first = {"messages": "One", "task_data": {"a": 1}, "task_id": "t"}
    graph.invoke(first, config, context={"reflexion": {"namespace": "n"}})
    out = graph.invoke({"messages": "Two"}, config)
    result = out["reflexion"]
    assert [m.text for m in out["messages"]] == ["One", "good", "Two", "good"]
    assert text_of(model.calls[-1]) == "One\ngood\nTwo"
    assert (len(result["attempts"]), result["usage"]["calls"], seen[-1]) == (1, 1, {})
    assert (result["task"], result["namespace"]) == ("Two", "default")
    assert result["task_id"] != "t"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"strategy": "magic"}, "magic.*refine"),
        ({"review": True}, "review.*on_failure"),
        ({"threshold": 80}, "threshold is 80"),
        ({"threshold": float("nan")}, "threshold is nan"),
        ({"max_attempts": 0}, "max_attempts is 0"),
        ({"max_attempts": True}, "max_attempts is True"),
        ({"memory": ".reflexion"}, "LessonStore"),
        ({"limits": {"calls": 1}}, "Limits"),
        ({"output_key": "messages"}, "output_key"),
        ({"evaluators": []}, "empty"),
        ({"evaluators": PythonTests}, "instance"),
        ({"evaluators": "be nice"}, "be nice"),
        ({"actor": 7}, "actor is 7"),
        ({"actor": "gpt"}, "gpt.*openai:NAME"),
        ({"actor": lambda messages: "x"}, "needs a model to reflect"),
        ({"actor": str, "model": 3}, "model is 3"),
        ({"actor": lambda m: "x", "strategy": "refine", "evaluators": Rubric(["a"])}, "to judge"),
    ],
)
def test_bad_arguments_are_named_at_build_time(options, named):
    with pytest.raises(InputError, match=named):
        create_reflexion(**{"actor": ScriptedChatModel([]), "evaluators": is_good, **options})


@pytest.mark.parametrize(
    ("input", "settings", "named"),
    [
        ({"messages": []}, {}, "human message"),
        ({"messages": "  "}, {}, "empty"),
        ({"messages": "x", "task_data": [1]}, {}, "task_data"),
        ({"messages": "x", "task_data": {"a": {1}}}, {}, "plain JSON"),
        ({"messages": "x", "task_id": 1.5}, {}, "task_id"),
        ({"messages": "x"}, {"max_atempts": 2}, "max_atempts.*max_attempts"),
        ({"messages": "x"}, {"max_attempts": "2"}, "max_attempts is '2'"),
        ({"messages": "x"}, {"namespace": " "}, "namespace"),
        ({"messages": "x"}, "fast", "dict of settings"),
    ],
)
def test_bad_input_is_refused_before_any_call(input, settings, named):
    model = ScriptedChatModel([])
    with pytest.raises(InputError, match=named):
        create_reflexion(model, is_good).invoke(input, context={"reflexion": settings})
    assert not model.calls


@pytest.mark.parametrize(
    ("limits", "attempts", "reason"),
    [
        (Limits(calls=1), 1, "limit"),
        (Limits(calls=2), 1, "limit"),
        (Limits(calls=3), 2, "limit"),
        (Limits(tokens=1), 1, "limit"),
        (Limits(seconds=1e-9), 1, "limit"),
        (Limits(patience=1), 3, "no_progress"),
        (Limits(patience=2), 4, "no_progress"),
    ],
)
def test_each_limit_stops_the_run(limits, attempts, reason):
    model = ScriptedChatModel(["0.1", "r", "0.5", "r", "0.4", "r", "0.3"])
    result = run(create_reflexion(model, by_answer, max_attempts=9, limits=limits))
    assert (len(result["attempts"]), result["stop_reason"]) == (attempts, reason)
    assert result["usage"]["calls"] <= (limits.calls or 7)


def test_fewer_mistakes_at_the_same_score_is_progress():
    def letters(attempt):
        return Score(False, mistakes=dict.fromkeys(attempt.answer, "Remove it."))

    model = ScriptedChatModel(["abc", "ab", "ba"])
    options = {"strategy": "refine", "max_attempts": 9, "limits": Limits(patience=1)}
    assert len(run(create_reflexion(model, letters, **options))["attempts"]) == 3


def test_a_repeated_answer_ends_in_no_progress():
    graph = create_reflexion(ScriptedChatModel(["a", "b", "a "]), is_good, strategy="refine")
    result = run(graph, context={"reflexion": {"max_attempts": 9}})
    assert (result["stop_reason"], len(result["attempts"])) == ("no_progress", 3)


def test_each_node_streams_its_event_as_json(store):
    graph = create_reflexion(ScriptedChatModel(["bad", "Hm.", "good"]), is_good, memory=store)
    events = list(graph.stream({"messages": "Task"}, stream_mode="custom"))
    assert " ".join(f"{e['type']}{e['attempt']}" for e in events) == (
        "recalled1 attempt1 scored1 reflected1 recalled2 attempt2 scored2 finished2"
    )
    assert {event["run_id"] for event in events} == {events[-1]["result"]["run_id"]}
    assert json.loads(json.dumps(events)) == events


@pytest.mark.parametrize(("drafts", "shown"), [(False, "two"), (True, "onetwotwo")])
def test_no_judge_or_reflector_token_streams_but_traces_keep_them(drafts, shown):
    model = ScriptedChatModel(["one", verdict(q=0), "A reflection.", "two", verdict(q=5), "Own."])
    checks = [Rubric(["q"]), Judge(lambda a: a.number == 1 or bool(model.invoke("Mine").text))]
    graph = create_reflexion(model, checks, stream_drafts=drafts)
    with collect_runs() as traced:
        chunks = list(graph.stream({"messages": "Task"}, stream_mode="messages"))
    assert "".join(message.text for message, _ in chunks) == shown

    def model_runs(run):
        return (run.run_type == "llm") + sum(map(model_runs, run.child_runs))

    assert sum(map(model_runs, traced.traced_runs)) == 6
