"""What goes over OpenAI's protocol, against a loopback server."""

import threading

import pytest
from openai import APITimeoutError

from langgraph_reflexion.graphs import InputError, ModelError, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel, load_model
from langgraph_reflexion.nodes import Criterion, Rubric
from tests.support.loops import is_good, run, verdict


def test_the_judge_is_held_to_a_schema_and_usage_adds_up(openai):
    result = run(create_reflexion("openai:gpt-5-pro", Rubric([Criterion("tone", points=2)])))
    assert result["passed"]
    counted = {"calls": 2, "input_tokens": 20, "output_tokens": 10, "priced_tokens": 30}
    assert result["usage"] == counted | {"cost": pytest.approx(20 * 15e-6 + 10 * 120e-6)}
    schema = openai.requests[1]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["tone"]["properties"]["points"]["enum"] == [0, 1, 2]


def test_usage_is_counted_when_streaming(openai):
    graph = create_reflexion("openai:m", Rubric(["tone"]), stream_drafts=True)
    *_, (_, last) = graph.stream({"messages": "Task"}, stream_mode=["messages", "values"])
    assert openai.requests[0]["stream"]
    assert last["reflexion"]["usage"]["input_tokens"] == 20


@pytest.mark.parametrize(
    "replies",
    [
        [400, verdict(tone=5)],
        [f"```json\n{verdict(tone=5)}\n```"],
        [('{"tone": {"reason": "Go', "length"), verdict(tone=5)],
        [verdict(tone=9), verdict(tone=5)],
    ],
    ids=["no schemas", "fenced", "cut off", "out of range"],
)
def test_a_judge_that_ignores_or_refuses_the_schema(replies, openai):
    script = iter(["The answer.", *replies])
    openai.reply = lambda request: next(script)
    result = run(create_reflexion("openai:m", Rubric(["tone"])))
    assert (result["passed"], result["usage"]["calls"]) == (True, 1 + len(replies))


def test_a_cut_off_answer_gets_a_warning(openai):
    openai.reply = lambda request: ("good", "length")
    assert "cut off" in run(create_reflexion("openai:m", is_good))["warnings"][0]


def test_resampling_raises_a_low_temperature(openai):
    run(create_reflexion(load_model("openai:m", temperature=0), is_good, strategy="resample"))
    assert [request["temperature"] for request in openai.requests] == [0, 0.8]


def test_requests_time_out(openai):
    assert load_model("openai:m").request_timeout == 120
    released = threading.Event()
    openai.reply = lambda request: released.wait() and "late"
    with pytest.raises(APITimeoutError):
        load_model("openai:m", timeout=0.1, max_retries=0).invoke("Hi")
    released.set()


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("openai:m", "OPENAI_API_KEY"),
        ("openai:", "openai:NAME"),
        ("nobody:m", "nobody"),
        ("local:missing.gguf", "No model file"),
        (f"local:{__file__}", "not a GGUF"),
    ],
)
def test_bad_names(name, named):
    with pytest.raises(InputError, match=named):
        load_model(name)


def test_the_scripted_model_fails_on_an_unexpected_call():
    with pytest.raises(ModelError, match=r"Unexpected call 1.*Hello"):
        ScriptedChatModel([]).invoke("Hello")
