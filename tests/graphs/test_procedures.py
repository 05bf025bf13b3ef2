"""An agent with the middleware sees a recalled procedure as real tool turns."""

import json
import re

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.recall.procedures import calls_of
from langgraph_reflexion.models import ScriptedChatModel, load_model
from langgraph_reflexion.models.providers import takes_made_up_calls
from tests.support.agents import calling, clerk, served, support_agent, teach
from tests.support.loops import text_of
from tests.support.providers import ProviderServer


@pytest.fixture
def taught(store):
    call = calling("refund", order="ORD-1207")
    result = ToolMessage("Refunded to Ines.", tool_call_id=call.tool_calls[0]["id"])
    with LessonStore(embeddings=store.embeddings, examples=3, holdout=0) as own:
        Learner(own).learn(["Refund order 1207.", call, result, AIMessage("Sent.")], passed=True)
        yield own


def said(prompt):
    return [(x.type, x.text, getattr(x, "tool_calls", None)) for x in prompt]


def test_its_calls_are_turns_with_stand_ins_and_stay_out_of_the_chat(taught):
    model = ScriptedChatModel(clerk)
    agent = support_agent(LessonMiddleware(taught), model=model)
    output = agent.invoke({"messages": "Refund order 88."})
    asked, call, result, answer, request = model.calls[0]
    (number,) = re.findall(r"^Refund order (\d{4})\.$", asked.text)
    assert [(x["name"], x["args"]) for x in call.tool_calls] == [
        ("refund", {"order": f"ORD-{number}"})
    ]
    assert (result.tool_call_id, answer.text) == (call.tool_calls[0]["id"], "Sent.")
    assert re.fullmatch(r"Refunded to [A-Z][a-z]+\.", result.text)
    assert not re.search("1207|Ines", text_of(model.calls[0]))
    assert output["messages"][0].text == request.text == "Refund order 88."
    assert number not in text_of(output["messages"])


@pytest.mark.parametrize("saver", [None, InMemorySaver()], ids=["sent back", "checkpointed"])
def test_a_later_turn_begins_as_the_first_did_and_repeats_no_procedure(taught, saver):
    model, thread = ScriptedChatModel(clerk), {"configurable": {"thread_id": "1"}}
    agent = support_agent(LessonMiddleware(taught), model=model, checkpointer=saver)
    history = agent.invoke({"messages": "Refund order 88."}, thread)["messages"]
    first = said(model.calls[-1])
    again = [*([] if saver else history), HumanMessage("Refund order 89.")]
    agent.invoke({"messages": again}, thread)
    assert said(model.calls[-1])[: len(first)] == first
    assert (
        text_of(model.calls[-1]).count("Refunded to"),
        "You called" in text_of(model.calls[-1]),
    ) == (1, False)


def test_an_agent_without_the_tool_is_told_in_words(taught):
    model = ScriptedChatModel(["No."])
    create_agent(model, middleware=[LessonMiddleware(taught)]).invoke(
        {"messages": "Refund order 88."}
    )
    assert [x.type for x in model.calls[0]] == ["human", "ai", "human"]
    assert "You called refund" in model.calls[0][0].text


def test_a_chat_that_only_speaks_of_a_call_is_no_procedure(store):
    said = 'You called refund({"id": 7}) on Monday. Is it about that?'
    with LessonStore(embeddings=store.embeddings, examples=3, holdout=0) as own:
        chat = ["Where is my refund?", ("ai", said), "Yes", ("ai", "It arrives in 5 days.")]
        (example,) = Learner(own).learn(chat, passed=True)
        (shown,) = Learner(own).recall("Where is my refund?").record()["examples"]
    assert (said in example.steps, example.is_procedure) == (True, False)
    assert (shown["text"], "calls" in shown) == ("It arrives in 5 days.", False)


def test_a_procedure_whose_steps_were_edited_in_an_export_gives_no_turns(taught, tmp_path):
    taught.export(file := tmp_path / "x")
    file.write_text(file.read_text().replace("You called", "Then you called"))
    taught.load(file, replace=True)
    (shown,) = Learner(taught).recall("Refund order 88.").record()["examples"]
    assert ("Then you called" in shown["steps"], "calls" in shown) == (True, False)


def learned(store, request, *calls):
    with LessonStore(embeddings=store.embeddings, examples=3, holdout=0) as own:
        teach(own, request, *calls)
        (example,) = own.examples()
    return example.task, [tuple(call.values()) for call in calls_of(example)]


def test_stand_ins_show_where_each_argument_came_from_and_which_rows_were_chosen(store):
    rows = [{"id": f"7000{n}", "state": "On hold", "due": f"2031-0{n + 1}-10"} for n in range(4)]
    task, (first, second, search, *moves) = learned(
        store,
        "Give Ola the late tickets of Ines that are on hold.",
        ("find", {"name": "Ines"}, "ines@x.org"),
        ("find", {"name": "Ola"}, "ola@x.org"),
        ("search", {"owner": "ines@x.org", "state": "On hold"}, json.dumps(rows)),
        *(("move", {"id": row["id"], "to": "ola@x.org"}, "Moved.") for row in rows[:2]),
    )
    assert (
        task == f"Give {second[1]['name']} the late tickets of {first[1]['name']} that are on hold."
    )
    assert search[1] == {"owner": first[2], "state": "On hold"}
    shown = json.loads(search[2])
    assert [x[1] for x in moves] == [{"id": row["id"], "to": second[2]} for row in shown[:2]]
    days = [row["due"] for row in shown]
    assert (len(set(days)), sorted(days), {row["state"] for row in shown}) == (4, days, {"On hold"})
    assert not re.search(
        "Ines|Ola|x.org|7000|-10", json.dumps([task, first, second, search, moves])
    )


