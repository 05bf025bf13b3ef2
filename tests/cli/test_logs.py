"""`reflexion learn`: the same conversation in each layout of log."""

import csv
import json
import random
from pathlib import Path

import pytest
from langchain_core.load import dumpd

from langgraph_reflexion.cli.logs.files import Logs
from langgraph_reflexion.cli.logs.ratings import Scale
from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.memory import Learner
from tests.support.chats import CHAT, CHATS, OPENAI, REQUEST, mangled
from tests.support.loops import TOPICS

DUMPED = CHATS["model_dump"]
SAID, RIGHT = "Say when the money arrives.", "It arrives in 5 days."
RATED = {"rating": "down", "comment": SAID, "correction": RIGHT, "user": "ann"}
RUN = {"id": "r1", "run_type": "chain", "extra": {"metadata": {"user_id": "ann"}}, "error": None}
WHOLE = {**RUN, "inputs": {"messages": [["user", CHAT[0].text]]}, "outputs": {"messages": DUMPED}}
STEP = {"id": "r2", "parent_run_id": "r1", "inputs": {"input": "7"}, "outputs": {"output": "x"}}
FEEDBACK = {"key": "user_score", "score": 0, "comment": SAID, "correction": {"output": RIGHT}}
*ITEMS, REPLY = CHATS["responses"]
SCORES = [
    {"name": "user-feedback", "value": 0, "dataType": "NUMERIC", "comment": SAID},
    {"name": "output", "stringValue": RIGHT, "dataType": "CORRECTION"},
]
TRACE = {"id": "t1", "userId": "ann", "input": REQUEST, "output": "Done."}
GENERATION = {"id": "o1", "traceId": "t1", "type": "GENERATION", "input": OPENAI[:-1]}
GENERATION["output"] = OPENAI[-1]
SPAN = {
    "gen_ai.input.messages": json.dumps(CHATS["opentelemetry"][:-1]),
    "gen_ai.output.messages": json.dumps(CHATS["opentelemetry"][-1:]),
    "user.id": "ann",
}
CLAUDE = {"id": "msg_1", "stop_reason": "end_turn", **CHATS["anthropic"][-1]}


def twice(value):
    return json.dumps(json.dumps(value))


