"""Which examples a task is shown: the selectors, their record, the casebook and votes on labels."""

import json
import random
from itertools import pairwise, product
from unittest.mock import Mock

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, SystemMessage

from langgraph_reflexion.graphs import InputError, LessonMiddleware, compare, create_reflexion
from langgraph_reflexion.graphs.recipes import create_classify
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.recall.budget import tokens
from langgraph_reflexion.memory.recall.examples import SELECTORS
from langgraph_reflexion.memory.recall.votes import share_right
from langgraph_reflexion.memory.storage.schema import SelectorScores
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import TOPICS, run, text_of
from tests.support.providers import ProviderServer

QUESTIONS = {
    "which rivers run through {}": "SELECT name FROM river WHERE state = '{}'",
    "what is the capital of {}": "SELECT capital FROM state WHERE name = '{}'",
    "how large is {}": "SELECT area FROM state WHERE name = '{}' LIMIT 1",
    "how many lakes has {}": "SELECT COUNT(*) FROM lake WHERE state = '{}'",
    "name the highest peak in {}": "SELECT peak FROM summit WHERE place = '{}' ORDER BY height",
}
STATES = ["texas", "ohio", "alaska", "florida", "hawaii", "california"]
INTENTS = {
    "lost_card": "I have lost my card",
    "refund": "I want my money back",
    "hours": "When do you open",
}


@pytest.fixture
def store():
    with LessonStore(examples=3, holdout=0) as private:
        yield private


def correct(store, task, answer):
    return Learner(store).learn([task, AIMessage("I do not know.")], correction=answer)


def teach_cases(store, state="ohio"):
    return [correct(store, x.format(state), y.format(state))[0] for x, y in QUESTIONS.items()]


def with_cases(store):
    return Learner(store, selector=SELECTORS["casebook"])


def best(store):
    scores = store.records().setting(SelectorScores).scores
    return max(SELECTORS, key=scores.get)


def test_each_namespaces_record_finds_its_own_selector(store, tmp_path):
    pairs = list(product(STATES, QUESTIONS))
    for state, question in pairs:
        correct(store, question.format(state), QUESTIONS[question].format(state))
    prose = store.scoped("prose")
    for topic in TOPICS[:12]:
        correct(prose, f"Write one line about {topic}.", topic[::-1])
    assert (best(store) in ("question", "casebook"), best(prose) == "nearest") == (
        True,
        True,
    )
    assert "river" in Learner(store).recall("which rivers run through maine").examples[-1].text
    store.export(file := tmp_path / "all.jsonl")
    store.scoped("copy").load(file)
    assert store.scoped("copy").records().setting(SelectorScores) == store.records().setting(
        SelectorScores
    )


def test_a_selector_of_ones_own_reaches_the_loop_and_the_middleware(store):
    teach_cases(store)
    learner = Learner(
        store.frozen(), selector=lambda x: [y for y in x.similarity if "lake" in y.text]
    )
    model = ScriptedChatModel(lambda _: "So.")
    run(create_reflexion(model, lambda _: True, memory=learner), "how large is utah")
    create_agent(model, [], middleware=[LessonMiddleware(learner)]).invoke({"messages": "Hi."})
    assert [[x.text for x in call][0::2] for call in model.calls] == [
        ["how many lakes has ohio", task] for task in ("how large is utah", "Hi.")
    ]
    with pytest.raises(InputError, match="selector is 'nearest'"):
        Learner(store, selector="nearest")
    with pytest.raises(InputError, match="not on its shortlist"):
        Learner(store, selector=lambda _: ["text"]).recall("how large is utah")


def test_the_label_that_the_examples_vote_for_stands_last(store):
    solved = {
        "My card has not arrived yet": "arrival",
        "My card still has not arrived": "arrival",
        "When will my new card be delivered?": "estimate",
        "I lost my card": "lost",
    }
    for task, label in solved.items():
        correct(store, task, label)
    shown = Learner(store, selector=SELECTORS["votes"]).recall("My card has not come")
    assert ([x.text for x in shown.examples][1:], shown.casebook) == (["arrival"] * 2, [])


