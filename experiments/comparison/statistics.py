"""Intervals and tests for small paired samples. All intervals are 95%."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
import scipy  # `scipy.stats` is slow to load, and this defers it to its first use
from typing_extensions import TypedDict

Z = 1.959964
RESAMPLES = 2000


class Estimate(TypedDict):
    value: float | None
    low: float | None
    high: float | None


def rate(outcomes: Sequence[bool]) -> Estimate:
    """A share, with Wilson's interval."""
    if not outcomes:
        return {"value": None, "low": None, "high": None}
    low, high = scipy.stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    return {"value": sum(outcomes) / len(outcomes), "low": float(low), "high": float(high)}


def difference(wins: int, losses: int, n: int) -> Estimate:
    """A paired difference of shares, with Bonett and Price's interval."""
    won, lost = (wins + 1) / (n + 2), (losses + 1) / (n + 2)
    spread = Z * sqrt((won + lost - (won - lost) ** 2) / (n + 2))
    low, high = max(-1.0, won - lost - spread), min(1.0, won - lost + spread)
    value = (wins - losses) / n
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def sign_test(wins: int, losses: int) -> float:
    """McNemar's exact two-sided p-value, from the tasks on which two arms differ."""
    return float(scipy.stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def quotient(above: Sequence[Sequence[float]], below: Sequence[Sequence[float]]) -> Estimate:
    """A product of column totals over another, with a seeded bootstrap over tasks.

    A bound is `None` when too many resamples divide by zero for it to be finite. SciPy's bootstrap
    would lose both bounds to a single 0 / 0.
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
