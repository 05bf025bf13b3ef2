"""What a track record says about a lesson. Pure functions of its counts."""

from math import exp, lgamma

from langgraph_reflexion.memory.lesson import Lesson, Status

# Stricter than the customary 0.05, because the test is repeated after every use.
SIGNIFICANCE = 0.025


def judge(lesson: Lesson) -> Status:
    """The status that the counts call for."""
    if lesson.author == "person" or lesson.status in ("candidate", "retired"):
        return lesson.status
    uses, misses = lesson.uses, lesson.uses - lesson.helped
    baseline_misses = lesson.baseline_uses - lesson.baseline_passed
    if chance_of_so_few(misses, uses, baseline_misses, lesson.baseline_uses) <= SIGNIFICANCE:
        return "proven"
    if uses >= 5 and lesson.helped * 8 <= uses:
        return "retired"
    # A lesson for similar tasks is measured against mostly unrelated ones, which flatters the
    # baseline. It goes only when its failure is also common with it.
    if not lesson.baseline_uses or (not lesson.house and misses * 4 <= uses):
        return "trial"
    expected = uses * baseline_misses / lesson.baseline_uses
    if (uses >= 12 and misses >= max(3, expected)) or (uses >= 40 and misses > expected / 2):
        return "retired"
    return "trial"


def needs_control(lesson: Lesson) -> bool:
    """Whether to leave the lesson out of one first attempt, to learn the rate without it.

    A house rule reaches every task, so its baseline would stay at the two failures that made it.
    That decides a rule that nearly always works or nearly never does, but not one in between.
    """
    if not lesson.house or lesson.status != "trial" or lesson.uses < 6:
        return False
    in_between = lesson.uses <= lesson.helped * 4 < lesson.uses * 3
    return in_between and lesson.baseline_uses * 2 < lesson.uses


def chance_of_so_few(misses: int, uses: int, baseline_misses: int, baseline_uses: int) -> float:
    """Fisher's exact test, one-sided: how often a useless lesson would see this few failures.

    Every run calls it, and SciPy's would cost each process a second to load.
    """
    if not uses or not baseline_uses or misses * baseline_uses >= baseline_misses * uses:
        return 1.0
    failures, attempts = misses + baseline_misses, uses + baseline_uses
    total = 0.0
    for count in range(misses, max(0, failures - baseline_uses) - 1, -1):
        ways = _log_choose(uses, count) + _log_choose(baseline_uses, failures - count)
        term = exp(ways - _log_choose(attempts, failures))
        total += term
        if term <= total * 1e-6:  # the terms only shrink, so a long record costs no more
            break
    return total


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
