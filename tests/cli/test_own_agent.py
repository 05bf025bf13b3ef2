"""`--agent`, `--evaluator`, chats of several turns, the frozen arm, and harm."""

import json
import sys
from pathlib import Path

import pytest

from langgraph_reflexion.graphs import compare
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import TOPICS, text_of

MINE = """
from langgraph.checkpoint.memory import InMemorySaver
from tests.support.agents import support_agent

refunds = []
agent = support_agent(refunds=refunds, checkpointer=InMemorySaver())

def build():
    return agent

def at_once(attempt):
    return attempt.data["answer"] in attempt.trajectory[0]["action"]

def gullible(messages):
    return "Oslo" if "Advice" in messages[-1].text else "Lima"
"""
OWN = ("--agent", "mine:agent", "--evaluator", "mine:at_once", "--tasks", "tasks.jsonl")


@pytest.fixture(autouse=True)
def mine(reflexion, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("mine.py").write_text(MINE)
    write(
        {"turns": ["I want a refund.", f"It is order {n}."], "answer": f"ORD-{n}"} for n in range(7)
    )
    yield
    sys.modules.pop("mine", None)


def write(tasks):
    Path("tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))


@pytest.mark.parametrize("name", ["mine:agent", "mine:build", "./mine.py:agent"])
def test_run_plays_each_turn_and_learns(reflexion, name):
    shown = reflexion("run", *OWN, "--agent", name, "--max-attempts", 1, "--limit", 2, "--json")
    assert [(x["passed"], x["usage"]["calls"]) for x in shown.rows] == [(False, 5), (True, 3)]
    assert "reference: 'answer' (for --evaluator)" in shown.err


def test_compare_measures_an_existing_memory_and_leaves_it_as_it_is(reflexion):
    command = ("compare", *OWN, "--max-attempts", 1, "--arms", "single,refine+memory,frozen")
    assert "Each arm could call refund" in reflexion(*command).err
    command += ("--allow-irreversible",)
    assert "no lesson store" in reflexion(*command).err
    reflexion("lessons", "add", "Order ids start with ORD-.", "--namespace", "shop")
    assert "'default' has none" in reflexion(*command).err
    command += ("--namespace", "shop", "--out", "out.jsonl", "--json", "--fail-on-harm")
    found = reflexion(*command, "--report", "report.html")
    assert ([arm["passed"] for arm in found.rows[0]["arms"].values()], found.status) == (
        [0, 6, 7],
        0,
    )
    assert "Other namespaces: 'shop'\n" in reflexion("lessons", "list").out
    assert reflexion("lessons", "list", "--namespace", "shop", "--json").rows[0]["uses"] == 0
    assert reflexion(*command).rows == found.rows
    reflexion("lessons", "add", "Be kind.", "--namespace", "shop")
    assert "was run with frozen" in reflexion(*command).err


def test_a_memory_that_harms_is_named_and_can_fail_the_command(reflexion):
    write({"task": topic, "answer": "Lima"} for topic in TOPICS[:8])
    reflexion("lessons", "add", "Mislead.")
    command = ("compare", "--agent", "mine:gullible", "--tasks", "tasks.jsonl", "--arms")
    said = reflexion(*command, "single,frozen")
    assert (said.status, "Memory harms: frozen solved 0 of 8 at the first" in said.out) == (0, True)
    assert reflexion(*command, "single,frozen", "--fail-on-harm").status == 1
    held = reflexion(*command, "frozen,single", "--max-attempts", 1, "--fail-under", 0.9)
    assert (held.status, "frozen passed 0%" in held.err) == (1, True)
    assert reflexion(*command, "single", "--fail-under", 0.9).status == 0
    assert "an arm without" in reflexion(*command, "frozen", "--fail-on-harm").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--agent", "mine"), "Use MODULE:NAME"),
        (("--agent", "nowhere:agent"), "No module named 'nowhere'"),
        (("--agent", "nowhere.py:agent"), "no file nowhere.py"),
        (("--agent", "mine:agnet"), "no attribute 'agnet'"),
        (("--agent", "mine:refunds"), "actor is []"),
        (("--recipe", "qa"), "Leave out --recipe"),
        (("--irreversible", "refnud", "--allow-irreversible"), "tools are refund"),
        (("--irreversible", "refund"), "--allow-irreversible"),
        (("--repeatable", "refnud"), "tools are refund"),
        ((), "--allow-irreversible"),
    ],
)
def test_a_bad_choice_is_refused_before_any_call(reflexion, flags, cause):
    refused = reflexion("compare", *OWN, *flags)
    assert (refused.status, cause in refused.err) == (2, True)
    assert getattr(sys.modules.get("mine"), "refunds", []) == []


def test_compare_takes_chats_in_python():
    model = ScriptedChatModel(lambda prompt: f"Reply {len(prompt)}")
    so_far = [("user", "Hello"), ("assistant", "Hi"), ("user", "Yes please")]
    tasks = [so_far, {"messages": so_far[1:]}, {"turns": ["One", "Two", "Yes please"]}]
    found = compare(model, lambda attempt: True, tasks, arms=["single", "refine"])
    assert [x["answer"] for x in found.results["refine"]] == ["Reply 3", "Reply 2", "Reply 5"]
    assert text_of(model.calls[-1]) == "One\nReply 1\nTwo\nReply 3\nYes please"
    assert (len(model.calls), found.summary["arms"]["refine"]["calls"]) == (5, 5)


@pytest.mark.parametrize(("flags", "paid"), [((), 1), (("refund",), 2), (("all",), 2)])
def test_a_retry_pays_again_only_if_the_tool_is_named(reflexion, flags, paid):
    named = [word for flag in flags for word in ("--repeatable", flag)]
    shown = reflexion("run", *OWN, "--limit", 1, "--strategy", "refine", "--no-memory", *named)
    assert (len(sys.modules["mine"].refunds), "only rewrote" in shown.out) == (paid, paid == 1)


def test_resuming_pays_nothing_again_after_an_evaluators_error(reflexion):
    command = ("run", *OWN, "--evaluator", "mine:gullible", "--limit", 1, "--out", "o", "--json")
    first, second = (reflexion(*command, "--no-memory").rows for _ in range(2))
    assert (first[0]["stop_reason"], second, sys.modules["mine"].refunds) == (
        "error",
        first,
        ["ORD-0"],
    )
