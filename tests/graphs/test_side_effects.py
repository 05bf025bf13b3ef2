"""No retry, candidate or arm runs a tool again unless it is repeatable."""

import asyncio
import json
import random

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_reflexion.graphs import InputError, Limits, compare, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Draft, EnvironmentActor, Observation, Score
from tests.support.agents import calling
from tests.support.loops import run, steps, text_of

THREAD = {"configurable": {"thread_id": "1"}}
RECEIPT = "Paid back. " + "Terms apply. " * 100 + "Receipt R-9."


class Shop:
    """An agent that makes the same calls on every attempt, and never quotes the receipt."""

    def __init__(self, calls=("refund",), metadata=None):
        self.ran, self.calls = [], calls
        self.tools = {"refund": self._tool("refund", metadata)}
        self.tools["look_up"] = self._tool("look_up", {"readOnlyHint": True})
        self.model = ScriptedChatModel(self._reply)
        self.writer = ScriptedChatModel(lambda x: "R-9." if "R-9" in text_of(x) else "Sorry.")

    def agent(self, **options):
        return create_agent(self.model, list(self.tools.values()), **options)

    def loop(self, actor=None, check=None, **options):
        options = {"model": self.writer, "strategy": "refine", **options}
        return create_reflexion(actor or self.agent(), check or quotes_receipt, **options)

    def with_mail(self, *script):
        """An agent that has a second tool with a side effect."""
        self.model = ScriptedChatModel(
            [calling(x, order="7") if x.islower() else x for x in script]
        )
        return create_agent(self.model, [self.tools["refund"], self._tool("mail", None)])

    def _tool(self, name, metadata):
        def call(order: str) -> str:
            self.ran.append(name)
            return RECEIPT

        return StructuredTool.from_function(call, name=name, description=name, metadata=metadata)

    def _reply(self, prompt):
        made = sum(message.type == "tool" for message in prompt)
        return calling(self.calls[made], order="7") if made < len(self.calls) else "Done."


def quotes_receipt(attempt):
    return Score("R-9" in attempt.answer, "Quote the receipt.")


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("strategy", ["reflexion", "refine", "resample", "search"])
def test_a_retry_rewrites_the_answer_from_what_the_tools_returned(strategy, mode):
    shop = Shop()
    agent = shop.agent(system_prompt="Never name a colleague.")
    result = run(shop.loop(agent, strategy=strategy, instructions="Be brief."), mode=mode)
    first, second = result["attempts"]
    assert (shop.ran, result["answer"], result["passed"]) == (["refund"], "R-9.", True)
    assert (first["side_effects"], second["rewrites"]) == (["refund"], 1)
    assert second["trajectory"] == first["trajectory"]
    assert ["refund" in x and "repeatable_tools" in x for x in result["warnings"]] == [True]
    assert shop.writer.calls[-1][0].text == "Never name a colleague.\n\nBe brief."


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_agent_goes_on_to_make_the_call_that_it_left_out(mode):
    def has_mailed(attempt):
        return Score(len(attempt.trajectory) == 2, "Mail the customer.")

    shop = Shop()
    agent = shop.with_mail("refund", "Done.", "mail", "Done and mailed.")
    graph, request = shop.loop(agent, has_mailed, output_mode="full_history"), {"messages": "7."}
    out = graph.invoke(request) if mode == "sync" else asyncio.run(graph.ainvoke(request))
    assert (shop.ran, out["reflexion"]["passed"]) == (["refund", "mail"], True)
    assert out["reflexion"]["attempts"][1]["side_effects"] == ["refund", "mail"]
    assert [x.text for x in out["messages"]] == ["7.", "", RECEIPT, "", RECEIPT, "Done and mailed."]
    before, after = ([x.text for x in call] for call in shop.model.calls[1:3])
    assert (after[:-1], "Mail the customer." in after[-1]) == ([*before, "Done."], True)


