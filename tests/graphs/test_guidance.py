"""The embedded model is led through a procedure, and no tool gets a value from an example."""

import asyncio
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.models.tuning import EMBEDDED
from tests.support.agents import calling, served
from tests.support.loops import text_of

REQUEST = "Close all tickets of Omar Haddad."
SEARCH = calling("search", customer="Omar Haddad")


@pytest.fixture
def store():
    with LessonStore(examples=3, holdout=0) as own:
        found = ("search", {"customer": "Ines Duarte"}, '{"id": "70001"}\n{"id": "70002"}')
        closed = (("close", {"id": id}, "Closed.") for id in ("70001", "70002"))
        teach(own, "Close all tickets of Ines Duarte.", found, *closed)
        yield own


def teach(store, request, *calls):
    Learner(store).learn([*served(request, *calls), AIMessage("Done.")], passed=True)


class Desk:
    def __init__(self, store, script, *, embedded=True, found='{"id": "80001"}', **options):
        self.closed, self.lessons = [], LessonMiddleware(store)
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

        self.agent = create_agent(self.model, [search, close], middleware=[self.lessons], **options)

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


@pytest.mark.parametrize("found", ["[]", "Error: the index is down."])
def test_no_hint_pushes_on_after_a_search_that_gave_nothing(store, found):
    desk = Desk(store, [SEARCH, "None."], found=found)
    desk.ask()
    assert desk.model.calls[-1][-1].text == found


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


def test_a_call_that_needs_the_one_before_keeps_a_turn_of_its_own():
    with LessonStore(examples=3, holdout=0) as store:
        first = ("search", {"customer": "Ines Duarte"}, '{"id": "70001"}')
        teach(store, "Close all tickets of Ines Duarte.", first, ("search", {"id": "70001"}, "On."))
        desk = Desk(store, ["Done."])
        desk.ask()
    assert [len(x.tool_calls) for x in desk.model.calls[0] if x.type == "ai"] == [1, 1, 0]


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize(("embedded", "copy"), [(True, "9623"), (False, "<number_a>")])
def test_a_copied_value_reaches_no_tool_and_teaches_nothing(store, embedded, copy, sync):
    script = [*(calling("close", id=id) for id in (copy, copy, "80001")), "Done."]
    desk = Desk(store, script, embedded=embedded)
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
