"""Figures as text, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, log10
from typing import Any

Table = list[list[str]]

METHOD = (
    "A random share of first attempts lacks one lesson, and is compared with those that had "
    "everything. A point is one failure less in a hundred runs, or where no failure is known, one "
    "pass more. The 95% intervals hold however often you look."
)
UNEVEN = (
    "Runs with it and without it are reported or graded differently. Report every run, also with "
    "no grade, and grade without regard to its advice."
)
GROUPS = {
    "harmful": "Found harmful",
    "proven": "Proven to help",
    "pending": "Waiting for approval",
    "conflicts": "May conflict",
    "used": "In use, not proven",
    "unused": "Out of use",
}
STOPS = {
    "passed": "passed",
    "max_attempts": "failed, with no attempts left",
    "no_progress": "failed, and retries had stopped improving",
    "limit": "failed, and a limit allowed no retry",
    "approved": "approved by a person",
    "rejected": "rejected by a person",
    "error": "stopped by an error",
}
STATUSES = {
    "candidate": "for its own task only",
    "trial": "in use, not proven",
    "approved": "in use, on a person's word",
    "pending": "waits for approval",
}


def outcome(result: Mapping[str, Any]) -> str:
    """`pass`, `fail`, or `error` for a run that broke off before it had a verdict."""
    return "pass" if result["passed"] else "error" if result["stop_reason"] == "error" else "fail"


def ending(result: Mapping[str, Any]) -> str:
    """Why a run stopped, and after how many attempts."""
    words, attempts = STOPS[result["stop_reason"]], len(result["attempts"])
    return f"{words} ({counted(attempts, 'attempt')})" if attempts else words


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def money(spent: Mapping[str, Any], tokens: int) -> str:
    """The price of these tokens: a lower bound if some models are unknown, and empty if all are."""
    if not spent.get("priced_tokens"):
        return ""
    cost = spent["cost"]
    places = max(2, 1 - floor(log10(cost))) if cost > 0 else 2
    return f"{'at least ' * (spent['priced_tokens'] < tokens)}${cost:,.{places}f}"


def estimate(found: Mapping[str, Any], form: str) -> str:
    """A value with its interval, each in the format `form`."""
    if found["value"] is None:
        return "-"
    low, high = ("∞" if found[end] is None else form.format(found[end]) for end in ("low", "high"))
    return f"{form.format(found['value'])} ({low} to {high})"


def arms_table(summary: Mapping[str, Any]) -> Table:
    """Each arm's figures, under a header."""
    rates = {
        "pass_rate": "Passed",
        "first_attempt_pass_rate": "First attempt",
        "hidden_pass_rate": "Hidden tests",
        "repeated_mistake_rate": "Repeated a mistake",
    }
    if all(arm["hidden_pass_rate"]["value"] is None for arm in summary["arms"].values()):
        del rates["hidden_pass_rate"]
    totals = {
        "errors": "Errors",
        "calls": "Calls",
        "tokens": "Tokens",
        "cached_tokens": "Of those, cached",
    }
    for name in ("errors", "cached_tokens"):
        if not any(arm.get(name) for arm in summary["arms"].values()):
            del totals[name]
    priced = ["Cost"] * any(arm.get("priced_tokens") for arm in summary["arms"].values())
    return [["Arm", *rates.values(), *totals.values(), *priced, "Tokens per solved"]] + [
        [
            name,
            *(estimate(arm[rate], "{:.0%}") for rate in rates),
            *(f"{arm[total]:,}" for total in totals),
            *(money(arm, arm["tokens"]) or "-" for _ in priced),
            estimate(arm["tokens_per_solved"], "{:,.0f}"),
        ]
        for name, arm in summary["arms"].items()
    ]


def differences_table(summary: Mapping[str, Any]) -> Table:
    rates = ("pass_rate", "first_attempt_pass_rate", "repeated_mistake_rate")
    header = [
        "Arm",
        "Against",
        "Passed",
        "First attempt",
        "Repeated a mistake",
        "Tokens per solved",
    ]
    return [header] + [
        [
            pair["arm"],
            pair["against"],
            *(estimate(pair[rate], "{:+.0%}") for rate in rates),
            estimate(pair["tokens_per_solved_ratio"], "{:.2f}×"),
        ]
        for pair in summary["differences"]
    ]


def lessons_table(lessons: Sequence[Mapping[str, Any]]) -> Table:
    return [["Lesson", "Kind", "Status", "Record"]] + [
        [
            lesson["text"],
            "rule for every task" if lesson["house"] else lesson["kind"],
            STATUSES.get(lesson["status"], lesson["status"]),
            record(lesson),
        ]
        for lesson in sorted(lessons, key=lambda lesson: -lesson["uses"])
    ]


def record(lesson: Mapping[str, Any]) -> str:
    """First attempts free of the lesson's failure, with it and without it."""
    with_it = f"{lesson['helped']}/{lesson['uses']} with"
    return f"{with_it}, {lesson['baseline_passed']}/{lesson['baseline_uses']} without"


def _standing(found: Mapping[str, Any]) -> str:
    """How many lessons are harmful, and how many proven."""
    rows, where = found["lessons"], f"the namespace {found['namespace']!r}"
    if not rows:
        return f"There are no lessons in {where}."
    proven = sum(row["proven"] for row in rows)
    harmful = sum(row["group"] == "harmful" for row in rows)
    return (
        f"Of {len(rows)} in {where}, the holdout has found {harmful} harmful, and proven {proven}."
    )


