"""Whatever a task file supplies grades the answer, or is named as unused."""

import csv
import json
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy
import pytest

from langgraph_reflexion.cli.tasks.files import read_tasks
from langgraph_reflexion.core.text import fenced_blocks
from langgraph_reflexion.graphs import InputError
from tests.support.loops import verdict
from tests.support.openai_server import fitting
from tests.support.servers import ROOT

ASKED = "Which river?"
USER = {"role": "user", "content": ASKED}
PAGE = {"context": "Two rivers.", "qas": [{"question": ASKED, "answers": [{"text": "Sel"}]}]}
EQUALS = [{"type": "equals", "value": "{{ right }}"}]
LONG = "The Sel, which rises in the northern hills and runs for ninety miles to the sea."


def write(content, name="t.json"):
    if isinstance(content, str):
        name = "t.csv"
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return "--tasks", name


@pytest.fixture
def answering(reflexion, openai):
    """Runs a file with a model that always gives one answer, and returns the first result."""

    def run(answer, content, *options):
        def reply(request):
            if "Grade the answer" not in (prompt := json.dumps(request["messages"])):
                as_json = "response_format" in request
                return json.dumps({"reasoning": "So.", "answer": answer}) if as_json else answer
            if "ninety" in prompt and "ninety" not in answer:
                return verdict(expected=0).replace("On expected.", LONG)
            return json.dumps(fitting(request["response_format"]["json_schema"]["schema"]))

        openai.reply, openai.requests = reply, []
        shown = reflexion("run", *write(content), "--no-memory", "--json", *options)
        assert shown.status == 0, shown.err
        return {**shown.rows[0], "line": shown.err.splitlines()[0], "rows": shown.rows}

    return run


def actor_saw(openai):
    prompts = (json.dumps(request["messages"]) for request in openai.requests)
    return "\n".join(prompt for prompt in prompts if "Grade the answer" not in prompt)


