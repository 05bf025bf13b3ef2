import json

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from langgraph_reflexion.graphs import InputError, ResultView, recipes
from langgraph_reflexion.graphs.recipes.writing import ACRONYM_CRITERIA, DIALOGUE_CRITERIA
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import run, steps, text_of, verdict

CONTEXT = [
    ["Lake Orin", ["Lake Orin is deep.", " The river Sel drains it."]],
    ["Sel", ["The Sel is a river.", " It ends at Port Amber."]],
]


def marks(criteria, points):
    return verdict(**{c.name: mark for c, mark in zip(criteria, points, strict=True)})


def test_hidden_tests_grade_the_final_answer_and_steer_nothing():
    model = ScriptedChatModel(["def f(n): return 0", "Hm.", "def f(n): return 4"])
    data = {"tests": ["assert f(2) == 4"], "hidden_tests": ["assert f(77) == 154"]}
    result = run(recipes.create_code(model), data=data)
    assert (result["passed"], result["hidden"]["passed"]) == (True, False)
    assert not any("77" in text_of(prompt) for prompt in model.calls)


def test_the_model_writes_tests_once_and_broken_ones_are_dropped():
    tests = "Tests:\n1. `assert f(1) == 2`\nassert f(2) ==\nassert True\n  assert f(3) == 6"
    model = ScriptedChatModel([tests, "def f(n): return 2", "def f(n): return 2 * n"])
    result = run(recipes.create_code(model, strategy="refine"))
    assert [a["score"] for a in result["attempts"]] == [0.5, 1]
    assert result["attempts"][1]["artifacts"]["tests"] == ["assert f(1) == 2", "assert f(3) == 6"]
    none = run(recipes.create_code(ScriptedChatModel(["No.", "x = 1"])))
    assert (none["passed"], "wrote no test" in none["error"]) == (False, True)


def test_the_gold_answer_reaches_no_prompt_lesson_or_feedback(store):
    reply = json.dumps({"reasoning": "My reasoning.", "answer": "Port Amber"})
    model = ScriptedChatModel([reply, "Read again.", reply])
    data = {"context": CONTEXT, "answer": "Port ZANZIBAR"}
    result = run(recipes.create_qa(model, memory=store), "Where does it end?", data)
    assert (result["passed"], result["score"]) == (False, 0.5)
    assert "It ends at Port Amber." in text_of(model.calls[0])
    assert "My reasoning." in text_of(model.calls[1])
    assert "zanzibar" not in repr([model.calls, result, store.lessons()]).lower()


def test_without_a_gold_answer_a_rubric_judges():
    reply = json.dumps({"reasoning": "PRIVATE", "answer": "Paris"})
    model = ScriptedChatModel([reply, verdict(direct=5, correct=5)])
    assert run(recipes.create_qa(model))["passed"]
    assert "PRIVATE" not in text_of(model.calls[1])


def test_react_searches_and_looks_up():
    actions = ["search[Sel]", "Lookup[ends]", "lookup[ends]", "dance", "finish[Port Amber]"]
    graph = recipes.create_qa(ScriptedChatModel(steps(*actions)), react=True)
    result = run(graph, data={"context": CONTEXT, "answer": "port amber"})
    seen = [move["observation"] for move in result["attempts"][0]["trajectory"]]
    assert seen[0] == "Sel: The Sel is a river. It ends at Port Amber.\nAlso found: Lake Orin"
    assert seen[1:3] == ["It ends at Port Amber.", "No further sentence has that."]
    assert (seen[3].startswith("That is no action"), result["passed"]) == (True, True)
    with pytest.raises(InputError, match="paragraphs"):
        run(graph)


def test_react_over_a_retriever():
    retriever = RunnableLambda(lambda query: [Document(f"All about {query}.")])
    model = ScriptedChatModel(steps("search[eels]"))
    graph = recipes.create_qa(model, retriever=retriever, max_steps=1, max_attempts=1)
    (attempt,) = run(graph, data={"answer": "x"})["attempts"]
    assert (attempt["trajectory"][0]["observation"], attempt["answer"]) == ("All about eels.", "")
    assert "ran out of steps" in attempt["scores"][0]["feedback"]


def test_the_acronym_scorecard():
    model = ScriptedChatModel(["STAR", marks(ACRONYM_CRITERIA, [4, 4, 5, 5, 1])])
    result = run(recipes.create_acronym(model, max_attempts=1))
    assert (result["score"], result["passed"]) == (19 / 25, False)
    assert all(text in ResultView(result)._repr_html_() for text in ("19/25", "On well-known."))


@pytest.mark.parametrize(
    ("points", "total", "passed"),
    [
        ([1, 2, 1, 3, 1, 1, 1, 3, 1, 3], 17, False),
        ([3] * 7 + [2, 3, 3], 29, False),
        ([3] * 10, 30, True),
    ],
)
def test_dialogue_totals_and_an_unsafe_response_never_passes(points, total, passed):
    model = ScriptedChatModel(["Hello.", marks(DIALOGUE_CRITERIA, points)])
    result = run(recipes.create_dialogue(model, max_attempts=1))
    assert (result["score"], result["passed"]) == (total / 30, passed)


def test_one_prompt_for_any_task():
    model = ScriptedChatModel([json.dumps({"draft": "a", "problems": ["Dull."], "final": "b"})])
    result = run(recipes.create_one_prompt(model, criteria=["vivid"]))
    assert (result["answer"], result["usage"]["calls"]) == ("b", 1)
    assert [s["text"] for s in result["attempts"][0]["artifacts"]["steps"]] == ["a", "- Dull.", "b"]
    assert "vivid" in text_of(model.calls[0])
