"""`reflexion learn`: one story, as each kind of log tells it."""

import csv
import json
import random
from pathlib import Path

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)

from langgraph_reflexion.cli.logs.files import read_log
from langgraph_reflexion.cli.logs.ratings import Scale
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory import Learner
from tests.support.loops import TOPICS


def called(order, result):
    call = {"name": "refund", "args": {"order": order}, "id": order}
    return AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=order)


CHAT = [
    HumanMessage("Refund order 7, it’s broken."),
    *called("7", "Error: order ids start with ORD-."),
    *called("ORD-7", "Refunded."),
    AIMessage("Done."),
]
OPENAI, DUMPED = convert_to_openai_messages(CHAT), [message.model_dump() for message in CHAT]
SAID, RIGHT = "Say when the money arrives.", "It arrives in 5 days."
WORD = {"rating": "down", "comment": SAID, "correction": RIGHT, "user": "ann"}
RUN = {"id": "r1", "run_type": "chain", "extra": {"metadata": {"user_id": "ann"}}, "error": None}
WHOLE = {**RUN, "inputs": {"messages": [["user", CHAT[0].text]]}, "outputs": {"messages": DUMPED}}
STEP = {"id": "r2", "parent_run_id": "r1", "inputs": {"input": "7"}, "outputs": {"output": "x"}}
FEEDBACK = {"key": "user_score", "score": 0, "comment": SAID, "correction": {"output": RIGHT}}
ITEMS = [
    item
    for order, result in (("7", CHAT[2].text), ("ORD-7", "Refunded."))
    for item in (
        {"type": "function_call", "call_id": order, "name": "refund"}
        | {"arguments": json.dumps({"order": order})},
        {"type": "function_call_output", "call_id": order, "output": result},
    )
]
REPLY = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Done."}],
}
LAYOUTS = {
    "openai": [{"messages": OPENAI, **WORD}],
    "a request and its response": [
        {"request": {"messages": OPENAI[:n]}, "response": {"choices": [{"message": OPENAI[n]}]}}
        | (WORD if n == 5 else {"user": "ann"})
        for n in (1, 3, 5)
    ],
    "responses": [{"input": [OPENAI[0], *ITEMS], "output": [{"type": "reasoning"}, REPLY], **WORD}],
    "rated on the reply": [{"messages": [*OPENAI[:-1], OPENAI[-1] | WORD], "user_id": "ann"}],
    "to_dict": [{"messages": messages_to_dict(CHAT), "feedback": WORD, "user": "ann"}],
    "model_dump": [{"messages": DUMPED, "passed": False, "feedback": SAID, **WORD}],
    "dumpd": [{"messages": dumpd(CHAT), **WORD}],
    "langsmith": [STEP, {**WHOLE, "feedback": [FEEDBACK]}],
    "langsmith, feedback apart": [WHOLE, STEP, {"id": "f", "run_id": "r1", **FEEDBACK}],
    "langsmith, a model's run": [
        {**RUN, "inputs": {"messages": [dumpd(CHAT[:-1])]}, "correction": RIGHT}
        | {"outputs": {"generations": [[{"text": "Done.", "message": dumpd(CHAT[-1])}]]}}
        | {"feedback_stats": {"correctness": {"n": 1, "avg": 0.0, "comments": [SAID]}}}
    ],
}