LAYOUTS = {
    "bbh": {"canary": "x", "examples": [{"input": ASKED, "target": "Sel"}]},
    "evals": [{"input": [{"role": "system", "content": "Be brief."}, USER], "ideal": ["Sel"]}],
    "evals with no user": [{"input": [{"role": "system", "content": ASKED}], "ideal": "Sel"}],
    "hosted evals": [{"item": {"input": ASKED, "ground_truth": "Sel"}}],
    "fine-tuning": [{"messages": [USER, {"role": "assistant", "content": "Sel"}]}],
    "langsmith": [{"inputs": {"q": ASKED}, "outputs": {"river": "Sel"}, "metadata": {"a": 1}}],
    "langsmith chat": [
        {
            "inputs": {"input": [{"type": "human", "data": {"content": ASKED}}]},
            "outputs": {"output": {"type": "ai", "data": {"content": "Sel"}}},
        }
    ],
    "langsmith table": f"input_question,output_answer\n{ASKED},Sel",
    "json cells": f'inputs,outputs\n"{{""question"": ""{ASKED}""}}","{{""answer"": ""Sel""}}"',
    "promptfoo table": f"topic,__expected\n{ASKED},Sel\nOther,",
    "promptfoo": [{"vars": {"question": ASKED, "right": "Sel"}, "assert": EQUALS}],
    "promptfoo config": {
        "prompts": ["Which {{thing}}?"],
        "defaultTest": {"assert": EQUALS},
        "tests": [{"vars": {"thing": "river", "right": "Sel"}}],
    },
    "alpaca": [{"instruction": ASKED, "input": "", "output": "Sel"}],
    "squad": {"version": "1.1", "data": [{"title": "Rivers", "paragraphs": [PAGE]}]},
    "flat squad": [{"question": ASKED, "answers": {"text": ["Sel"], "answer_start": [3]}}],
    "spreadsheet": f"Problem;Ground Truth;Response\n{ASKED};Sel;Amber",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layouts_reference_grades_and_never_reaches_the_actor(layout, answering, openai):
    right = answering("Sel", LAYOUTS[layout])
    assert (right["task"], right["passed"]) == (ASKED, True)
    for recipe in ((), ("--recipe", "qa")):
        assert not answering("Amber", LAYOUTS[layout], *recipe, "--max-attempts", 2)["passed"]
        assert "Sel" not in actor_saw(openai)


def test_the_manuals_example_is_true(reflexion):
    blocks = dict(fenced_blocks((ROOT / "docs/command.md").read_text(encoding="utf-8")))
    Path("quiz.csv").write_text(blocks["csv"])
    command, printed = blocks["console"].split("\n", 1)
    shown = reflexion(*command.split()[2:])
    assert shown.err + shown.out == printed


def test_one_line_says_which_field_is_what(answering):
    content = {
        "canary": "x",
        "examples": [{"_id": 0, "input": "A", "target": 0, "topic": "t"}, "B"],
    }
    result = answering("0", content)
    assert result["line"] == (
        "Fields. task: 'input', 'task'; id: '_id' (in 1 of 2); reference: 'target' "
        "(exact match, in 1 of 2); unused: 'canary', 'topic'."
    )
    assert (result["task_id"], [row["passed"] for row in result["rows"]]) == ("0", [True, True])


@pytest.mark.parametrize(
    "options", [("--recipe", "dialogue"), ("--recipe", "qa", "--match", "none")]
)
def test_what_does_not_grade_is_named(options, answering):
    result = answering(
        "Amber", [{"task": ASKED, "answer": "Sel", "tests": ["assert f()"]}], *options
    )
    assert result["passed"]
    assert result["line"].endswith("unused: 'tests', 'answer'.")


@pytest.mark.parametrize("name", ["target_scores", "endings", "__prefix", "unit_tests"])
def test_a_field_of_an_unknown_layout_is_named_as_unused(name, reflexion):
    shown = reflexion("run", *write([{"task": ASKED, name: ["assert f()", "b"]}]), "--dry-run")
    assert shown.err.strip().endswith(f"unused: {name!r}.")


def test_a_long_reference_goes_to_a_judge_whose_reasons_stay_out_of_the_retry(answering, openai):
    content = [{"instruction": "Answer in full.", "input": ASKED, "output": LONG}]
    assert answering("Sel, of ninety miles.", content)["passed"]
    result = answering("Amber", content)
    assert (result["task"], result["passed"]) == (f"Answer in full.\n\n{ASKED}", False)
    assert len(result["attempts"]) > 1
    assert "ninety" not in actor_saw(openai)


def test_earlier_turns_and_context_reach_the_model(answering, openai):
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "system", "name": "example_user", "content": "Which hill?"},
        {"role": "system", "name": "example_assistant", "content": "Tor"},
    ]
    answering("Sel", [{"input": [*turns, USER], "ideal": "Sel", "context": "Two rivers."}])
    assert [(x["role"], x["content"]) for x in openai.requests[0]["messages"]] == [
        ("system", "Two rivers.\n\nBe brief."),
        ("user", "Which hill?"),
        ("assistant", "Tor"),
        ("user", ASKED),
    ]


def test_users_name_their_own_fields(answering, openai):
    record = {"Key": 8.0, "x": {"ask": ASKED, "gold": [{"v": False}], "y": 1}, "answer": "Amber"}
    flags = ("--task-field", "x.ask", "--reference-field", "x.gold.0.v", "--id-field", "key")
    result = answering("false", [record], *flags, "--recipe", "qa")
    assert (result["task"], result["task_id"], result["passed"]) == (ASKED, "8.0", True)
    assert result["line"].endswith("unused: 'x.y', 'answer'.")
    flags = ("--task-field", "Frage", "--task-field", "Mehr", "--reference-field", "Lösung")
    result = answering("0", "Quiz\n\nMehr;Frage;Lösung\nB;A;0\n", *flags)
    assert (result["task"], result["passed"]) == ("A\n\nB", True)