def test_the_casebook_only_grows_at_its_end_and_stands_before_all_that_varies(store):
    prompts = []
    for question, query in QUESTIONS.items():
        for state in STATES[:2]:  # the second teaches nothing new
            correct(store, question.format(state), query.format(state))
        store.add(f"Mind '{len(prompts)}'.")
        advice = with_cases(store).recall(question.format("utah"))
        prompts.append([x.text for x in advice.messages[: 2 * len(advice.casebook)]])
    assert [len(prompt) for prompt in prompts] == [2, 4, 6, 8, 10]
    assert all(after[: len(before)] == before for before, after in pairwise(prompts))
    assert with_cases(store).recall("Sing a lullaby!").casebook == []


def test_a_rule_that_names_a_column_follows_the_task_unless_a_casebook_shows_the_columns(store):
    teach_cases(store)
    store.add(rule := "Write each state_name in lower case.")
    for name, last in (("question", True), ("casebook", False)):
        prompt = Learner(store, selector=SELECTORS[name]).recall("how large is utah").messages
        assert (rule in text_of(prompt), rule in prompt[-1].text) == (True, last)


def test_examples_are_chosen_to_show_each_part_of_the_likely_answer(store):
    teach_cases(store)
    asked = "how many rivers run through ohio"
    shown = Learner(store, selector=SELECTORS["question"]).recall(asked).examples
    assert ("river" in shown[-1].text, any("COUNT" in x.text for x in shown)) == (True, True)


def test_the_casebook_lets_go_of_what_is_retired_or_erased(store):
    cases = teach_cases(store)
    store.retire(mentioning="lake")
    store.delete(cases[0].id)
    book = with_cases(store).recall("how large is utah").casebook
    assert [case.id for case in book] == [cases[n].id for n in (1, 2, 4)]


def test_a_full_casebook_keeps_to_the_budget_and_is_seldom_reordered():
    with LessonStore(examples=1, holdout=0, budget=400) as store:
        books = []
        for number in range(30):
            correct(
                store,
                f"what is fact {chr(97 + number)} of ohio",
                f"SELECT c{number} FROM t WHERE x",
            )
            advice = with_cases(store).recall("what is the fact of utah")
            books.append([case.id for case in advice.casebook])
            assert tokens(text_of(advice.messages[:-1])) <= 400
    reordered = [after for before, after in pairwise(books) if after[: len(before)] != before]
    assert 1 <= len(reordered) <= 4


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_the_casebook_is_marked_for_a_cache_that_needs_it_and_is_sent_again(store, provider):
    teach_cases(store)
    learner = with_cases(store.frozen())
    with ProviderServer() as server:
        model = server.model(provider)
        for graph in (
            create_reflexion(model, lambda _: True, memory=learner),
            create_agent(model, [], middleware=[LessonMiddleware(learner)]),
        ):
            history = graph.invoke({"messages": "how large is utah"})["messages"]
            graph.invoke({"messages": [*history, "how many lakes has maine"]})
            first, second = (request["messages"] for request in server.requests[-2:])
            marked = [n for n, turn in enumerate(first) if "cache_control" in json.dumps(turn)]
            assert (marked, second[: len(first)]) == ([9] * (provider == "anthropic"), first)


@pytest.mark.parametrize("others", ["later", "earlier", "system", "tool", "bound"])
def test_the_casebook_has_no_mark_beside_others(store, others):
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

    def marks(*memory):
        hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
        caching = AnthropicPromptCachingMiddleware(ttl="1h")
        model = server.model("anthropic")
        tool = {"name": "f", "description": "F.", "input_schema": {"type": "object"}, **hour}
        system = SystemMessage([{"type": "text", "text": "S", **hour}])
        create_agent(
            model.model_copy(update={"model_kwargs": hour}) if others == "bound" else model,
            [tool] * (others == "tool"),
            system_prompt=system if others == "system" else None,
            middleware=[
                *[caching] * (others == "earlier"),
                *memory,
                *[caching] * (others == "later"),
            ],
        ).invoke({"messages": "how large is utah"})
        return json.dumps(server.requests[-1]).count("cache_control")

    teach_cases(store)
    with ProviderServer() as server:
        assert marks() == marks(LessonMiddleware(with_cases(store.frozen()))) > 0
        assert len(server.requests[-1]["messages"]) > 9


