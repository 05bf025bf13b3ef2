import pytest

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.graphs.recipes import create_classify
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import run

LABELS = {"lost_card": "It is gone.", "card": "", "top up": "Adding money"}


def result_of(reply, data, **options):
    graph = create_classify(ScriptedChatModel([reply]), labels=LABELS, max_attempts=1, **options)
    return run(graph, data=data)


@pytest.mark.parametrize(
    "reply", ["lost_card", "Lost card.", "**lost_card**", "Label: lost_card", "Hm.\n\n`lost_card`"]
)
def test_a_label_is_read_however_it_is_written(reply):
    result = result_of(reply, {"answer": "Lost Card"})
    assert (result["answer"], result["passed"]) == ("lost_card", True)


@pytest.mark.parametrize("reply", ["card", "not lost_card", "lost_card\ncard", "lost_card or card"])
def test_another_label_or_a_hedge_fails_without_revealing_the_answer(reply):
    (score,) = result_of(reply, {"answer": "lost_card"})["attempts"][0]["scores"]
    assert not score["passed"]
    assert "lost" not in score["feedback"]


def test_the_model_sees_each_label_with_its_description():
    model = ScriptedChatModel(["card"])
    run(create_classify(model, labels=LABELS))
    assert model.calls[0][0].text.endswith("lost_card: It is gone.\ncard\ntop up: Adding money")


@pytest.mark.parametrize(("data", "kept"), [({"answer": ["top_up", "card"]}, 1), ({}, 0)])
def test_a_label_that_nobody_checked_is_no_example(data, kept):
    with LessonStore(examples=1) as store:
        assert result_of("card", data, memory=store)["passed"]
        assert len(store.examples()) == kept


@pytest.mark.parametrize(
    ("labels", "named"),
    [("a,b", "Give 2"), (["a"], "Give 2"), (["a b", "A_B"], "are one"), (["a", " "], "some text")],
)
def test_bad_labels_are_named(labels, named):
    with pytest.raises(InputError, match=named):
        create_classify(ScriptedChatModel([]), labels=labels)


@pytest.mark.parametrize("empty", [None, " "])
def test_an_empty_answer_cell_falls_back_to_expected(empty):
    assert not result_of("card", {"answer": empty, "expected": "lost_card"})["passed"]


def test_a_reference_that_is_no_label_is_refused():
    with pytest.raises(InputError, match="'stolen' is not among the labels"):
        result_of("card", {"answer": "stolen"})
