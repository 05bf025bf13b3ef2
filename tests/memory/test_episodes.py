"""Reflecting on failed episodes: a model writes a lesson, and a reviewer gets what is unfit."""

import json
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, SystemMessage, convert_to_openai_messages

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.models.wrappers import DeferredModel
from tests.memory.test_general import step
from tests.support.agents import support_agent
from tests.support.loops import TOPICS, text_of

LESSON = "When a customer asks for a refund, check the order's date first."
POLICY = "# Refunds\n- Refund an order only within 30 days of its date.\n# Tone\n- Be brief."


def episode(order, *tools, request="Refund my order {}, please."):
    steps = [x for tool in tools for x in step(tool, "Ok", order=f"ORD-{order}")]
    return [SystemMessage(POLICY), request.format(f"ORD-{order}"), *steps, AIMessage("Done.")]


def answering(*replies):
    return ScriptedChatModel(list(replies))


@pytest.mark.parametrize("examples", [0, 3])
def test_a_failure_is_read_beside_a_pass_and_its_lesson_reaches_the_next(examples):
    with LessonStore(examples=examples, holdout=0) as store:
        learner = Learner(store, model := answering(LESSON))
        learner.learn(episode(1001, "check_date", "refund"), passed=True)
        for _ in range(2):
            learner.learn(episode(2002, "refund"), passed=False)
        ((prompt,),) = model.calls
        assert all(x in prompt.text for x in ("30 days", "ORD-2002", "You called check_date"))
        assert "1001" not in prompt.text
        assert [x.text for x in learner.recall("I would like a refund of my order.").lessons] == [
            LESSON
        ]
        assert store.recall(TOPICS[0]) == []
        assert (store.summary().model_calls, store.summary().learning_tokens > 50) == (1, True)


def test_a_forgotten_users_pass_is_shown_to_no_model(store):
    learner = Learner(store, model := answering(LESSON))
    learner.learn(episode(1001, "check_date", "refund"), passed=True, user="ann")
    store.forget(user="ann")
    learner.learn(episode(2002, "refund"), passed=False)
    assert "check_date" not in text_of(model.calls[0])


@pytest.mark.parametrize(
    ("reply", "warning", "status"),
    [
        ("When ORD-2002 is asked for, refund it.", "held a value", "pending"),
        ('{"lesson": "When"}', "it is code", "pending"),
        ("Explain. " * 99, "longer than", "pending"),
        ("Explain the flight's connections, and name the timeout.", "", "trial"),
        ("Vor einer Erstattung das Datum prüfen.", "", "trial"),
        (json.dumps({"reason": "It was too late.", "answer": LESSON}), "", "trial"),
        (json.dumps({"reason": "An outage.", "answer": ""}), "", None),
        (RuntimeError("down"), "model failed", None),
        ("NONE", "", None),
    ],
)
def test_a_model_is_believed_and_what_is_unfit_waits(store, caplog, reply, warning, status):
    mended = [*step("refund", "!Ids start with ORD-.", order="2002"), *episode(2002, "refund")[2:]]
    rule, *own = Learner(store, answering(reply)).learn([*episode(2002)[:2], *mended], passed=False)
    assert (rule.tool, [x.status for x in own]) == ("refund", [status] if status else [])
    assert warning in caplog.text if warning else not caplog.text
    assert store.summary().graded == 1
    for lesson in (x for x in own if x.status == "pending"):
        assert (warning in lesson.refusal, "2002" in lesson.text) == (True, False)
        approved = store.approve(lesson.id)
        assert (approved.status, approved.refusal) == ("trial", None)


def test_a_provider_is_given_a_schema(store, openai):
    openai.reply = lambda request: json.dumps({"reason": "Late.", "answer": LESSON})
    (lesson,) = Learner(store, "openai:m").learn(episode(2002, "refund"), passed=False)
    schema = openai.requests[0]["response_format"]["json_schema"]["schema"]
    assert (lesson.text, schema["required"]) == (LESSON, ["reason", "answer", "tool", "guard"])