LAYOUTS = {
    **{name: [{"messages": messages, **RATED}] for name, messages in CHATS.items()},
    "sharegpt": [{"conversations": CHATS["sharegpt"], **RATED}],
    "tau-bench": [{"traj": [*OPENAI, {"role": "user", "content": "###STOP###"}], **RATED}],
    "a stored prompt": [
        {"request": {"prompt": {"id": "pmpt_1", "variables": {"text": REQUEST}}}, **RATED}
        | {"response": {"prompt": {"id": "pmpt_1"}, "output": [*ITEMS[1:], REPLY]}}
    ],
    "a span": [{"attributes": SPAN, **RATED, "user": None}],
    "langfuse's download": [
        {
            "trace": TRACE
            | {"input": twice({"messages": DUMPED[:1]}), "scores": SCORES}
            | {"output": twice({"messages": DUMPED})},
            "observations": [],
        }
    ],
    "langfuse, calls in a step": [{**TRACE, "observations": [GENERATION], "scores": SCORES}],
    "langfuse, an empty trace": [
        {"data": [{"id": "t1", "userId": "ann", "observations": [GENERATION], "scores": SCORES}]}
    ],
    "langfuse, scores apart": [
        GENERATION | {"user_id": "ann"},
        *({"id": n, "trace_id": "t1", **score} for n, score in enumerate(SCORES)),
    ],
    "langsmith, with run_id": [
        {"run_id": x["id"], **x, "id": None} for x in (STEP, {**WHOLE, "feedback": [FEEDBACK]})
    ],
    "langsmith, wrap_anthropic": [
        {**RUN, "inputs": {"system": "Help.", "messages": CHATS["anthropic"][:-1]}}
        | {"outputs": outputs, "feedback": [FEEDBACK]}
        for outputs in (CLAUDE, {"message": CLAUDE}, {"content": CLAUDE["content"]})
    ],
    "a request and its response": [
        {"request": {"messages": OPENAI[:n]}, "response": {"choices": [{"message": OPENAI[n]}]}}
        | (RATED if n == 5 else {"user": "ann"})
        for n in (1, 3, 5)
    ],
    "a request and its choices": [
        {"messages": OPENAI[:-1], "choices": [{"message": OPENAI[-1]}], **RATED}
    ],
    "responses": [{"input": ITEMS, "output": [{"type": "reasoning"}, REPLY], **RATED}],
    "rated on the reply": [{"messages": [*OPENAI[:-1], OPENAI[-1] | RATED], "user_id": "ann"}],
    "a group of fields": [{"messages": OPENAI, "feedback": RATED, "user": "ann"}],
    "feedback as text": [{"messages": DUMPED, "passed": False, "feedback": SAID, **RATED}],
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


def turns_of(records, named=None):
    return [x for chat in Logs([Path(written(records))], None, named).chats() for x in chat]


def chat(topic, **more):
    return {"question": f"Tell me about {topic}.", "answer": "Gladly.", **more}


def assert_teaches_a_rule_a_remark_and_an_example(reflexion, file):
    (report,) = reflexion("learn", file, "--json").rows
    tool, remark, example = report["learned"]
    assert (tool["check"], remark["failure"], example["text"]) == ("tool refund", SAID, RIGHT)
    assert {(x["task"], x["user"]) for x in report["learned"]} == {(CHAT[0].text, "ann")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_teaches_the_same_with_no_model(reflexion, openai, layout):
    assert_teaches_a_rule_a_remark_and_an_example(reflexion, written(LAYOUTS[layout]))
    assert openai.requests == []


def test_a_json_file_and_a_spreadsheet(reflexion):
    Path("log.json").write_text(json.dumps({"runs": LAYOUTS["langsmith"]}, indent=1), "utf-16")
    with Path("log.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows(
            [["Messages", *RATED], [json.dumps(OPENAI), *RATED.values()]]
        )
    for name in ("log.json", "log.csv"):
        assert_teaches_a_rule_a_remark_and_an_example(reflexion, name)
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
        "learn", written([{"messages": OPENAI + later, "rating": 5}]), "--json"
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
        ([1, 1], {"good_from": 4}, [False, False]),
        ([1, 1], {"good_from": 1}, [True, True]),
    ],
)
def test_the_whole_file_says_what_a_rating_means(reflexion, ratings, options, verdicts):
    turns = turns_of(chat("wool", rating=x) for x in ratings)
    scale = Scale([turn.said for turn in turns], None, options.get("good_from"))
    assert [scale.passed(turn.said) for turn in turns] == verdicts


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (
            json.dumps(chat("a", rating=9)),
            "line 2: 'rating' runs from 9 to 9. Say with --good-from",
        ),
        (json.dumps(chat("a", feedback_stats={"toxicity": {"avg": 1}})), "--rating-field"),
        (json.dumps(chat("a", rating=1)), "line 2: every 'rating' is 1"),
        (json.dumps(chat("a", passed=1)), "every 'passed' is 1"),
        (json.dumps(chat("a", score="1.0")), "--good-from 4"),
        (json.dumps(chat("a", feedback_stats={"user_score": {"avg": 1}})), "--good-from"),
    ],
)
def test_an_unclear_scale_is_named_before_anything_is_learned(reflexion, bad, cause):
    Path("log.jsonl").write_text(f"{json.dumps({'messages': OPENAI})}\n{bad}\n")
    refused = reflexion("learn", "log.jsonl")
    assert (refused.status, cause in refused.err, Path(".reflexion").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (json.dumps(chat("a", rating="meh")), "It has 'meh' as its 'rating'"),
        ('{"messages": [{"role": "robot", "content": "x"}]}', "Message 1 is unreadable"),
        ('{"messages": [{"role": "us', "not valid JSON"),
        (
            '{"heard": "Hi", "said": "Hello"}',
            "Its layout is unknown. Its fields are 'heard', 'said'",
        ),
        (
            '{"input": "Hi", "outputs": {"draft": "A", "final": "B"}}',
            "It is unclear which of 'draft'",
        ),
        ('{"key": "correctness", "run_id": "r9", "score": 1}', "It rates a run that is not in"),
        ("7", "Its layout is unknown"),
    ],
)
def test_an_unreadable_record_is_named_and_the_others_are_learned(reflexion, odd, cause):
    good = [json.dumps(chat(topic, rating="up")) for topic in TOPICS[:2]]
    Path("log.jsonl").write_text(f"{good[0]}\n{odd}\n{good[1]}\n")
    done = reflexion("learn", "log.jsonl", "--json")
    assert (done.status, done.rows[0]["unreadable"], len(done.rows[0]["learned"])) == (0, 1, 2)
    assert f"line 2: {cause}" in " ".join(done.err.split())
    Path("log.jsonl").write_text(f"{odd}\n{odd}\n")
    refused = reflexion("learn", "log.jsonl")
    assert (refused.status, f"line 1: {cause}" in " ".join(refused.err.split())) == (2, True)


