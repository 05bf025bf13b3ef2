"""Who hears a lesson: its origin decides, and a reviewer or other users can widen that."""

import json
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, convert_to_openai_messages

from langgraph_reflexion.graphs import (
    InputError,
    LessonMiddleware,
    create_feedback,
    create_reflexion,
)
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.curation import decisions
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.memory.test_real_mistakes import calls
from tests.support.agents import served, support_agent
from tests.support.loops import TOPICS, is_good, run

REFUND, AGAIN = "How do I get a refund?", "How can I have my money refunded?"
CHAT, SAID = [REFUND, AIMessage("Write to us.")], "Name the 30-day deadline."


@pytest.fixture
def store():
    with LessonStore(holdout=0, examples=3) as private:
        yield private


def heard(store, user, task=AGAIN):
    advice = Learner(store.frozen()).recall(task, user=user, tools=["book"])
    return advice.prompt.replace(task, "")


def refund(name, order, email):
    found = {"order": order, "name": name, "email": email, "state": "paid", "total": 1250}
    steps = ("find", {"email": email}, json.dumps(found)), ("refund", {"order": order}, "Refunded.")
    request = f"Please refund my last order. My address is {email}."
    return [*served(request, *steps), AIMessage(f"{name}, {order} is refunded.")]


@pytest.mark.parametrize("said", [{"feedback": SAID}, {"correction": SAID}])
@pytest.mark.parametrize(
    ("origin", "audience"),
    [({}, "everyone"), ({"user": "ann"}, "its user"), ({"user": "ann", "by": "bo"}, "everyone")],
)
def test_origin_decides(store, said, origin, audience):
    (lesson,) = Learner(store).learn(CHAT, **said, **origin)
    assert (lesson.audience, bool(lesson.how_to_share)) == (audience, audience != "everyone")
    hearers = [user for user in ("ann", "cy", None) if SAID in heard(store, user)]
    assert hearers == (["ann", "cy", None] if audience == "everyone" else ["ann"])


def test_the_loop_and_the_middleware_give_a_user_their_own(store):
    Learner(store).learn(CHAT, feedback=SAID, user="ann")
    model = ScriptedChatModel(lambda prompt: "good")
    loop, lessons = (
        create_reflexion(model, is_good, memory=store.frozen()),
        LessonMiddleware(store.frozen()),
    )
    for graph in (loop, support_agent(lessons, model=model)):
        for user in ("ann", "bob"):
            graph.invoke({"messages": AGAIN}, context={"reflexion": {"user": user}})
    assert [SAID in prompt[-1].text for prompt in model.calls] == [True, False] * 2


def test_the_teams_word_through_the_middleware_and_the_feedback_graph(store):
    lessons, ann = LessonMiddleware(store), {"reflexion": {"user": "ann"}}
    agent = support_agent(lessons, model=ScriptedChatModel(["No."]))
    lessons.feedback(agent.invoke({"messages": REFUND}, context=ann), feedback=SAID, by="bo")
    result = run(
        create_reflexion(lambda _: "good", is_good, strategy="refine"), REFUND, context=ann
    )
    given = {"reflexion": result, "feedback": "Be brief.", "by": "bo"}
    create_feedback(lambda *_: "Ann was cross.", store).invoke(given)
    assert [x in heard(store, "cy") for x in (SAID, "Be brief.", "Ann")] == [True, True, False]
    with pytest.raises(InputError, match="by is empty"):
        Learner(store).learn(CHAT, feedback=SAID, by=" ")


def test_other_users_private_lessons_crowd_out_nothing(store):
    store.add("Be kind.", task="I would like to return this and be paid back.")
    Learner(store).learn(CHAT, feedback=SAID, user="ann")
    for number in range(40):
        Learner(store).learn([AGAIN, ("ai", "No.")], feedback=f"Q{number}x.", user=str(number))
    assert {x.text for x in store.recall(AGAIN, user="ann")} == {
        "Be kind.",
        f"A reviewer said: {SAID}",
    }


def test_approval_shares_without_contacts_and_can_be_undone(store):
    said = "Mail ann@example.com about 4111 1111 1111 1111 at once."
    (lesson,) = Learner(store).learn(CHAT, feedback=said, user="ann")
    assert said in heard(store, "ann")
    assert store.approve(lesson.id).audience == "everyone"
    assert "Mail <email> about <card> at once." in heard(store, "bob")
    (shown,) = Learner(store).recall(AGAIN, user="bob").lessons
    assert ("ann" in repr(shown), REFUND in repr(shown) + store.markdown()) == (False, False)
    store.change(lambda records: decisions.undo(records, records.lesson(lesson.id), None))
    assert (heard(store, "bob"), said in heard(store, "ann")) == ("", True)


