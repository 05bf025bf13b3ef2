"""A comparison's figures and its verdict in words. All intervals are 95%, for paired samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from langgraph_reflexion.core.result import AttemptRecord, Result
from langgraph_reflexion.experiments.arms import ARMS
from langgraph_reflexion.experiments.pages import comparison_page
from langgraph_reflexion.experiments.recommendation import Recommendation, recommend
from langgraph_reflexion.experiments.statistics import (
    CLOSE,
    FEWEST_TASKS,
    SIGNIFICANCE,
    difference,
    quotient,
    rate,
    sign_test,
)
from langgraph_reflexion.memory import Lesson
from langgraph_reflexion.models.meter import tokens, total

FORMAT = 1
_BASELINES = ("resample", "refine", "nearest")
# What an arm with memory is set against, where its own strategy did not run.
_CONTROLS = ("refine", "reflexion", "search", "resample", "single")


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each arm's results in the tasks' order, and each memory arm's lessons.

    Attributes:
        expected: Each task's accepted answers. Only the page shows them.
        examples: How many solved tasks the arms that learn could show in a prompt.
    """

    results: Mapping[str, Sequence[Result]]
    lessons: Mapping[str, Sequence[Lesson]]
    settings: Mapping[str, Any]
    expected: Sequence[Sequence[str]] = ()
    examples: int = 0

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @property
    def recommendation(self) -> Recommendation:
        """Which arm to use, why, and how."""
        found: Recommendation = self.summary["recommendation"]
        return found

    @property
    def harms(self) -> bool:
        """Whether an arm with memory did worse than the same arm without."""
        return bool(self.summary["harms"])

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures as JSON: `arms`, paired `differences`, `verdict` and `recommendation`."""
        arms = list(self.results)
        baselines = [arm for arm in arms[:-1] if arm in _BASELINES]
        if baselines in ([], ["nearest"]):
            baselines = list(dict.fromkeys([arms[0], *baselines]))
        differences = [
            {"arm": arm, "against": base, **_paired(self.results[arm], self.results[base])}
            for base in baselines
            for arm in arms[arms.index(base) + 1 :]
        ]
        figures = {arm: _figures(results) for arm, results in self.results.items()}
        count = len(self.results[arms[0]])
        harms = list(self._harms())
        harmful, reveal = [harm["arm"] for harm in harms], bool(self.settings.get("reveal"))
        return {
            "format": FORMAT,
            "settings": dict(self.settings),
            "tasks": count,
            "arms": figures,
            "differences": differences,
            "verdict": _verdict(count, figures, differences, harms),
            "recommendation": recommend(self.results, harmful, self.examples, reveal=reveal),
            "harms": harms,
            "lessons": {arm: [asdict(x) for x in found] for arm, found in self.lessons.items()},
        }

    def _harms(self) -> Iterator[dict[str, Any]]:
        for arm in (arm for arm in self.results if arm in ARMS and ARMS[arm].has_memory):
            plain = [x for x in (ARMS[arm].strategy, *_CONTROLS) if x and x in self.results]
            pair = _paired(self.results[arm], self.results[plain[0]]) if plain else {}
            for name in ("pass_rate", "first_attempt_pass_rate"):
                if pair and pair[name]["high"] < 0:
                    yield {"arm": arm, "against": plain[0], "figure": name, **pair[name]}
                    break

    def html(self) -> str:
        """One self-contained page."""
        return comparison_page(self.summary, self.results, self.expected)

    def __repr__(self) -> str:
        return f"Comparison({self.verdict!r})"


def _repeats(results: Sequence[Result]) -> list[int]:
    """For each task, count its first attempt's mistakes that an earlier task had made."""
    made: set[tuple[str, str]] = set()
    counts = []
    for result in results:
        counts.append(len(_mistakes(result["attempts"][:1]) & made))
        made |= _mistakes(result["attempts"])
    return counts


def _mistakes(attempts: Sequence[AttemptRecord]) -> set[tuple[str, str]]:
    return {(s["name"], key) for a in attempts for s in a["scores"] for key in s["mistakes"]}


def _columns(results: Sequence[Result]) -> dict[str, list[bool]]:
    """Each yes-or-no figure, task by task."""
    return {
        "pass_rate": [result["passed"] for result in results],
        "first_attempt_pass_rate": [any(a["passed"] for a in r["attempts"][:1]) for r in results],
        "repeated_mistake_rate": [count > 0 for count in _repeats(results)],
    }


def _tokens(results: Sequence[Result]) -> list[int]:
    return [tokens(result["usage"]) for result in results]


def _figures(results: Sequence[Result]) -> dict[str, Any]:
    columns, spent = _columns(results), total(*(result["usage"] for result in results))
    hidden = [result["hidden"]["passed"] for result in results if "hidden" in result]
    return {
        **{name: rate(column) for name, column in columns.items()},
        "hidden_pass_rate": rate(hidden),
        "passed": sum(columns["pass_rate"]),
        "errors": sum(result["stop_reason"] == "error" for result in results),
        "repeated_mistakes": sum(_repeats(results)),
        "calls": spent["calls"],
        "tokens": sum(_tokens(results)),
        "cached_tokens": spent.get("cached_tokens", 0),
        "cost": spent.get("cost"),
        "priced_tokens": spent.get("priced_tokens", 0),
        "tokens_per_solved": quotient([_tokens(results)], [columns["pass_rate"]]),
        "first_attempts": columns["first_attempt_pass_rate"],
    }