def turns_in(*records, named=None):
    """Each turn's request, answer, verdict and comments."""
    turns = turns_of(records, named)
    scale = Scale([turn.said for turn in turns], named, None)
    return [
        (x.messages[0].text, x.messages[-1].text, scale.passed(x.said), *x.said.comments)
        for x in turns
    ]


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ({"question": "Q"}, {"question": "Q", "answer": "A"}),
        ({"input": "Q"}, {"input": "Q", "output": "A", "steps": [1]}),
        ({"question": "Q"}, {"question": "Q", "documents": ["D"], "generation": "A"}),
        ({"text": "Q"}, {"text": "Q", "label": "A"}),
        ({"topic": "Q"}, json.dumps({"topic": "Q", "joke": "A"})),
        ({"messages": [["user", "Q"]]}, {"messages": [["user", "Q"]], "answer": "A"}),
        (twice({"args": ["Q"], "kwargs": {}}), twice("A")),
    ],
)
def test_outputs_that_repeat_the_inputs_give_the_answer(reflexion, inputs, outputs):
    assert turns_in({"inputs": inputs, "outputs": outputs}) == [("Q", "A", None)]


@pytest.mark.parametrize(
    ("fields", "named", "said"),
    [
        ({"feedback": [{"key": "toxicity", "comment": "Rude."}]}, None, (None,)),
        ({"feedback": [{"key": "tone", "score": 0, "comment": "Rude."}]}, "tone", (False, "Rude.")),
        ({"rating": 0, "feedback_stats": {"tone": {"avg": 1, "comments": ["K"]}}}, None, (False,)),
        ({"feedback_stats": {"correctness": {"avg": 0, "values": {"pass": 2}}}}, None, (True,)),
        ({"feedback_stats": {"correct": {"values": {"yes": 2, "no": 1}}}}, None, (False,)),
        ({"feedback": [{"key": "correctness", "score": 0, "value": "Correct"}]}, None, (True,)),
        ({"scores": [{"name": "helpful", "value": 0, "stringValue": "good"}]}, None, (True,)),
        ({"scores": [{"name": "correct", "value": 1, "dataType": "BOOLEAN"}]}, None, (True,)),
        ({"scores": {"correctness": [0]}}, None, (False,)),
        ({"reward": 1.0}, None, (True,)),
        ({"reward_info": {"reward": 0.0}}, None, (False,)),
        ({"reward": -3.2}, None, (None,)),
    ],
)  # fmt: skip
def test_a_tracers_feedback_counts_only_under_a_key_in_use(reflexion, fields, named, said):
    assert turns_in({"input": "Q", "output": "A", **fields}, named=named) == [("Q", "A", *said)]


def test_spans_as_otlp_writes_them_are_one_turn(reflexion):
    def span(id, parent, attributes):
        listed = [{"key": x, "value": {"stringValue": value}} for x, value in attributes.items()]
        return {"traceId": "t", "spanId": id, "parentSpanId": parent, "attributes": listed}

    first = {
        name: json.dumps([x]) for name, x in zip(SPAN, CHATS["opentelemetry"][:2], strict=False)
    }
    spans = [span("b", "a", first), span("c", "a", {}), span("d", "a", SPAN), span("a", "", {})]
    assert turns_in({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}) == [
        (REQUEST, "Done.", None)
    ]


