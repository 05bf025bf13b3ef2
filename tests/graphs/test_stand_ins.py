"""A model sees a procedure with stand-ins, and no tool is given one."""

import asyncio
import json
from contextlib import nullcontext
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.core.errors import ModelError
from langgraph_reflexion.graphs import LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.models.embedded import EMBEDDED
from tests.support.agents import calling, teach

REQUEST = "Close all tickets of Omar Haddad."
SEARCH = calling("search", customer="Omar Haddad")


@pytest.fixture
def empty():
    with LessonStore(examples=3, holdout=0) as own:
        yield own


@pytest.fixture
def store(empty):
    found = ("search", {"customer": "Ines Duarte"}, '{"id": "70001"}\n{"id": "70002"}')
    closed = (("close", {"id": id}, "Closed.") for id in ("70001", "70002"))
    teach(empty, "Close all tickets of Ines Duarte.", found, *closed)
    return empty


class Desk:
    def __init__(
        self, store, script, *, embedded=True, sync=True, found='{"id": "80001"}', **options
    ):
        self.closed, self.choices, self.lessons = [], [], LessonMiddleware(store)
        self.model = ScriptedChatModel(script, metadata={EMBEDDED: True} if embedded else {})

        @tool
        def search(customer: str) -> str:
            """Find tickets."""
            return found

        @tool
        def close(id: str) -> str:
            """Close a ticket."""
            self.closed.append(id)
            return "Closed."

        @wrap_model_call
        def noting(request, handler):
            self.choices.append(request.tool_choice)
            return handler(request)

        middleware = [self.lessons, *[noting] * sync]
        self.agent = create_agent(self.model, [search, close], middleware=middleware, **options)

    def ask(self, *chat):
        return self.agent.invoke({"messages": list(chat or [REQUEST])})["messages"]


def said(prompt):
    return [(x.type, x.text or [y["args"] for y in x.tool_calls]) for x in prompt]


def made_up(store):
    """The stand-ins for the procedure's customer and tickets."""
    search, *closed = store.examples()[0].calls
    return search.arguments["customer"], *(call.arguments["id"] for call in closed)


@pytest.mark.parametrize("embedded", [True, False])
def test_every_model_sees_stand_ins_and_the_chat_has_none(store, embedded):
    script = [SEARCH, calling("close", id="80001"), "Done.", "Welcome."]
    desk, (name, one, other) = Desk(store, script, embedded=embedded), made_up(store)
    chat = desk.ask()
    assert said(desk.model.calls[0]) == [
        ("human", f"Close all tickets of {name}."),
        ("ai", [{"customer": name}]),
        ("tool", f'{{"id": "{one}"}}\n{{"id": "{other}"}}'),
        ("ai", [{"id": one}, {"id": other}]),
        ("tool", "Closed."),
        ("tool", "Closed."),
        ("ai", "Done."),
        ("human", REQUEST),
    ]
    assert not {"Ines", "Duarte", "70001", "70002"} & {*name.split(), one, other}
    assert [x.text for x in chat if x.type == "human"] == [REQUEST]
    desk.ask(*chat, "Thanks.")
    prompts = list(map(said, desk.model.calls))
    assert all(after[: len(before)] == before for before, after in pairwise(prompts))
    assert prompts[-1][-1] == ("human", "Thanks.")


@pytest.mark.parametrize("found", ["[]", '[{"id": "80001"}, {"id": "80002"}]'])
def test_memory_never_orders_or_forbids_a_call(store, found):
    request = "Do not close the tickets of Omar Haddad, just list them."
    desk = Desk(store, [SEARCH, "Here."], found=found)
    desk.ask(request)
    assert "close" in [x.tool_calls[0]["name"] for x in desk.model.calls[0] if x.text == ""]
    assert [x.text for x in desk.model.calls[-1][-3:]] == [request, "", found]
    assert desk.choices == [None, None]


