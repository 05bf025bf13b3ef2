import random

import pytest

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.nodes import Attempt, ExactMatch


def graded(expected, answer, **options):
    return ExactMatch(**options)(Attempt(answer=answer, data={"expected": expected}))


@pytest.mark.parametrize("hotpot", [False, True])
@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("दिल", "दिल।", "दाल"),
        ("ไม้", "ไม้", "ไม่"),
        ("北京", "北京。", "南京"),
        ("-12", "\u221212", "12"),
        ("12", "12.", "\u201312"),
        ("-12 degrees", "\u221212 degrees", "12 degrees"),
        (-5, "-$5", "$5"),
        (8.0, "8", "80"),
        ("8.0", "**8**", "8.01"),
        ("0.5", ".50", "5"),
        ("5", "5", ".5"),
        ("0.5", "1/2", "1 2"),
        (1e-7, "0.0000001", "1e7"),
        ("22", "22", "2²"),
        ("$5", "5", "€5"),
        ("1,000", "1000.0", "1,00"),
        ("1" * 40, "1" * 40 + ".0", "1" * 39 + "2"),
        ("007", "007", "7"),
        ("A", "(a)", ""),
        (["", None, "Oslo"], "oslo", ""),
        (r"So $x = \boxed{\frac{1}{2}}$.", r"\frac{1}{2}", "2"),
    ],
)
def test_only_the_same_answer_matches(expected, right, wrong, hotpot):
    assert graded(expected, right, hotpot=hotpot).value == 1
    assert graded(expected, right, hotpot=hotpot).passed
    assert not graded(expected, wrong, hotpot=hotpot).passed


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("café", "cafe\u0301", "cafe"),
        ("C++", "c++", "C"),
        ("C#", "c#.", "C"),
        ("B-", "b-", "B"),
        ("x < 5", "x<5", "x > 5"),
        ("C", "C.", "A, C"),
        ("vitamin A", "Vitamin A.", "vitamin"),
        ("1.5km", "1.5km.", "1.6km"),
        ("3.10.1", "3.10.1.", "3.1.1"),
        ("Jean-Paul", "Jean Paul", "Jean"),
        ("Oslo", "Not Bergen.\nFinal answer: Oslo", "Oslo?\nFinal answer: Bergen"),
        ("18", "The answer is 18.", "18 dollars"),
    ],
)
def test_what_carries_meaning_counts(expected, right, wrong):
    assert (graded(expected, right).passed, graded(expected, wrong).passed) == (True, False)


FINALS = [
    *("{n}", "${n}", "{n}.00", "{n} dollars", "**{n}**", "{work}\n#### {n}", "{work} #### {n}"),
    *("{work} The answer is {n}.", "{work}\n\n**Final Answer:** ${n}", "{work}\nAnswer:\n{n}"),
    *("{work} So the answer is {n} eggs a day.", "{work}\n<answer>\n{n}\n</answer>"),
    *("{work}\n\\[\n\\boxed{{{n}}}\n\\]", "{work} That is $\\boxed{{\\${n}}}$ in all."),
    *(
        "The answer is {other}. No, wait.\nFinal answer: The final answer is {n}",
        "{work}答案是{n}。",
    ),
]
HEDGES = [
    *(
        "{n} {other}",
        "{other}, {n}",
        "{other}\n{n}",
        "{n} or {other}",
        "{n} million",
        "{n} or more",
    ),
    *("The answer is {other} or {n}", "Answer: {other}. Answer: {n}", "The answer is not {n}"),
    *("I doubt that the answer is {n}", "The answer is {n}.\nNo, it is {other}.", "not {n}", ""),
    *("\\boxed{{{other}}} \\boxed{{{n}}}", "\\boxed{{{n}}} or {other}", "#### {other} #### {n}"),
]


@pytest.mark.parametrize("hotpot", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_worked_solution_accepts_its_result_and_no_other(seed, hotpot):
    dice = random.Random(seed)
    n, other = dice.sample(range(1, 10 ** dice.randint(1, 7)), 2)
    work = f"First {other} + {n} = {other + n}, and then less {other}."

    def passes(form, n, other):
        answer = form.format(n=dice.choice([n, f"{n:,}"]), other=other, work=work)
        return graded(reference, answer, hotpot=hotpot).passed

    reference = f"{work}\n#### {n:,}"
    assert [form for form in FINALS if not passes(form, n, other)] == []
    assert [form for form in FINALS if passes(form, other, n)] == []
    assert [form for form in HEDGES if passes(form, n, other)] == []


@pytest.mark.parametrize(
    ("expected", "answer", "passed", "f1"),
    [
        ("Jean-Paul Sartre", "Jean Paul Sartre", False, 0.4),
        ("sci-fi", "The SciFi!", True, 1),
        ("yes", "Yes, both are", False, 0),
        ("no man's land", "no", False, 0),
        ("1969", "in 1969", False, 2 / 3),
        ("Oslo", "The answer is Oslo", False, 0.5),
    ],
)
def test_hotpotqas_figures(expected, answer, passed, f1):
    score = graded(expected, answer, hotpot=True)
    assert (score.passed, score.value) == (passed, pytest.approx(f1))


@pytest.mark.parametrize("expected", [" ", [""], [None], float("nan")])
def test_a_blank_reference_is_refused(expected):
    with pytest.raises(InputError, match="right answer"):
        graded(expected, "")


@pytest.mark.parametrize("seed", range(5))
def test_any_text_matches_itself_and_no_empty_answer(seed):
    dice = random.Random(seed)
    pieces = [*"019.,-−e/$a {}\n²½٣北", "the ", "#### ", "\\boxed{", "Answer: ", "\u200b"]
    for _ in range(200):
        text = dice.choice("x7?") + "".join(dice.choices(pieces, k=dice.randint(0, 8)))
        for hotpot in (False, True):
            assert graded(text, text, hotpot=hotpot).passed, text
            assert not graded(text, "", hotpot=hotpot).passed, text


@pytest.mark.parametrize(
    ("one", "other"), [("> )", "> ]"), ("ok 👍", "ok 👎"), ("x != y", "x == y"), ("x*y", "x/y")]
)
def test_symbols_that_are_the_answer_count(one, other):
    assert (graded(one, f" {one}\n").passed, graded(one, other).passed) == (True, False)
