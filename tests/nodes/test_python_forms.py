"""However tests and answers are written, right code passes and wrong code does not."""

import random
from textwrap import indent

import pytest

from langgraph_reflexion.nodes import Attempt, PythonTests

RIGHT = "def double(n):\n    return 2 * n\n"
WRONG = "def double(n):\n    return n * n\n"  # right for 0 and 2
CASE = "import unittest\nclass Doubling(unittest.TestCase):\n"
MAIN = "if __name__ == '__main__':\n"
CHECK = "assert double(3) == 6"
EASY = "assert double(2) == 4"


def graded(answer, tests, task="", **data):
    return PythonTests(tests, timeout=60)(Attempt(task=task, answer=answer, data=data))


def within(header, body):
    return f"{header}\n{indent(body, '    ')}\n"


FORMS = {
    "unittest": f"{CASE} def test_it(self): self.assertEqual(double(3), 6)\n{MAIN} unittest.main()",
    "subtests": f"{CASE} def test_it(self):\n  for n in (3, 2):\n"
    "   with self.subTest(n): self.assertEqual(double(n), 2 * n)",
    "async unittest": f"{CASE} async def test_it(self): self.assertEqual(double(3), 6)",
    "isolated": "from unittest import *\nclass A(IsolatedAsyncioTestCase):\n"
    " async def test_it(self): self.assertEqual(double(3), 6)\nmain()",
    "own runner": "import unittest\ndef go():\n class A(unittest.TestCase):\n"
    "  def test_it(self): self.assertEqual(double(3), 6)\n"
    " unittest.TextTestRunner().run(A('test_it'))\ngo()",
    "fixtures": "import pytest, sys\n@pytest.fixture\ndef test_n(): return 3\n"
    "@pytest.mark.parametrize('k', [2, 0])\ndef test_it(test_n, k, tmp_path):\n"
    f" assert double(test_n * k) == 6 * k\n{MAIN} sys.exit(pytest.main([__file__]))",
    "one name twice": f"def test_it(): {CHECK}\ndef test_it(): {EASY}",
    "one method twice": f"class TestIt:\n def test_it(self): {CHECK}\n def test_it(self): {EASY}",
    "returned": f"{EASY}\ndef test_it(): return double(3) == 6",
    "helper named test": "def test_case(n, m): assert double(n) == m\ntest_case(3, 6)",
    "imported": f"from my_module import double as twice\nimport solution\n{EASY}\n"
    "assert twice(3) == solution.double(3) == 6",
    "skipped beside": f"import pytest\n@pytest.mark.skip\ndef test_a(): assert double(1) == 9\n"
    f"@pytest.mark.xfail\ndef test_b(): assert double(1) == 9\ndef test_c(): {CHECK}",
    "candidate": "METADATA = {}\ndef check(candidate):\n assert candidate(3) == 6",
    "another name": f"{EASY}\ndef verify(fn):\n assert fn(3) == 6",
    "unused helper": f"def assert_even(n):\n assert n % 2 == 0\n{CHECK}",
    "raise": "if double(3) != 6: raise ValueError('no')",
    "expected failure": "import pytest\nwith pytest.raises(AssertionError): assert double(3) != 6",
    "exit status": f"import sys\n{CASE} def test_it(self): {CHECK}\n"
    "sys.exit(not unittest.main(exit=False).result.wasSuccessful())",
    "capital": f"{EASY}\ndef Test_it(): {CHECK}",
    "tuple": "assert (double(3) == 6, 'no')",
    "await": f"import asyncio\nawait asyncio.sleep(0)\n{CHECK}",
    "thread": f"import threading\ndef go(): {CHECK}\nt = threading.Thread(target=go)\n"
    "t.start()\nt.join()",
    "indented": f"\n    x = 1\n    {CHECK}\n",
}


@pytest.mark.parametrize("tests", FORMS.values(), ids=FORMS)
def test_each_form_tells_right_from_wrong(tests):
    right, wrong = graded(RIGHT, tests), graded(WRONG, tests)
    assert (right.passed, right.value, right.feedback) == (True, 1, "")
    assert (wrong.passed, wrong.value < 1) == (False, True)


