"""The embedded server, mostly on a model that is real but far too small to be right."""

import asyncio

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage

from langgraph_reflexion.core import steps
from langgraph_reflexion.graphs import InputError, recipes
from langgraph_reflexion.graphs.recipes.acronym import misfit
from langgraph_reflexion.models import load_model
from langgraph_reflexion.models.embedded import log_odds_of_yes
from langgraph_reflexion.models.embedded.checkpoints import CHECKPOINTS, DEFAULT
from tests.models.test_real_models import SMALL
from tests.support.loops import run
from tests.support.openai_server import OpenAIServer

pytestmark = pytest.mark.slow

ARGUMENTS = {"type": "object", "properties": {"code": {"enum": ["K2"]}}, "required": ["code"]}
TOOL = {"type": "function", "function": {"name": "stock", "parameters": ARGUMENTS}}


@pytest.fixture(scope="module")
def small():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFLEXION_THREADS", "1")
        yield SMALL.converted()


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy", "OPENAI_PROXY"])
def test_no_proxy_gets_the_calls(variable, small, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with OpenAIServer() as proxy:
        monkeypatch.setenv(variable, proxy.url.removesuffix("/v1"))
        model = load_model(f"local:{small}", max_tokens=2)
        assert model.invoke("Hello").text
        assert list(model.stream("Hello"))
        assert [bool(asyncio.run(model.ainvoke("Hello")).text) for _ in range(2)] == [True] * 2
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("name", "file"),
    [("smollm3", "SmolLM3-3B-Q4_K.gguf"), ("granite", "granite-3.3-2b-instruct-Q4_K.gguf")],
)
def test_each_template_shows_tool_calls_and_their_results(name, file, small, tmp_path, monkeypatch):
    monkeypatch.setenv("REFLEXION_CACHE", str(tmp_path))
    (tmp_path / file).symlink_to(small)
    model = load_model(f"local:{name}")

    def prompt(messages):
        return httpx.post(
            model.openai_api_base.replace("/v1", "/apply-template"),
            headers={"Authorization": f"Bearer {model.openai_api_key.get_secret_value()}"},
            json={"messages": messages, "tools": [TOOL]},
            trust_env=False,
        ).json()["prompt"]

    call = {"name": "stock", "arguments": '{"code": "kettle"}'}
    turns = [
        {"role": "user", "content": "How many kettles?"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "1", "type": "function", "function": call}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "Error: use K2."},
    ]
    assert prompt(turns).startswith(prompt(turns[:1]))  # so the second call is cached
    assert '{"name": "stock", "arguments": {"code": "kettle"}}' in prompt(turns)
    assert "Error: use K2." in prompt(turns)
    if name == "granite":
        assert "call it again" in prompt(turns)
        assert "call it again" not in prompt([*turns[:2], {**turns[2], "content": "17"}])


@pytest.mark.parametrize("title", ["Radio Detection and Ranging", 'The "3D" Café & Bar'])
def test_a_grammar_keeps_an_acronym_to_its_title(small, title):
    graph = recipes.create_acronym(f"local:{small}", lambda attempt: False, max_attempts=1)
    assert misfit(run(graph, title)["answer"], title) == ""


def test_a_grammar_keeps_the_model_to_the_labels_that_it_has_not_tried(small):
    labels = ['a "b"', "退款", "x\\y"]
    graph = recipes.create_classify(
        f"local:{small}", lambda _: False, labels=labels, strategy="refine"
    )
    assert sorted(x["answer"] for x in run(graph)["attempts"]) == sorted(labels)


def test_the_dialogue_judge_reads_the_models_confidence(small):
    model = load_model(f"local:{small}")
    sure = [
        steps.run(log_odds_of_yes(model, [HumanMessage(f"Repeat this word: {word}")]))
        for word in ("Yes", "No")
    ]
    assert sure[0] > sure[1]
    result = run(recipes.create_dialogue(model, max_attempts=1), "Hello!")
    assert (result["error"], result["usage"]["calls"]) == (None, 11)


@pytest.mark.skipif(not CHECKPOINTS[DEFAULT].file.exists(), reason="needs the default model")
def test_the_default_model_mends_a_refused_call_while_streaming(monkeypatch):
    def order_status(order: str) -> str:
        """Where an order is."""
        return "In Leeds" if order == "ORD-55" else "Error: order ids have the form ORD-<number>."

    monkeypatch.setenv("REFLEXION_THREADS", "1")
    agent = create_agent(load_model("local", temperature=0, streaming=True), [order_status])
    messages = agent.invoke({"messages": "Where is order 55?"}, {"recursion_limit": 8})["messages"]
    assert [x.text[:5] for x in messages if x.type == "tool"] == ["Error", "In Le"]
    assert "Leeds" in messages[-1].text


def test_a_bad_name_or_thread_count_is_refused_before_any_download(monkeypatch):
    with pytest.raises(InputError, match="Give smollm3, granite, smollm2"):
        load_model("local:granit")
    monkeypatch.setenv("REFLEXION_THREADS", "0")
    with pytest.raises(InputError, match="REFLEXION_THREADS is '0'"):
        load_model("local")
