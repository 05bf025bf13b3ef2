"""A user's next message, as a source of lessons."""

import pytest

from langgraph_reflexion.memory import Learner
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.agents import served
from tests.support.loops import text_of
from tests.support.service import chat

SAID, RULE = "No, never run the whole suite", "When you test a change, run only its own tests."


def corrected(said=SAID, task="Mend the parser."):
    ran = served(task, ("sh", {"cmd": "pytest"}, "900 passed"))
    return [*ran, ("ai", "It is mended."), *chat(said, "Understood.")]


def replying(reply):
    asked = []
    return ScriptedChatModel(lambda prompt: asked.append(text_of(prompt)) or reply), asked


def test_a_standing_correction_is_a_lesson_on_trial_and_no_grade(store):
    model, asked = replying(RULE)
    (lesson,) = Learner(store, model).learn(corrected())
    assert (lesson.status, RULE in lesson.text, store.summary().graded) == ("trial", True, 0)
    assert [x in asked[0] for x in ("Mend the parser.", "pytest", SAID)] == [True] * 3
    assert Learner(store).recall("Mend the lexer.").lessons[0].id == lesson.id


def test_a_customers_correction_stays_theirs(store):
    Learner(store, replying(RULE)[0]).learn(corrected(), user="ann")
    heard = [Learner(store).recall("Mend the parser.", user=x).lessons for x in ("ann", "bob")]
    assert list(map(len, heard)) == [1, 0]


def test_the_next_step_of_a_task_teaches_nothing_and_is_asked_about_once(store):
    model, asked = replying("NONE")
    messages = corrected("Good. Now commit it.")
    Learner(store, model).learn(messages)
    Learner(store, model).learn([*messages, *chat("Is it pushed?")])
    assert (store.lessons(), len(asked)) == ([], 1)


@pytest.mark.parametrize(
    "messages",
    [
        chat(SAID),
        [*chat("Mend it.", "Which file?"), *chat("The parser.")],
        corrected("Why did you run all of them?"),
        corrected("A long paste. " * 50),
    ],
)
def test_a_request_an_answer_a_question_and_a_paste_cost_no_call(store, messages):
    model, asked = replying(RULE)
    assert (Learner(store, model).learn(messages), asked) == ([], [])


def test_follow_ups_leave_half_of_the_days_calls_for_failures(store):
    model, asked = replying("NONE")
    for number in range(8):
        Learner(store, model, daily_calls=6).learn(corrected(task=f"Mend parser {number}."))
    assert len(asked) == 3