def opening(found: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The report's first lines, each after its tone: `fail`, `pass` or none."""
    rows, whole = found["lessons"], found["summary"]
    harms, helps = any(x["group"] == "harmful" for x in rows), any(x["proven"] for x in rows)
    lines = [("fail" if harms else "pass" if helps else "", _standing(found))]
    if whole["learned"] and whole["effect"] and whole["finding"] in ("harms", "helps"):
        said = f"Memory as a whole {whole['finding']}: {effect(whole['effect'])} against none."
        if whole["finding"] == "harms":
            return [("fail", said), *lines]
        lines.append(("pass", said))
    return lines


def grouped(found: Mapping[str, Any]) -> list[tuple[str, str, list[Any]]]:
    """Each group of lessons as its name, heading and rows. Harm comes first, then help."""
    rows = {row["id"]: row for row in found["lessons"]}
    groups: dict[str, list[Any]] = {name: [] for name in GROUPS}
    for row in rows.values():
        groups["proven" if row["proven"] else row["group"]].append(row)
    groups["conflicts"] = [
        [rows[id] for id in pair] for pair in found["conflicts"] if {*pair} <= {*rows}
    ]
    return [(name, f"{GROUPS[name]} ({len(own)})", own) for name, own in groups.items() if own]


def overall(summary: Mapping[str, Any]) -> list[str]:
    """The runs, what memory cost, and its effect as a whole."""
    if not summary["first_day"]:
        return []
    days = " to ".join(dict.fromkeys([summary["first_day"], summary["last_day"]]))
    graded = f"{summary['passed']:,} of {summary['graded']:,} graded passed at the first attempt"
    if summary["graded"] and not summary["passed"] and summary["graded"] < summary["runs"]:
        graded = (
            f"{100 * summary['graded'] / summary['runs']:.3g} in a hundred are known to have failed"
        )
    calls = f"{summary['learning_tokens']:,} in {counted(summary['model_calls'], 'model call')}"
    price = money(summary, summary["tokens"])
    spent = counted(summary["tokens"], "token") + (price and f" ({price})")
    return [
        f"{days} (UTC): {counted(summary['runs'], 'run')}; {graded}.",
        f"Memory cost about {spent}, of which {calls}.",
        f"Memory as a whole: {_as_a_whole(summary)}",
    ]


def _as_a_whole(summary: Mapping[str, Any]) -> str:
    if not summary["shown"] + summary["withheld"]:
        return "not measured. Serve with LessonStore(control=0.05) to compare with no memory."
    lacks = "A control run lacks what was learned, and keeps the rules that a person added."
    if not summary["learned"]:
        return f"there is nothing to compare, as nothing has been learned. {lacks}"
    if summary["finding"] == "uneven":
        return f"no verdict. {UNEVEN} {counts(summary)}."
    if not summary["effect"]:
        return f"there is nothing to compare yet. {counts(summary)}."
    return (
        f"{effect(summary['effect'])}. {counts(summary)}.{outlook(summary['runs_needed'])} {lacks}"
    )


def outlook(runs: int | None) -> str:
    return f" At these rates, a verdict takes about {counted(runs, 'more run')}." if runs else ""


def effect(found: Mapping[str, float]) -> str:
    gain, low, high = (f"{round(100 * found[name]):+}" for name in ("gain", "low", "high"))
    return f"{gain} points ({low} to {high})"


def counts(row: Mapping[str, Any]) -> str:
    """Both sides' outcomes. With unknown ones, a share of the graded would mislead."""
    if not row["shown_unknown"] + row["withheld_unknown"]:
        without = f"{row['withheld_passed']} of {row['withheld']} without"
        return f"{row['shown_passed']} of {row['shown']} passed with it, {without}"

    def side(arm: str) -> str:
        passed, failed, unknown = (row[f"{arm}_{x}"] for x in ("passed", "failed", "unknown"))
        share = f" ({100 * failed / row[arm]:.3g} in a hundred)" if failed else ""
        return (
            f"{failed:,} of {row[arm]:,} failed{share}, {passed:,} passed and {unknown:,} unknown"
        )

    return f"With it, {side('shown')}. Without it, {side('withheld')}"


def cost(row: Mapping[str, Any]) -> str:
    if not row["prompts"]:
        return "No first attempt has been counted with it"
    each = round(row["tokens"] / row["prompts"])
    return (
        f"About {each} tokens a prompt, and {row['tokens']:,} in {row['prompts']:,} first attempts"
    )


def retries(found: Mapping[str, Any]) -> list[str]:
    return [
        f"Retrying by {way}, {x['passed']:.0%} of recent runs passed, at {x['tokens']:,.0f} tokens."
        for way, x in found["retries"].items()
    ]


def stretches(found: Mapping[str, Any], most: int) -> list[tuple[int, float]]:
    """The learning curve: where each stretch of first attempts ends, and its pass rate."""
    curve, ends = found["curve"], []
    step = max(ceil(len(curve) / most), ceil(5 / curve[0]["attempts"])) if curve else 1
    for start in range(0, len(curve), step):
        part = curve[start : start + step]
        share = sum(x["passed"] for x in part) / sum(x["attempts"] for x in part)
        ends.append((sum(x["attempts"] for x in curve[: start + step]), share))
    return ends
