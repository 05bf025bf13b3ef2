"""The strategy `search`, and what the reflector is told."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.graphs import compare, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel, load_model
from langgraph_reflexion.nodes import Attempt, ExactMatch, PythonTests, Score
from tests.support.agents import support_agent
from tests.support.loops import is_good, run, text_of


def searched(answers, check, **options):
    """The result, and the text of each attempt's prompt."""
    model = ScriptedChatModel(answers)
    options = {"reflector": lambda attempt, _: f"Note {attempt.number}.", **options}
    graph = create_reflexion(model, check, strategy="search", max_attempts=len(answers), **options)
    return run(graph), [text_of(call) for call in model.calls]


def parents(result):
    return [attempt["parent"] for attempt in result["attempts"]]


def test_a_specific_complaint_is_explained_and_repaired():
    result, prompts = searched(["first", "good"], is_good)
    assert parents(result) == [None, 1]
    assert [x in prompts[1] for x in ("first", "Say good.", "Note 1.")] == [True] * 3


@pytest.mark.parametrize(
    "said",
    ["", "Wrong.", "Incorrect, try again!", "That is not the expected answer.", "答案不对。"],
)
def test_a_bare_wrong_starts_afresh_with_the_reflections_and_without_the_answer(said):
    result, prompts = searched(
        ["Lyon", "Nice", "Paris"], lambda x: Score(x.answer == "Paris", said)
    )
    assert (parents(result), result["passed"]) == ([None] * 3, True)
    assert [x in prompts[2] for x in ("Note 1.", "Note 2.", "Lyon", "Nice")] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("repair", ["first", "second"])
def test_a_repair_that_changed_nothing_is_followed_by_a_fresh_start(repair):
    result, prompts = searched(["first", repair, "good"], is_good)
    assert (parents(result), "Note 1." in prompts[2]) == ([None, 1, None], True)


def test_the_best_attempt_is_repaired_and_not_the_last():
    marks = {"a": (0.1, "Wrong."), "b": (0.5, "Add a title."), "c": (0.7, "Add a date.")}
    marks |= {"d": (0.2, "Add a name."), "e": (0.3, "Add a city."), "f": (1, "")}
    result, _ = searched(list(marks), lambda attempt: Score(*marks[attempt.answer]))
    assert parents(result) == [None, None, 2, 3, None, None]  # "c" was repaired in vain


def test_one_crash_after_another_is_repaired_but_one_wrong_value_after_another_is_not():
    bodies = ["m", "n + ''", "n + 1", "n + 7", "n + 9", "k", "2 * n"]
    answers = [f"def double(n):\n    return {body}" for body in bodies]
    result, _ = searched(answers, PythonTests(["assert double(5) == 10"]))
    assert parents(result) == [None, 1, 2, 3, None, None, 6]


def test_a_failure_is_explained_once_and_without_a_reflector_its_complaint_stands_in():
    result, _ = searched(["a", "b", "a", "b"], is_good)
    assert [x["reflection"] for x in result["attempts"]] == ["Note 1.", None, None, None]
    prompts = []
    graph = create_reflexion(
        lambda x: prompts.append(text_of(x)) or "a", is_good, strategy="search"
    )
    assert (parents(run(graph)), "Say good." in prompts[2]) == ([None, 1, None], True)


def test_only_a_fresh_start_has_sampling_on(openai):
    model = load_model("openai:m", temperature=0.1)
    run(create_reflexion(model, is_good, strategy="search", reflector=lambda *_: "Hm."))
    assert [request["temperature"] for request in openai.requests] == [0.1, 0.1, 0.8]


def test_a_reviewers_feedback_is_repaired_and_outlasts_a_fresh_start():
    model, thread = ScriptedChatModel(["good", "bad", "bad", "good"]), {"thread_id": "1"}
    options = {"review": "always", "checkpointer": InMemorySaver(), "reflector": lambda *_: "Hm."}
    graph = create_reflexion(model, is_good, strategy="search", max_attempts=4, **options)
    graph.invoke({"messages": "Go."}, {"configurable": thread})
    graph.invoke(Command(resume="Be warmer."), {"configurable": thread})
    result = graph.invoke(Command(resume={"type": "approve"}), {"configurable": thread})[
        "reflexion"
    ]
    assert (parents(result), "Be warmer." in text_of(model.calls[3])) == ([None, 1, 2, None], True)


@pytest.mark.parametrize(
    ("body", "fact"),
    [
        ("return items[len(items)]", "`return items[len(items)]` raised it, with items = [2, 1]"),
        ("pass\nprint(order([1])[0])", "`print(order([1])[0])` raised it."),
        ("items.sort()", "is None"),
        ("return tuple(items)", "type tuple, and must have the type list"),
        ("return items", "right items in the wrong order"),
        ("return items[:1]", "length 1, and must have the length 2"),
    ],
)
def test_the_reflector_gets_what_the_tests_found(body, fact):
    answer = f"def order(items):\n    {body}"
    tests, model = (
        PythonTests(["assert order([2, 1]) == [1, 2]"]),
        ScriptedChatModel([answer, "Hm.", answer]),
    )
    assert fact in tests(Attempt(answer=answer)).facts
    run(create_reflexion(model, tests, max_attempts=2, instructions="Use no imports."))
    asked, retry = map(text_of, model.calls[1:])
    assert [x in asked for x in (fact, "Use no imports.", "cannot run")] == [True] * 3
    assert fact in retry


def test_the_reflector_is_told_that_detail_cannot_mend_an_exact_match():
    model = ScriptedChatModel(["Lyon", "Hm.", "Paris"])
    run(create_reflexion(model, ExactMatch("Paris")))
    asked = text_of(model.calls[1])
    assert ("More detail" in asked, "Paris" in asked) == (True, False)


def test_an_agent_with_tools_is_not_said_to_have_none():
    reflector = ScriptedChatModel(["Hm."])
    run(create_reflexion(support_agent(), is_good, model=reflector, max_attempts=2))
    assert "cannot run" not in text_of(reflector.calls[0])


def test_no_reflection_is_asked_for_that_nothing_will_use(store):
    asked = []
    options = {
        "max_attempts": 1,
        "reflector": lambda attempt, _: asked.append(attempt.task) or "Hm.",
    }
    model = ScriptedChatModel(lambda _: "bad")
    run(create_reflexion(model, is_good, memory=store.frozen(), **options), "Frozen")
    tasks = [{"task": "Corrected", "answer": "good"}, "Not corrected"]
    compare(model, is_good, tasks, arms=["reflexion+memory"], reveal=True, **options)
    assert asked == ["Not corrected"]
