"""What we compute ourselves agrees with SciPy, or covers as often as it claims."""

import numpy as np
import pytest
from scipy import stats

from langgraph_reflexion.experiments.statistics import difference, quotient, rate, sign_test


@pytest.mark.parametrize("seed", range(5))
def test_the_bootstrap_agrees_with_scipys(seed):
    random = np.random.default_rng(seed)
    solved = random.random((2, 60)) < 0.6
    tokens = random.integers(100, 900, 60) + 700 * ~solved  # paired, so that pairing shows
    columns = [tokens[0], solved[1], tokens[1], solved[0]]

    def ratio(a, b, c, d, axis=-1):
        return a.sum(axis) * b.sum(axis) / (c.sum(axis) * d.sum(axis))

    theirs = stats.bootstrap(columns, ratio, paired=True, method="percentile", rng=seed)
    ours = quotient(columns[:2], columns[2:])
    assert ours["value"] == pytest.approx(ratio(*columns))
    assert (ours["low"], ours["high"]) == pytest.approx(theirs.confidence_interval, rel=0.04)


def test_the_bootstrap_has_no_upper_bound_where_resamples_often_solve_nothing():
    # A third of the resamples lack the solved task, 7% hold it three times or more, and 1% four.
    found = quotient([[100] * 10], [[True] + [False] * 9])
    assert found == {"value": 1000, "low": pytest.approx(1000 / 3), "high": None}
    assert quotient([[100]], [[False]]) == {"value": None, "low": None, "high": None}


@pytest.mark.parametrize(("win", "loss", "tasks"), [(0.3, 0.1, 20), (0.1, 0.1, 30), (0.5, 0, 12)])
def test_a_paired_difference_covers_the_truth(win, loss, tasks):
    draws = np.random.default_rng(0).multinomial(tasks, [win, loss, 1 - win - loss], 2000)
    found = [difference(wins, losses, tasks) for wins, losses, _ in draws]
    assert 0.935 < np.mean([x["low"] <= win - loss <= x["high"] for x in found]) < 0.99


def test_arms_that_never_differ_are_no_evidence():
    assert sign_test(0, 0) == 1


@pytest.mark.parametrize("n", [1, 2, 7, 60, 5000])
def test_the_interval_and_the_sign_test_agree_with_scipys(n):
    for hits in {0, 1, n // 3, n // 2, n * 12 // 25, n}:
        theirs, ours = stats.binomtest(hits, n), rate([True] * hits + [False] * (n - hits))
        assert (ours["low"], ours["high"]) == pytest.approx(theirs.proportion_ci(method="wilson"))
        assert sign_test(hits, n - hits) == pytest.approx(theirs.pvalue)


def test_statistics_give_known_values():
    assert list(rate([True] * 8 + [False] * 2).values()) == pytest.approx(
        [0.8, 0.490, 0.943], abs=1e-3
    )
    assert sign_test(9, 1) == pytest.approx(22 / 1024)
    assert list(difference(6, 1, 20).values()) == pytest.approx([0.25, -0.0225, 0.477], abs=1e-3)
