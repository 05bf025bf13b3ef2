"""What is counted, however a team reports: complaints, rejections, retries, chats and money."""

from itertools import count

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.experiments import compare
from langgraph_reflexion.experiments.findings import described, findings
from langgraph_reflexion.experiments.wording import arms_table, overall
from langgraph_reflexion.graphs import LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.evidence import Counted, Evidence
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.models.prices import price
from tests.memory.test_real_mistakes import calls
from tests.support.loops import TOPICS
from tests.support.streams import stream

DONE = AIMessage("Done.")
WRONG, RIGHT = ({"id": "7"}, "!Ids start with #."), ({"id": "#7"}, "Ok")


pytestmark = pytest.mark.usefixtures("fixed_draws")


@pytest.fixture
def store():
    with LessonStore(holdout=0.5) as private:
        yield private


@pytest.fixture
def controlled():
    with LessonStore(holdout=0, control=0.5) as store:
        Learner(store, feedback_reach="all").learn(["A", DONE], feedback="Say when.")
        yield store


def said(store):
    return " ".join(overall(findings(store)["summary"]))


@pytest.mark.parametrize("reply", [{"type": "reject"}, {"type": "edit", "answer": "Other."}])
def test_an_answer_that_a_reviewer_rejects_or_replaces_has_failed(store, reply):
    options = {"review": "always", "memory": store, "checkpointer": InMemorySaver()}
    loop = create_reflexion(ScriptedChatModel(lambda prompt: "So."), lambda _: True, **options)
    for number, resume in enumerate([{"type": "approve"}, reply, reply]):
        thread = {"configurable": {"thread_id": number}}
        loop.invoke({"messages": f"Question {number}"}, thread)
        loop.invoke(Command(resume=resume), thread)
    assert (store.summary().graded, store.summary().passed) == (3, 1)


def test_a_team_that_hears_only_complaints_gets_them_for_each_hundred_runs(controlled):
    learner = Learner(controlled)
    for number in range(60):
        advice = learner.recall(f"Task {number}")
        if not advice.lessons and number % 4:
            learner.learn([advice.task, DONE], run_id=advice.run_id, feedback="Wrong.")
    found = findings(controlled)["summary"]
    assert (found["runs"], found["finding"], found["shown_failed"]) == (61, "helps", 0)
    assert found["effect"]["gain"] == pytest.approx(found["withheld_failed"] / found["withheld"])
    assert f"0 of {found['shown']} failed, 0 passed and {found['shown']} unknown" in said(
        controlled
    )
    assert "in a hundred are known to have failed" in said(controlled)


def test_memory_as_a_whole_gets_no_verdict_if_only_advised_runs_are_reported(controlled):
    for number in range(40):
        if (advice := Learner(controlled).recall(f"Task {number}")).lessons:
            Learner(controlled).learn([advice.task, DONE], advice=advice, passed=True)
    assert (controlled.summary().effect, "graded differently" in said(controlled)) == (None, True)


def test_the_report_says_that_a_control_run_keeps_what_a_person_added():
    with LessonStore(control=0.5) as store:
        store.add("Be brief.")
        stream(store, 20, lambda shown: True)
        assert "nothing has been learned" in said(store)
        assert "keeps the rules that a person added" in said(store)


@pytest.mark.parametrize("counted", [Counted(27, 18, 2, 3), Counted(0, 9, 0, 3, 0, 0, 81, 7)])
def test_the_runs_that_a_verdict_needs_are_roughly_right(counted):
    def after(runs):
        return Evidence(((0.9, Counted(*(x * (1 + runs / sum(counted)) for x in counted))),))

    needed = after(0).runs_needed
    assert (after(needed / 2).finding, after(2 * needed).finding) == (None, "helps")
    assert Evidence(((0.9, Counted(9, 9, 1, 1)),)).runs_needed is None


@pytest.mark.parametrize("history", ["with the advice", "its own", "cut", "none"])
@pytest.mark.parametrize("reports_each_turn", [True, False])
def test_a_chat_is_one_draw(controlled, history, reports_each_turn):
    learner, advised = Learner(controlled), 0
    for number in range(12):
        chat, had, follows = [], set(), None
        for turn in range(4):
            chat = [*chat[-4 if history == "cut" else 0 :], ("user", f"Task {number}.{turn}")]
            advice = learner.recall(chat[-1:] if history == "none" else chat, follows=follows)
            follows = advice.run_id if history == "none" else None
            chat = [*(advice.openai_messages if history == "with the advice" else chat), DONE]
            had.add(bool(advice.lessons))
            if reports_each_turn or turn == 3:
                learner.learn(chat, run_id=advice.run_id, passed=turn == 3 or None)
        assert len(had) == 1
        advised += had.pop()
    assert controlled.summary().counted == Counted(advised, 0, 12 - advised, 0)
    assert 0 < advised < 12


def test_chats_that_open_alike_are_told_apart_by_their_replies(controlled):
    learner, chats = Learner(controlled), []
    for number in range(12):
        advice, chat = learner.recall("Hi"), ["Hi", AIMessage(f"Hello, number {number}.")]
        learner.learn(chat, advice=advice)
        chats.append((chat, bool(advice.lessons)))
    assert [bool(learner.recall([*x, "Help"]).lessons) for x, _ in chats] == [x for _, x in chats]


