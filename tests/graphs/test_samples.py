"""The embedded model sees a procedure with sample values, and no tool is given one."""

import asyncio
from datetime import date
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.graphs import LessonMiddleware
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


def test_it_sees_sample_values_and_the_chat_has_none(store):
    desk = Desk(store, [SEARCH, calling("close", id="80001"), "Done.", "Welcome."])
    chat = desk.ask()
    assert said(desk.model.calls[-1]) == [
        ("human", "Close all tickets of Dmitri."),
        ("ai", [{"customer": "Dmitri"}]),
        ("tool", '{"id": "9623"}, {"id": "9760"}'),
        ("ai", [{"id": "9623"}, {"id": "9760"}]),
        ("tool", "OK"),
        ("tool", "OK"),
        ("ai", "Done."),
        ("human", REQUEST),
        ("ai", [{"customer": "Omar Haddad"}]),
        ("tool", '{"id": "80001"}'),
        ("ai", [{"id": "80001"}]),
        ("tool", "Closed."),
    ]
    assert [x.text for x in chat if x.type == "human"] == [REQUEST]
    desk.ask(*chat, "Thanks.")
    prompts = list(map(said, desk.model.calls))
    assert all(after[: len(before)] == before for before, after in pairwise(prompts))
    assert prompts[-1][-1] == ("human", "Thanks.")


def test_another_model_gets_placeholders(store):
    desk = Desk(store, [SEARCH, "Done."], embedded=False)
    desk.ask()
    asked = [x.text for x in desk.model.calls[-1] if x.type == "human"]
    assert asked == ["Close all tickets of <name>.", REQUEST]


@pytest.mark.parametrize("found", ["[]", '[{"id": "80001"}, {"id": "80002"}]'])
def test_memory_never_orders_or_forbids_a_call(store, found):
    request = "Do not close the tickets of Omar Haddad, just list them."
    desk = Desk(store, [SEARCH, "Here."], found=found)
    desk.ask(request)
    assert "close" in [x.tool_calls[0]["name"] for x in desk.model.calls[0] if x.text == ""]
    assert [x.text for x in desk.model.calls[-1][-3:]] == [request, "", found]
    assert desk.choices == [None, None]


def test_a_sample_name_that_comes_up_later_in_lower_case_passes(store):
    desk = Desk(store, [SEARCH, calling("search", customer="Dmitri"), "Done."], found="Ask dmitri.")
    assert desk.ask()[4].status == "success"


def test_no_sample_is_a_name_in_the_request(store):
    desk = Desk(store, [calling("search", customer="Dmitri"), "Done."])
    chat = desk.ask("Close all tickets of dmitri.")
    assert desk.model.calls[0][0].text == "Close all tickets of Elif."
    assert chat[2].status == "success"


@pytest.mark.parametrize(
    ("task", "orders", "day"),
    [
        ("Close what is late.", "Today is 2031-05-20.", "2031-05-20"),
        ("Close what is due on March 3.", "Today is 2031-05-20.", "2031-03-14"),
        ("Close what is due on March 3.", "Be brief.", "{}-03-14"),
    ],
)
def test_a_sample_date_is_the_requests_day_or_the_agents_today(empty, task, orders, day):
    teach(empty, task, ("close", {"due": "2023-03-03"}, "Closed."))
    desk = Desk(empty, ["Done."], system_prompt=orders)
    desk.ask(task)
    assert desk.model.calls[0][2].tool_calls[0]["args"] == {"due": day.format(date.today().year)}


def test_a_call_that_needs_the_one_before_keeps_a_turn_of_its_own(empty):
    first = ("search", {"customer": "Ines Duarte"}, '{"id": "70001"}')
    teach(empty, "Close all tickets of Ines Duarte.", first, ("search", {"id": "70001"}, "On."))
    desk = Desk(empty, ["Done."])
    desk.ask()
    assert [len(x.tool_calls) for x in desk.model.calls[0] if x.type == "ai"] == [1, 1, 0]


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize(("embedded", "copy"), [(True, "9623"), (False, "<number_a>")])
def test_a_copied_value_reaches_no_tool_and_teaches_nothing(store, embedded, copy, sync):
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
    desk = Desk(store, [calling("close", id="9623"), "Done."], **options)
    for given in ({"messages": REQUEST}, Command(resume=True)):
        output = desk.agent.invoke(given, {"configurable": {"thread_id": "1"}})
    assert (desk.closed, output["messages"][2].status) == ([], "error")


@pytest.mark.parametrize("source", ["user", "tool", "system"])
def test_a_real_value_that_is_also_a_sample_passes(store, source):
    texts = dict.fromkeys(["user", "tool", "system"], "See to it.") | {source: "It is 9623."}
    script = [SEARCH, calling("close", id="9623"), "Done."]
    desk = Desk(store, script, found=texts["tool"], system_prompt=texts["system"])
    desk.ask(f"{REQUEST} {texts['user']}")
    assert said(desk.model.calls[0])[4] == ("ai", [{"id": "9623"}, {"id": "9760"}])
    assert desk.closed == ["9623"]