def test_a_long_result_keeps_the_rows_that_were_used_and_loses_its_prose(store):
    rows = [{"id": f"7{n:04}", "note": "She has moved to a care home."} for n in range(500)]
    found = ("search", {"state": "open"}, json.dumps(rows))
    _, (search, close) = learned(store, "Close it.", found, ("close", {"id": "70400"}, "Closed."))
    assert close[1]["id"] in [row["id"] for row in json.loads(search[2])]
    assert (len(json.loads(search[2])), "care home" in search[2]) == (5, False)


@pytest.mark.parametrize("empty", ["[]", "{}", "Rows found: 0"])
def test_a_search_that_led_nowhere_is_left_out_unless_it_was_one_of_several(store, empty):
    _, calls = learned(
        store,
        "Close the open and held tickets of Ines Duarte.",
        ("search", {"owner": "Ines Duarte"}, empty),
        ("search", {"customer": "Ines Duarte", "state": "open"}, empty),
        ("search", {"customer": "Ines Duarte", "state": "held"}, '{"id": "70001"}'),
    )
    assert [given.get("state") for _, given, _ in calls] == ["open", "held"]


@pytest.mark.parametrize(
    ("chat", "kept"),
    [
        ([*served("Close ticket 7.", ("search", {"name": 7}, "[]")), AIMessage("It is gone.")], 0),
        ([*served("Close ticket 7.", ("close", {"id": 7}, "null")), AIMessage("Done.")], 1),
        ([*served("Close ticket 7.", ("close", {"id": 7}, "No problem")), AIMessage("Done.")], 1),
        (served("Close ticket 7.", *[("read", {"id": 7}, "It is closed.")] * 3), 0),
        (served("Close ticket 7.", ("hand_over", {"id": 7}, "A person has it.")), 0),
    ],
    ids=["found nothing", "no result to give", "no problem", "in circles", "no answer"],
)
def test_a_pass_by_luck_is_no_procedure(store, chat, kept):
    with LessonStore(embeddings=store.embeddings, examples=3) as own:
        Learner(own).learn(chat, passed=True)
        assert len(own.examples()) == kept


@pytest.mark.parametrize(
    ("request_", "tool"),
    [
        ("Akira is taking over Reese Thomas. Can you do that in the crm?", "assign"),
        ("Please drop Quinn Harris from the crm.", "delete"),
        ("What is the boiling point of water?", None),
    ],
)
def test_a_requests_own_names_do_not_keep_it_from_its_procedure(request_, tool):
    solved = {
        "Ola is taking over Ines Duarte. Can you do that in the crm?": "assign",
        "Please drop Ines Duarte from the crm.": "delete",
        "Add Ines Duarte to the crm for Ola.": "add",
    }
    with LessonStore(examples=1, holdout=0) as store:
        for task, name in solved.items():
            call = (name, {"customer": "Ines Duarte", "owner": "Ola"}, "Saved.")
            teach(store, task, call)
        shown = Learner(store).recall(request_).examples
    assert [calls_of(x)[0]["name"] for x in shown] == [tool] * bool(tool)


@pytest.mark.parametrize("spelled", ["nia", "Nia"])
def test_a_name_in_lower_case_stays_in_no_part_of_a_procedure(spelled):
    address = "nia.o@x.org"
    chat = served(
        "Write to nia.", ("find", {"name": spelled}, address), ("act", {"on": address}, "OK")
    )
    with LessonStore(examples=3) as store:
        Learner(store).learn([*chat, AIMessage("Nia is done, so tell nia.")], passed=True)
        (kept,) = store.examples()
    assert "nia" not in f"{kept.task} {kept.steps} {kept.text}".lower()


@pytest.mark.parametrize(
    ("request_", "tool"),
    [
        ("Move all of olga's tasks that are in progress to nia", "hand_over"),
        ("Move all of olga's late tasks in the backlog to in progress", "start"),
        ("Move all of olga's open tasks to the backlog", "shelve"),
    ],
)
def test_a_new_wording_gets_the_procedure_with_its_words_and_as_many_people(request_, tool):
    solved = {
        "Move all of Ines's tasks that are in progress to in review": "review",
        "Ines is sick, so hand her tasks in progress to Ola.": "hand_over",
        "Ines has some late tasks in the backlog. Can you move them to in progress?": "start",
        "Can you move all of Ines's open tasks to the backlog?": "shelve",
    }
    with LessonStore(examples=1, holdout=0) as store:
        for task, name in solved.items():
            people = {"owner": "Ines", **({"user": "Ola"} if "Ola" in task else {})}
            teach(store, task, (name, people, "Saved."))
        (shown,) = Learner(store).recall(request_).examples
    assert calls_of(shown)[0]["name"] == tool


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_server_that_may_refuse_made_up_calls_is_told_in_words(taught, provider):
    with ProviderServer() as server:
        agent = support_agent(LessonMiddleware(taught), model=server.model(provider))
        agent.invoke({"messages": "Refund order 88."})
    asked, _, _ = server.requests[0]["messages"]
    assert "You called refund" in asked["content"]


@pytest.mark.parametrize("name", ["openai:gpt-5-mini", "anthropic:claude-sonnet-4-5"])
def test_the_providers_own_servers_take_them(name, monkeypatch):
    for variable in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"):
        monkeypatch.delenv(variable, raising=False)
    assert takes_made_up_calls(load_model(name, api_key="unused").bind(stop=["."]))
