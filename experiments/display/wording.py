"""Figures as text, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

Table = list[list[str]]


def estimate(found: Mapping[str, Any], form: str) -> str:
    if found["value"] is None:
        return "-"
    low, high = ("∞" if found[end] is None else form.format(found[end]) for end in ("low", "high"))
    return f"{form.format(found['value'])} ({low} to {high})"


def arms_table(summary: Mapping[str, Any]) -> Table:
    """The first row is the header."""
    rates = {
        "pass_rate": "Passed",
        "first_attempt_pass_rate": "First attempt",
        "hidden_pass_rate": "Hidden tests",
        "repeated_mistake_rate": "Repeated a mistake",
    }
    if all(arm["hidden_pass_rate"]["value"] is None for arm in summary["arms"].values()):
        del rates["hidden_pass_rate"]
    return [["Arm", *rates.values(), "Calls", "Tokens", "Tokens per solved"]] + [
        [
            name,
            *(estimate(arm[rate], "{:.0%}") for rate in rates),
            f"{arm['calls']:,}",
            f"{arm['tokens']:,}",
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


def record(lesson: Mapping[str, Any]) -> str:
    """First attempts free of the lesson's failure, with it and without it."""
    with_it = f"{lesson['helped']}/{lesson['uses']} with"
    return f"{with_it}, {lesson['baseline_passed']}/{lesson['baseline_uses']} without"
