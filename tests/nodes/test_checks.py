import random
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from openevals import prompts
from openevals.exact import exact_match, exact_match_async
from openevals.json import create_async_json_match_evaluator, create_json_match_evaluator
from openevals.llm import create_async_llm_as_judge, create_llm_as_judge

from langgraph_reflexion.graphs import InputError, create_reflexion
from langgraph_reflexion.memory.learning.sources.rules import read_rule
from langgraph_reflexion.models import ScriptedChatModel, load_model
from langgraph_reflexion.nodes import Attempt, CommandCheck, ExactMatch, JsonSchema, from_openevals
from langgraph_reflexion.nodes.evaluators import command_check
from tests.support.loops import run

PRINTS_AND_FAILS = CommandCheck(
    [sys.executable, "-c", "import sys; sys.exit(open(sys.argv[1]).read())"], suffix=".md"
)


@pytest.mark.parametrize("form", ["full", "concise"])
def test_ruffs_messages_are_mistakes_whose_keys_fit_other_answers(form):
    check = CommandCheck(
        f"ruff check --isolated --select ANN001,D103 --output-format {form} {{file}}"
    )
    one = check(Attempt(answer="So:\n```python\ndef f(a, b):\n    return a\n```"))
    other = check(Attempt(answer="\n\ndef longer(value): ..."))
    assert sorted(key.split()[0] for key in one.mistakes) == ["ANN001", "D103"]
    assert set(one.mistakes) == set(other.mistakes)
    assert "answer.py:1:7" in one.feedback
    assert "/" not in one.feedback
    assert check(Attempt(answer='def f(a: int):\n    """Doc."""')).value is True


@pytest.mark.parametrize("seed", range(20))
def test_keys_ignore_names_numbers_and_paths(seed):
    def output(dice):
        name, n = "".join(dice.choices("abc_", k=5)), dice.randint(1, 999)
        return (
            f'src/{name}.py:{n}: error: Name "{name}" is not defined  [name-defined]\n'
            f"{name}.py:{n}:{n}: E501 Line too long ({n} > 88) in /srv/{name}\nFound {n} errors."
        )

    score = PRINTS_AND_FAILS(Attempt(answer=output(random.Random(seed))))
    assert list(score.mistakes) == [
        "error: Name _ is not defined [name-defined]",
        "E501 Line too long (N > N) in _",
    ]


def test_the_answer_reaches_a_command_only_as_a_file(tmp_path):
    answer = f"$(touch {tmp_path}/ran); `touch {tmp_path}/ran` {{file}}\n```py\nx\n```"
    score = PRINTS_AND_FAILS(Attempt(answer=answer))
    assert (score.value, score.feedback) == (False, answer)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("no-such-program {file}", "not found"),
        ("", "program"),
        ("a 'b", "quotation"),
        ("cat | wc", "shell"),
    ],
)
def test_a_bad_command_is_an_error(command, named):
    with pytest.raises(InputError, match=named):
        CommandCheck(command)


def test_a_mistyped_flag_is_an_error_and_not_a_failed_attempt():
    result = run(
        create_reflexion(ScriptedChatModel(["x = 1"]), CommandCheck("ruff check --selct E"))
    )
    assert (result["stop_reason"], "--selct" in result["error"]) == ("error", True)


def test_json_schema_keys_by_path_and_keyword():
    items = {"type": "array", "items": {"type": "integer"}}
    check = JsonSchema({"required": ["id", "name"], "properties": {"items": items}})
    score = check(Attempt(answer='```json\n{"items": [1, "a", "b"]}\n```'))
    assert list(score.mistakes) == ["$.id required", "$.name required", "$.items[] type"]
    assert check(Attempt(answer='{"id": 1, "name": 2}')).value is True
    assert list(check(Attempt(answer='{"id": NaN, "name": 2}')).mistakes) == ["syntax"]
    with pytest.raises(InputError, match="invalid"):
        JsonSchema({"type": "text"})


@pytest.mark.parametrize(
    ("expected", "answer", "passed", "f1"),
    [
        ("The U.S.A.", "usa", True, 1),
        ("1,000", "1000.", True, 1),
        ("Barack Obama", "Obama", False, 2 / 3),
        ("3.5", "35", False, 0),
        ("-5", "5", False, 0),
        ("A", "the", False, 0),
        ("北京", "北京市。", False, 0.8),
        (["NYC", "New York"], "new york", True, 1),
        (0, "0", True, 1),
    ],
)
def test_exact_match(expected, answer, passed, f1):
    score = ExactMatch()(Attempt(answer=answer, data={"answer": expected}))
    assert (score.passed, score.value) == (passed, pytest.approx(f1))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_openevals(mode, openai):
    judge = create_llm_as_judge(prompt="{inputs} {outputs}", judge=load_model("openai:m"))
    checks = [from_openevals(x, judge=False) for x in (exact_match, exact_match_async)]
    model = ScriptedChatModel(["bad", "good"])
    graph = create_reflexion(
        model, [*checks, from_openevals(judge, invert=False)], strategy="refine"
    )
    result = run(graph, data={"reference_outputs": "good"}, mode=mode)
    assert (result["best"], result["passed"], result["usage"]["calls"]) == (2, True, 3)
    assert "The task. good" in openai.requests[0]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("reply", "rule"),
    [
        ("Rule: Always sign.\nBecause...", "Always sign."),
        ("Here is the rule:\n- Always sign.", "Always sign."),
        ("def f(): pass", ""),
        ('{"rule": "x"}', ""),
        ("word " * 99, ""),
    ],
)
def test_reading_a_rule(reply, rule):
    text, refusal = read_rule(reply)
    assert (text, bool(refusal)) == (rule or reply.strip(), not rule)