def test_an_instruction_and_its_input_are_one_request(reflexion):
    assert turns_in({"instruction": "I", "input": "Q", "output": "A"}) == [("I\n\nQ", "A", None)]


def test_a_table_without_a_known_column_says_what_to_call_them(reflexion):
    Path("log.csv").write_text("heard,said\nHi,Hello")
    assert "Call the request's column 'question'" in reflexion("learn", "log.csv").err


def test_a_message_a_line_is_gathered_by_its_chat(reflexion):
    lines = [(1, "user", "Q1"), (2, "user", "Q2"), (2, "assistant", "A2"), (1, "assistant", "A1")]
    records = [dict(zip(("sessionId", "role", "content"), x, strict=True)) for x in lines]
    assert turns_in(*records) == [("Q1", "A1", None), ("Q2", "A2", None)]


def test_a_benchmarks_answer_key_is_never_read(reflexion):
    key = {"task": {"instruction": "SECRET", "user_id": "SECRET"}, "correction": "SECRET"}
    tau = [{"task_id": 0, "reward": 1.0, "info": key, "traj": OPENAI}]
    tau2 = {"tasks": [key], "simulations": [{"messages": OPENAI, "reward_info": {"reward": 1}}]}
    for number, results in enumerate((tau, tau2)):
        Path("results.json").write_text(json.dumps(results, indent=1))
        done = reflexion("learn", "results.json", "--json", "--namespace", f"n{number}")
        assert [x["kind"] for x in done.rows[0]["learned"]] == ["rule", "example"]
        assert "SECRET" not in done.out


def test_unrated_answers_are_right_only_when_the_user_says_so(reflexion):
    rows = "question,answer,rating,comment\nOn wool?,Warm.,,\nOn snow?,Hot.,3,\nOn tea?,Dry.,,Wet."
    Path("log.csv").write_text(rows)
    assert "add --labelled" in " ".join(reflexion("learn", "log.csv").err.split())
    done = reflexion("learn", "log.csv", "--labelled", "--json")
    assert ([x["text"] for x in done.rows[0]["learned"]], "--labelled" in done.err) == (
        ["Warm."],
        0,
    )


def test_a_function_says_which_calls_failed(reflexion):
    Path("tools.py").write_text("def never(call): return False")
    done = reflexion("learn", written([OPENAI]), "--tool-failed", "tools.py:never")
    assert "Learned 0 lessons" in done.out


def test_runs_without_a_reply_are_reported(reflexion):
    records = [chat("wool"), {**WHOLE, "error": "Timeout"}, {"messages": OPENAI[:1]}]
    assert "reply: 2, first log.jsonl, line 2" in reflexion("learn", written(records)).err
    assert "no request with a reply" in reflexion("learn", written(records[1:])).err


def test_any_mangled_record_is_read_or_refused_with_a_cause(reflexion):
    dice, read = random.Random(0), 0
    for records in list(LAYOUTS.values()) * 60:
        try:
            turns = turns_of(mangled(x, dice) for x in records)
            Scale([turn.said for turn in turns], None, None)
        except InputError as error:
            assert "log.jsonl" in str(error) or "--rating-field" in str(error)
        else:
            read += all(any(x.type == "ai" for x in turn.messages) for turn in turns)
    assert 300 < read < 55 * len(LAYOUTS)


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


def test_a_question_about_a_picture_is_no_example(reflexion):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,b25l"}}
    asked = {"role": "user", "content": [{"type": "text", "text": "Is it safe to eat?"}, picture]}
    file = written([{"messages": [asked, {"role": "assistant", "content": "Yes."}]}, chat("wool")])
    (report,) = reflexion("learn", file, "--labelled", "--json").rows
    assert [x["task"] for x in report["learned"]] == ["Tell me about wool."]
