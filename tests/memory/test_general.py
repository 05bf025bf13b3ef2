"""What reaches another user holds none of one run's values, and no fault of the moment."""

import json
import re

import pytest
from langchain_core.messages import AIMessage

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.learning.complaints import complaints_in
from langgraph_reflexion.models import ScriptedChatModel
from tests.memory.test_real_mistakes import calls
from tests.support.agents import support_agent
from tests.support.loops import TOPICS, text_of

PROFILE = {
    "name": {"first_name": "Ines", "last_name": "Okafor"},
    "address": {"street": "12 Harbour Lane", "town": "Leith"},
    "email": "ines.okafor@example.com",
    "cards": {"voucher_5512907": {"amount": 1250}, "debit_card_7781203": {}},
    "bookings": ["QXZPLM", "K7TR2B"],
}
OWN = "ines okafor harbour leith 5512907 7781203 1250 1,250 qxzplm k7tr2b 4410 olivia 7700"


def step(tool, result, **arguments):
    return calls("", (arguments, result), tool=tool)[1:3]


CHAT = [
    "Hi, I'm Ines Okafor. Please move my booking QXZPLM to Friday, for me and Olivia.",
    AIMessage("What is your user id?"),
    "It is ines_okafor_4410, and my phone is 07700 900123.",
    *step("get_user", json.dumps(PROFILE), user_id="ines_okafor_4410"),
    *step("move", "!A voucher cannot pay for a change.", booking="QXZPLM", pay="voucher_5512907"),
    AIMessage("Which card shall I use?"),
    "The debit card.",
    *step("move", '{"paid": 1250}', booking="QXZPLM", pay="debit_card_7781203", seat="aisle"),
    AIMessage("Ines, QXZPLM is moved for you and Olivia. $1,250 went to 12 Harbour Lane, Leith."),
    "Thank you, that is all.",
    AIMessage("You're welcome!"),
]


@pytest.fixture
def store():
    with LessonStore(holdout=0, examples=3) as private:
        yield private


def leaked(store, request):
    advice = Learner(store).recall(request, tools=["move"])
    assert advice.lessons or advice.examples
    shown = f"{text_of(advice.messages)} {advice.tool_notes} {store.markdown()}".lower()
    return [value for value in OWN.split() if value in shown]


@pytest.mark.parametrize("turn_by_turn", [False, True])
def test_a_passed_episode_is_its_request_and_its_calls_with_no_value(store, turn_by_turn):
    for end in (2, 8, 12) * turn_by_turn:
        Learner(store).learn(CHAT[:end])
    Learner(store).learn(CHAT, passed=True)
    (rule,), (procedure,) = store.lessons(), store.examples()
    user, move = procedure.calls
    assert f"Please move my booking {move.arguments['booking']} to" in procedure.task
    assert (move.arguments["pay"] in user.result, move.arguments["seat"]) == (True, "aisle")
    assert "<" not in procedure.shown_text
    assert "is moved" in procedure.text
    assert rule.text.startswith("When you call move: A voucher cannot pay for a change.")
    assert (rule.reach, leaked(store, "Please move my booking to Friday.")) == ("similar tasks", [])


def test_a_remark_or_a_correction_keeps_its_point_and_loses_the_customers_values(store):
    said = "Ines asked for QXZPLM on a window seat. Ask which seat."
    Learner(store).learn(CHAT, feedback=said, correction="Moved QXZPLM, Ms Okafor.")
    assert leaked(store, "Please move my booking to Friday.") == []
    assert [(x.failure, "Ask which seat." in x.text) for x in store.lessons()] == [(said, True)]


def test_a_lone_question_of_nobodys_stays_as_it_is(store):
    chat = ["Who spent over 100000 in Oslo?", AIMessage("SELECT who FROM t WHERE sum > 100000")]
    Learner(store).learn(chat, passed=True)
    assert [(x.task, x.text) for x in store.examples()] == [(chat[0], chat[1].text)]


@pytest.mark.parametrize(
    "closing",
    [
        ["Thanks a lot!", AIMessage("Any time.")],
        ["I will write to them then. Thank you for trying.", AIMessage("You are welcome.")],
        ["谢谢", AIMessage("不客气")],
        ["Vielen Dank!", AIMessage("Gern geschehen.")],
        ["ありがとうございました。", AIMessage("どういたしまして。")],
        ["Thanks!", AIMessage("My pleasure."), "Bye.", AIMessage("Goodbye.")],
        ["Thanks, bye."],
    ],
)
def test_closing_pleasantries_are_no_task(store, closing):
    Learner(store).learn(["When do you open?", AIMessage("At nine."), *closing], passed=True)
    assert [(x.task, x.text) for x in store.examples()] == [("When do you open?", "At nine.")]


