"""Facts change: what has begun to fail goes by itself, and a person can retire the rest."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.messages import AIMessage

from langgraph_reflexion.experiments.findings import findings
from langgraph_reflexion.graphs import InputError, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.memory.test_real_mistakes import calls
from tests.support.loops import TOPICS, run, text_of

QUERY = "SELECT {} FROM staff WHERE id = {}".format


@pytest.fixture
def store():
    with LessonStore(holdout=0, examples=3) as private:
        yield private


def guess(prompt):
    """The first column that the prompt knows of, in the order that they were introduced."""
    return next((x for x in ("nm_last", "family_name") if x in prompt), "surname")


def with_a_tool(store, number, column, *, mends=True):
    advice = Learner(store).recall(f"What is the surname of employee {number}?", tools=["book"])
    tried = guess(prompt := f"{text_of(advice.messages)} {advice.tool_notes}")
    steps = [({"q": QUERY(tried, number)}, f"!no such column: {tried}")] * (tried != column)
    steps += [({"q": QUERY(column, number)}, "Lee")] * (mends or tried == column)
    Learner(store).learn(calls(advice.task, *steps), advice=advice, passed=steps[-1][1] == "Lee")
    return prompt


def in_the_loop(store, number, column, *, mends=True):
    def analyst(prompt):
        retrying = "no such column" in prompt[-1].text and "Rewrite" in prompt[-1].text
        return QUERY(column if retrying and mends else guess(text_of(prompt)), number)

    def database(attempt):
        tried = attempt.answer.split()[1]
        return Score(tried == column, f"no such column: {tried}")

    model = ScriptedChatModel(analyst)
    loop = create_reflexion(model, database, memory=store, strategy="refine")
    run(loop, f"What is the surname of employee {number}?")
    return text_of(model.calls[0])


@pytest.mark.parametrize("mends", [True, False])
@pytest.mark.parametrize("ask", [with_a_tool, in_the_loop])
def test_a_renamed_column_leaves_prompts_within_10_runs(store, ask, mends):
    before = [ask(store, number, "nm_last") for number in range(30)]
    after = [ask(store, number, "family_name", mends=mends) for number in range(30, 45)]
    assert all("nm_last" in prompt for prompt in before[1:])
    assert ["nm_last" in prompt for prompt in after] == [True] * 3 + [False] * 12
    assert all("family_name" in prompt for prompt in after[1:]) == mends


def test_what_was_retired_comes_back_when_the_name_works_again(store):
    for number, column in enumerate(["nm_last"] * 4 + ["gone"] * 3):
        with_a_tool(store, number, column, mends=column == "nm_last")
    assert {x.status for x in store.search()} == {"retired"}
    with_a_tool(store, 9, "nm_last")
    assert {x.status for x in store.examples()} == {"trial"}


@pytest.mark.parametrize("error", ["no such column: nm_last", "Timed out reading nm_last"])
def test_scattered_failures_and_outages_retire_nothing(store, error):
    for number in range(12):
        Learner(store).learn(calls(f"Who is {number}?", ({"q": QUERY("nm_last", 1)}, f"!{error}")))
        if ("column" in error and number % 2) or number == 0:
            with_a_tool(store, number, "nm_last")
    assert {x.status for x in store.search()} == {"trial"}


def test_examples_whose_form_keeps_failing_go_on_a_bare_verdict(store):
    for number in range(15):
        advice = Learner(store).recall(f"What does item {number} cost?")
        answer = AIMessage(f"SELECT price FROM item WHERE id = {number}")
        Learner(store).learn([advice.task, answer], advice=advice, passed=number < 10)
    assert [x.status for x in store.examples()] == ["retired"] * 10


def test_a_changed_prefix_takes_its_rule_along(store):
    for number, prefix in enumerate(["ORD-"] * 2 + ["PO-"] * 4):
        advice = Learner(store).recall(f"Refund order {number}.")
        tried = "ORD-" * ("ORD-" in text_of(advice.messages)) + str(number)
        error = f"!No order {tried!r}. Ids start with {prefix}."
        steps = [({"id": tried}, error)] * (tried != f"{prefix}{number}")
        steps += [({"id": f"{prefix}{number}"}, "Ok")]
        Learner(store).learn(calls(advice.task, *steps), advice=advice, passed=True)
    prompt = text_of(Learner(store).recall("Refund order 9.").messages)
    assert ("ORD-" in prompt, "PO-" in prompt) == (False, True)


def test_retire_finds_lessons_and_examples_by_their_calls_and_approve_undoes_it(store):
    with_a_tool(store, 1, "nm_last"), store.add("Sort by NM_LAST."), store.add("Be brief.")
    retired = store.retire(mentioning="nm_last", by="ann")
    assert (
        sorted((x.kind, x.status) for x in retired)
        == [("example", "retired")] + [("rule", "retired")] * 2
    )
    assert (store.retire(mentioning="nm_last"), store.history(retired[0].id)[-1].by) == ([], "ann")
    assert [lesson.text for lesson in store.recall("What is the surname of 2?")] == ["Be brief."]
    assert [store.approve(x.id).status for x in retired] == ["trial", "trial", "approved"]
    with pytest.raises(InputError, match="text to look for"):
        store.retire(mentioning=" ")


@pytest.mark.parametrize("task", [None, "What is on sale?"])
def test_a_lesson_expires_with_no_write(store, task, monkeypatch):
    end = datetime.now(UTC) + timedelta(days=1)
    lesson, frozen = store.add("The sale is on.", task=task, expires=end), store.frozen()
    assert (frozen.recall("What is on sale?"), lesson.expires[:10]) == ([lesson], str(end.date()))
    later = (end + timedelta(seconds=1)).isoformat()
    monkeypatch.setattr("langgraph_reflexion.memory.storage.records.now", lambda: later)
    assert (frozen.recall("What is on sale?"), "sale" in frozen.markdown()) == ([], False)
    assert [x.id for x in frozen.search(status="retired")] == [lesson.id]
    with pytest.raises(InputError, match="Use a datetime"):
        store.add("Soon.", expires="2027-01-01")


@pytest.mark.parametrize("out_of_use", ["reject", "retire"])
def test_a_lesson_on_trial_is_on_trial_again_when_approved(store, out_of_use):
    rule = store.add("Be brief.", trial=True)
    store.reject(rule.id) if out_of_use == "reject" else store.retire(mentioning="brief")
    assert store.approve(rule.id).status == "trial"


def test_the_report_calls_pending_examples_pending(store):
    store.approval = True
    Learner(store).learn([TOPICS[0], AIMessage("So.")], passed=True)
    assert [(x["status"], "trial" in x["verdict"]) for x in findings(store)["lessons"]] == [
        ("pending", False)
    ]


def test_the_command(reflexion):
    def lessons(*arguments):
        return " ".join(reflexion("lessons", *arguments).out.split())

    lessons("add", "Skip the disclaimer."), lessons("add", "Never skip the disclaimer.")
    assert re.search("older .* Skip the .* newer .* Never skip", lessons("conflicts"))
    assert "status retired" in lessons("add", "The sale is on.", "--expires", "2020-01-01")
    assert "no date" in reflexion("lessons", "add", "Soon.", "--expires", "01/02/2027").err
    assert "Retired 2 lessons." in lessons("retire", "--mentioning", "disclaimer")
    assert "No conflicts" in lessons("conflicts")
    ids = [row["id"] for row in reflexion("lessons", "list", "--json").rows]
    assert "Approved 3 lessons." in lessons("approve", *ids)
    assert "Approved 0 lessons. Unchanged, as already in use: 3." in lessons("approve", *ids)
