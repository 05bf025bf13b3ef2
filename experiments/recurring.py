"""Recurring mistakes in words, for the terminal and the page."""

from collections.abc import Mapping
from typing import Any

from langgraph_reflexion.experiments.wording import counted

Found = Mapping[str, Any]

_STATES = {"open": "Open", "mended": "Mended", "back": "Back, after it had stopped"}


def heading(found: Found) -> str:
    count = sum(mistake["count"] > 1 for mistake in found["mistakes"])
    recur = (
        f"{count:,} mistakes recur" if count > 1 else f"{'One' if count else 'No'} mistake recurs"
    )
    graded = found["failed"] + found["passed"]
    failed = f", {found['failed']:,} of which failed" if graded else ""
    once = len(found["mistakes"]) - count
    more = f" {counted(once, 'reflection')} came up once." if once else ""
    return f"{recur} in {counted(found['runs'], 'conversation')}{failed}.{more}"


def kind(mistake: Found, found: Found) -> str:
    if mistake["kind"] == "call":
        return (
            f"A call in {mistake['failed']:,} of {found['failed']:,} failed conversations, and in "
            f"{mistake['passed']:,} of {found['passed']:,} passed. It need not be the cause"
        )
    if mistake["kind"] == "tool error":
        return f"An error of {', '.join(mistake['tools'])}"
    return "A model's reflection" if mistake["kind"] == "reflection" else f"A {mistake['kind']}"


def frequency(mistake: Found) -> str:
    said = f"{counted(mistake['count'], 'conversation')} of {counted(mistake['users'], 'user')}"
    is_telling = mistake["kind"] == "tool error" and mistake["failed"] + mistake["passed"]
    return f"{said}; {mistake['failed']:,} failed" if is_telling else said


def state(mistake: Found) -> str:
    last, began = mistake["last_seen"], mistake["lesson_began"]
    parts = (last and f"Last seen on {last[:10]}", began and f"Its lesson began on {began[:10]}")
    return f"{'. '.join(filter(None, [_STATES[mistake['state']], *parts]))}."


def standing(lesson: Found) -> str:
    is_private = lesson["group"] == "used" and lesson["audience"] != "everyone"
    return f"{lesson['status']}{', for its own user only' if is_private else ''}"


def rest(found: Found) -> list[str]:
    """What is not listed, and what to do next."""
    lines = [f"Rarer, and not listed: {found['rarer']:,}."] if found["rarer"] else []
    if found["unexplained"]:
        lines.append(f"Failed conversations with none of these: {found['unexplained']:,}.")
        if all(x["kind"] != "reflection" for x in found["mistakes"]):
            lines[-1] += " With --model, a model reads each for its cause."
    if not found["failed"] + found["passed"]:
        lines.append("No conversation has a rating, so no call can be tied to failure.")
    if any(not mistake["lessons"] for mistake in found["mistakes"]):
        lines.append("To answer a mistake, use `reflexion lessons add`, or the console.")
    return lines