@pytest.mark.parametrize("reaction", ["In French.", "Shorter!", "Falsch, es ist zehn."])
def test_a_pass_after_a_reaction_does_not_vouch_for_the_answer_before(store, reaction):
    chat = ["When do you open?", AIMessage("At nine."), reaction, AIMessage("À dix heures!")]
    Learner(store).learn(chat, passed=True)
    assert "At nine." not in [x.text for x in store.examples()]


def test_an_evaluators_pass_of_a_pleasantry_does_not_vouch_for_the_answer_before(store):
    lessons = LessonMiddleware(store, evaluators=lambda attempt: "welcome" in attempt.answer)
    agent = support_agent(lessons, model=ScriptedChatModel(["At noon.", "You're welcome."]))
    messages = agent.invoke({"messages": "When do you open?"})["messages"]
    agent.invoke({"messages": [*messages, "Thanks."]})
    lessons.flush()
    assert store.examples() == []


def test_a_procedure_keeps_a_choice_that_its_task_names_and_no_name(store):
    moved = step("move", "Ok", owner="Lena", stage="Lead", to="Lost", by="Sofia")
    Learner(store).learn(["Mark Lena Roth's leads as lost.", *moved, AIMessage("Ok")], passed=True)
    (example,) = store.examples()
    given = example.calls[0].arguments
    assert (given["stage"], given["to"], given["owner"] in example.task) == ("Lead", "Lost", True)
    assert not re.search("Lena|Roth|Sofia", example.shown_text)


def test_a_new_request_begins_a_new_episode(store):
    later = [AIMessage("Anything else?"), "Cancel order 8, thanks.", *step("cancel", "Ok", n=8)]
    Learner(store).learn([*CHAT[:11], *later, AIMessage("Cancelled.")], passed=True)
    assert [x.steps for x in store.examples()] == ['You called cancel({"n": 8}) and got Ok']


@pytest.mark.parametrize(
    ("error", "old", "new"),
    [
        ("503 Service Unavailable", {"city": "Paris"}, {"city": "Rome"}),
        ("Zeitüberschreitung für paris.", {"city": "paris"}, {"city": "paris"}),
        ("Rate limit exceeded, at most 5 a minute.", {"n": 9}, {"n": 2}),
        ("No weather for paris.", {"city": "paris"}, {"city": "lyon"}),
        ("Customer not found.", {"email": "a@example.com"}, {"email": "a.b@example.com"}),
        ("Customer 'Ann' not found.", {"who": "Ann"}, {"who": "Ann Lee"}),
        ("No order A-17.", {"order": "A-17"}, {"order": "B-17"}),
        ("Seat 12A is sold. 14C is free.", {"seat": "12A"}, {"seat": "14C"}),
        ("Only 2 left.", {"count": 5}, {"count": 2}),
        ("Not enough on gift_card_441209.", {"pay": "gift_card_441209"}, {"pay": "visa_992071"}),
        ("No rooms on 2027-05-03.", {"night": "2027-05-03"}, {"night": "2027-05-04"}),
        ("User rejected the tool call.", {"order": "ORD-7"}, {"order": "ORD-8"}),
    ],
)
def test_a_fault_of_the_moment_teaches_nothing_however_often(store, error, old, new):
    for topic in TOPICS[:3]:
        Learner(store).learn(calls(topic, (old, f"!{error}"), (new, "Fine.")))
    assert store.lessons() == []