@pytest.mark.parametrize(
    ("script", "ran"),
    [(["refund"], []), (["mail", "refund"], ["mail"]), (["mail"], ["mail"]), (["Sorry."], [])],
    ids=["it repeats", "it mails and repeats", "it mails and raises", "it only fails again"],
)
def test_where_going_on_fails_a_rewrite_tells_of_all_that_was_done(script, ran):
    shop = Shop()
    result = run(shop.loop(shop.with_mail("refund", "Done.", *script), limits=Limits(patience=3)))
    assert (shop.ran, result["answer"]) == (["refund", *ran], "R-9.")
    assert [x["tool"] for x in result["attempts"][-1]["trajectory"]] == shop.ran
    assert ("mail(" in text_of(shop.writer.calls[-1])) == bool(ran)


def test_the_calls_messages_and_state_come_back_with_the_new_answer():
    class Account(AgentState):
        customer: str

    shop = Shop()
    graph = shop.loop(shop.agent(state_schema=Account), output_mode="full_history")
    out = graph.invoke({"messages": "Refund 7.", "customer": "ann"})
    assert [x.type for x in out["messages"]] == ["human", "ai", "tool", "ai"]
    assert (out["messages"][-1].text, out["customer"]) == ("R-9.", "ann")


@pytest.mark.parametrize(
    ("metadata", "repeatable", "runs"),
    [
        (None, ["refund"], 2),
        (None, "all", 2),
        (None, ["look_up", "web_search"], 1),
        ({"readOnlyHint": True}, (), 2),
        ({"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}, (), 2),
        ({"readOnlyHint": False, "idempotentHint": True}, (), 1),
        ({"readOnlyHint": "false"}, (), 1),
    ],
)
@pytest.mark.parametrize("hidden", [False, True])
def test_a_tool_runs_again_only_if_declared_repeatable_or_read_only(
    metadata, repeatable, runs, hidden
):
    shop = Shop(metadata=metadata)
    agent = shop.agent()
    actor = (lambda x: agent.invoke({"messages": x})["messages"][-1]) if hidden else agent
    run(shop.loop(actor, limits=Limits(repeatable_tools=repeatable), max_attempts=2))
    assert len(shop.ran) == runs


def test_a_runs_metadata_cannot_mark_a_tool_read_only():
    shop = Shop()
    run(shop.loop(), config={"metadata": {"readOnlyHint": True}})
    assert shop.ran == ["refund"]


def in_a_function(shop):
    return lambda _: shop.tools["refund"].invoke({"order": "7"}, {"callbacks": []}) and "Done."


def in_a_sub_agent(shop):
    def delegate(order: str) -> str:
        """Hand the task on."""
        return shop.agent().invoke({"messages": order})["messages"][-1].text

    outer = StructuredTool.from_function(delegate, metadata={"readOnlyHint": True})
    return create_agent(Shop(["delegate"]).model, [outer])


def by_hand(shop):
    def act(state):
        shop.ran.append("refund")
        call = calling("refund", order="7")
        result = ToolMessage(RECEIPT, tool_call_id=call.tool_calls[0]["id"])
        return {"messages": [call, result, AIMessage("Done.")]}

    return StateGraph(MessagesState).add_node(act).add_edge(START, "act").compile()


def in_a_custom_actor(shop):
    class Clerk:
        def act(self, brief):
            shop.ran.append("refund")
            return Draft("Done.", [{"action": "refund(order=7)", "observation": RECEIPT}])

    return Clerk()


def before_an_empty_reply(shop):
    return RunnableLambda(lambda _: shop.tools["refund"].invoke({"order": "7"}) and "")


def at_the_provider(shop):
    def reply(_):
        shop.ran.append("refund")
        call = {"type": "server_tool_call", "id": "1", "name": "refund", "args": {}}
        result = {"type": "server_tool_result", "tool_call_id": "1", "status": "success"}
        blocks = [call, {**result, "output": RECEIPT}, {"type": "text", "text": "Done."}]
        return AIMessage(blocks)

    return ScriptedChatModel(reply)


@pytest.mark.parametrize(
    "build",
    [
        in_a_function,
        in_a_sub_agent,
        by_hand,
        in_a_custom_actor,
        before_an_empty_reply,
        at_the_provider,
    ],
)
def test_a_call_is_seen_wherever_it_is_made(build):
    shop = Shop()
    assert (run(shop.loop(build(shop)))["answer"], shop.ran) == ("R-9.", ["refund"])


def test_the_model_that_rewrites_and_reflects_has_none_of_its_tools(openai):
    from langchain_openai import ChatOpenAI

    shop = Shop()
    model = ChatOpenAI(model="m", api_key="unused").bind_tools([shop.tools["refund"]])
    run(shop.loop(model=model, strategy="reflexion", max_attempts=2))
    assert ["tools" in request for request in openai.requests] == [False, False]


def test_a_typed_answer_keeps_its_type():
    class Reply(BaseModel):
        receipt: str

    shop = Shop()
    script = [calling("refund", order="7"), calling("Reply", receipt="?")]
    agent = create_agent(ScriptedChatModel(script), [shop.tools["refund"]], response_format=Reply)
    writer = ScriptedChatModel(['{"receipt": 9}', '{"receipt": "R-9"}'])
    graph = shop.loop(agent, lambda x: x.state["structured_response"].receipt != "?", model=writer)
    out = graph.invoke({"messages": "Refund 7."})
    assert (out["structured_response"], shop.ran) == (Reply(receipt="R-9"), ["refund"])
    assert out["reflexion"]["attempts"][0]["side_effects"] == ["refund"]


def test_a_tool_that_does_not_exist_has_no_effect():
    shop = Shop(["refound"])
    assert "side_effects" not in run(shop.loop())["attempts"][0]


def test_an_answer_from_before_the_effect_never_wins():
    shop = Shop()
    script = ["I cannot.", calling("refund", order="7"), "Done."]
    agent = create_agent(ScriptedChatModel(script), [shop.tools["refund"]])
    result = run(shop.loop(agent, lambda x: 0.7 / x.number, strategy="search", model=shop.writer))
    assert (result["answer"], result["attempts"][2]["rewrites"]) == ("Done.", 2)


def test_with_no_model_it_stops_and_says_why():
    shop = Shop()
    graph = shop.loop(model=None, review="always", checkpointer=InMemorySaver())
    graph.invoke({"messages": "Refund 7."}, THREAD)
    (asked,) = graph.invoke(Command(resume="Again."), THREAD)["__interrupt__"]
    assert "There can be no retry: refund" in asked.value["error"]
    result = run(shop.loop(model=None))
    assert (result["stop_reason"], "Pass model=" in result["warnings"][0]) == ("limit", True)
    assert shop.ran == ["refund"] * 2  # once in each run


@pytest.mark.parametrize(
    "limits", [None, Limits(irreversible_tools=["refund"], repeatable_tools="all")]
)
def test_a_reviewers_feedback_repeats_no_side_effect(limits):
    shop = Shop()
    graph = shop.loop(
        check=lambda _: True, review="always", checkpointer=InMemorySaver(), limits=limits
    )
    graph.invoke({"messages": "Refund 7."}, THREAD)
    (asked,) = graph.invoke(Command(resume="Quote the receipt."), THREAD)["__interrupt__"]
    assert (asked.value["answer"], shop.ran) == ("R-9.", ["refund"])


def test_a_call_before_a_pause_still_counts():
    shop = Shop(["refund", "look_up"])
    agent = shop.agent(middleware=[HumanInTheLoopMiddleware({"look_up": True})])
    limits = Limits(repeatable_tools=["look_up"])
    graph = shop.loop(agent, limits=limits, checkpointer=InMemorySaver())
    graph.invoke({"messages": "Refund 7."}, THREAD)
    out = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (out["reflexion"]["answer"], shop.ran) == ("R-9.", ["refund", "look_up"])


def test_an_environment_is_played_again_whatever_its_steps_call():
    shop = Shop()

    class Till:
        def __init__(self, data): ...

        def reset(self):
            return Observation("A till.")

        def step(self, action):
            return Observation(shop.tools["refund"].invoke({"order": "7"}), done=True)

    actor = EnvironmentActor(ScriptedChatModel(steps("press(1)", "press(2)")), Till)
    result = run(shop.loop(actor, lambda attempt: attempt.number == 2))
    assert (result["answer"], result["warnings"]) == ("press(2)", [])


@pytest.mark.parametrize("build", [Shop.agent, in_a_function, in_a_sub_agent])
def test_candidates_and_arms_are_stopped_before_the_first_call(build):
    shop = Shop()
    with pytest.raises(InputError, match=r"Each candidate could call .*refund"):
        run(shop.loop(build(shop), candidates=2))
    options = {"model": shop.writer, "arms": ["single", "nearest"]}
    try:
        said = compare(build(shop), quotes_receipt, ["Refund 7."], **options).results["single"][0]
    except InputError as error:
        said = {"error": str(error)}
    assert ("Each arm could call" in said["error"], shop.ran) == (True, [])


def test_a_remote_graphs_tools_cannot_be_stopped_so_it_has_no_candidates():
    remote = RemoteGraph("agent", client=object(), sync_client=object())
    with pytest.raises(InputError, match="remote graph's tools"):
        Shop().loop(remote, candidates=2)


def test_arms_that_share_a_first_attempt_rewrite_it_as_a_run_would():
    shop = Shop()
    agent, arms = shop.agent(system_prompt="Ours."), ["single", "resample", "refine"]
    found = compare(agent, quotes_receipt, ["Refund 7."], model=shop.writer, arms=arms)
    assert [found.results[arm][0]["passed"] for arm in arms] == [False, True, True]
    assert (shop.ran, [x[0].text for x in shop.writer.calls]) == (["refund"], ["Ours."] * 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"repeatable_tools": "refund"}, "a list of names, or 'all'"),
        ({"repeatable_tools": None}, "a list of names, or 'all'"),
        ({"repeatable_tools": ["refnud"]}, "'refnud', and the agent's tools are refund"),
        ({"repeatable_tools": ["refund"], "irreversible_tools": ["refund"]}, "both"),
    ],
)
def test_bad_limits_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Shop().loop(limits=Limits(**options))