@pytest.mark.parametrize("recipe", [(), ("--recipe", "qa")])
def test_a_worked_solution_grades_by_its_result(recipe, answering, openai):
    content = [{"question": "How many buns?", "answer": "So 40*30=<<40*30=1200>>1200.\n#### 1,200"}]
    assert answering("1200", content, *recipe)["passed"]
    assert not answering("30", content, *recipe, "--max-attempts", 2)["passed"]
    assert "<<" not in actor_saw(openai)


def test_a_check_function_is_given_the_entry_point(answering):
    test = "def check(candidate):\n    assert candidate() == 1"
    content = [{"task": "Write f.", "test": test, "entry_point": "f"}]
    results = [
        answering(f"def f(): return {n}\ndef g(): return 1", content, "--max-attempts", 1)
        for n in (1, 2)
    ]
    assert [result["passed"] for result in results] == [True, False]
    assert results[0]["line"].endswith("unused: none.")


MBPP = {
    "text": "Measure a box.",
    "code": "SOLUTION",
    "task_id": 3,
    "test_imports": ["import math"],
    "test_setup_code": "box = Box(2)",
    "test_list": ["assert math.isclose(size(box), 2)", "assert size(Box(3)) == 3"],
    "challenge_test_list": ["assert size(Box(-77)) == 77"],
}


@pytest.mark.parametrize("recipe", [(), ("--recipe", "code")])
def test_mbpps_tests_grade(recipe, answering, openai):
    code = "class Box:\n    def __init__(self, n): self.n = n\ndef size(box): return "
    result = answering(code + "box.n", [MBPP], *recipe)
    assert (result["passed"], result["hidden"]["passed"]) == (True, False)
    assert result["line"].endswith("unused: 'code'.")
    assert [x in actor_saw(openai) for x in ("size(box)", "77", "SOLUTION")] == [True, False, False]
    assert not answering(code + "2", [MBPP], *recipe, "--max-attempts", 1)["passed"]


def test_a_column_named_system_is_no_prompt(answering, openai):
    result = answering("Sel", [{"task": ASKED, "system": "Meena", "system_prompt": "Be brief."}])
    assert openai.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert result["line"].endswith("unused: 'system'.")


@pytest.mark.parametrize("between", [", ", " ", "\n "])
def test_tests_in_a_column_of_any_name_as_pandas_writes_them(between, answering):
    table = f"task,checks\nWrite f.,\"['assert f() == 1'{between}'assert f()']\""
    options = ("--tests-field", "checks", "--max-attempts", 1)
    assert [answering(f"f = lambda: {n}", table, *options)["passed"] for n in (1, 2)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("contains: Sel", "The Sel.", "The sel."),
        ("not-icontains: sel", "Amber", "SEL"),
        ('"contains-all: Sel, Tor"', "Tor and Sel", "Sel"),
        ('"icontains-any: Sel, Tor"', "tor", "Amber"),
        ("starts-with: Sel", "Sel, it is", "It is Sel"),
        (r"regex: ^Sel\d$", "Sel4", "Sel44"),
        ("is-json", '{"a": 1}', 'See {"a": 1}'),
        ("contains-json", 'See {"a": 1}', "See {a}"),
        ("llm-rubric: says ninety", "ninety", "Amber"),
        ("python", "Python", "Ruby"),
    ],
)
def test_promptfoos_assertions(cell, right, wrong, answering):
    table = f"question,__expected1,__expected2\n{ASKED},{cell},javascript: true"
    results = [answering(answer, table, "--max-attempts", 1) for answer in (right, wrong)]
    assert [result["passed"] for result in results] == [True, False]
    assert results[0]["line"].endswith("unused: '__expected2: javascript'.")
    assert "Sel" not in results[1]["attempts"][0]["scores"][0]["feedback"]