def test_an_edit_keeps_the_audience(store):
    (lesson,) = Learner(store).learn(CHAT, feedback=SAID, user="ann")
    assert store.edit(lesson.id, "Be brief.").audience == "its user"


@pytest.mark.parametrize(
    ("remarks", "shared"),
    [
        ([SAID] * 3, SAID),
        ([f"{SAID} I am {name}." for name in ("jutta", "太郎", "Olu")], SAID),
        (
            ["Mention the deadline.", "Please mention the deadline.", "Do mention the deadline!"],
            "the deadline",
        ),
        ([SAID] * 2, None),
        (["Always offer a voucher."] * 2 + ["Never offer a voucher."], None),
        (["Report gross revenue."] * 2 + ["Report net revenue."], None),
    ],
)
def test_three_users_share_the_point_that_they_all_make(store, remarks, shared):
    for number, said in enumerate(remarks):
        Learner(store).learn(CHAT, feedback=said, user=f"u{number}")
    prompt = heard(store, "bob")
    assert (shared in prompt and "I am" not in prompt) if shared else prompt == ""


@pytest.mark.parametrize("origin", [{}, {"user": "ann"}])
def test_one_person_makes_no_house_rule(store, origin):
    for topic in TOPICS[:5]:
        Learner(store).learn([topic, ("ai", "No.")], feedback="Give a voucher.", **origin)
    assert heard(store, "bob", TOPICS[9]) == ""


def test_names_that_nothing_authenticates_are_one_person(store):
    for number in range(4):
        trace = {
            "version": 1,
            "run_id": str(number),
            "task": REFUND,
            "task_id": "1",
            "trust": "anonymous",
        }
        trace |= {
            "user": f"u{number}",
            "messages": [],
            "attempts": [],
            "answer": "No.",
            "passed": False,
        }
        Learner(store).learn(trace | {"feedback": SAID, "reflection": None, "correction": None})
    assert (len(store.lessons()), heard(store, "bob")) == (4, "")


def test_a_users_remark_does_not_displace_the_teams(store):
    Learner(store).learn(CHAT, feedback="Never offer a voucher.", by="bo")
    Learner(store).learn(CHAT, feedback="Always offer a voucher.", user="ann")
    assert "Never offer a voucher." in heard(store, "ann")


def test_a_second_user_shares_a_tools_rule_as_far_as_their_errors_agree(store):
    for user, name, number in (
        ("ann", "wernicke", "17"),
        ("ann", "wernicke", "18"),
        ("bo", "sato", "29"),
    ):
        assert heard(store, "cy") == ""
        error = f"!For {name} an id must start with PK-."
        Learner(store).learn(
            calls(f"Find {number}", ({"id": number}, error), ({"id": f"PK-{number}"}, "Ok")),
            user=user,
        )
    assert "For … an id must start with PK-. Write id as PK-<number>" in heard(store, "cy")
    assert len(store.lessons()) == 1


def test_two_users_own_prefixes_are_no_rule(store):
    for user in ("ann", "bo"):
        steps = ({"id": "17"}, "!Not found."), ({"id": f"{user}/17"}, "Ok")
        Learner(store).learn(calls("Find 17", *steps), user=user)
    assert (heard(store, "cy"), "ann/" in heard(store, "ann"), "bo/" in heard(store, "ann")) == (
        "",
        True,
        False,
    )


def test_a_second_user_shares_a_rule_from_a_check(store):
    def database(attempt):
        return Score("nm_last" in attempt.answer, "no such column: surname")

    for user in ("ann", "bo"):
        assert "nm_last" not in heard(store, "cy", "Who works here?")
        model = ScriptedChatModel(["SELECT surname FROM t", "SELECT nm_last FROM t"])
        loop = create_reflexion(model, database, memory=store, strategy="refine")
        run(loop, "Who works here?", context={"reflexion": {"user": user}})
    assert "Write `nm_last`" in heard(store, "cy", "Who works here?")


def test_a_second_user_shares_a_models_lesson_without_the_first_ones_words(store):
    lesson = "When a customer asks for a refund{}, check the date of the order first."
    model = ScriptedChatModel([lesson.format(" of insulin"), lesson.format(""), "repeats"])
    for user, thing in (("ann", "insulin"), ("bo", "shoes")):
        chat = [
            *served(f"Refund my order of {thing}.", ("refund", {"n": 1}, "Ok")),
            AIMessage("Done."),
        ]
        Learner(store, model).learn(chat, passed=False, user=user)
    assert lesson.format(" of …") in heard(store, "cy", "Refund my order of tea.")