def _paired(ours: Sequence[Result], theirs: Sequence[Result]) -> dict[str, Any]:
    """The differences between two arms on the same tasks."""
    mine, base = _columns(ours), _columns(theirs)
    if any("hidden" in result for result in (*ours, *theirs)):
        for columns, results in ((mine, ours), (base, theirs)):
            columns["hidden_pass_rate"] = ["hidden" in x and x["hidden"]["passed"] for x in results]
    paired: dict[str, Any] = {}
    for name in mine:
        pairs = list(zip(mine[name], base[name], strict=True))
        more, fewer = pairs.count((True, False)), pairs.count((False, True))
        paired[name] = {**difference(more, fewer, len(pairs)), "p": sign_test(more, fewer)}
    paired["tokens_per_solved_ratio"] = quotient(
        [_tokens(ours), base["pass_rate"]], [_tokens(theirs), mine["pass_rate"]]
    )
    if not any(base["pass_rate"]):  # there is no cost per solved task to compare with
        paired["tokens_per_solved_ratio"] = rate([])
    return paired


def _verdict(
    tasks: int,
    arms: Mapping[str, Mapping[str, Any]],
    differences: Sequence[Mapping[str, Any]],
    harms: Sequence[Mapping[str, Any]],
) -> str:
    """Put the figures in words, claiming no more than they show."""
    errors = {arm: figures["errors"] for arm, figures in arms.items() if figures["errors"]}
    each = ", ".join(f"{count} in {arm}" for arm, count in errors.items())
    caveat = f" Runs that ended in an error count as failures: {each}." if errors else ""
    if sum(errors.values()) == tasks * len(arms):
        return "No verdict: every run ended in an error."
    if harms:  # it outweighs whatever the best arm did
        return " ".join(_harm(tasks, arms, harm) for harm in harms) + caveat
    if not differences:
        return "No verdict: one arm has nothing to be compared with." + caveat
    if tasks < FEWEST_TASKS:
        return f"With {tasks}, there are too few tasks to tell the arms apart." + caveat

    def merit(arm: str) -> tuple[int, int]:
        return arms[arm]["passed"], -arms[arm]["tokens"]

    # The best arm that reflects or remembers, against the best baseline.
    bases = {pair["against"] for pair in differences}
    rivals = [pair for pair in differences if pair["arm"] not in bases] or differences
    pair = max(rivals, key=lambda pair: (merit(pair["against"]), merit(pair["arm"])))
    # Having picked the best of several pairs, ask more of it (Bonferroni).
    return " ".join(_sentences(tasks, arms, pair, SIGNIFICANCE / len(rivals))) + caveat


def _harm(tasks: int, arms: Mapping[str, Mapping[str, Any]], harm: Mapping[str, Any]) -> str:
    arm, base, figure = harm["arm"], harm["against"], harm["figure"]
    ours, theirs = (round(arms[name][figure]["value"] * tasks) for name in (arm, base))
    when = "" if figure == "pass_rate" else " at the first attempt"
    return (
        f"Memory harms: {arm} solved {ours} of {tasks}{when} and {base} {theirs} "
        f"({100 * harm['low']:+.0f} to {100 * harm['high']:+.0f} points for {arm})."
    )


def _sentences(
    tasks: int, arms: Mapping[str, Mapping[str, Any]], pair: Mapping[str, Any], level: float
) -> list[str]:
    arm, base, passing = pair["arm"], pair["against"], pair["pass_rate"]
    if passing["p"] < level:
        finding = f"{arm if passing['value'] > 0 else base} solves more"
    elif passing["low"] >= -CLOSE and passing["high"] <= CLOSE:
        finding = "they solve about as many"
    else:
        finding = "too few tasks to tell which solves more"
    ours, theirs = arms[arm]["passed"], arms[base]["passed"]
    said = [f"{arm} solved {ours} of {tasks} and {base} {theirs}: {finding}."]
    for name, more, fewer in (
        ("first_attempt_pass_rate", "passes more first attempts", "passes fewer first attempts"),
        ("repeated_mistake_rate", "repeats mistakes more often", "repeats mistakes less often"),
    ):
        if pair[name]["p"] < level:
            said.append(f"{arm} {more if pair[name]['value'] > 0 else fewer} than {base}.")
    cost = pair["tokens_per_solved_ratio"]
    if cost["value"]:
        sure = (cost["low"] or 0) > 1 or (cost["high"] is not None and cost["high"] < 1)
        hedge = "" if sure else ", which may be chance"
        spent = f"{arm} spent {cost['value']:.2f}× the tokens per solved task"
        said.append(f"{spent} that {base} did{hedge}.")
    return said
