"""Which arm of a comparison to use, why, and how."""

from collections.abc import Collection, Mapping, Sequence
from math import comb, inf

from typing_extensions import TypedDict

from langgraph_reflexion.core.result import Result
from langgraph_reflexion.experiments.arms import ARMS, SHOWN
from langgraph_reflexion.experiments.statistics import (
    CLOSE,
    FEWEST_TASKS,
    SIGNIFICANCE,
    difference,
    sign_test,
)
from langgraph_reflexion.models.meter import tokens


class Recommendation(TypedDict):
    """`arm` is `None` where none can be advised. `how` has its options, by where they go."""

    arm: str | None
    headline: str
    reasons: list[str]
    how: dict[str, str]


def recommend(
    results: Mapping[str, Sequence[Result]],
    harmful: Collection[str],
    examples: int,
    *,
    reveal: bool,
) -> Recommendation:
    """The cheapest arm that does no harm, and that no other such arm beats by the 95% interval.

    `examples` is how many solved tasks the arms that learn could show in a prompt.
    """
    field = _Field({arm: runs for arm, runs in results.items() if arm not in harmful})
    every = [run for runs in results.values() for run in runs]
    notes = [f"Do not use {arm}: it did worse than an arm without memory." for arm in harmful]
    if any(run["stop_reason"] == "error" for run in every):
        notes.append("Errors count as failures here. Mend their cause, and compare again.")
    if obstacle := _obstacle(results, field):
        headline = f"No recommendation: {obstacle}."
        return {"arm": None, "headline": headline, "reasons": notes, "how": {}}
    # No option turns `nearest` on, so it is advised only where it beats all the rest.
    arm = min(field.unbeaten, key=lambda x: (x == "nearest", field.cost(x), -field.solved(x)))
    by = ", by hidden tests where there are any" * any("hidden" in run for run in every)
    reasons = [f"It solved {field.solved(arm)} of {field.tasks}{by}.", *_reasons(field, arm)]
    if arm == "nearest":
        notes.append("It is a baseline that you cannot turn on. Memory with examples is closest.")
    return {
        "arm": arm,
        "headline": _headline(field, arm, harm=bool(harmful)),
        "reasons": reasons + notes,
        "how": _how(arm, SHOWN if arm == "nearest" else examples, reveal=reveal),
    }


class _Field:
    """The arms in the running. A task's hidden tests, if it has any, say whether it is solved."""

    def __init__(self, results: Mapping[str, Sequence[Result]]) -> None:
        self._results = results
        self._solved = {
            arm: [run.get("hidden", run)["passed"] for run in runs] for arm, runs in results.items()
        }
        self.arms, self.tasks = list(results), max(map(len, results.values()))
        self.beaten = [x for x in results if any(self.most_gain(x, y) < 0 for y in results)]
        self.unbeaten = [x for x in results if x not in self.beaten]

    def solved(self, arm: str) -> int:
        return sum(self._solved[arm])

    def cost(self, arm: str) -> float:
        """Tokens per solved task."""
        spent = sum(tokens(run["usage"]) for run in self._results[arm])
        return spent / self.solved(arm) if self.solved(arm) else inf

    def most_gain(self, arm: str, other: str) -> float:
        """The top of the interval of `arm` minus `other`."""
        return difference(*self._split(arm, other), self.tasks)["high"] or 0

    def surely_loses(self, arm: str) -> bool:
        """Whether it loses by McNemar's test too, corrected for every pair of arms."""
        level = SIGNIFICANCE / comb(len(self.arms), 2)
        splits = (self._split(arm, other) for other in self.arms)
        return any(won < lost and sign_test(won, lost) < level for won, lost in splits)

    def named(self, arms: Sequence[str]) -> str:
        return ", ".join(f"{arm} ({self.solved(arm)})" for arm in arms)

    def _split(self, arm: str, other: str) -> tuple[int, int]:
        pairs = list(zip(self._solved[arm], self._solved[other], strict=True))
        return pairs.count((True, False)), pairs.count((False, True))


def _obstacle(results: Mapping[str, Sequence[Result]], field: _Field) -> str | None:
    if not any(map(field.solved, field.arms)):
        return f"no arm{' that does no harm' * (len(field.arms) < len(results))} solved a task"
    if len(results) == 1:
        return "only one arm ran"
    if field.tasks < FEWEST_TASKS:
        return f"it takes at least {FEWEST_TASKS} tasks to tell arms apart"
    return None


def _headline(field: _Field, arm: str, *, harm: bool) -> str:
    if len(field.arms) > 1 and not field.beaten:
        which = "the arms that do no harm" if harm else "the arms"
        return f"The evidence does not separate {which}, so the cheapest will do: {arm}."
    if not all(map(field.surely_loses, field.beaten)):
        return f"The best bet is {arm}, though it is not proven."
    return f"Use {arm}{', the cheapest of the arms that lead' * (len(field.unbeaten) > 1)}."


def _reasons(field: _Field, arm: str) -> list[str]:
    said = []
    if sure := [x for x in field.beaten if field.surely_loses(x)]:
        said.append(f"Clearly behind the best: {field.named(sure)}.")
    if unsure := [x for x in field.beaten if x not in sure]:
        said.append(f"Behind the best, though not beyond doubt: {field.named(unsure)}.")
    if tied := [x for x in field.unbeaten if x != arm]:
        cheaper = any(field.cost(x) < field.cost(arm) for x in tied)
        who = "Only nearest, a baseline that you cannot turn on," if cheaper else "None"
        said.append(
            f"Too close to tell from it: {field.named(tied)}. "
            f"{who} spent fewer tokens per solved task."
        )
        rival = max(tied, key=lambda x: field.most_gain(x, arm))
        if (gain := field.most_gain(rival, arm)) > CLOSE:
            said.append(f"More tasks could yet put {rival} up to {100 * gain:.0f} points ahead.")
    return said


def _how(name: str, examples: int, *, reveal: bool) -> dict[str, str]:
    """What to add to `reflexion run`, and to `create_reflexion` or a recipe."""
    if name not in ARMS:
        return {}
    arm = ARMS[name]
    flags = [f"--strategy {arm.strategy}" if arm.strategy else "--max-attempts 1"]
    keywords = [f'strategy="{arm.strategy}"' if arm.strategy else "max_attempts=1"]
    if arm.advice is None:
        flags.append("--no-memory")
    elif arm.advice == "frozen":
        flags.append("--frozen")
        keywords.append("memory=store.frozen()")
    else:
        flags += [f"--examples {examples}"] + ["--reveal"] * reveal
        keywords.append(f'memory=LessonStore(".reflexion", examples={examples})')
    how = {"Command": " ".join(["reflexion run ...", *flags]), "Python": ", ".join(keywords)}
    if reveal and arm.advice in ("learns", "nearest"):
        how["If wrong"] = "Learner(memory).learn(result, correction=right_answer)"
    return how
