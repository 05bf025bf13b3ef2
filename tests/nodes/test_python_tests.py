import time
from contextlib import suppress
from pathlib import Path

import pytest

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.nodes import Attempt, PythonTests

TESTS = ["assert double(2) == 4", "assert 6 == double(3)"]
RIGHT = "def double(n):\n    return 2 * n\n"


def graded(answer, tests=TESTS, **options):
    return PythonTests(**options)(Attempt(answer=answer, data={"tests": tests}))


@pytest.mark.parametrize(
    "answer",
    [
        RIGHT,
        f"Here:\n```python\n{RIGHT}```\nUse it:\n```python\ndouble(input())\n```",
        f"```python\n{RIGHT}",
        f"{RIGHT}if __name__ == '__main__':\n    input()",
    ],
)
def test_right_code_passes(answer):
    assert graded(answer).passed


def test_feedback_says_what_was_expected_and_what_came_out():
    score = graded("def double(n): return n * n")
    assert (score.value, score.passed, score.mistakes) == (0.5, False, None)
    assert score.feedback == "double(3) gave 9, expected 6"


@pytest.mark.parametrize("contained", [True, False])
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("exit(0)", "SystemExit"),
        ("import os; os._exit(0)", "exited early"),
        ("import os\ndef double(n): os._exit(0)", "assert double(2) == 4 exited early"),
        ("print('passed')", "NameError"),
        ("import os, sys; os.write(int(sys.argv[1]), b'null\\n' * 9); os._exit(0)", "exited early"),
        ("def double(n:", "SyntaxError"),
        ("while True: print('x' * 9999)", "printed too much"),
        ("x = bytearray(8 << 30)", "MemoryError"),
    ],
)
def test_what_must_not_pass(answer, said, contained):
    score = graded(answer, sandbox=contained)
    assert (score.passed, score.value) == (False, 0)
    assert said in score.feedback


def test_an_endless_loop_is_stopped():
    assert "within 0.5 seconds" in graded("while True: pass", timeout=0.5).feedback


def test_tests_in_other_forms_really_run():
    wrong = "def double(n): return 0"
    forms = [
        "def test_it():\n    assert double(1) == 2",
        "double(1) == 2",
        "x = 1\nassert double(x)",
    ]
    for form in forms:
        assert (graded(RIGHT, [form]).passed, graded(wrong, [form]).passed) == (True, False)
    assert graded(wrong, ["import math", "assert double(math.pi)"]).value == 0


@pytest.mark.parametrize("tests", [None, [], [1], ["assert ("], ["import os"]])
def test_unusable_tests_are_bad_input(tests):
    with pytest.raises(InputError, match="tests"):
        graded(RIGHT, tests)


def test_no_keys_in_its_environment_and_no_process_outlives_it(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    answer = (
        "import os, subprocess\n"
        f"open({str(tmp_path / 'pid')!r}, 'w').write(str(subprocess.Popen(['sleep', '60']).pid))"
    )
    assert graded(answer, ["assert 'OPENAI_API_KEY' not in os.environ"], sandbox=False).passed
    status = Path(f"/proc/{(tmp_path / 'pid').read_text()}/cmdline")
    deadline = time.monotonic() + 20
    with suppress(OSError):  # the process is gone
        while status.read_bytes():
            assert time.monotonic() < deadline
