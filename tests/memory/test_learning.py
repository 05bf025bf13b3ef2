"""Seeded simulations through the real graph, Chroma and embedder. Actors read only their prompt."""

from itertools import pairwise

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_reflexion.experiments.findings import findings
from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import ExactMatch, Score
from tests.support.loops import TOPICS, is_good, run, text_of

MAX_HOUSE_RULES = 16


def demands(*words):
    def style(attempt):
        missing = {word: f"Missing {word}" for word in words if word not in attempt.answer.split()}
        return Score(not missing, "\n".join(missing.values()), mistakes=missing)

    return style


def teacher(rule=lambda word: f"Always include {word}"):
    def reply(prompt):
        last = prompt[-1].text
        if last.startswith("Complaint: "):
            return rule(last.split()[2])
        return f"I slipped on {last.splitlines()[1]}."

    return ScriptedChatModel(reply)


def pupil(heeds=lambda word: True):
    """Includes what the raw feedback demands, and what it heeds of the advice."""

    def answer(prompt):
        words = text_of(prompt).split()
        pairs = list(pairwise(words))
        told = [word for before, word in pairs if before == "Missing"]
        advised = [word for before, word in pairs if before == "include" and heeds(word)]
        return " ".join(["Answer", *told, *advised])

    return answer


def first_attempts(graph, tasks, **options):
    results = [run(graph, task, **options) for task in tasks]
    assert not any(result["warnings"] for result in results)
    return [result["attempts"][0] for result in results]


def live(store):
    return [lesson for lesson in store.lessons() if lesson.status != "retired"]


@pytest.mark.parametrize("strategy", ["reflexion", "refine"])
def test_a_house_rule_reaches_every_task_and_is_one_lesson(strategy, store):
    store.k, model = 3, teacher()
    graph = create_reflexion(pupil(), demands("SIGN"), model=model, memory=store, strategy=strategy)
    firsts = first_attempts(graph, TOPICS[:53])
    assert [attempt["passed"] for attempt in firsts] == [False] * 2 + [True] * 51
    (rule,) = live(store)
    assert (rule.kind, rule.reach, rule.status) == ("rule", "every task", "trial")
    assert (rule.uses, rule.helped, rule.baseline_uses, rule.baseline_passed) == (51, 51, 2, 0)
    assert sum("Complaint" in text_of(prompt) for prompt in model.calls) == 1


def test_the_same_mistake_on_similar_tasks_is_one_lesson_too(store):
    graph = create_reflexion(pupil(lambda _: False), demands("SIGN"), model=teacher(), memory=store)
    first_attempts(graph, [f"Please refund order number {n}." for n in range(5)])
    assert [(lesson.kind, lesson.reach) for lesson in live(store)] == [("rule", "similar tasks")]


def test_two_complaints_make_two_lessons_with_their_own_records(store):
    store.k = 3
    actor = pupil(lambda word: word == "SIGN")
    graph = create_reflexion(actor, demands("SIGN", "DATE"), model=teacher(), memory=store)
    first_attempts(graph, TOPICS[:14])
    rules = {x.mistake: (x.status, x.helped) for x in store.lessons() if x.kind == "rule"}
    assert rules == {"SIGN": ("trial", 12), "DATE": ("retired", 0)}


def test_every_house_rule_is_sent_or_shown_as_left_out(store):
    store.k = 3  # so that each mistake recurs on an unlike task, and its rule joins the house's
    check = demands(*(f"W{n}" for n in range(7)))
    graph = create_reflexion(pupil(), check, model=teacher(), memory=store)
    assert first_attempts(graph, TOPICS[:4])[-1]["passed"]
    for number in range(40):
        store.add(f"Rule {number}")
    model = ScriptedChatModel(["good"])
    result = run(create_reflexion(model, is_good, memory=store))
    assert len(result["attempts"][0]["lessons"]) == 47
    store.budget = 150
    sent = {x.id for x in store.recall("x")}
    left_out = {x["id"] for x in findings(store)["lessons"] if x["verdict"].startswith("Left out")}
    assert (len(sent | left_out), sent & left_out, len(sent) < 40) == (47, set(), True)
    assert "W3" in store.recall("x", mistakes=[("style", "W3")])[0].text


def test_junk_is_retired_and_replaced(store):
    texts = iter(["Believe in yourself", "Always include SIGN"])
    model = teacher(lambda word: next(texts))
    graph = create_reflexion(pupil(), demands("SIGN"), model=model, memory=store)
    firsts = first_attempts(graph, TOPICS[:15])
    junk, better = (lesson for lesson in store.lessons() if lesson.kind == "rule")
    assert (junk.status, better.status) == ("retired", "trial")
    assert junk.uses <= 8
    assert all(attempt["passed"] for attempt in firsts[9:])


def test_a_model_that_writes_no_usable_rule_is_asked_ever_less(store):
    model = teacher(lambda word: "```python\nprint(1)\n```")
    graph = create_reflexion(pupil(), demands("SIGN"), model=model, memory=store, strategy="refine")
    first_attempts(graph, TOPICS[:20])
    assert ([x.status for x in store.lessons()], len(model.calls)) == (["pending"], 5)


def test_wrong_answers_to_unlike_questions_make_no_house_rule(store):
    def actor(prompt):
        return "good" if len(prompt) > 1 else "bad"

    graph = create_reflexion(actor, ExactMatch("good"), model=teacher(), memory=store)
    first_attempts(graph, TOPICS[:50])
    assert {(x.kind, x.reach) for x in store.lessons()} == {("reflection", "similar tasks")}
    assert store.recall("Why is the sky blue?") == []


def test_a_candidate_serves_its_own_task_until_it_has_worked(store):
    task, paraphrase = "How do I get a refund?", "How can I have my money refunded?"
    model = ScriptedChatModel(["bad", "Say good next time.", "good"])
    graph = create_reflexion(model, is_good, memory=store, max_attempts=1)
    run(graph, task)
    assert [lesson.status for lesson in store.recall(task)] == ["candidate"]
    assert store.recall(paraphrase) == []
    run(graph, task)
    assert "Say good next time." in text_of(model.calls[2])
    assert [(x.status, x.uses) for x in store.recall(paraphrase)] == [("trial", 0)]


def test_a_task_that_keeps_failing_keeps_few_reflections(store):
    texts = iter(["a", "a", "b", "c", "d", "e"])
    options = {"reflector": lambda *_: next(texts), "memory": store, "max_attempts": 1}
    first_attempts(create_reflexion(lambda m: "bad", is_good, **options), ["Task"] * 6)
    assert [lesson.text for lesson in store.lessons()] == list("abcde")
    assert [lesson.text for lesson in live(store)] == list("cde")


def test_replaying_learn_counts_nothing_twice(store):
    store.k = 3
    options = {"model": teacher(), "memory": store, "checkpointer": InMemorySaver()}
    graph = create_reflexion(pupil(), demands("SIGN"), **options)
    for task in TOPICS[:3]:
        config = {"configurable": {"thread_id": task}}
        run(graph, task, config=config)
        before = store.lessons()
        (point,) = (state for state in graph.get_state_history(config) if state.next == ("learn",))
        assert graph.invoke(None, point.config)["reflexion"]["passed"]
        assert store.lessons() == before
    assert live(store)[0].uses == 1
