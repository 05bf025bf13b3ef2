"""The embedded model is led through a procedure, and no tool gets a value from an example."""

import asyncio
from datetime import date
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import HumanMessage, convert_to_messages
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.recall.plan import plan_of, with_hints
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.models.tuning import EMBEDDED
from tests.support.agents import calling, served, teach
from tests.support.loops import text_of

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


def test_it_sees_sample_values_and_each_next_call_and_the_chat_has_neither(store):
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
        ("human", f"{REQUEST}\n\nFirst call search with customer."),
        ("ai", [{"customer": "Omar Haddad"}]),
        ("tool", '{"id": "80001"}'),
        ("human", "Next call close with id, once for each."),
        ("ai", [{"id": "80001"}]),
        ("tool", "Closed."),
    ]
    assert [x.text for x in chat if x.type == "human"] == [REQUEST]
    desk.ask(*chat, "Thanks.")
    prompts = list(map(said, desk.model.calls))
    assert all(after[: len(before)] == before for before, after in pairwise(prompts))
    assert prompts[-1][-1] == ("human", "Thanks.")


def test_another_model_gets_placeholders_and_no_hint(store):
    desk = Desk(store, [SEARCH, "Done."], embedded=False)
    desk.ask()
    asked = [x.text for x in desk.model.calls[-1] if x.type == "human"]
    assert asked == ["Close all tickets of <name>.", REQUEST]


@pytest.mark.parametrize(
    ("found", "last", "choice"),
    [
        ("[]", "Nothing was found. Say so, and call no tool.", "none"),
        ("No tickets found.", "Nothing was found. Say so, and call no tool.", "none"),
        ("Error: the index is down.", "Error: the index is down.", None),
        ("Down for repairs.", "Down for repairs.", None),
        ("Balance: 0", "Next call close with id, once for each.", None),
    ],
)
def test_no_hint_pushes_on_after_a_search_that_gave_nothing(store, found, last, choice):
    learner = Learner(store, tool_failed=lambda call: "repairs" in call.result or None)
    desk = Desk(learner, [SEARCH, "None."], found=found)
    desk.ask()
    assert (desk.model.calls[-1][-1].text, desk.choices) == (last, [None, choice])


@pytest.mark.parametrize("embedded", [True, False])
def test_where_a_run_picked_among_rows_the_embedded_model_asks(empty, embedded):
    found = ("search", {"customer": "Ines Duarte"}, '{"id": "70001"}\n{"id": "70002"}')
    teach(empty, "Close the oldest ticket of Ines Duarte.", found, ("close", {"id": "70002"}, "OK"))
    desk = Desk(empty, [SEARCH, "Which?"], embedded=embedded)
    desk.ask("Close the oldest ticket of Omar Haddad.")
    prompt = desk.model.calls[-1]
    shown = [call["name"] for x in prompt if x.type == "ai" for call in x.tool_calls]
    assert prompt[2].text.endswith(", among others")
    assert ("close" in shown, "Ask which" in prompt[-1].text) == (not embedded, embedded)
    assert desk.choices[-1] == ("none" if embedded else None)


def test_a_hint_has_the_values_that_no_request_gives_and_asks_for_a_forgotten_lookup(empty):
    teach(
        empty,
        "Merge the open tickets of Ines Duarte and Ola Berg.",
        ("search", {"customer": "Ines Duarte"}, '{"id": "70001"}'),
        ("search", {"customer": "Ola Berg"}, "She has one."),
        ("close", {"id": "70001", "state": "open", "reason": "duplicate"}, "Closed."),
    )
    desk = Desk(empty, [SEARCH, SEARCH, "Done."], found='{"id": "80001"}, {"id": "80002"}')
    desk.ask("Merge the open tickets of Omar Haddad and Mia Wong.")
    assert [x.text.split("\n")[-1] for x in desk.model.calls[-1] if x.type == "human"][1:] == [
        "First call search with customer, once for each.",
        "Next call search with the other customer.",
        'Next call close with id, state, reason="duplicate", once for each that is meant.',
    ]


def test_a_model_that_stops_after_one_row_is_told_of_the_others(store):
    script = [SEARCH, *(calling("close", id=id) for id in ("80001", "80002")), "Done."]
    desk = Desk(store, script, found='[{"id": "80001"}, {"id": "80002"}]')
    desk.ask()
    assert [call[-1].text for call in desk.model.calls[1:]] == [
        "Next call close with id, once for each.",
        "Next call close with id, for each that is left.",
        "Closed.",
    ]


@pytest.mark.parametrize("results", [["[]", '{"id": "80001"}'], ['{"id": "80001"}', "[]"]])
def test_of_two_searches_one_may_find_nothing(results):
    calls = [
        {"name": "find", "args": {"name": "<name>"}, "result": "<email>"},
        {"name": "search", "args": {"of": "<email>", "state": "open"}, "result": "nothing found"},
        {"name": "search", "args": {"of": "<email>", "state": "held"}, "result": '{"id": "<id>"}'},
        {"name": "close", "args": {"id": "<id>"}},
    ]
    chat = served("Go.", ("find", {}, "ola@x.org"), *(("search", {}, x) for x in results))
    plan = plan_of("Close <name>'s open and held tickets.", calls)
    hinted = with_hints(convert_to_messages(chat), plan, None)
    assert [x.text for x in hinted if x.type == "human"][1:] == [
        "Next call search with of, state, once for each.",
        "Next call search with of, the other state.",
        "Next call close with id.",
    ]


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


def test_a_summary_is_not_told_to_start_again(store):
    desk = Desk(store, ["Done.", "Done."])
    summary = HumanMessage("So far: closed.", additional_kwargs={"lc_source": "summarization"})
    desk.ask(summary, desk.ask()[-1], "And now?")
    assert "First call" not in text_of(desk.model.calls[-1])


@pytest.mark.parametrize(
    ("task", "goes_on"),
    [("Close all tickets of {} now.", True), ("Are there any tickets of {}?", False)],
)
def test_a_run_with_nothing_to_do_borrows_steps_only_from_the_same_request(store, task, goes_on):
    teach(store, task.format("Ola Berg"), ("search", {"customer": "Ola Berg"}, "All are closed."))
    desk = Desk(store, [SEARCH, "Done."])
    desk.ask(task.format("Omar Haddad"))
    prompt = text_of(desk.model.calls[-1])
    assert said(desk.model.calls[-1])[7] == ("human", task.format("Greta"))
    assert ("Next call close" in prompt) == goes_on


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
