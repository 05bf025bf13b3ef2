"""The middleware checks a call before it runs, and an answer before the user has it."""

import asyncio
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from langgraph_reflexion.graphs import InputError, LessonMiddleware
from langgraph_reflexion.memory import LessonStore, StoreError
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.memory.test_guards import LIMIT, learned_guard
from tests.support.agents import calling
from tests.support.loops import text_of

THREAD = {"configurable": {"thread_id": 1}}


@pytest.fixture
def store():
    with LessonStore(holdout=0) as private:
        yield private


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent(store, paid):
    @tool
    def refund(amount: int) -> str:
        """Refund an amount."""
        paid.append(amount)
        return "Refunded."

    @tool
    def notify() -> str:
        """Mail the customer."""
        paid.append("mail")
        return "Sent."

    def build(replies, response_format=None, **options):
        model, lessons = ScriptedChatModel(replies), LessonMiddleware(store, **options)
        own = {"checkpointer": InMemorySaver(), "response_format": response_format}
        return create_agent(model, [refund, notify], middleware=[lessons], **own), model, lessons

    return build


def refunds(*amounts):
    return [*(calling("refund", amount=amount) for amount in amounts), "Done."]


def has_mailed(attempt):
    tools = {move["tool"] for move in attempt.trajectory}
    return Score("notify" in tools or not tools, "Mail the customer too.")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_persons_guard_refuses_every_time_and_adds_no_model_call(agent, store, paid, is_async):
    store.add(LIMIT, tool="refund", guard="args.amount <= 100")
    graph, model, lessons = agent(refunds(500, 500, 80))
    request = {"messages": "Refund me."}, THREAD
    out = asyncio.run(graph.ainvoke(*request)) if is_async else graph.invoke(*request)
    assert (paid, len(model.calls)) == ([80], 4)
    assert [LIMIT in x.text for x in out["messages"] if x.type == "tool"] == [True, True, False]
    lessons.flush()
    assert len(store.lessons()) == 1  # a call that was sent back is no error of the tool's


def test_a_learned_guard_sends_a_call_back_once_in_a_chat(agent, store, paid):
    learned_guard(store)
    graph, _, _ = agent([*refunds(500, 500), *refunds(600)])
    graph.invoke({"messages": "Refund me."}, THREAD)
    assert paid == [500]
    graph.invoke({"messages": "And the other order."}, THREAD)
    assert paid == [500, 600]


def test_calls_made_at_once_are_all_sent_back(agent, store, paid):
    learned_guard(store)
    both = AIMessage("", tool_calls=[x.tool_calls[0] for x in refunds(500, 600)[:2]])
    agent([both, "Sorry."])[0].invoke({"messages": "Refund me."}, THREAD)
    assert paid == []


def test_a_withheld_lessons_guard_is_withheld_too(agent, store, paid, fixed_draws):
    lesson, store.holdout = learned_guard(store), 0.5
    for number in range(30):
        graph, _, lessons = agent(refunds(500))
        graph.invoke({"messages": f"Refund order {number}."}, THREAD)
        lessons.flush()
    assert 0 < len(paid) == store.get(lesson.id).evidence.total.withheld


def test_an_irreversible_tool_is_sent_back_once_with_each_lesson(agent, store, paid):
    graph, _, _ = agent([*refunds(1), *refunds(2, 2), *refunds(3)], irreversible_tools=["refund"])
    graph.invoke({"messages": "Refund me."}, THREAD)
    store.add("Ask for the receipt first.", tool="refund")
    for _ in range(2):
        out = graph.invoke({"messages": "Again."}, THREAD)
    assert paid == [1, 2, 3]
    assert [
        n
        for n, x in enumerate(x for x in out["messages"] if x.type == "tool")
        if "receipt" in x.text
    ] == [1]


def test_while_the_store_is_down_a_known_guard_holds(agent, store, paid, monkeypatch):
    def down(*_, **__):
        raise StoreError("Down.")

    store.add(LIMIT, tool="refund", guard="args.amount <= 100")
    replies = [*refunds(1), calling("notify"), *refunds(500, 2)]
    graph, _, _ = agent(replies, irreversible_tools=["notify"])
    graph.invoke({"messages": "Refund me."}, THREAD)
    monkeypatch.setattr(LessonStore, "records", down)
    graph.invoke({"messages": "Again."}, THREAD)
    assert paid == [1, 2]


