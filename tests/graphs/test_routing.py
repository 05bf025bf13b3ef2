import itertools
import random

import pytest

from langgraph_reflexion.graphs import Limits, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import by_answer, run


@pytest.mark.parametrize("seed", range(60))
def test_a_random_run_keeps_its_limits_and_returns_its_best_attempt(seed):
    dice = random.Random(seed)
    values = [f"{dice.random():.{dice.choice([1, 3])}f}" for _ in range(8)]
    answers, most, threshold = iter(values), dice.randint(1, 8), dice.uniform(0.5, 1)
    graph = create_reflexion(
        lambda messages: next(answers),
        by_answer,
        reflector=lambda attempt, scores: "A reflection.",
        strategy=dice.choice(["reflexion", "refine", "resample", "search"]),
        max_attempts=most,
        threshold=threshold,
        limits=Limits(patience=dice.choice([None, 1, 3])),
    )
    result = run(graph, config={"recursion_limit": dice.choice([6, 9, 14, 25, 100])})
    scores = [attempt["score"] for attempt in result["attempts"]]
    assert scores == list(map(float, values[: len(scores)]))
    assert len(scores) <= most
    assert all(score < threshold for score in scores[:-1])
    assert result["passed"] == (scores[-1] >= threshold) == (result["stop_reason"] == "passed")
    assert result["best"] == scores.index(max(scores)) + 1
    assert result["stop_reason"] != "max_attempts" or len(scores) == most


@pytest.mark.parametrize("seed", range(60))
def test_a_random_run_with_candidates_keeps_its_limits_and_its_rounds_in_order(seed):
    dice = random.Random(seed)
    answers = iter([f"{dice.random():.{dice.choice([1, 3])}f}" for _ in range(9)])
    most, width, calls = dice.randint(1, 9), dice.randint(2, 4), dice.choice([None, 2, 5])
    graph = create_reflexion(
        ScriptedChatModel(lambda prompt: next(answers)),
        by_answer,
        reflector=lambda attempt, scores: "A reflection.",
        strategy=dice.choice(["reflexion", "refine", "resample", "search"]),
        max_attempts=most,
        candidates=width,
        threshold=dice.uniform(0.7, 1),
        limits=Limits(patience=dice.choice([None, 1, 3]), calls=calls),
    )
    config = {"recursion_limit": dice.choice([6, 9, 14, 100])}
    result = run(graph, config=config, mode=dice.choice(["sync", "async"]))
    attempts = result["attempts"]
    rounds = [attempt["round"] for attempt in attempts]
    assert [attempt["number"] for attempt in attempts] == list(range(1, len(attempts) + 1))
    assert len(attempts) <= result["usage"]["calls"] <= min(most, calls or most)
    assert (rounds, max(map(rounds.count, rounds)) <= width) == (sorted(rounds), True)
    assert {x["round"] for x in attempts if x["passed"]} <= {rounds[-1]}
    assert all(rounds[x["parent"] - 1] < x["round"] for x in attempts if x["parent"])
    assert result["score"] == max(attempt["score"] for attempt in attempts)
    assert result["passed"] == any(attempt["passed"] for attempt in attempts)


@pytest.mark.parametrize("strategy", ["reflexion", "refine"])
def test_a_run_stops_before_the_step_limit_and_names_a_limit_that_suffices(strategy, store):
    numbers = itertools.count()
    graph = create_reflexion(
        lambda messages: str(next(numbers)),
        lambda attempt: False,
        reflector=lambda attempt, scores: "A reflection.",
        strategy=strategy,
        memory=store,
        max_attempts=6,
    )
    for steps in range(6, 16):
        result = run(graph, config={"recursion_limit": steps})
        assert result["stop_reason"] == "limit"
        assert '"recursion_limit": 30' in result["warnings"][0]
    assert run(graph, config={"recursion_limit": 30})["stop_reason"] == "max_attempts"


@pytest.mark.parametrize(("last", "reflections"), [("other", 2), ("same", 1)])
def test_the_last_attempt_is_reflected_on_only_for_memory_and_a_new_failure(
    last, reflections, store
):
    def same(attempt):
        return attempt.number == 2 and last == "other"

    def other(attempt):
        return not same(attempt)

    def count(memory):
        graph = create_reflexion(
            lambda messages: str(len(messages)),
            [same, other],
            reflector=lambda attempt, scores: f"On {attempt.number}.",
            max_attempts=2,
            memory=memory,
        )
        return sum(bool(attempt["reflection"]) for attempt in run(graph)["attempts"])

    assert (count(None), count(store)) == (1, reflections)