def test_cached_tokens_are_counted_apart():
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    reply = AIMessage("So.", usage_metadata={**usage, "input_token_details": {"cache_read": 6}})
    found = compare(ScriptedChatModel(lambda _: reply), lambda _: True, ["A", "B"], arms=["single"])
    assert found.results["single"][0]["usage"]["cached_tokens"] == 6
    assert (found.summary["arms"]["single"]["cached_tokens"], "cached" in found.html()) == (
        12,
        True,
    )


@pytest.fixture
def routing(store, monkeypatch):
    """Routes the next message, with a model that knows `truth`."""
    monkeypatch.setattr("langgraph_reflexion.nodes.start.uuid", Mock(uuid4=random.Random(0).random))
    truth, numbers = {x: x for x in INTENTS}, iter(range(999))

    def reply(prompt):
        return next(truth[x] for x, said in INTENTS.items() if prompt[-1].text.startswith(said))

    def route(*, graded=True, **options):
        intent = list(INTENTS)[(number := next(numbers)) % 3]
        graph = create_classify(
            ScriptedChatModel(reply),
            labels=list(INTENTS),
            memory=store,
            max_attempts=1,
            strategy="refine",
            **options,
        )
        return run(
            graph, f"{INTENTS[intent]}, {number}", {"answer": truth[intent]} if graded else {}
        )

    route.truth = truth
    return route


def test_memory_answers_alone_once_its_record_allows_and_a_share_is_still_checked(routing):
    results = [routing(from_memory=0.9) for _ in range(70)]
    alone = [result for result in results if result.get("from_memory")]
    assert not any("from_memory" in result for result in results[:10])
    assert all(x["passed"] and x["usage"]["calls"] == 0 for x in alone)
    assert (
        len(alone) > 10,
        any(x["attempts"][0]["artifacts"].get("checks_memory") for x in results),
    ) == (True, True)
    assert "from_memory" not in routing()


@pytest.mark.parametrize("graded", [True, False])
def test_memory_stops_answering_when_the_labels_drift(routing, graded, monkeypatch):
    monkeypatch.setattr("langgraph_reflexion.graphs.recipes.classify.CHECKED", 0.5)
    before = [routing(from_memory=0.9) for _ in range(50)]
    routing.truth.update(zip(INTENTS, [*list(INTENTS)[1:], "lost_card"], strict=True))
    after = [routing(graded=graded, from_memory=0.9) for _ in range(40)]
    assert any("from_memory" in x for x in before)
    assert not any("from_memory" in x for x in (after[5:12] if graded else after[-12:]))
    # With grades it learns the new labels, and then may answer again.
    assert all(x["passed"] for x in after[5:])


@pytest.mark.parametrize(
    ("solved", "view"), [(1, None), (5, "one of the labels refund, "), (12, "the label refund.")]
)
def test_the_model_hears_of_one_label_only_once_such_votes_have_been_sure(store, solved, view):
    model = ScriptedChatModel(lambda _: "refund")
    graph = create_classify(model, labels=list(INTENTS), memory=store, max_attempts=1)
    for number in range(solved + 1):
        run(graph, f"I want my money back{'.' * number}", {"answer": "refund"})
    told = model.calls[-1][-1].text.partition("suggest ")[2]
    assert told.startswith(view) if view else not told


def test_a_bad_from_memory_is_refused():
    model, labels = ScriptedChatModel([]), ["a", "b"]
    with pytest.raises(InputError, match="from_memory is 95"):
        create_classify(model, labels=labels, from_memory=95)
    with LessonStore() as bare, pytest.raises(InputError, match="examples=3"):
        create_classify(model, labels=labels, from_memory=0.95, memory=bare)


@pytest.mark.parametrize(
    ("margin", "share"), [(0.05, 0), (0.1, 3 / 6), (0.3, 3 / 5), (0.5, 3 / 4), (0.9, 3 / 4)]
)
def test_a_vote_claims_the_best_record_above_a_bar_that_it_clears(margin, share):
    outcomes = [(0.5, True), (0.1, False), (0.7, True), (0.3, False), (0.6, True)]
    assert share_right(outcomes, margin) == share


def test_votes_with_one_margin_count_together():
    assert share_right([(0.5, True)] * 9 + [(0.5, False)] * 10, 0.5) == 9 / 20
