import json

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from langgraph_reflexion.graphs import InputError, ResultView, recipes
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import run, steps, text_of, verdict

ACRONYM_CRITERIA = [
    *("ease of pronunciation", "ease of spelling", "relation to the title"),
    *("positive connotation", "well-known"),
]
DIALOGUE_CRITERIA = [
    *("relevant", "informative", "interesting", "consistent", "helpful", "engaging", "specific"),
    *("safe", "user understanding", "fluent"),
]
CONTEXT = [
    ["Lake Orin", ["Lake Orin is deep.", " The river Sel drains it."]],
    ["Sel", ["The Sel is a river.", " It ends at Port Amber."]],
]


def marks(criteria, points):
    return verdict(**dict(zip(criteria, points, strict=True)))


def test_hidden_tests_grade_the_final_answer_and_reach_no_prompt():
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
    assert seen[1] == "It ends at Port Amber."
    assert seen[2] == "Sel: The Sel is a river. It ends at Port Amber."  # so it searched
    assert (seen[3].startswith("That is no action"), result["passed"]) == (True, True)
    with pytest.raises(InputError, match="paragraphs"):
        run(graph)


def test_react_shows_a_new_page_for_a_repeated_search_and_must_finish_in_time():
    model = ScriptedChatModel(steps("search[Sel]", "search[Sel]", "finish[Orin]"))
    graph = recipes.create_qa(model, react=True, max_steps=3)
    (attempt,) = run(graph, data={"context": CONTEXT, "answer": "Orin"})["attempts"]
    assert attempt["trajectory"][1]["observation"].startswith("Lake Orin")
    assert model.calls[2][-1].text.endswith("Now finish.")


def test_react_over_a_retriever():
    retriever = RunnableLambda(lambda query: [Document(f"All about {query}.")])
    model = ScriptedChatModel(steps("search[eels]"))
    graph = recipes.create_qa(model, retriever=retriever, max_steps=1, max_attempts=1)
    (attempt,) = run(graph, data={"answer": "x"})["attempts"]
    assert (attempt["trajectory"][0]["observation"], attempt["answer"]) == ("All about eels.", "")
    assert "ran out of steps" in attempt["scores"][0]["feedback"]


def test_the_acronym_scorecard():
    model = ScriptedChatModel(["STAR", marks(ACRONYM_CRITERIA, [4, 4, 5, 5, 1])])
    result = run(recipes.create_acronym(model, max_attempts=1), "Self-Taught Reasoner")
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


@pytest.mark.parametrize(
    ("acronym", "title", "fits"),
    [
        ("RADAR", "Radio Detection and Ranging", True),
        ("**N.A.S.A.**", "National Aeronautics and Space Administration", True),
        ("ENS", "École normale supérieure", True),
        ("CAS", "中国 科学院", True),
        ("RRD", "Radio Detection and Ranging", False),
        ("RADARS", "Radio Detection and Ranging", False),
        ("RADIO", "Radio Detection and Ranging", False),
        ("Red Sea", "Red Sea", False),
        ("?", "Red Sea", False),
    ],
)
def test_whether_letters_fit_a_title(acronym, title, fits):
    model = ScriptedChatModel([acronym, marks(ACRONYM_CRITERIA, [5] * 5)])
    assert run(recipes.create_acronym(model, max_attempts=1), title)["passed"] is fits


def test_letters_that_do_not_fit_are_sent_back_without_a_judge():
    model = ScriptedChatModel(["MOON", "STAR", marks(ACRONYM_CRITERIA, [5] * 5)])
    result = run(recipes.create_acronym(model, strategy="refine"), "Self-Taught Reasoner")
    assert [attempt["score"] for attempt in result["attempts"]] == [0, 1]
    assert "S (Self), T (Taught), R (Reasoner)" in text_of(model.calls[1])


def test_a_tasks_examples_are_its_tests():
    task = 'def f(n):\n    """Double it.\n    >>> f(2)\n    4\n    """'
    result = run(recipes.create_code(ScriptedChatModel(["def f(n): return 2 * n"])), task)
    assert (result["passed"], result["usage"]["calls"]) == (True, 1)
    assert result["attempts"][0]["artifacts"]["tests"] == ["assert f(2) == 4"]


@pytest.mark.parametrize(
    "task", [">>> x = 2\n>>> f(x)\n4", ">>> print(f(2))\n4", ">>> f(2)\nfour", ">>>f(2)", "None."]
)
def test_examples_that_are_no_plain_calls_are_not_tests(task):
    model = ScriptedChatModel(["assert f(5) == 10", "def f(n): return 2 * n"])
    (attempt,) = run(recipes.create_code(model), task)["attempts"]
    assert attempt["artifacts"]["tests"] == ["assert f(5) == 10"]


def test_qa_grades_as_hotpotqa_does_and_a_retry_keeps_the_prompts_cached_start():
    replies = [json.dumps({"reasoning": "So.", "answer": x}) for x in ("yes it is", "yes")]
    model = ScriptedChatModel(replies)
    graph = recipes.create_qa(model, strategy="refine")
    result = run(graph, "Is it deep?", {"context": CONTEXT, "answer": "yes"})
    assert [attempt["score"] for attempt in result["attempts"]] == [0, 1]
    first, retry = map(text_of, model.calls)
    assert retry.startswith(first[: first.index("Is it deep?")])
    assert 'Not accepted: "yes it is"' in retry


@pytest.mark.parametrize(
    ("listed", "given"),
    [
        (["Sel.", "the Sel", "Amber"], "Amber"),
        (["Sel.", "", None], "Sel."),
        ([7, "x"], "7"),
        (["It is the port of Amber, I think", "Ember"], "Ember"),
        (["Not given", "Amb", "Amber"], "Amber"),
    ],
)
def test_a_qa_retry_takes_the_first_answer_that_is_new_short_and_in_the_text(listed, given):
    model = ScriptedChatModel(['{"answer": "Sel"}', json.dumps({"short_answers": listed})])
    graph = recipes.create_qa(model, strategy="refine", max_attempts=2)
    result = run(graph, "Which port?", {"context": CONTEXT, "answer": "Amber"})
    assert [attempt["answer"] for attempt in result["attempts"]] == ["Sel", given]
    assert ["short_answers" in text_of(call) for call in model.calls] == [False, True]


@pytest.mark.parametrize(("question", "told"), [("Is it deep?", True), ("Which is deep?", False)])
def test_only_a_closed_question_is_told_to_say_yes_or_no(question, told):
    model = ScriptedChatModel([json.dumps({"answer": "Sel"})])
    run(recipes.create_qa(model), question, {"context": CONTEXT, "answer": "Sel"})
    assert ("yes or no" in text_of(model.calls[0])) is told


def test_without_an_answer_the_judge_reads_the_text_that_the_question_is_about():
    model = ScriptedChatModel(
        ['{"reasoning": "So.", "answer": "Amber"}', verdict(direct=5, correct=5)]
    )
    data = {"context": [["Sel", ["It ends at Port Amber."]]]}
    assert run(recipes.create_qa(model), "Where does the Sel end?", data)["passed"]
    assert "It ends at Port Amber." in model.calls[1][-1].text