@pytest.mark.parametrize(
    "names",
    [("Jutta Wernicke", "Olu Okafor"), ("jutta wernicke", "olu okafor"), ("山田太郎", "佐藤花子")],
)
def test_a_second_user_shares_a_procedure_that_reads_like_a_run(store, names):
    request = "Please refund my last order."
    for number, name in enumerate(names):
        assert heard(store, "cy", request) == ""
        chat = refund(name, f"ORD-{4410 + number}", f"user{number}@example.org")
        Learner(store).learn(chat, passed=True, user=f"u{number}")
    (shown,) = Learner(store).recall(request, user="cy").examples
    find, paid = shown.calls
    row = json.loads(find.result)
    assert shown.task == f"{request} My address is {find.arguments['email']}."
    assert (shown.text, row["state"]) == (
        f"{row['name']}, {paid.arguments['order']} is refunded.",
        "paid",
    )
    own = [*" ".join(names).split(), "4410", "4411", "example.org", "1250"]
    assert [x for x in own if x in repr(shown) + shown.search_text] == []


def test_one_person_with_two_accounts_does_not_vouch_for_their_own_name(store):
    for user in ("ann", "ann's phone"):
        chat = refund("jutta wernicke", "ORD-4410", "jw@example.org")
        Learner(store).learn(chat, passed=True, user=user)
    (shown,) = Learner(store).recall("Please refund my last order.", user="cy").examples
    assert [x for x in ("jutta", "wernicke", "4410") if x in repr(shown)] == []


def test_a_model_sees_another_users_passed_run_without_their_values(store):
    Learner(store).learn(
        refund("Jutta Wernicke", "ORD-4410", "jw@example.org"), passed=True, user="ann"
    )
    model = ScriptedChatModel(["NONE"])
    failed = [*refund("Olu Okafor", "ORD-5520", "oo@example.org")[:3], AIMessage("No.")]
    Learner(store, model).learn(failed, passed=False, user="bo")
    prompt = model.calls[0][0].text
    assert [x in prompt for x in ("You called refund", "Wernicke", "4410", "jw@")] == [True] + [
        False
    ] * 3


def write_log(*records):
    Path("log.jsonl").write_text("\n".join(map(json.dumps, records)))


@pytest.mark.parametrize(
    ("flags", "audiences"),
    [
        ([], ["its user"] * 2),
        (["--by", "bo"], ["everyone", "its user"]),
        (["--own"], ["everyone"] * 2),
        (["--labelled"], ["everyone"] * 2),
    ],
)
def test_each_chat_of_a_log_is_a_customer(reflexion, flags, audiences):
    commented = {"question": REFUND, "answer": "No.", "comment": SAID}
    write_log(commented, {"question": "When do you open?", "answer": "At nine.", "rating": "up"})
    done = reflexion("learn", "log.jsonl", "--json", *flags)
    assert [x["audience"] for x in done.rows[0]["learned"]] == audiences
    assert ("--private" in done.err) == ("its user" in audiences)
    private = reflexion("lessons", "list", "--private", "--json").rows
    assert len(private) == audiences.count("its user")
    for row in private:
        assert "once a reviewer approves" in " ".join(
            reflexion("lessons", "show", row["id"]).out.split()
        )
        assert "Approved 1" in reflexion("lessons", "approve", row["id"]).out


@pytest.mark.parametrize(("second", "shared"), [("a@example.org", 0), ("b@example.org", 1)])
def test_two_chats_that_give_one_address_are_one_customer(reflexion, second, shared):
    chats = (refund("Ann Lee", f"ORD-441{n}", x) for n, x in enumerate(["a@example.org", second]))
    write_log(*({"reward": 1, "traj": convert_to_openai_messages(x)} for x in chats))
    learned = reflexion("learn", "log.jsonl", "--json").rows[0]["learned"]
    assert [x["audience"] for x in learned].count("everyone") == shared


def test_a_chat_that_is_logged_again_as_it_grows_does_not_agree_with_itself(reflexion):
    steps = ("refund", {"id": "7"}, "Error: no"), ("refund", {"id": "ORD-7"}, "Ok")
    chat = [*served("Refund order 7.", *steps), AIMessage("Done.")]
    for turns in (chat, [*chat, "And when do you open?", AIMessage("At nine.")]):
        write_log({"messages": convert_to_openai_messages(turns)})
        reflexion("learn", "log.jsonl")
    assert [x["audience"] for x in reflexion("lessons", "list", "--json").rows] == ["its user"]