@pytest.mark.parametrize(
    "content",
    [
        [{"question": ASKED, "choices": ["Amber", "Sel"], "answer": 1}],
        [{"question": ASKED, "options": ["A) Amber", "B) Sel"], "answer": "Sel"}],
        [
            {
                "question": ASKED,
                "choices": {"label": ["A", "B"], "text": ["Amber", "Sel"]},
                "answerKey": "B",
            }
        ],
        [{"question": ASKED, "choices": [{"text": "Amber"}, {"text": "Sel"}], "label": 1}],
        f"question,A,B,answer\n{ASKED},Amber,Sel,(b)",
    ],
)
def test_multiple_choice(content, reflexion):
    expected = {"task": f"{ASKED}\n\nA. Amber\nB. Sel", "answer": ["B", "B. Sel", "Sel"]}
    assert reflexion("run", *write(content), "--dry-run", "--json").rows == [expected]


def test_no_wrong_option_passes(answering):
    content = [{"question": ASKED, "choices": ["its", "it's", "A"], "answer": n} for n in range(3)]
    for n, answer in enumerate(["A. its", "B. it's", "C. A"]):
        rows = answering(answer, content, "--max-attempts", 1)["rows"]
        assert not any(row["passed"] for row in rows[:n] + rows[n + 1 :])
    assert answering("A", content)["passed"]


@pytest.mark.parametrize(
    ("content", "options", "named"),
    [
        ([{"frage": "x"}], (), "--task-field; its other fields are 'frage'"),
        ([{"question": {"stem": "x"}}], (), "--task-field; its other fields are 'question.stem'"),
        ([{"task": "x"}], ("--reference-field", "gold"), "'gold', which no task"),
        ([{"q": "x"}], ("--task-field", "q", "--reference-field", "q"), "no task"),
        ([{"task": "x"}], ("--match", "exact"), "--reference-field"),
        ([{"task": "x", "choices": ["a", "b"], "answer": 2}], (), "none of its options"),
        ([{"task": "x", "choices": ["1", "2"], "answer": "1"}], (), "Give its letter"),
        ([{"input": [{"role": "assistant", "content": "x"}]}], (), "asks nothing"),
        ([{"input": [{"role": "bard", "content": "x"}]}], (), "bard"),
        ("task,__expected\nx,regex: (", (), "regular expression"),
        (["x"], ("--out", "t.json/out.jsonl"), "Cannot write --out"),
        (["x"], ("--out", "."), "folder"),
        (["x"], ("--out", "t.json"), "in use"),
        (["x"], ("--\x1b[2J\u202e",), r"--\x1b[2J\u202e"),
    ],
)
@pytest.mark.parametrize("command", ["run", "compare"])
def test_refusals_come_before_the_model(command, content, options, named, reflexion):
    shown = reflexion(command, *write(content), *options, "--model", "local:missing.gguf")
    assert (shown.status, len(shown.err.splitlines())) == (2, 1)
    assert named in shown.err
    assert len(list(Path().iterdir())) == 1