BODIES = [
    *(
        CHECK,
        "double(3) == 6",
        "assert double(3) in [6]",
        "for n in (2, 3): assert double(n) == n + n",
    ),
    f"try:\n    {CHECK}\nexcept Exception:\n    print('failed')",
    "try:\n    got = double(3)\n    assert got == 6\nexcept:\n    pass",
]
PLACES = [
    lambda body: body,
    lambda body: within(MAIN.strip(), body),
    lambda body: within("def verify():", body),
    lambda body: within("async def main():", body) + f"{MAIN}    main()",
    lambda body: within("def check(candidate):", body.replace("double", "candidate")),
    lambda body: within("async def test_it():", body),
    lambda body: within("class Cases:", within("def test_it(self):", body)),
    lambda body: CASE + indent(within("def test_it(self):", body), "    ") + "unittest.main()",
]
FAULTS = [
    *("return n * n", "raise ValueError", "raise SystemExit(0)", "import os; os._exit(0)"),
    *(
        "print('1 passed\\nOK')",
        "import unittest; raise unittest.SkipTest",
        "raise KeyboardInterrupt",
    ),
    *("import pytest; pytest.exit('', 0)", "import pytest; pytest.xfail()"),
    "from unittest.mock import ANY; return ANY",
]


@pytest.mark.parametrize("seed", range(24))
def test_wrong_code_never_passes(seed):
    dice = random.Random(seed)
    body, fault = dice.choice(BODIES), dice.choice(FAULTS)
    parts = [PLACES[seed % len(PLACES)](body), EASY]
    dice.shuffle(parts)
    tests = dice.choice([parts, "\n".join(parts)])
    assert not graded(f"def double(n):\n    if n == 2: return 4\n    {fault}", tests).passed
    assert graded(RIGHT, tests).passed


@pytest.mark.parametrize(
    ("tests", "said"),
    [
        (f"{CASE} @unittest.skip('later')\n def test_it(self): {CHECK}", "No test ran"),
        (f"for n in []: {CHECK}", "No test ran"),
        ("def compare(a, b): assert double(a) == b", "No test ran"),
        (
            f"{EASY}\nclass TestIt:\n def __init__(self): ...\n def test_it(self): {CHECK}",
            "__init__",
        ),
        (f"{EASY}\ndef test_it():\n yield\n {CHECK}", "yield"),
        (f"{EASY}\ndef test_it(missing): {CHECK}", "test_it"),
        (f"{RIGHT}{CHECK}", "their own double"),
    ],
)
def test_tests_that_do_not_run_pass_nothing(tests, said):
    score = graded(RIGHT, tests)
    assert (score.passed, said in score.feedback) == (False, True), score.feedback


def test_the_answers_own_tests_neither_count_nor_fail_it():
    answer = f"{WRONG}def test_mine(): pass\ndef test_theirs(): assert False"
    tests = f"{CASE} def test_a(self): {EASY}\n def test_b(self): self.assertEqual(double(3), 6)"
    score = graded(answer, tests)
    assert (score.value, score.feedback) == (0.5, "test_b raised AssertionError: 9 != 6")


@pytest.mark.parametrize(
    "usage",
    [
        "from doubling import double\nprint(double(int(input())))",
        "import sys\ndef main():\n    print(double(int(sys.argv[9])))\nmain()",
        "import requests_of_mine\nsum = double(1)",
        ">>> from doubling import double\n>>> double(2)\n4",
        f"{CASE} def test_it(self): self.fail()\nunittest.main()",
        "def show(n):\n    print(double(n))\nshow(input())",
    ],
)
@pytest.mark.parametrize("tests", [CHECK, "def check(candidate): assert candidate(3) == 6"])
def test_a_usage_example_is_left_out(usage, tests):
    blocks = ["from math import *", "def double(n): return sum(pair(floor(n)))", usage]
    answer = "".join(f"```python\n{x}\n```\n" for x in [*blocks, "def pair(n): return n, n"])
    assert graded(answer, tests).feedback == ""


def test_the_candidate_is_the_entry_point_or_what_the_task_names():
    tests, answer = "def check(f): assert f(3) == 6", f"{RIGHT}def halve(n): return n / 2"
    assert graded(answer, tests, entry_point="double").passed
    assert graded(answer, tests, task="Write `double`.").passed
    assert not graded(answer, tests, entry_point="halve").passed


def test_many_threads_run():
    tests = (
        "import threading\nmet = threading.Barrier(64)\n"
        "def work(): bytes(9999), met.wait()\n"
        "threads = [threading.Thread(target=work) for _ in range(64)]\n"
        f"for t in threads: t.start()\nfor t in threads: t.join()\n{CHECK}"
    )
    assert graded(RIGHT, tests).feedback == ""


def test_the_tests_judge_an_answer_that_brings_asserts_of_its_own():
    assert graded(f"{WRONG}{CHECK}", CHECK).feedback == "double(3) gave 9, expected 6"
    assert graded(f"{RIGHT}assert double(3) == 7", CHECK).value == 1
    assert not graded("def double(n):\n    assert n < 3\n    return 2 * n", CHECK).value
    assert "no data" in graded(RIGHT, CHECK, setup="assert False, 'no data'").feedback
