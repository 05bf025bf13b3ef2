"""The `Learner` with other frameworks, each against a loopback server."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from langgraph_reflexion.core.text import fenced_blocks
from langgraph_reflexion.memory import Learner, LessonStore
from tests.support.providers import ProviderServer, Reply, anthropic, chat, responses
from tests.support.servers import ROOT

ANSWER = "The money is on its way."


def refund(order: str) -> str:
    """Refund an order."""
    if not order.startswith("ORD-"):
        raise ValueError(f"No order {order!r}. Order ids start with ORD-.")
    return "Refunded."


def clerk(request):
    """It gets the format wrong until it is told, in each protocol."""
    turns = request.get("input") or request["messages"]
    if '"Refunded."' in json.dumps(turns[-1]):
        return ANSWER
    arguments, id = {"order": "ORD-" * ("ORD-" in json.dumps(turns)) + "7"}, f"call_{len(turns)}"
    function = {"name": "refund", "arguments": json.dumps(arguments)}
    if "input" in request:
        call = {"type": "function_call", "id": f"fc_{id}", "call_id": id, **function}
        return responses(request, Reply()) | {"output": [call]}
    if "max_tokens" in request:
        call = {"type": "tool_use", "id": id, "name": "refund", "input": arguments}
        blocks = [{"type": "text", "text": "One moment."}, call]
        return anthropic(request, Reply(ending="tool_use")) | {"content": blocks}
    reply = chat(request, Reply(ending="tool_calls"))
    reply["choices"][0]["message"]["tool_calls"] = [
        {"id": id, "type": "function", "function": function}
    ]
    return reply


def agents_sdk(url):
    agents, openai = pytest.importorskip("agents"), pytest.importorskip("openai")
    agents.set_tracing_disabled(True)

    async def go(history, prompt):
        async with openai.AsyncOpenAI(base_url=url, api_key="key") as client:
            model = agents.OpenAIResponsesModel("m", client)
            tool = agents.function_tool(refund, failure_error_function=lambda _, x: f"Error: {x}")
            agent = agents.Agent(name="Clerk", model=model, tools=[tool])
            result = await agents.Runner.run(agent, [*history, {"role": "user", "content": prompt}])
        return result.to_input_list()

    return lambda history, prompt: asyncio.run(go(history, prompt))


def pydantic_ai(url):
    from openai import AsyncOpenAI
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def retrying(order: str) -> str:
        try:
            return refund(order)
        except ValueError as error:
            raise ModelRetry(str(error)) from None

    async def go(history, prompt):
        async with AsyncOpenAI(base_url=url, api_key="key") as client:
            agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client)))
            agent.tool_plain(name="refund")(retrying)
            return (await agent.run(prompt, message_history=history)).all_messages()

    return lambda history, prompt: asyncio.run(go(history, prompt))


def anthropic_sdk(url):
    from anthropic import Anthropic

    def result(call):
        block = {"type": "tool_result", "tool_use_id": call.id}
        try:
            return block | {"content": refund(**call.input)}
        except ValueError as error:
            return block | {"content": str(error), "is_error": True}

    def go(history, prompt):
        messages = [*history, {"role": "user", "content": prompt}]
        with Anthropic(base_url=url.removesuffix("/v1"), api_key="key") as client:
            while True:
                reply = client.messages.create(model="m", max_tokens=99, messages=messages)
                messages.append({"role": "assistant", "content": reply.content})
                if not (calls := [x for x in reply.content if x.type == "tool_use"]):
                    return messages
                messages.append({"role": "user", "content": list(map(result, calls))})

    return go


@pytest.fixture(params=[agents_sdk, pydantic_ai, anthropic_sdk])
def agent(request):
    with ProviderServer() as server:
        server.reply = clerk
        run = request.param(server.url)
        yield lambda history, prompt: (run(history, prompt), server.requests)


def test_a_tools_error_is_made_once_and_the_answer_becomes_an_example(store, agent):
    store.examples_shown, learner, calls = 3, Learner(store), []
    for request in ("Refund order 7.", "Please refund my order 7."):
        advice = learner.recall(request)
        messages, requests = agent([], advice.prompt)
        learner.learn(messages, advice=advice, passed=True)
        calls.append(len(requests) - sum(calls))
    assert calls == [3, 2]
    (rule,) = store.lessons()
    assert (rule.check, "Order ids start with ORD-." in rule.text) == ("tool refund", True)
    assert [(x.search_text, x.text) for x in store.examples()] == [
        ("Refund order <number>.", ANSWER),
        ("Please refund my order <number>.", ANSWER),
    ]


def test_a_history_gets_each_lesson_once_and_later_feedback_finds_the_users_words(store, agent):
    store.examples_shown, learner, history = 3, Learner(store), []
    store.add("Be brief."), store.add("Order ids start with 'ORD-'.")
    learner.learn(["Refund order 5.", ("ai", "It is\non its way.")], passed=True)
    for request, said in (
        ("Refund order 7.", "Say when."),
        ("Can you refund it again?", "Apologise."),
    ):
        history, requests = agent(history, learner.recall([*history, request]).prompt)
        learner.learn(history, feedback=said)
        assert store.lessons()[-1].task == request
    sent = json.dumps(requests[-1])
    assert [sent.count(x) for x in ("Be brief.", "Order ids", "Refund order 5.")] == [1, 1, 1]


@pytest.mark.slow
def test_the_examples_in_the_docs_run(tmp_path):
    pytest.importorskip("agents")
    page = (ROOT / "docs/frameworks.md").read_text(encoding="utf-8")
    with ProviderServer() as server:
        server.play("Gladly.")
        urls = {"OPENAI_BASE_URL": server.url, "ANTHROPIC_BASE_URL": server.url.removesuffix("/v1")}
        keys = {"OPENAI_API_KEY": "key", "ANTHROPIC_API_KEY": "key"}
        env = os.environ | urls | keys | {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
        code = "\n".join(code for _, code in fenced_blocks(page))
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)
    with LessonStore(tmp_path / ".reflexion") as store:
        assert [x.text for x in store.examples()] == ["Gladly."] * 4


def test_pydantic_ais_typed_answer_and_its_saved_history(store):
    from pydantic import BaseModel
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    class Refund(BaseModel):
        amount: int

    agent = Agent(TestModel(custom_output_args={"amount": 5}), output_type=Refund)
    store.examples_shown, result = 3, asyncio.run(agent.run("Refund order 7."))
    Learner(store).learn(json.loads(result.all_messages_json()), passed=True)
    assert [(x.task, x.text) for x in store.examples()] == [("Refund order 7.", '{"amount": 5}')]


def test_a_caller_says_what_a_tools_failure_is(store):
    def told(order, said):
        call = {"id": order, "name": "refund", "args": {"order": order}}
        result = {"role": "tool", "tool_call_id": order, "content": said}
        return {"role": "assistant", "tool_calls": [call]}, result

    steps = [*told("Ann", "NOPE: ids start with ORD-."), *told("ORD-7007", "Refunded.")]
    messages = ["Refund order 7.", *steps, ("ai", ANSWER)]
    assert Learner(store).learn(messages) == []
    (rule,) = Learner(store, tool_failed=lambda call: "NOPE" in call.result).learn(messages)
    assert "Give order as an id" in rule.text
