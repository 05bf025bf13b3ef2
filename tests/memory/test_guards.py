"""Guards: what they see, their limits, their backtest, and a model's proposals."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain_core.messages import (
    AIMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
)

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.memory import Learner, LessonStore, ToolCall
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.agents import calling
from tests.support.service import serving

LIMIT = "Never refund more than 100 euros."
LESSON = "When a refund is over the limit, hand over to a person."
OPEN = 'results.get_order.exists(x, x.id == args.id && x.state == "open")'


@pytest.fixture
def store():
    with LessonStore(holdout=0) as private:
        yield private


def step(tool, result, **arguments):
    call = calling(tool, **arguments)
    return [call, ToolMessage(result, tool_call_id=call.tool_calls[0]["id"])]


def episode(number, amount):
    request = f"Refund order {7000 + number} for Wernicke."
    steps = step("refund", "Refunded.", order=7000 + number, amount=amount, name="Wernicke")
    return [SystemMessage(LIMIT), request, *steps, AIMessage("Done.")]


def taught(store, guard, tool="refund", runs=12):
    """Every second run refunds too much and fails, and the model proposes this guard."""
    reply = json.dumps({"reason": "So.", "answer": LESSON, "tool": tool, "guard": guard})
    learner = Learner(store, ScriptedChatModel(lambda prompt: reply))
    for number in range(runs):
        learner.learn(episode(number, 50 if number % 2 else 500 + number), passed=bool(number % 2))
    (lesson,) = store.lessons()
    return lesson


def learned_guard(store):
    return taught(store, "args.amount <= 100")


def refund(**arguments):
    return {"name": "refund", "args": arguments}


@pytest.mark.parametrize(
    ("found", "ok", "says"),
    [
        ('{"id": 7, "state": "open"}', True, ""),
        ('{"id": 7, "state": "paid"}', False, "only open orders"),
        ("Error: no such order", False, "get_order"),
        ("It is open.", False, "could not be checked"),
    ],
)
def test_a_guard_sees_the_call_and_the_chats_parsed_results(store, found, ok, says):
    store.add("Refund only open orders.", tool="refund", guard=OPEN)
    chat = ["Refund 7.", *step("get_order", found, id=7), AIMessage("Sure?"), "Yes."]
    check = Learner(store).check(chat, refund(id=7))
    assert (check.ok, bool(check), len(check.lessons), says in check.message) == (
        ok,
        ok,
        1 - ok,
        True,
    )
    assert Learner(store).check(chat, {"name": "other", "args": {}}).ok


@pytest.mark.parametrize(
    "call",
    [
        refund(amount=100.5),
        ToolCall("refund", {"amount": 2**70}),
        {
            "id": "1",
            "type": "function",
            "function": {"name": "refund", "arguments": '{"amount": 101}'},
        },
        {"type": "tool_use", "name": "refund", "input": {"amount": 101, "note": "\ud83d"}},
        {"type": "function_call", "name": "refund", "arguments": '{"amount": 101}'},
    ],
)
def test_a_call_is_read_in_any_layout(store, call):
    store.add(
        LIMIT, tool="refund", guard="args.amount <= 100 && now > timestamp('2020-01-01T00:00:00Z')"
    )
    check = Learner(store).check([], call)
    assert (check.ok, check.errors) == (False, {})


@pytest.mark.parametrize("call", ["refund", {}, {"name": "refund", "arguments": "{"}, {"name": 1}])
def test_a_bad_call_is_named(store, call):
    with pytest.raises(InputError, match="call is"):
        Learner(store).check([], call)


@pytest.mark.parametrize(
    ("guard", "says"),
    [
        ("args.amount <=", "Syntax error"),
        ("amount <= 100", "undeclared reference to 'amount'"),
        ("1 + 1", "true or false"),
        ("(" * 40 + "true" + ")" * 40, "recursion limit"),
        ("true || " * 200 + "true", "at most 1,000"),
        (" ", "guard is"),
    ],
)
def test_a_guard_that_does_not_compile_is_refused_when_it_is_added_or_loaded(
    store, guard, says, tmp_path
):
    with pytest.raises(InputError, match=says):
        store.add(LIMIT, tool="refund", guard=guard)
    store.add(LIMIT, tool="refund", guard="true")
    store.export(path := tmp_path / "x.jsonl")
    path.write_text(path.read_text().replace('"guard": "true"', f'"guard": {json.dumps(guard)}'))
    with pytest.raises(InputError, match=says):
        store.scoped("other").load(path)


def test_a_guard_needs_its_tool(store):
    with pytest.raises(InputError, match="needs its tool"):
        store.add(LIMIT, guard="true")


@pytest.mark.parametrize(
    "guard",
    [
        "args.rows.all(a, args.rows.all(b, args.rows.all(c, a + b + c >= 0)))",
        'size(["aa"]' + ".map(s, s + s + s + s)" * 20 + "[0]) > 0",
    ],
)
def test_a_guard_that_would_take_too_long_refuses_with_the_reason(store, guard):
    store.add(LIMIT, tool="refund", guard=guard)
    assert "could not be checked" in Learner(store).check([], refund(rows=list(range(120)))).message


def test_any_data_gives_a_verdict_on_any_thread(store):
    def value(dice, depth):
        plain = [None, True, -1, 2**64, 0.5, float("inf"), "", "\ud800", "é" * 9]
        nested = [
            lambda: [value(dice, depth + 1)],
            lambda: {str(dice.choice(plain)): value(dice, depth + 1)},
        ]
        return dice.choice(nested)() if dice.random() < 0.5 and depth < 5 else dice.choice(plain)

    def verdict(seed):
        amount = value(dice := random.Random(seed), 0)
        chat = ["Hi.", *step("get", json.dumps(value(dice, 0)))]
        is_allowed = type(amount) in (int, float) and amount <= 100
        return Learner(store).check(chat, ToolCall("refund", {"amount": amount})).ok == is_allowed

    store.add(LIMIT, tool="refund", guard="size(results.get) == 1 && args.amount <= 100")
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(verdict, range(200)))


def test_a_models_guard_goes_on_trial_once_a_backtest_bears_it_out(store):
    early = taught(store.scoped("early"), "args.amount <= 100", runs=3)
    assert (early.guard, early.proposed_guard) == (None, "args.amount <= 100")
    assert Learner(store.scoped("early")).check([], refund(amount=500)).ok
    lesson, learner = learned_guard(store), Learner(store)
    assert (lesson.guard, lesson.status) == ("args.amount <= 100", "trial")
    assert any("and 0 of" in event.what for event in store.history(lesson.id))
    store.edit(lesson.id, "Hand large refunds over.")  # which makes it no person's guard
    first = learner.check(["Refund me."], refund(amount=500))
    sent_back = ["Refund me.", *step("refund", first.message, amount=500)]
    assert (first.ok, learner.check(sent_back, refund(amount=500)).ok) == (False, True)
    assert learner.check([], refund()).ok  # it cannot be evaluated


@pytest.mark.parametrize(
    ("guard", "tool", "waits"),
    [
        ("false", "refund", True),
        ("args.amount < 0", "refund", True),
        ("true", "refund", False),
        ("args.amount <=", "refund", False),
        ("args.amount <= 100", "cancel", False),
        ("args.order != 7000", "refund", False),
        ('args.name != "Wernicke"', "refund", False),
    ],
)
def test_a_models_bad_guard_is_never_checked_and_its_lesson_stays(store, guard, tool, waits):
    lesson = taught(store, guard, tool)
    assert (lesson.text, lesson.guard, bool(lesson.proposed_guard)) == (LESSON, None, waits)


def test_with_approval_a_models_guard_waits_for_a_reviewer():
    with LessonStore(approval=True) as store:
        assert learned_guard(store).status == "pending"
        assert Learner(store).check([], refund(amount=500)).ok


def test_the_backtest_of_a_log(reflexion):
    amounts = [(500, 0)] * 6 + [(50, 0)] * 2 + [(50, 1)] * 9 + [(500, 1)]
    rows = [
        {"messages": convert_to_openai_messages(episode(n, amount)), "reward": reward}
        for n, (amount, reward) in enumerate(amounts)
    ]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    guard = ("--tool", "refund", "--guard", "args.amount <= 100", "--json")
    (lesson,) = reflexion("lessons", "add", LIMIT, *guard).rows
    (found,) = reflexion("lessons", "backtest", lesson["id"][:8], "log.jsonl", "--json").rows
    counts = [found[x] for x in ("failed_flagged", "failed_runs", "passed_flagged", "passed_runs")]
    assert (counts, len(found["flagged"])) == ([6, 8, 1, 10], 7)
    assert list(found["lead"].values()) == pytest.approx([0.65, 0.193, 0.847], abs=1e-3)
    assert "6 of 8 failed runs" in reflexion("lessons", "backtest", lesson["id"], "log.jsonl").out
    (plain,) = reflexion("lessons", "add", "Be brief.", "--json").rows
    assert "has no guard" in reflexion("lessons", "backtest", plain["id"], "log.jsonl").err


def test_over_http(store):
    with serving(store) as http:
        rule = {"text": LIMIT, "tool": "refund", "guard": "args.amount <= 100"}
        assert http.post("/v1/lessons", json=rule | {"guard": "1 +"}).status_code == 422
        assert http.post("/v1/lessons", json=rule).json()["guard"] == rule["guard"]
        replies = [
            http.post("/v1/check", json={"messages": [], "call": call})
            for call in (refund(amount=500), refund(amount=5), {})
        ]
    no, yes, bad = replies
    assert (no.json()["ok"], LIMIT in no.json()["lessons"][0]["text"]) == (False, True)
    assert (yes.json(), bad.status_code) == ({"ok": True, "lessons": [], "message": ""}, 422)
