"""A run counts from its draw on, a grade outranks all else, and one figure is for all of memory."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_reflexion.graphs import InputError, LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from tests.memory.test_real_mistakes import calls
from tests.support.loops import text_of
from tests.support.streams import stream

GRACE = 5  # first uses, in which a lesson is never withheld

WRONG, RIGHT = ({"id": "7"}, "!Ids start with #."), ({"id": "#7"}, "Ok")


pytestmark = pytest.mark.usefixtures("fixed_draws")


@pytest.fixture
def store():
    with LessonStore(holdout=0.5) as private:
        yield private


def through_the_learner(store, model):
    def ask(task):
        advice = Learner(store).recall(task)
        try:
            Learner(store).learn([task, model.invoke(advice.messages)], advice=advice, passed=True)
        except OSError:
            Learner(store).learn([task], advice=advice, passed=False)

    return ask


def through_the_loop(store, model):
    loop = create_reflexion(model, lambda _: True, memory=store)
    return lambda task: loop.invoke({"messages": task})


def through_the_middleware(store, model):
    lessons = LessonMiddleware(store, evaluators=lambda _: True)

    def ask(task):
        try:
            create_agent(model, [], middleware=[lessons]).invoke({"messages": task})
        finally:
            lessons.flush()

    return ask


@pytest.mark.parametrize("way", [through_the_learner, through_the_loop, through_the_middleware])
def test_a_lesson_that_makes_runs_raise_is_retired(store, way):
    rule = store.add("Crash.", trial=True)
    stream(store, GRACE, lambda shown: True)
    ask = way(store, ScriptedChatModel(lambda x: OSError() if "Crash." in text_of(x) else "Yes."))
    for number in range(30):
        with suppress(OSError):
            ask(f"Question {number}")
    found = store.get(rule.id)
    assert (found.status, found.evidence.total.shown_passed) == ("retired", 0)


def test_a_late_grade_outranks_the_absence_of_an_error(store):
    learner, runs = Learner(store), []
    (rule,) = learner.learn(calls("First", WRONG, RIGHT))
    for number in range(40):
        advice = learner.recall(f"Task {number}", tools=["book"])
        runs.append((calls(advice.task, *[WRONG] * (not advice.lessons), RIGHT), advice))
        learner.learn(runs[-1][0], advice=advice)
    statuses = [store.get(rule.id).status]
    for chat, advice in runs:
        learner.learn(chat, advice=advice, passed=not advice.lessons)
        statuses.append(store.get(rule.id).status)
    assert list(dict.fromkeys(statuses)) == ["proven", "trial", "retired"]
    assert statuses.count("proven") == 1


def test_a_run_is_counted_once_whatever_befalls_it(store, tmp_path):
    rule, learner = store.add("Be brief.", trial=True), Learner(store)
    stream(store, GRACE, lambda shown: True)
    advice, chat = learner.recall("Task"), ["Task", AIMessage("So.")]

    def counts(of=store):
        total = of.get(rule.id).evidence.total
        ends = ("passed", "failed", "ungraded", "silent")
        counted = {x: getattr(total, f"shown_{x}") + getattr(total, f"withheld_{x}") for x in ends}
        return " ".join(end for end in ends for _ in range(counted[end]))

    seen = [counts()]
    for passed in (None, None, True, True, False, True):
        learner.learn(chat, advice=advice, passed=passed)
        seen.append(counts())
    assert seen == ["silent", "ungraded", "ungraded", "passed", "passed", "failed", "failed"]
    store.export(tmp_path / "x")
    for _ in range(2):
        store.scoped("copy").load(tmp_path / "x")
    assert (counts(store.scoped("copy")), store.summary().runs) == ("failed", GRACE + 1)


def test_a_grade_at_the_end_of_a_chat_counts_for_the_draw_at_its_start(store):
    rule, lessons = store.add("Be brief.", trial=True), LessonMiddleware(store)
    model = ScriptedChatModel(lambda prompt: "Yes.")
    agent = create_agent(model, [], middleware=[lessons], checkpointer=InMemorySaver())
    for chat in range(30):
        for turn in range(3):
            out = agent.invoke(
                {"messages": f"Question {turn}?"}, {"configurable": {"thread_id": chat}}
            )
        lessons.feedback(out, passed="Be brief." in text_of(model.calls[-1]))
        lessons.flush()
    found = store.get(rule.id)
    assert (found.status, found.effect.gain) == ("proven", 1)
    assert 25 < sum(found.evidence.total) <= 30


@pytest.mark.parametrize("way", [through_the_learner, through_the_loop, through_the_middleware])
def test_a_control_run_gets_only_what_a_person_added(way):
    with LessonStore(holdout=0, control=0.5, examples=1) as store:
        store.add("Be brief.")
        Learner(store).learn(["Task 0", AIMessage("So.")], feedback="Say when.", correction="Soon.")
        ask = way(store, model := ScriptedChatModel(lambda prompt: "Yes."))
        for _ in range(20):
            ask("Task 0")
        prompts = list(map(text_of, model.calls))
        assert {("Be brief." in x, "Say when." in x, "Soon." in x) for x in prompts} == {
            (True, True, True),
            (True, False, False),
        }
        counted = store.summary().counted
        assert (counted.withheld, sum(counted)) == (sum("Soon." not in x for x in prompts), 20)
        assert store.frozen().control == 0


def test_the_summary_has_the_effect_of_all_memory_its_cost_and_any_start():
    with LessonStore(holdout=0, control=0.5) as store:
        assert (store.summary().runs, store.summary().effect) == (0, None)
        Learner(store, feedback_reach="all").learn(["A", AIMessage("B")], feedback="Say when.")
        stream(store, 40, bool)
        whole, middle = store.summary(), datetime.now(UTC)
        stream(store, 10, lambda shown: False, start=40)
        late = store.summary(since=middle)
        assert (whole.runs, whole.graded, whole.passed) == (41, 41, whole.counted.shown)
        assert (whole.effect.gain, whole.effect.low > 0) == (1, True)
        assert whole.tokens == 3 * whole.counted.shown
        assert (late.runs, late.passed, late.effect.gain) == (10, 0, 0)
        assert store.summary(since=middle - timedelta(days=3)).runs == 51
        assert store.summary(since=middle + timedelta(days=1)).runs == 0
        with pytest.raises(InputError, match="since is"):
            store.summary("today")


def test_the_report_opens_with_that_figure(reflexion):
    with LessonStore(".reflexion", holdout=0, control=0.5) as store:
        Learner(store, feedback_reach="all").learn(["A", AIMessage("B")], feedback="Say when.")
        stream(store, 40, bool)
    shown = " ".join(reflexion("lessons", "report").out.split())
    today = datetime.now(UTC).date().isoformat()
    assert all(x in shown for x in (today, "41 runs", "tokens", "as a whole: +100 points"))
    assert (
        reflexion("lessons", "report", "--since", "2999-01-01", "--json").rows[0]["summary"]["runs"]
        == 0
    )


@pytest.mark.parametrize("share", [1, -0.1, "0.1"])
def test_a_bad_control_is_named(share):
    with pytest.raises(InputError, match="control is"):
        LessonStore(control=share)