def test_a_made_up_name_that_comes_up_later_in_lower_case_passes(store):
    name = made_up(store)[0]
    desk = Desk(
        store, [SEARCH, calling("search", customer=name), "Done."], found=f"Ask {name.lower()}."
    )
    assert desk.ask()[4].status == "success"


def test_dates_keep_their_order_around_the_one_that_was_asked_for(empty):
    days = ["2031-05-19", "2031-05-20", "2031-05-21"]
    rows = ("search", {"before": days[1]}, json.dumps([{"due": day} for day in days]))
    teach(empty, "List what is late.", rows)
    (call,) = empty.examples()[0].calls
    early, today, late = (row["due"] for row in json.loads(call.result))
    assert early < days[0] < today == call.arguments["before"] < days[2] < late


def test_a_call_that_needs_the_one_before_keeps_a_turn_of_its_own(empty):
    first = ("search", {"customer": "Ines Duarte"}, '{"id": "70001"}')
    teach(empty, "Close all tickets of Ines Duarte.", first, ("search", {"id": "70001"}, "On."))
    desk = Desk(empty, ["Done."])
    desk.ask()
    assert [len(x.tool_calls) for x in desk.model.calls[0] if x.type == "ai"] == [1, 1, 0]


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("embedded", [True, False])
def test_a_copied_value_reaches_no_tool_and_teaches_nothing(store, embedded, sync):
    copy = made_up(store)[1]
    script = [*(calling("close", id=id) for id in (copy, copy, "80001")), "Done."]
    desk = Desk(store, script, embedded=embedded, sync=sync)
    chat = (
        desk.ask() if sync else asyncio.run(desk.agent.ainvoke({"messages": REQUEST}))["messages"]
    )
    desk.lessons.flush()
    assert (desk.closed, store.lessons()) == (["80001"], [])
    assert (chat[2].status, "real value of id" in chat[2].text) == ("error", True)


def test_it_is_also_kept_from_a_tool_that_runs_after_a_pause(store):
    options = {"checkpointer": InMemorySaver(), "interrupt_before": ["tools"]}
    desk = Desk(store, [calling("close", id=made_up(store)[1]), "Done."], **options)
    for given in ({"messages": REQUEST}, Command(resume=True)):
        output = desk.agent.invoke(given, {"configurable": {"thread_id": "1"}})
    assert (desk.closed, output["messages"][2].status) == ([], "error")


@pytest.mark.parametrize("source", ["user", "tool", "system"])
def test_a_real_value_that_is_also_a_stand_in_passes(store, source):
    id = made_up(store)[1]
    texts = dict.fromkeys(["user", "tool", "system"], "See to it.") | {source: f"It is {id}."}
    script = [SEARCH, calling("close", id=id), "Done."]
    desk = Desk(store, script, found=texts["tool"], system_prompt=texts["system"])
    desk.ask(f"{REQUEST} {texts['user']}")
    assert ({"id": id} in said(desk.model.calls[0])[4][1], desk.closed) == (True, [id])


def test_a_later_turn_of_a_chat_that_the_caller_keeps_is_guarded_too(store):
    desk = Desk(store, ["Which ones?", calling("close", id=made_up(store)[1]), "Done."])
    assert (desk.ask(*desk.ask(), "All of them")[-2].status, desk.closed) == ("error", [])


@pytest.mark.parametrize("is_real", [False, True])
def test_the_loop_stops_a_copied_value_before_the_tool(store, is_real):
    id = made_up(store)[1]
    desk = Desk(
        store.scoped("none"), [SEARCH, calling("close", id=id), "Done."], found=id * is_real
    )
    loop = create_reflexion(desk.agent, lambda _: True, memory=store, model=desk.model)
    with nullcontext() if is_real else pytest.raises(ModelError, match="came from an example"):
        loop.invoke({"messages": REQUEST})
    assert desk.closed == [id] * is_real