def test_after_a_failed_answer_it_makes_the_missing_call_and_repeats_none(agent, store, paid):
    replies = [*refunds(80), calling("refund", amount=80), calling("notify"), "All done.", "Bye."]
    options = {"evaluators": has_mailed, "reflector": lambda *_: "I forgot the mail."}
    graph, model, lessons = agent(replies, max_attempts=2, **options)
    streamed = [
        x.text for x, _ in graph.stream({"messages": "Refund me."}, THREAD, stream_mode="messages")
    ]
    said = [
        x.text for x in graph.get_state(THREAD).values["messages"] if x.type != "tool" and x.text
    ]
    assert (paid, said) == ([80, "mail"], ["Refund me.", "All done."])
    assert ("Done." in streamed, "All done." in streamed) == (False, True)
    assert all(
        x in text_of(model.calls[2]) for x in ("Done.", "I forgot", "Mail the customer too.")
    )
    lessons.flush()
    assert (store.summary().graded, store.summary().passed) == (1, 0)
    assert any("mail" in lesson.text.lower() for lesson in store.lessons())

    graph.invoke({"messages": "Thanks."}, THREAD)
    prompts = [[(x.type, x.text) for x in call] for call in model.calls]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))


def test_the_last_attempt_stands_and_each_is_graded_once(agent):
    graded = []

    def never(attempt):
        graded.append((attempt.number, attempt.answer))
        return False

    graph, model, lessons = agent(["A", "Why?", "B", "Why?", "C"], evaluators=never, max_attempts=3)
    out = graph.invoke({"messages": "Hi."}, THREAD)
    lessons.flush()
    assert ([x.text for x in out["messages"]], graded) == (
        ["Hi.", "C"],
        [(1, "A"), (2, "B"), (3, "C")],
    )
    assert [x.text for x in model.calls[-1] if x.type == "ai"] == ["A", "B"]


def test_an_evaluator_that_raises_sends_nothing_back(agent):
    graph, _, _ = agent(["A"], evaluators=lambda _: 1 / 0, max_attempts=3)
    assert graph.invoke({"messages": "Hi."}, THREAD)["messages"][-1].text == "A"


def test_a_typed_answer_is_checked(agent):
    class Total(BaseModel):
        euros: int

    replies = [calling("Total", euros=1), calling("Total", euros=2)]
    options = {"evaluators": lambda x: "2" in x.answer, "reflector": lambda *_: "Add it up."}
    graph, _, _ = agent(replies, Total, max_attempts=2, **options)
    out = graph.invoke({"messages": "How much?"}, THREAD)
    assert (out["structured_response"], len(out["messages"])) == (Total(euros=2), 3)


@pytest.mark.parametrize(
    "options", [{"max_attempts": 0}, {"max_attempts": 2}, {"irreversible_tools": "refund"}]
)
def test_a_bad_argument_is_named(store, options):
    with pytest.raises(InputError, match=next(iter(options))):
        LessonMiddleware(store, **options)


def test_an_error_brings_its_lesson_at_the_prompts_end_until_that_is_erased(store):
    @tool
    def deploy() -> str:
        """Deploy."""
        return "Error: LockHeldError on the state file."

    store.k, lesson = 3, store.add("After a LockHeldError, run unlock.", task="Write a poem.")
    model = ScriptedChatModel([calling("deploy"), calling("deploy"), "No luck.", "So.", "Bye."])
    own = {"middleware": [LessonMiddleware(store)], "checkpointer": InMemorySaver()}
    graph = create_agent(model, [deploy], **own)
    out = graph.invoke({"messages": "Ship it."}, THREAD)
    graph.invoke({"messages": "Is the LockHeldError gone?"}, THREAD)
    prompts = [[x.text for x in call] for call in model.calls]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))
    store.delete(lesson.id)
    graph.invoke({"messages": "Thanks."}, THREAD)
    assert [text_of(x).count(lesson.text) for x in (*model.calls, out["messages"])] == [
        0,
        1,
        1,
        1,
        0,
        0,
    ]


def test_an_irreversible_call_is_sent_back_with_a_lesson_that_speaks_of_it(agent, store, paid):
    store.k, lesson = 3, store.add("Refund an amount only with a receipt.", task="Write a poem.")
    graph, model, _ = agent(refunds(5, 5), irreversible_tools=["refund"])
    graph.invoke({"messages": "Hello."}, THREAD)
    assert ([lesson.text in text_of(x) for x in model.calls], paid) == ([False, True, True], [5])
