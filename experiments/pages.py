"""HTML pages for a run, a comparison, lessons and mistakes. The templates escape all text."""

from collections.abc import Mapping, Sequence
from difflib import unified_diff
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.experiments import plots, recurring, wording
from langgraph_reflexion.experiments.arms import ARMS


class ResultView:
    """Shows a run in a notebook: attempts, scorecards, what changed, and score by attempt.

    Args:
        result: The `reflexion` object, or the graph's whole output.
    """

    def __init__(self, result: Mapping[str, Any]) -> None:
        self.result = result.get("reflexion") or result
        if "stop_reason" not in self.result:
            raise InputError("That is not a finished run's result. Is the run paused for review?")

    def plot(self) -> str:
        """Score by attempt, as SVG."""
        return plots.scores_by_attempt(self.result)

    def _repr_html_(self) -> str:
        return _render("result.html", result=self.result)

    def __repr__(self) -> str:
        scores = [a["score"] and round(a["score"], 2) for a in self.result["attempts"]]
        return f"{self.result['stop_reason']}, with scores {scores}"


def comparison_page(
    summary: Mapping[str, Any],
    results: Mapping[str, Sequence[Any]],
    expected: Sequence[Sequence[str]] = (),
) -> str:
    return _render("report.html", summary=summary, results=results, expected=expected, arms=ARMS)


def lessons_page(found: Mapping[str, Any]) -> str:
    return _render("lessons.html", found=found)


def mistakes_page(found: Mapping[str, Any]) -> str:
    return _render("mistakes.html", found=found, recurring=recurring)


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values).encode(errors="replace").decode()


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(plots=plots, wording=wording, changes=_changes)
    return environment


def _changes(before: str, after: str) -> list[str]:
    """The lines of a diff, without its headers."""
    lines = list(unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=1))
    return [line for line in lines[2:] if not line.startswith("@@")]