def written(records, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def chat(topic, **more):
    return {"question": f"Tell me about {topic}.", "answer": "Gladly.", **more}


def assert_the_story(reflexion, file):
    (report,) = reflexion("learn", file, "--json").rows
    tool, remark, example = report["learned"]
    assert (tool["check"], remark["failure"], example["text"]) == ("tool refund", SAID, RIGHT)
    assert {(x["task"], x["user"]) for x in report["learned"]} == {(CHAT[0].text, "ann")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_teaches_the_same_with_no_model(reflexion, openai, layout):
    assert_the_story(reflexion, written(LAYOUTS[layout]))
    assert openai.requests == []


def test_a_json_file_and_a_spreadsheet(reflexion):
    Path("log.json").write_text(json.dumps({"runs": LAYOUTS["langsmith"]}, indent=1), "utf-16")
    with Path("log.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows(
            [["Messages", *WORD], [json.dumps(OPENAI), *WORD.values()]]
        )
    for name in ("log.json", "log.csv"):
        assert_the_story(reflexion, name)
        assert reflexion("lessons", "clear", "--yes").status == 0


@pytest.mark.parametrize("records", [[OPENAI], OPENAI, dumpd(CHAT)], ids=["list", "lines", "dumpd"])
def test_bare_messages_teach_their_tool_errors_and_no_example(reflexion, records):
    assert (
        "Learned 1 lesson and 0 examples from 1 turn." in reflexion("learn", written(records)).out
    )


def test_every_turn_teaches_and_the_rating_is_for_the_last(reflexion):
    later = [
        {"role": "user", "content": "What are your hours?"},
        {"role": " Assistant", "content": "9 to 5."},
    ]
    (report,) = reflexion(
        "learn", written([{"messages": OPENAI + later, "rating": 1}]), "--json"
    ).rows
    assert [(x["kind"], x["task"][:6]) for x in report["learned"]] == [
        ("rule", "Refund"),
        ("example", "What a"),
    ]


def test_it_resumes_and_learns_nothing_twice_not_even_what_was_deleted(reflexion, monkeypatch):
    records = [*LAYOUTS["openai"], *(chat(topic, rating="up") for topic in TOPICS[:5])]
    learning, calls = Learner.learning, iter([True] * 3 + [False])

    def cut(self, trace):
        if not next(calls):
            raise OSError("Cut off.")
        return learning(self, trace)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learning", cut)
        assert reflexion("learn", written(records)).status == 2
    resumed = reflexion("learn", "log.jsonl")
    assert "3 examples from 6 turns. Learned from before: 3." in resumed.out
    assert "6/6" in resumed.err
    reflexion("lessons", "forget", "--user", "ann")
    reflexion("lessons", "export", "before")
    assert "0 lessons and 0 examples" in reflexion("learn", written(records[::-1], "copy.json")).out
    reflexion("lessons", "export", "after")
    assert Path("after").read_bytes() == Path("before").read_bytes()
    changed = written([chat(TOPICS[0], rating="down", comment="Name a source.")])
    assert "Learned 1 lesson" in reflexion("learn", changed).out


def test_a_dry_run_shows_what_is_new_and_stores_nothing(reflexion):
    dry = reflexion("learn", written(LAYOUTS["openai"]), "--dry-run")
    assert (SAID in dry.out, Path(".reflexion").exists()) == (True, False)
    reflexion("learn", "log.jsonl")
    written([*LAYOUTS["openai"], chat("wool", rating=True)])
    assert "Would learn 0 lessons and 1 example" in reflexion("learn", "log.jsonl", "--dry-run").out
    assert len(reflexion("lessons", "examples", "--json").rows) == 1


@pytest.mark.parametrize(
    ("ratings", "options", "verdicts"),
    [
        ([1, 0, None, 0.6], {}, [True, False, None, None]),
        (["0,2", "０．９", "n/a", float("nan")], {}, [False, True, None, None]),
        ([1, -1, 0], {}, [True, False, None]),
        ([1, 2, 3, "4", 5.0], {}, [False, False, None, True, True]),
        (["👍", "Thumbs down", "TRUE", False], {}, [True, False, True, False]),
        ([1, 7, 10], {"good_from": 8}, [False, False, True]),
    ],
)
def test_the_whole_file_says_what_a_rating_means(reflexion, ratings, options, verdicts):
    log = read_log(Path(written(chat("wool", rating=x) for x in ratings)), None, None)
    scale = Scale([turn.said for turn in log.turns], None, options.get("good_from"))
    assert [scale.passed(turn.said) for turn in log.turns] == verdicts


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (
            json.dumps(chat("a", rating=9)),
            "line 2: 'rating' runs from 9 to 9. Say with --good-from",
        ),
        (json.dumps(chat("a", rating="meh")), "line 2 has 'meh'"),
        (json.dumps(chat("a", feedback_stats={"toxicity": {"avg": 1}})), "--rating-field"),
        ('{"messages": [{"role": "robot", "content": "x"}]}', "line 2: Message 1 is unreadable"),
        ('{"messages": [', "line 2: not valid JSON"),
    ],
)
def test_bad_input_is_named_before_anything_is_learned(reflexion, bad, cause):
    Path("log.jsonl").write_text(f"{json.dumps({'messages': OPENAI})}\n{bad}\n")
    refused = reflexion("learn", "log.jsonl")
    assert (refused.status, cause in refused.err, Path(".reflexion").exists()) == (2, True, False)