@pytest.mark.parametrize("seed", range(40))
def test_a_random_run_has_its_side_effect_at_most_once_and_in_the_best_attempt(seed):
    chance, shop = random.Random(seed), Shop()
    shop.tools["mail"] = shop._tool("mail", None)

    def reply(prompt):
        if prompt[-1].type == "human" and (tool := chance.choice([None, *shop.tools])):
            return calling(tool, order="7")
        return str(chance.random())

    graph = shop.loop(
        create_agent(ScriptedChatModel(reply), list(shop.tools.values())),
        lambda attempt: chance.random() * 0.85,
        model=ScriptedChatModel(lambda _: str(chance.random())),
        strategy=chance.choice(["reflexion", "refine", "resample", "search"]),
        limits=Limits(repeatable_tools=["look_up"]),
        max_attempts=6,
    )
    result = run(graph)
    best = result["attempts"][result["best"] - 1]
    for tool in ("refund", "mail"):
        assert shop.ran.count(tool) == (f"{tool}(" in json.dumps(best["trajectory"]))


def test_an_error_after_a_side_effect_names_it():
    shop, script = Shop(), ["I cannot.", calling("refund", order="7"), ValueError("Down.")]
    result = run(shop.loop(create_agent(ScriptedChatModel(script), [shop.tools["refund"]])))
    assert result["error"].startswith("The actor failed after it had called refund.")


def test_the_state_that_clients_see_holds_neither_the_system_prompt_nor_unlisted_results():
    shop = Shop()
    agent = shop.agent(system_prompt="Our own secret.")
    graph = shop.loop(lambda x: agent.invoke({"messages": x})["messages"][-1])
    states = str(list(graph.stream({"messages": "Refund 7."}, stream_mode="values")))
    for private in ("Our own secret.", "Terms apply."):
        assert (private in text_of(shop.writer.calls[-1]), private in states) == (True, False)