@pytest.mark.parametrize("options", [["x", "--out", "."], ["--tasks", "big.txt"]])
def test_a_bad_path_is_refused_before_the_slow_imports(options, tmp_path):
    (tmp_path / "big.txt").write_text("a\n" * 100_001)
    script = (
        "import sys; from langgraph_reflexion.cli.main import main; "
        "print(main(), 'langgraph' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "run", *options]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "2 False\n"


def test_compare_grades_by_the_reference_and_checks_each_task_once(reflexion, monkeypatch):
    from langgraph_reflexion.nodes import ExactMatch

    checks = []
    monkeypatch.setattr(ExactMatch, "check_data", lambda self, data: checks.append(data))
    monkeypatch.setattr(ExactMatch, "__call__", lambda self, attempt: False)
    shown = reflexion("compare", *write(LAYOUTS["evals"]), "--arms", "single", "--json")
    assert shown.rows[0]["arms"]["single"]["pass_rate"]["value"] == 0
    assert "reference: 'ideal'" in shown.err
    assert len(checks) == 2  # beforehand, and in its run
    assert "Cannot write" in reflexion("compare", "--tasks", "t.json", "--report", "t.json/r").err


@pytest.mark.parametrize(
    ("name", "head", "piece"),
    [
        ("t.txt", "", "ab\n"),
        ("t.csv", "task\n", "ab\n"),
        ("t.csv", "task\n", ","),
        ("t.jsonl", "", '"a"\n'),
        ("t.jsonl", "", f"{[0] * 9999}\n".replace(" ", "")),
        ("t.json", '{"examples": [', "{},"),
    ],
    ids=range(6),
)
def test_too_much_is_refused_in_little_memory(name, head, piece, tmp_path, monkeypatch):
    for module in ("files", "formats"):
        monkeypatch.setattr(f"langgraph_reflexion.cli.tasks.{module}.MAX_RECORDS", 1000)
    monkeypatch.setattr("langgraph_reflexion.core.documents.MAX_BYTES", 2**22)
    monkeypatch.setattr("langgraph_reflexion.core.documents.MAX_VALUES", 1_000_000)
    (tmp_path / name).write_text(head + piece * (3_000_000 // len(piece)))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="more than 1,000"):
            read_tasks(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 16_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", range(10))
def test_any_list_survives_a_cell(seed, reflexion):
    dice = random.Random(seed)
    pieces = ["a", "'", '"', "\\", " ", "' '", ",", "]", "\n", "é"]
    items = ["".join(dice.choices(pieces, k=6)) for _ in range(dice.randrange(1, 9))]
    cells = (json.dumps(items), str(items), str(numpy.array(items, dtype=object)))
    with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("task", "checks"), *(("Write f.", cell) for cell in cells)])
    shown = reflexion("run", "--tasks", "t.csv", "--tests-field", "checks", "--dry-run", "--json")
    assert [row["tests"] for row in shown.rows] == [items] * 3


@pytest.mark.parametrize(
    "arguments",
    [
        ("{}",),
        ("run", "x", "--{}"),
        *(("run", "x", flag, "{}") for flag in ("--recipe", "--limit", "--rubric", "--model")),
        ("run", "--tasks", "{}"),
        ("run", "--tasks", "t.json", "--dry-run"),
        ("run", "--tasks", "t.json", "--no-memory"),
        *(("run", "--tasks", "t.json", flag, "{}{}") for flag in ("--encoding", "--id-field")),
        ("run", "x", "--out", "t.json/{}"),
        ("compare", "--tasks", "t.json", "--arms", "{}"),
        ("compare", "--tasks", "t.json", "--arms", "single"),
    ],
)
def test_echoed_input_stays_text(arguments, reflexion):
    escapes = "\x1b[2J\x9b\x07\u202e"
    write([{"id": escapes, "task": escapes, escapes: 1}])
    shown = reflexion(*(argument.replace("{}", escapes) for argument in arguments))
    assert r"\x1b[2" in shown.out + shown.err
    assert not set("\x1b\x9b\x07\u202e") & set(shown.out + shown.err)


FIELD_NAMES = """
    task input inputs outputs vars assert messages role content type value data choices text label
    answer answers target_scores test_list tests test_setup_code __expected examples prompts
    defaultTest paragraphs qas question instruction system_prompt context A B aliases item
"""


def test_any_record_is_read_or_refused_clearly(tmp_path):
    dice = random.Random(0)
    names = FIELD_NAMES.split()

    def value(depth):
        if not depth or dice.random() < 0.4:
            return dice.choice(
                ["user", "human", "equals", "{{text}}", "[1]", "A", "", 0, None, True]
            )
        if dice.random() < 0.4:
            return [value(depth - 1) for _ in range(dice.randrange(3))]
        return {name: value(depth - 1) for name in dice.sample(names, dice.randrange(1, 7))}

    read = 0
    for _ in range(3000):
        record = {name: value(3) for name in dice.sample(names, 4)}
        (tmp_path / "t.json").write_text(json.dumps(dice.choice([{}, {"task": "x"}]) | record))
        try:
            read += bool(json.dumps(read_tasks(tmp_path / "t.json")))
        except InputError as error:
            assert "t.json" in str(error)
    assert read > 1000