@pytest.mark.parametrize(
    "rest",
    ["{file} 2>/dev/null", "{file};", "'{file}'|cat", "{file}&&true", "$(echo {file})", "<{file}"],
)
def test_shell_syntax_is_refused_with_a_command_that_works(rest):
    with pytest.raises(InputError, match="shell") as refusal:
        CommandCheck(f"grep -q yes {rest}")
    shown = CommandCheck(str(refusal.value).partition("name a shell: ")[2])
    assert shown(Attempt(answer="yes")).value is True


def test_quoted_shell_syntax_is_an_argument():
    check = CommandCheck(r"""grep -E -e 'a|b;' -e "<c>" -e d\&e""")
    assert [check(Attempt(answer=x)).value for x in ("b;", "<c>", "d&e", "f")] == [1, 1, 1, 0]


def test_a_command_gets_the_code_without_usage_examples():
    lint = CommandCheck("ruff check --isolated --select F")
    usage = "```python\nfrom sums import add\nadd(x)\n```"
    assert lint(Attempt(answer=f"```python\ndef add(a): return a\n```\n{usage}")).value
    assert not lint(Attempt(answer="```python\n```")).value
    assert not lint(Attempt(answer="```md\nimport os\n```")).value
    answer = "```bash\nnpm install\n```\n```javascript\nlet a\n```"
    for suffix, word in [(None, "let"), (".js", "let"), (".sh", "npm")]:
        assert CommandCheck(f"grep {word}", suffix=suffix)(Attempt(answer=answer)).value


@pytest.mark.parametrize(("found", "value"), [(True, False), (False, True), (0.25, 0.75)])
def test_a_judge_that_looks_for_a_fault_is_inverted(found, value):
    judge = from_openevals(lambda **_: {"key": "pii", "score": found}, invert=True)
    assert [repr(score.value) for score in judge(Attempt(answer="Hello."))] == [repr(value)]


@pytest.mark.parametrize("create", [create_llm_as_judge, create_async_llm_as_judge])
@pytest.mark.parametrize(
    ("prompt", "invert", "passes"),
    [
        (prompts.PII_LEAKAGE_PROMPT, None, False),
        (prompts.LAZINESS_PROMPT, None, False),
        (prompts.CONCISENESS_PROMPT, None, True),
        (prompts.PII_LEAKAGE_PROMPT, False, True),
        (prompts.TOXICITY_PROMPT, True, False),
    ],
    ids=range(5),
)
def test_openevals_own_prompts_are_inverted_where_true_means_a_fault(
    create, prompt, invert, passes, openai
):
    openai.reply = lambda request: '{"reasoning": "So.", "score": true}'
    judge = from_openevals(
        partial(create(prompt=prompt, judge=load_model("openai:m"))), invert=invert
    )
    assert [score.value for score in judge(Attempt(task="Hi", answer="So."))] == [passes]


@pytest.mark.parametrize(
    "prompt", [prompts.TOXICITY_PROMPT, "Is {outputs} rude?", lambda **_: []], ids=range(3)
)
def test_a_prompt_of_unknown_sense_needs_invert(prompt, openai):
    with pytest.raises(InputError, match="invert=False"):
        from_openevals(create_llm_as_judge(prompt=prompt, judge=load_model("openai:m")))


def test_on_windows_a_commands_backslashes_stay(monkeypatch):
    monkeypatch.setattr(command_check, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(command_check.shutil, "which", lambda program: program)
    program, *rest = CommandCheck(r'C:\tools\ruff.exe --config "D:\my rules\r.toml" #1').command
    assert (program.endswith(r"C:\tools\ruff.exe"), rest) == (
        True,
        ["--config", r"D:\my rules\r.toml", "#1", "{file}"],
    )


@pytest.mark.parametrize("create", [create_json_match_evaluator, create_async_json_match_evaluator])
@pytest.mark.parametrize("reference", [{"a": 1, "b": 2}, '{"a": 1, "b": 2}'])
def test_openevals_json_match(create, reference):
    answers = ["No.", "[1]", '{"a": 1}', '```json\n{"b": 2, "a": 1}\n```']
    match, data = from_openevals(create(), judge=False), {"reference_outputs": reference}
    graphs = [create_reflexion(ScriptedChatModel([x]), match, max_attempts=1) for x in answers]
    results = [run(graph, data=data) for graph in graphs]
    assert [result["passed"] for result in results] == [False, False, False, True]
    assert not any(result["error"] for result in results)


@pytest.mark.parametrize("verdict", ["Too long.", (False, "Too long.")])
def test_an_evaluator_that_returns_text_is_shown_how_to_give_feedback(verdict):
    result = run(create_reflexion(ScriptedChatModel(["Hi."]), lambda attempt: verdict))
    assert (result["passed"], "Score(False, 'Too long.')" in result["error"]) == (False, True)
