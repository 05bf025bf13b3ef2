"""The loop keeps a wrapped agent whole."""

import operator
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from benchmarks.checkpoints import rivals, stored
from langgraph_reflexion.graphs import InputError, Limits, compare, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.agents import REPEATING, calling, clerk, support_agent, tool_errors
from tests.support.loops import text_of

THREAD = {"configurable": {"thread_id": "1"}}
REFUND = {"messages": "Refund order 7."}


class Reply(BaseModel):
    amount: int


def loop(agent, check=lambda attempt: attempt.number == 2, **options):
    return create_reflexion(agent, check, strategy="refine", **{"limits": REPEATING, **options})


@pytest.mark.parametrize("strategy", ["refine", "resample"])
def test_a_retry_is_told_what_has_taken_effect(strategy):
    model = ScriptedChatModel(clerk)
    agent = support_agent(model=model)
    create_reflexion(agent, lambda a: a.number == 2, strategy=strategy, limits=REPEATING).invoke(
        REFUND
    )
    told = model.calls[3][-1].text.partition("have taken effect")[2]
    assert ('refund({"order": "ORD-7"})' in told, '"7"' in told) == (True, False)


def test_full_history_has_the_winning_attempts_tool_messages_alone():
    out = loop(support_agent(), output_mode="full_history").invoke(REFUND)
    assert [message.type for message in out["messages"]] == ["human", "ai", "tool", "ai"]
    assert (tool_errors(out), len(loop(support_agent()).invoke(REFUND)["messages"])) == (0, 2)


def test_own_state_goes_in_and_the_winners_comes_out_and_adds_up_on_a_thread():
    class Cart(AgentState):
        customer: str
        items: Annotated[list[str], operator.add]

    @tool
    def add(item: str, runtime: ToolRuntime) -> Command:
        """Add an item."""
        done = ToolMessage("Added.", tool_call_id=runtime.tool_call_id)
        return Command(
            update={"items": [f"{item}/{runtime.state['customer']}"], "messages": [done]}
        )

    script = [x for item in ("wrong", "tea", "jam") for x in (calling("add", item=item), item)]
    agent = create_agent(ScriptedChatModel(script), [add], state_schema=Cart)
    graph = loop(agent, lambda a: "wrong/ann" not in a.state["items"], checkpointer=InMemorySaver())
    out = graph.invoke({"messages": "Tea.", "customer": "ann", "items": ["bag"]}, THREAD)
    assert out["items"] == ["bag", "tea/ann"]
    assert graph.invoke({"messages": "Jam."}, THREAD)["items"] == ["bag", "tea/ann", "jam/ann"]


def test_a_typed_answer_reaches_evaluators_and_the_caller(openai):
    model = ScriptedChatModel([calling("Reply", amount=1), calling("Reply", amount=2)])
    replies = iter(['{"amount": 1}', '{"amount": 2}'])
    openai.reply = lambda request: next(replies)
    structured = ChatOpenAI(model="m", api_key="unused").with_structured_output(Reply)
    for actor in (create_agent(model, [], response_format=Reply), structured):
        graph = loop(actor, lambda x: x.state["structured_response"].amount == 2, limits=None)
        assert graph.invoke(REFUND)["structured_response"] == Reply(amount=2)


def test_an_agents_own_checkpointer_keeps_its_history():
    model = ScriptedChatModel(["Hello, Ann.", "Ann."])
    graph = loop(create_agent(model, [], checkpointer=InMemorySaver()), lambda attempt: True)
    for said in ("I am Ann.", "Who am I?"):
        graph.invoke({"messages": said}, THREAD)
    assert text_of(model.calls[1]) == "I am Ann.\nHello, Ann.\nWho am I?"


@pytest.mark.parametrize("subgraphs", [False, True])
def test_its_tokens_stream_and_its_graph_shows(subgraphs):
    agent = create_agent(ScriptedChatModel(["word " * 24 + "end"]), [])
    graph = loop(agent, lambda attempt: True, stream_drafts=True)
    parts = graph.stream(REFUND, stream_mode="messages", subgraphs=subgraphs)
    texts = [(part[1] if subgraphs else part)[0].text for part in parts]
    assert [text for text in texts if text][:25] == ["word "] * 24 + ["end"]
    assert dict(graph.get_subgraphs()) == {"actor": agent}
    assert "actor:model" in graph.get_graph(xray=True).nodes


def test_a_misspelt_irreversible_tool_is_refused_and_compare_needs_permission():
    refunds = []
    agent, limits = support_agent(refunds=refunds), Limits(irreversible_tools=["refund"])
    with pytest.raises(InputError, match=r"'refnud'.*are refund"):
        loop(agent, limits=Limits(irreversible_tools=["refnud"]))
    options = {"arms": ["single", "refine"], "limits": limits}
    with pytest.raises(InputError, match="allow_irreversible"):
        compare(agent, lambda attempt: False, ["Refund order 7."], **options)
    compare(agent, lambda attempt: False, ["Refund order 7."], allow_irreversible=True, **options)
    assert refunds == ["ORD-7"]


def test_a_long_chat_adds_less_to_the_checkpoints_than_the_bare_agent_does(store):
    sizes = {name: stored(build, 30) for name, build in rivals(store).items()}
    assert max(sizes.values()) < 2 * sizes["bare"]
    assert sizes["middleware"] == pytest.approx(sizes["bare"], rel=0.01)


@pytest.mark.parametrize(("tools", "saved"), [([], True), (["refund"], False)])
def test_each_step_is_saved_where_a_tool_must_not_run_twice(tools, saved):
    options = {"limits": Limits(repeatable_tools=tools), "checkpointer": InMemorySaver()}
    loop(support_agent(), **options).invoke(REFUND, THREAD)
    namespaces = {
        x.config["configurable"]["checkpoint_ns"] for x in options["checkpointer"].list(THREAD)
    }
    assert (len(namespaces) > 1) == saved


def test_an_agent_that_pauses_goes_on_where_it_was():
    refunds, asking = [], HumanInTheLoopMiddleware({"refund": True})
    agent = support_agent(asking, refunds=refunds, model=(model := ScriptedChatModel(clerk)))
    graph = loop(agent, lambda attempt: True, checkpointer=InMemorySaver())
    out = graph.invoke(REFUND, THREAD)
    for _ in range(2):
        assert "__interrupt__" in out
        out = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (out["reflexion"]["passed"], refunds, len(model.calls)) == (True, ["ORD-7"], 3)