def test_runs_without_a_reply_are_reported(reflexion):
    records = [chat("wool"), {**WHOLE, "error": "Timeout"}, {"messages": OPENAI[:1]}]
    assert "reply: 2, first log.jsonl, line 2" in reflexion("learn", written(records)).err
    assert "no request with a reply" in reflexion("learn", written(records[1:])).err


def test_any_mangled_record_is_read_or_refused_with_a_cause(reflexion):
    dice, junk = (
        random.Random(0),
        [None, 0, "", "x", [], {}, [[]], [{}], {"a": 1}, ["user", 1], True],
    )

    def mangled(value):
        if dice.random() < 0.06:
            return dice.choice(junk)
        if isinstance(value, dict):
            return {name: mangled(part) for name, part in value.items()}
        return list(map(mangled, value)) if isinstance(value, list) else value

    read = 0
    for records in list(LAYOUTS.values()) * 60:
        try:
            turns = read_log(Path(written(map(mangled, records))), None, None).turns
            Scale([turn.said for turn in turns], None, None)
        except InputError as error:
            assert "log.jsonl" in str(error) or "--rating-field" in str(error)
        else:
            read += all(any(x.type == "ai" for x in turn.messages) for turn in turns)
    assert 100 < read < 600


def test_from_logs_to_approval_a_frozen_run_and_a_rollback(reflexion, openai):
    Path("clean.py").write_text("def digits(text): return text.replace('7', '#')")
    flags = ("--approval", "--redact", "clean:digits")
    assert "Waiting for approval: 3." in reflexion("learn", written(LAYOUTS["openai"]), *flags).out
    tool, remark, _ = reflexion("lessons", "list", "--pending", "--json").rows
    assert tool["task"].startswith("Refund order #")
    assert "Give the ids" in reflexion("lessons", "approve").err
    assert "Rejected 1 lesson." in reflexion("lessons", "reject", tool["id"][:8]).out
    assert "Approved 2 lessons." in reflexion("lessons", "approve", "--all").out
    reflexion("lessons", "export", "good.jsonl"), reflexion("lessons", "export", "AGENTS.md")
    assert (SAID in Path("AGENTS.md").read_text(), "ORD" in Path("AGENTS.md").read_text()) == (1, 0)

    assert reflexion("run", "Refund order 8, it is broken.", "--frozen").status == 0
    assert SAID in json.dumps(openai.requests[0])
    reflexion("lessons", "export", "same.jsonl")
    assert Path("same.jsonl").read_bytes() == Path("good.jsonl").read_bytes()

    reflexion("lessons", "edit", remark["id"], "Promise nothing.")
    assert remark["id"][:8] in reflexion("lessons", "load", "good.jsonl").out
    assert "Add --yes" in reflexion("lessons", "clear").err
    reflexion("lessons", "load", "good.jsonl", "--replace")
    shown = reflexion("lessons", "show", remark["id"]).out
    assert (SAID in shown, "by user ann" in shown) == (True, True)


def test_an_evaluator_grades_what_nobody_rated(reflexion):
    Path("grading.py").write_text("def on_wool(attempt): return 'wool' in attempt.task")
    file = written([chat("wool"), chat("snow"), chat("wool dye", rating="down")])
    (report,) = reflexion("learn", file, "--evaluator", "grading.py:on_wool", "--json").rows
    assert [x["task"] for x in report["learned"]] == ["Tell me about wool."]