def test_the_rest_is_stored_before_the_model_is_asked_and_the_user_has_their_answer(store):
    seen = []
    writer = ScriptedChatModel(lambda prompt: seen.append(len(store.lessons())) or LESSON)
    lessons = LessonMiddleware(store, writer, evaluators=lambda _: False)
    support_agent(lessons).invoke({"messages": "Refund order 1."})
    lessons.flush()
    assert (seen, store.lessons()[-1].text) == ([1], LESSON)


def test_an_outage_gives_a_small_model_no_fact(store):
    chat = [episode(1)[1], *step("refund", "!Der Dienst ist gestört"), AIMessage("Sorry.")]
    model = answering(LESSON)
    Learner(store, DeferredModel(lambda: model, embedded=True)).learn(chat, passed=False)
    assert model.calls == []


def test_a_days_budget_holds_across_learners(store):
    model = ScriptedChatModel(lambda prompt: "NONE")
    for order in range(1000, 1005):
        Learner(store, model, daily_calls=3).learn(episode(order, "refund"), passed=False)
    assert len(model.calls) == 3


@pytest.mark.parametrize(
    ("verdict", "statuses", "shown", "conflicts"),
    [
        ("repeats", ["trial"], [0], 0),
        ("Replaces.", ["retired", "trial"], [1], 0),
        ("contradicts", ["trial", "trial"], [1], 1),
        ("separate", ["trial", "trial"], [0, 1], 0),
        ("{junk", ["trial", "trial"], [0, 1], 0),
    ],
)
def test_a_new_lesson_is_compared_with_its_nearest(store, verdict, statuses, shown, conflicts):
    texts = [LESSON, "Before any refund, look at when the order was placed."]
    learner = Learner(store, answering(*texts, verdict))
    for order in (1001, 2002):
        learner.learn(episode(order, "refund"), passed=False)
    assert [lesson.status for lesson in store.lessons()] == statuses
    recalled = learner.recall("Refund my order ORD-3003, please.").lessons
    assert (sorted(texts.index(x.text) for x in recalled), len(store.conflicts())) == (
        shown,
        conflicts,
    )


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("When you call refund, first check that the order's date is within 30 days.", "trial"),
        ("When you call refund, offer a voucher and ask a manager to sign.", "pending"),
    ],
)
def test_a_small_model_gets_one_fact_once_and_must_keep_to_it(store, reply, status):
    model = ScriptedChatModel(lambda prompt: reply)
    learner = Learner(store, DeferredModel(lambda: model, embedded=True))
    for order in (1001, 2002):
        learner.learn(episode(order, "refund"), passed=False)
    assert ([x.status for x in store.lessons()], len(model.calls)) == ([status], 1)
    assert "Refunds: Refund an order only within 30 days" in model.calls[0][-1].text
    assert "Be brief" not in text_of(model.calls[0])


def test_the_command_reflects_only_with_a_model_and_says_what_that_costs(reflexion, openai):
    def record(reward, chat):
        return json.dumps({"reward": reward, "traj": convert_to_openai_messages(chat)})

    failures = [record(0, episode(order, "refund")) for order in (2002, 3003)]
    Path("log.jsonl").write_text("\n".join([*failures, record(1, episode(1001, "check_date"))]))
    openai.reply = lambda request: LESSON
    assert "add --model" in reflexion("learn", "log.jsonl").err
    dry = reflexion("learn", "log.jsonl", "--model", "openai:m", "--dry-run")
    assert ("would take about 2 model calls" in dry.out, openai.requests) == (True, [])
    first = reflexion("learn", "log.jsonl", "--model", "openai:m", "--daily-calls", "1")
    assert ("It took 1 model call and 15 tokens." in first.out, "spent" in first.err) == (
        True,
        True,
    )
    assert "check_date" in json.dumps(openai.requests[0])
    for _ in range(2):
        reflexion("learn", "log.jsonl", "--model", "openai:m")
    assert (len(openai.requests), reflexion("lessons", "list", "--json").rows[0]["copies"]) == (
        2,
        1,
    )
