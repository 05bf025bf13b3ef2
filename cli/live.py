"""Show a run as it happens, from its `custom` events, and ask for a review."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from langgraph_reflexion.cli.terminal import Terminal
from langgraph_reflexion.core.attempts import round_of
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, headline, one_line
from langgraph_reflexion.experiments.wording import money
from langgraph_reflexion.models.meter import tokens, total


class LiveView:
    """Prints the events of one task."""

    def __init__(self, terminal: Terminal, heading: str, task: str) -> None:
        self._terminal = terminal
        self._recalled: set[str] = set()
        terminal.line()
        terminal.line(f"{heading} {headline(task, 240)}", "bold")

    def show(self, event: Mapping[str, Any]) -> None:
        field = self._terminal.field
        match event.get("type"):
            case "recalled":
                for lesson in event["lessons"]:
                    if lesson["id"] not in self._recalled:
                        self._recalled.add(lesson["id"])
                        field("recalled", one_line(lesson["text"]), "cyan")
                for example in event.get("examples", ()):
                    if "case" not in example and example["id"] not in self._recalled:
                        self._recalled.add(example["id"])
                        field("example", headline(example["task"], 100), "cyan")
                if without := event.get("holdout", {}).get("without"):
                    field("withheld", f"{without[:8]}, to measure the effect", "dim")
            case "attempt":
                for move in event["trajectory"]:
                    field("step", f"{move['action']} -> {headline(move['observation'], 100)}")
            case "scored":
                score = "ungraded" if event["score"] is None else f"score {event['score']:.2f}"
                word, colour = ("passed", "green") if event["passed"] else ("failed", "red")
                field(f"attempt {event['attempt']}", f"{word}, {score}", colour)
                _scorecard(self._terminal, event["scores"])
            case "reflected":
                field("reflection", event["reflection"], "yellow")
            case "finished":
                self._finish(event["result"])
                if correction := event.get("correction"):
                    field("corrected", correction, "yellow")

    def _finish(self, result: Mapping[str, Any]) -> None:
        field = self._terminal.field
        best = result["attempts"][result["best"] - 1] if result["best"] else {}
        steps = best.get("artifacts", {}).get("steps", [])
        for number, step in enumerate(steps, 1):
            field(f"step {number}", f"{step['title']}\n{step['text']}")
        if result["answer"] and result["answer"] != (steps and steps[-1]["text"]):
            field("answer", result["answer"].strip())
        if "from_memory" in result:
            field("source", "memory, with no model call", "cyan")
        if "hidden" in result:
            field("hidden", "passed" if result["hidden"]["passed"] else "failed")
        for warning in result["warnings"]:
            field("warning", warning, "yellow")
        if result["error"]:
            field("error", result["error"], "red")
        elif not result["passed"]:
            field("stopped", result["stop_reason"], "red")


def _scorecard(terminal: Terminal, scores: Sequence[Mapping[str, Any]]) -> None:
    """Print a rubric's marks with their reasons, and what each failed check said."""
    for score in scores:
        details = score["details"]
        if "criteria" in details:
            rows = details["criteria"]
            width = max(len(row["name"]) for row in rows)
            marks = [
                f"{row['name']:<{width}}  {row['points']}/{row['max']}  {one_line(row['reason'])}"
                for row in rows
            ]
            text = "\n".join([f"{details['total']}/{details['max']}", *marks])
            terminal.field(score["name"], text, indent=4)
        elif score["status"] == "graded" and not score["passed"]:
            said = "\n".join(score["mistakes"].values()) or score["feedback"] or "failed"
            terminal.field(score["name"], clip(said, 1200), indent=4)


def summary(results: Sequence[Mapping[str, Any]]) -> str:
    """The last line of a batch: passes, errors and cost."""
    passed = sum(result["passed"] for result in results)
    first = sum(result["passed"] and round_of(result["attempts"][-1]) == 1 for result in results)
    errors = sum(result["stop_reason"] == "error" for result in results)
    hidden = [result["hidden"]["passed"] for result in results if "hidden" in result]
    spent = total(*(result["usage"] for result in results))
    price = money(spent, tokens(spent))
    parts = [
        f"{passed} of {len(results)} passed, {first} at the first attempt.",
        f"{sum(hidden)} of {len(hidden)} passed their hidden tests." if hidden else "",
        f"{errors} ended in an error." if errors else "",
        f"{spent['calls']} model calls, {tokens(spent):,} tokens{price and f', {price}'}.",
    ]
    return " ".join(filter(None, parts))


def ask_for_review(terminal: Terminal, question: Mapping[str, Any]) -> dict[str, str]:
    """Ask the person at the terminal about an answer. The graph asks again after a bad reply."""
    if question["error"]:
        terminal.field("review", "That was not one of the choices, or it had no text.", "red")
    else:
        terminal.field("review", question["answer"], "magenta")
    terminal.line("  [a]pprove, [e]dit, [f]eedback or [r]eject?")
    choice = _line().strip().lower()
    kinds = ("approve", "edit", "feedback", "reject")
    kind = next((kind for kind in kinds if choice and kind.startswith(choice)), choice)
    if kind == "feedback":
        terminal.line("  Your feedback:")
        return {"type": kind, "text": _line()}
    if kind == "edit":
        terminal.line("  The new answer, then a line with only a full stop:")
        return {"type": kind, "answer": "\n".join(iter(_line, "."))}
    return {"type": kind}


def _line() -> str:
    if not (line := sys.stdin.readline()):
        raise InputError("--review needs a reply, and standard input has ended.")
    return line.rstrip("\r\n")
