"""For the strategy `auto`: which retry strategy has paid in this namespace."""

import random
from typing import Any, get_args

from langgraph_reflexion.core.attempts import round_of
from langgraph_reflexion.core.result import RetryStrategy
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.storage.schema import Retries
from langgraph_reflexion.models.meter import tokens

FADING = 0.99  # at each run of the same strategy, so that a new model is noticed
EXPLORING = 0.05  # the share of runs that try a strategy that seems worse
LEAST_GAIN = 0.05
FIRST_TRIES = 3  # of each strategy, or an early lead could keep another untried for long


def best_strategy(record: Retries, run_id: str) -> RetryStrategy:
    """Pick by Thompson sampling. A dearer one must raise passes by a larger share than cost."""
    strategies: dict[RetryStrategy, Any] = {
        strategy: record.strategies.get(strategy, (0, 0, 0)) for strategy in get_args(RetryStrategy)
    }
    if (
        round(
            strategies[rarest := min(strategies, key=lambda strategy: strategies[strategy][0])][0]
        )
        < FIRST_TRIES
    ):
        return rarest
    dice = random.Random(f"retries {run_id}")
    guesses = {strategy: _guess(dice, *sums) for strategy, sums in strategies.items()}
    best, *dearer = sorted(strategies, key=lambda strategy: guesses[strategy][1])
    for strategy in dearer:
        (passing, cost), (plain, plain_cost) = guesses[strategy], guesses[best]
        if passing > max(plain * cost / plain_cost if plain_cost else 0, plain + LEAST_GAIN):
            best = strategy
    return dice.choice([x for x in strategies if x != best]) if dice.random() < EXPLORING else best


def count_retries(learning: Learning) -> None:
    """Add a run that retried to the record of its strategy."""
    strategy, attempts = learning.trace.get("strategy"), learning.attempts
    if strategy and any(round_of(attempt) > 1 for attempt in attempts):
        # A call counts too, for a model that reports no tokens.
        cost = sum(x["usage"]["calls"] + tokens(x["usage"]) for x in attempts)
        strategies, latest = (
            learning.records.setting(Retries).strategies,
            (1, any(x["passed"] for x in attempts), cost),
        )
        sums = zip(strategies.get(strategy, (0, 0, 0)), latest, strict=True)
        faded = [old * FADING + new for old, new in sums]
        learning.records.set(Retries, strategies={**strategies, strategy: tuple(faded)})


def _guess(dice: random.Random, runs: float, passes: float, cost: float) -> tuple[float, float]:
    return dice.betavariate(1 + passes, 1 + max(0, runs - passes)), cost / (runs or 1)
