"""Whole runs, kept for some days."""

import time
from dataclasses import replace

import pytest

from langgraph_reflexion.core.errors import MissingRunError
from langgraph_reflexion.graphs import InputError, LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.mistakes.kept import conversation_of, kept_chats
from langgraph_reflexion.memory.mistakes.overview import overview
from langgraph_reflexion.models import ScriptedChatModel
from tests.memory.test_erasure import KEY
from tests.support.agents import calling, support_agent
from tests.support.loops import is_good
from tests.support.places import holding
from tests.support.service import TOO_MUCH, chat, fill_with_runs, refund_chat


@pytest.fixture
def keeping(store):
    store.keep_runs = 30
    return store


def kept(store):
    return kept_chats(store.records())


def steps(store, kinds=None):
    (one,) = kept(store)
    found = (x for run in conversation_of(store.records(), one.id) for x in run.steps)
    return [x for x in found if not kinds or x.kind in kinds]


def mistakes(store):
    return overview(kept(store), store.records())["mistakes"]


def test_no_run_is_kept_unless_asked(store):
    Learner(store).learn(refund_chat(1, TOO_MUCH), passed=False)
    assert kept(store) == []


@pytest.mark.parametrize("days", [-1, "30", float("nan")])
def test_days_that_are_no_days_are_refused(days):
    with pytest.raises(InputError, match="keep_runs"):
        LessonStore(keep_runs=days)


def test_a_run_is_kept_whole_and_a_late_grade_joins_it(place):
    with place.open(keep_runs=30) as store:
        rule, learner = store.add("Be brief."), Learner(store)
        messages = refund_chat(1, TOO_MUCH)
        advice = learner.recall(messages[:1], user="ann")
        learner.learn(messages, advice=advice)
        for _ in range(2):
            learner.learn(messages, advice=advice, feedback="Say why.")
    with place.open() as store:
        (one,) = kept(store)
        assert (one.user, one.passed, one.recalled) == ("ann", False, (rule.id,))
        assert [(x.kind, x.status) for x in steps(store)] == [
            ("user", None),
            ("call", "failed"),
            ("agent", None),
            ("feedback", "failed"),
        ]
        assert kept(store.scoped("other")) == []


def test_a_chats_turns_are_one_conversation_and_each_is_stored_once(keeping):
    messages = []
    for number in range(3):
        messages += chat(f"Question {number}", f"Answer {number}")
        Learner(keeping).learn(messages, user="ann")
    assert [x.text for x in steps(keeping)] == [x["content"] for x in messages]


def test_two_users_who_say_the_same_have_a_conversation_each(keeping):
    for user in ("ann", "bob"):
        Learner(keeping).learn(chat("Hello"), user=user)
    Learner(keeping).learn([*chat("Hello"), *chat("My card is lost.")], user="ann")
    lengths = {x.user: len(conversation_of(keeping.records(), x.id)) for x in kept(keeping)}
    assert lengths == {"ann": 2, "bob": 1}


def test_the_loop_keeps_each_attempt_and_its_check(keeping):
    model = ScriptedChatModel(["bad", "Be good.", "good"])
    create_reflexion(model, is_good, memory=keeping).invoke({"messages": "The task."})
    assert [(x.attempt, x.status) for x in steps(keeping, ["check"])] == [
        (1, "failed"),
        (2, "passed"),
    ]


def test_a_call_that_was_sent_back_names_its_guard(keeping):
    guard = keeping.add("Refund nothing.", tool="refund", guard="false")
    middleware = LessonMiddleware(keeping)
    model = ScriptedChatModel([calling("refund", order="ORD-7"), "I cannot."])
    support_agent(middleware, model=model).invoke({"messages": "Refund order 7."})
    middleware.flush()
    assert {(x.status, x.guards) for x in steps(keeping, ["call"])} == {("sent back", (guard.id,))}


def test_a_kept_run_holds_no_secret(tmp_path):
    with LessonStore(tmp_path, keep_runs=30) as store:
        messages = [
            {"role": "system", "content": KEY},
            *chat(KEY, KEY),
            *refund_chat(KEY, TOO_MUCH),
        ]
        Learner(store).learn(messages, feedback=KEY, correction=KEY, user="ann")
        assert len(steps(store)) == 8
    assert holding(tmp_path, KEY) == []


def test_a_run_expires_and_leaves_the_disk(tmp_path, monkeypatch):
    with LessonStore(tmp_path, keep_runs=2) as store:
        Learner(store).learn(chat("My name is Wendeline."), run_id="r")
        assert len(kept(store)) == 1
        later = time.time() + 2 * 86_400
        monkeypatch.setattr("time.time", lambda: later)
        with pytest.raises(MissingRunError, match="expired"):
            conversation_of(store.records(), "r")
    assert holding(tmp_path, "Wendeline")
    LessonStore(tmp_path).close()
    assert holding(tmp_path, "Wendeline") == []


def test_runs_go_with_their_user_and_a_run_under_way_does_not_come_back(place):
    with place.open(keep_runs=30) as store:
        for own in (store, other := store.scoped("other")):
            for user in ("ann", "bob"):
                Learner(own).learn(chat("Hello"), user=user)
        advice = Learner(store).recall("One more", user="ann")
        store.forget(user="ann")
        Learner(store).learn(chat("One more"), advice=advice)
        assert [x.user for x in (*kept(store), *kept(other))] == ["bob", "bob"]


def test_an_export_holds_no_run_and_clearing_leaves_none(keeping, tmp_path):
    Learner(keeping).learn(chat("My name is Wendeline."))
    keeping.export(file := tmp_path / "all.jsonl")
    keeping.clear()
    assert ("Wendeline" in file.read_text(), kept(keeping)) == (False, [])


def test_each_mistake_has_its_rate_its_state_and_its_lesson(store):
    fill_with_runs(store)
    guard = store.add("Above the limit, ask a manager.", tool="refund", guard="args.euros <= 100")
    too_much, closed, complaint = mistakes(store)
    assert [(x["count"], x["users"], x["state"]) for x in (too_much, closed, complaint)] == [
        (24, 24, "mended"),
        (15, 15, "back"),
        (9, 9, "open"),
    ]
    assert too_much["title"].endswith("order <*> is above the limit for a refund")
    assert [sum(day[x] for day in too_much["days"]) for x in ("count", "runs")] == [24, 140]
    assert [guard.id in [x.id for x in one["lessons"]] for one in (too_much, closed)] == [
        True,
        False,
    ]
    assert (complaint["lessons"][0].audience, bool(complaint["lesson_began"])) == ("everyone", True)


def test_half_an_emoji_is_kept_like_any_text(place):
    with place.open(keep_runs=30) as store:
        for user in ("ann", "bob"):
            messages = refund_chat("\ud83d", "\0 order {} is unknown", "\ud83d")
            Learner(store).learn(messages, feedback="Say why \ud83d", user=user)
        assert [x["count"] for x in mistakes(store)] == [2, 2]


@pytest.mark.parametrize(("is_withheld", "state"), [(True, "mended"), (False, "back")])
def test_a_run_that_went_without_the_lesson_does_not_bring_its_mistake_back(
    store, is_withheld, state
):
    fill_with_runs(store)
    guard = store.add("Above the limit, ask a manager.", tool="refund", guard="args.euros <= 100")
    again = replace(kept(store)[0], id="late", at=time.time(), withheld=(guard.id,) * is_withheld)
    assert overview([*kept(store), again], store.records())["mistakes"][0]["state"] == state