@pytest.mark.parametrize(
    ("error", "old", "new", "says"),
    [
        ("Bad input.", {"order": "2210"}, {"order": "ORD-2210"}, "ORD-<number>"),
        (
            "No shop 'Oslo'.",
            {"town": "Oslo"},
            {"town": "shop:oslo"},
            'town must start with "shop:"',
        ),
        (
            "A currency is needed.",
            {"sum": 2210},
            {"sum": 2210, "currency": "eur"},
            "It needs currency.",
        ),
        ("limit 2210 exceeds the maximum of 500.", {"limit": 2210}, {"limit": 100}, "of 500"),
        ("state must be one of: live, done.", {"state": "open"}, {"state": "live"}, "live, done"),
        ("Wrong type.", {"id": "2210"}, {"id": 2210}, "with no quotes"),
        ("Bad date.", {"day": "3 May 2210"}, {"day": "2210-05-03"}, "YYYY-MM-DD"),
        (
            "no such table: sales_2023",
            {"q": "SELECT n FROM sales_2023 WHERE id = 2210 AND town = 'Oslo'"},
            {"q": "SELECT n FROM sales_all WHERE id = 2210 AND town = 'Oslo'"},
            "Write `sales_all`, not `sales_2023`.",
        ),
    ],
)
def test_a_fix_of_form_or_schema_teaches_its_shape(store, error, old, new, says):
    (rule,) = Learner(store).learn(
        calls("Do 2210 for Oslo.", (old, f"!{error}"), (new, "Fine.")), passed=True
    )[:1]
    assert says in rule.text
    assert not re.search("2210|oslo", f"{rule.text} {rule.failure} {rule.fix}", re.IGNORECASE)


def test_an_error_that_names_a_step_to_take_first_teaches_it(store):
    steps = [("pay", "!Call verify first."), ("verify", "Ok"), ("pay", "Paid")]
    chat = ["Pay it.", *(x for tool, said in steps for x in step(tool, said)), AIMessage("Done.")]
    assert "worked after verify" in Learner(store).learn(chat)[0].text


def test_a_tools_rule_reaches_its_tool_and_every_task_only_on_a_second_kind_of_task(store):
    mended = ({"id": "7"}, "!Ids start with #."), ({"id": "#7"}, "Ok")
    learner = Learner(store)
    learner.learn(calls(TOPICS[0], *mended))
    found = [len(learner.recall(TOPICS[1], tools=x).lessons) for x in ([], ["other"], ["book"])]
    learner.learn(calls(TOPICS[2], *mended))
    assert (found, store.lessons()[0].reach) == ([0, 0, 1], "every task")


def test_rules_about_tools_push_out_no_remark_that_two_people_made(store):
    for topic in TOPICS[:2]:
        Learner(store).learn([topic, AIMessage("So.")], feedback="Name the deadline.", by=topic)
    for number, topic in enumerate(TOPICS[:40]):
        mended = ({"id": "7"}, "!Ids start with #."), ({"id": "#7"}, "Ok")
        Learner(store).learn(calls(topic, *mended, tool=f"tool_{number // 2}"))
    assert "Name the deadline." in text_of(Learner(store).recall("Anything.").messages)


def test_a_rule_on_case_is_no_wider_than_its_columns(store):
    for task, column, value in (
        ("Count debug lines.", "level", "DEBUG"),
        ("Ports?", "proto", "TCP"),
    ):
        query = "SELECT 1 FROM t WHERE {} = '{}'".format
        chat = [task, AIMessage(query(column, value))]
        Learner(store).learn(chat, correction=query(column, value.lower()))
    said = [(x.reach, x.text.rpartition(". ")[2]) for x in store.lessons()]
    assert said == [("similar tasks", f"Write each {x} in lower case.") for x in ("level", "proto")]


@pytest.mark.parametrize(
    ("feedback", "complaints"),
    [
        (
            "2 validation errors for Order\nprice\n  Input should be a valid number "
            "[type=float_parsing, input_value='x', input_type=str]\n"
            "    For further information visit https://errors.example/v\nitems.0\n  Field required",
            ["price: Input should be a valid number", "items.0: Field required"],
        ),
        (
            "\n/app.js\n  3:5  error  'x' is never used  no-unused-vars\n\n✖ 1 problem (1 error)",
            ["3:5 error 'x' is never used no-unused-vars"],
        ),
        ("Problems:\n  - No greeting\n  - Too formal", ["No greeting", "Too formal"]),
        ("    No greeting\n    Too formal", ["No greeting", "Too formal"]),
        (
            "a.py:1: Name 'x' is undefined\n    print(x)\n          ^",
            ["a.py:1: Name 'x' is undefined"],
        ),
        (
            'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nKeyError: sku',
            ["KeyError: sku"],
        ),
    ],
)
def test_indented_feedback_gives_its_complaints(feedback, complaints):
    assert complaints_in(feedback) == complaints
