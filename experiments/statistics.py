"""Estimates and tests for paired samples. All intervals are 95%."""

from collections.abc import Sequence
from math import exp, lgamma, log, sqrt

import numpy as np
from typing_extensions import TypedDict

from langgraph_reflexion.memory.evidence import Z, wilson

RESAMPLES = 2000
FEWEST_TASKS = 6  # below this, even a clean sweep is not significant
CLOSE = 0.1  # pass rates whose difference is surely within this are called alike
SIGNIFICANCE = 0.05


class Estimate(TypedDict):
    value: float | None
    low: float | None
    high: float | None


def rate(outcomes: Sequence[bool]) -> Estimate:
    """A share, with Wilson's interval."""
    if not outcomes:
        return {"value": None, "low": None, "high": None}
    value, low, high = wilson(sum(outcomes), len(outcomes))
    return {"value": value, "low": low, "high": high}


def difference(wins: int, losses: int, n: int) -> Estimate:
    """A paired difference of shares, with Bonett and Price's interval."""
    won, lost = (wins + 1) / (n + 2), (losses + 1) / (n + 2)
    spread = Z * sqrt((won + lost - (won - lost) ** 2) / (n + 2))
    low, high = max(-1.0, won - lost - spread), min(1.0, won - lost + spread)
    value = (wins - losses) / n
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def sign_test(wins: int, losses: int) -> float:
    """McNemar's exact two-sided p-value, from the tasks on which two arms differ."""
    n, rarer = wins + losses, min(wins, losses)
    log_ways = (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) for k in range(rarer + 1))
    return min(1.0, 2 * sum(exp(ways - n * log(2)) for ways in log_ways))


def quotient(above: Sequence[Sequence[float]], below: Sequence[Sequence[float]]) -> Estimate:
    """A product of column totals over another, with a seeded bootstrap over tasks.

    A bound is `None` when too many resamples divide by zero for it to be finite.
    """
    columns = np.array([*above, *below], dtype=float)
    n = columns.shape[1]
    weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    totals = columns @ np.vstack([np.ones(n), weights]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = totals[: len(above)].prod(axis=0) / totals[len(above) :].prod(axis=0)
    low, high = np.sort(ratios[1:])[[RESAMPLES // 40, -RESAMPLES // 40]]
    return {"value": _finite(ratios[0]), "low": _finite(low), "high": _finite(high)}


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