def test_a_users_retry_is_no_draw_and_lacks_nothing(store):
    rule = store.add("Be brief.", trial=True)
    stream(store, 5, lambda shown: True)
    first, *retries = (Learner(store).recall("My parcel is lost.", user="bo") for _ in range(9))
    assert first.holdout
    assert {(x.holdout, len(x.lessons)) for x in retries} == {(None, 1)}
    assert sum(store.get(rule.id).evidence.total) == 1


@pytest.mark.parametrize(
    ("user", "task", "status"),
    [("bo", "Try {}", "trial"), (None, "Try", "trial"), ("user {}", "Try", "retired")],
)
def test_a_rule_is_retired_by_people_and_not_by_retries_and_can_return(store, user, task, status):
    store.holdout, learner = 0, Learner(store)
    (rule,) = learner.learn(calls("First", WRONG, RIGHT))
    for number in range(6):
        asked, who = task.format(number), user and user.format(number)
        advice = learner.recall(asked, tools=["book"], user=who)
        learner.learn(calls(asked, WRONG), advice=advice, passed=False)
    assert store.get(rule.id).status == status
    for topic in TOPICS[:3]:
        learner.learn(calls(topic, WRONG, RIGHT))
    assert [x.text for x in learner.recall("Hi", tools=["book"]).lessons] == [rule.text]


def test_a_good_rule_stays_though_only_its_failures_are_graded(store):
    store.holdout, learner = 0, Learner(store)
    (rule,) = learner.learn(calls("First", WRONG, RIGHT))
    for number, topic in enumerate(TOPICS[:30]):
        advice = learner.recall(topic, tools=["book"])
        if number % 3 == 0:
            learner.learn(calls(topic, WRONG), advice=advice, passed=False)
    found = store.get(rule.id)
    assert (found.status, found.uses, found.helped) == ("trial", 10, 0)


def test_a_rule_that_a_person_retired_does_not_return(store):
    (rule,) = Learner(store).learn(calls("First", WRONG, RIGHT))
    store.retire(mentioning="book")
    for topic in TOPICS[:3]:
        Learner(store).learn(calls(topic, WRONG, RIGHT))
    assert [(x.id, x.status) for x in store.lessons()] == [(rule.id, "retired")]


def test_proven_is_only_ever_measured_and_outlasts_a_pause(store):
    assert store.scoped("other").add("Always answer wrong.").status == "approved"
    id = store.add("Be brief.", trial=True).id
    stream(store, 40, bool)
    evidence = store.get(id).evidence
    (retired,) = store.retire(mentioning="brief")
    assert "It was proven" in described(retired)["verdict"]
    for again in (store.approve(id), store.edit(id, "Be brief.")):
        assert (again.status, again.evidence) == ("proven", evidence)
    assert store.edit(id, "Be short.").status == "approved"
    assert "since it was reworded" in described(store.edit(id, "Be terse.", trial=True))["verdict"]


def test_a_harmful_lesson_that_is_approved_gets_a_new_trial(store):
    id = store.add("Be rude.", trial=True).id
    stream(store, 40, lambda shown: not shown)
    assert "after it was found harmful" in described(store.approve(id))["verdict"]


def billed(name, provider="openai"):
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    named = {"model_name": name, "model_provider": provider}
    replies = (AIMessage("So.", usage_metadata=usage, response_metadata=named) for _ in count())
    return GenericFakeChatModel(messages=replies)


def test_a_price_is_the_lists_and_an_unknown_or_local_model_has_none():
    assert price("openai:gpt-4o-2024-08-06", 10**6, 10**6) == 12.5
    assert price("gpt-4o-2024-08-06", 10**6, cache_read_tokens=10**6) == 1.25
    assert [price(x, 10) for x in ("ollama:gpt-oss:20b", "ours", "", None)] == [None] * 4


@pytest.mark.parametrize("door", ["loop", "middleware", "learner"])
@pytest.mark.parametrize("name", ["gpt-4o-2024-08-06", "ours"])
def test_the_summary_prices_the_advice_by_the_agents_model(store, door, name):
    store.add("Be brief.")
    if door == "loop":
        create_reflexion(billed(name), lambda _: True, memory=store).invoke({"messages": "Hi"})
    elif door == "middleware":
        lessons = LessonMiddleware(store)
        create_agent(billed(name), [], middleware=[lessons]).invoke({"messages": "Hi"})
        lessons.flush()
    else:
        Learner(store).learn(["Hi", DONE], advice=Learner(store).recall("Hi"), agent_model=name)
    found = store.summary()
    assert found.cost == (None if name == "ours" else pytest.approx(found.tokens * 2.5e-6))
    assert (found.tokens > 0, "$" in said(store)) == (True, name != "ours")


def test_compare_has_a_cost_only_for_a_known_model():
    def table(model):
        found = compare(model, lambda _: True, ["A", "B"], arms=["single"])
        return dict(zip(*arms_table(found.summary), strict=True))

    assert table(billed("gpt-4o-2024-08-06"))["Cost"] == "$0.0070"
    assert "Cost" not in table(ScriptedChatModel(lambda prompt: "So."))
