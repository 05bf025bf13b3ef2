"""What recurs in conversations, whether it is more than chance, and whether it has stopped."""

import random
import string

import pytest

from langgraph_reflexion.memory.mistakes.chance import fisher, state_of, telling_calls
from langgraph_reflexion.memory.mistakes.groups import grouped
from langgraph_reflexion.memory.mistakes.signs import signs_in
from langgraph_reflexion.memory.mistakes.templates import template
from langgraph_reflexion.memory.runs import RunFacts, Step

NAMES = ["Anna Weber", "Kofi Mensah", "Lucía Ortega", "Mei Tanaka", "Ravi Nair", "Olu Bankole"]
ERRORS = [
    "order {id} was not found",
    "order {id} was already shipped",
    "the total is {n}, but {m} was paid",
    "no seats are left on flight {id} of 2026-05-{n}",
    "cannot read /srv/{word}/{id}.toml: permission denied",
    "Die Bestellung {id} wurde bereits storniert",
    "订单{id}不存在",
    "订单{id}已经发货",
    "支払い方法{id}が見つかりません",
    "these items are out of stock: {ids}",
    "HTTP 404",
    "HTTP 403",
]


def failing(said, tool="t", **arguments):
    return Step(kind="call", name=tool, arguments=arguments, text=said, status="failed")


def calling(tool, **arguments):
    return Step(kind="call", name=tool, arguments=arguments, text="ok", status="passed")


def chat(number, *steps, passed=None, user=None):
    id = str(number)
    return RunFacts(id=id, chat=id, user=user or id, passed=passed, signs=signs_in(steps))


def members(chats):
    return sorted(sorted(map(int, mistake.chats)) for mistake in grouped(chats))


@pytest.mark.parametrize("seed", range(20))
def test_each_error_is_one_group_whatever_its_values_and_no_two_are_mixed(seed):
    dice = random.Random(seed)

    def id():
        return dice.choice(["#W", "A-", "gift_card_", ""]) + str(dice.randrange(1000, 10**7))

    def filled(error):
        word = "".join(dice.choices(string.ascii_lowercase, k=6))
        ids = ", ".join(id() for _ in range(dice.randint(1, 4)))
        n, m = dice.randrange(10, 29), dice.randrange(900)
        return error.format(id=id(), n=n, m=m, word=word, ids=ids)

    drawn = dice.choices(ERRORS, k=80)
    chats = [chat(number, failing(filled(error))) for number, error in enumerate(drawn)]
    dice.shuffle(chats)
    assert members(chats) == sorted([n for n, x in enumerate(drawn) if x == e] for e in set(drawn))


@pytest.mark.parametrize("seed", range(20))
def test_any_text_has_a_template(seed):
    dice = random.Random(seed)
    pieces = [*"a7 .:/'\",\0\n订ß́🙂", "<*>", "word", "\ud800"]
    texts = ["".join(dice.choices(pieces, k=dice.randrange(30))) for _ in range(30)]
    assert not any("\0" in template(text, dice.sample(texts, 3)) for text in texts)
    found = members([chat(n, failing(text, given=text[:4])) for n, text in enumerate(texts)])
    assert sorted(number for group in found for number in group) == list(range(30))


@pytest.mark.parametrize("is_given", [True, False])
def test_a_name_is_a_value_if_the_call_gave_it_or_it_varies(is_given):
    steps = [
        failing(f"the passenger {x} is not on this booking", **({"name": x} if is_given else {}))
        for x in NAMES
    ]
    (mistake,) = grouped([chat(*one) for one in enumerate(steps)])
    assert mistake.title == "the passenger <*> is not on this booking"


def test_errors_that_differ_in_one_word_stay_apart_if_each_recurs():
    said = [f"the {x} was not found in this account" for x in ("user", "order", "card")] * 2
    assert members([chat(n, failing(x)) for n, x in enumerate(said)]) == [[0, 3], [1, 4], [2, 5]]


def test_one_error_is_one_mistake_in_any_tool_and_counts_once_in_a_conversation():
    steps = [failing("user not found", tool) for tool in ("book", "book", "cancel")]
    (mistake,) = grouped([chat(0, *steps), chat(1, steps[0])])
    assert (len(mistake.chats), mistake.names) == (2, ["book", "cancel"])


def test_complaints_are_grouped_by_their_point_and_opposites_are_not():
    said = [
        "Include the tax in the total.",
        "Please include the tax in the total!",
        "Do not include the tax in the total.",
        "没有告诉我退款什么时候到账",
        "你没有告诉我退款什么时候到账。",
    ]
    chats = [chat(n, Step(kind="feedback", text=x, status="failed")) for n, x in enumerate(said)]
    assert members(chats) == [[0, 1], [2], [3, 4]]


def test_a_checks_failures_that_never_recur_are_that_checks_own():
    said = ["It has no prefix.", "It has no prefix.", "It rambles.", "The tone is cold."]
    steps = [Step(kind="check", name="style", text=x, status="failed") for x in said]
    assert members([chat(*one) for one in enumerate(steps)]) == [[0, 1], [2, 3]]


def runs_with_a_cause(dice, user=None):
    """Half of the failed runs force a cancellation. Thirty other tools mean nothing."""
    for number in range(200):
        steps = [calling(f"tool{x}") for x in range(30) if dice.random() < 0.3]
        steps += [calling("cancel", force=number % 4 == 0)]
        yield chat(number, *steps, passed=number % 2 == 1, user=user if number % 4 == 0 else None)


def test_the_call_that_goes_with_failure_is_named_and_no_other():
    (mistake,) = grouped(list(runs_with_a_cause(random.Random(0))))
    assert (mistake.title, len(mistake.chats)) == ("cancel(force=true)", 50)


def test_one_users_retries_name_no_call():
    assert telling_calls(list(runs_with_a_cause(random.Random(0), user="ann"))) == set()


def test_with_the_grades_shuffled_a_call_is_seldom_named():
    dice = random.Random(1)
    chats, named = list(runs_with_a_cause(dice)), 0
    for _ in range(100):
        grades = dice.sample([x.passed for x in chats], len(chats))
        mixed = [
            RunFacts(id=x.id, chat=x.id, signs=x.signs, passed=grade)
            for x, grade in zip(chats, grades, strict=True)
        ]
        named += bool(telling_calls(mixed))
    assert named <= 5


def test_fishers_test_gives_the_tea_tasters_chances():
    assert [fisher(x, 4, 4 - x, 4) for x in (4, 3, 0)] == pytest.approx([1 / 70, 17 / 70, 1])


@pytest.mark.parametrize(
    ("history", "state"),
    [
        ("x.x." * 10, "open"),
        ("x.x." * 10 + "...", "open"),
        ("x.x." * 10 + "." * 30, "mended"),
        ("x.x." * 10 + "." * 30 + "x..", "back"),
        ("x.x." * 10 + "." * 30 + "x" + "." * 60, "mended"),
        ("x" + "." * 20 + "x" + "." * 30, "open"),
    ],
)
def test_a_mistake_is_mended_when_its_absence_is_more_than_chance(history, state):
    assert (
        state_of(range(len(history)), [n for n, x in enumerate(history) if x == "x"], None) == state
    )


def test_runs_of_one_moment_have_no_order():
    assert state_of([0] * 200, [0] * 20, None) == "open"


def test_a_steady_mistake_is_seldom_called_mended_or_back():
    dice = random.Random(0)
    lives = ([at for at in range(300) if dice.random() < 0.1] for _ in range(200))
    assert sum(state_of(range(300), life, None) != "open" for life in lives) <= 12
