"""`reflexion lessons report`."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.files import check_writable
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments.display import wording
from langgraph_reflexion.experiments.display.pages import lessons_page
from langgraph_reflexion.experiments.findings import findings
from langgraph_reflexion.memory import LessonStore

REACH = 20  # characters on each side of zero


def report(store: LessonStore, page: Path | None, since: datetime | None, *, as_json: bool) -> None:
    """Print each lesson's measured effect, and write it to `page` as HTML."""
    found = findings(store, since)
    if page:
        check_writable(page, "--html")
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(lessons_page(found), encoding="utf-8")
    if as_json:
        print_json(found)
        return
    terminal = Terminal()
    terminal.line(wording.standing(found), "bold")
    for line in wording.overall(found["summary"]):
        terminal.line(line)
    for name, heading, rows in wording.grouped(found):
        terminal.line()
        terminal.line(heading, "bold underline")
        for row in rows:
            terminal.line()
            for one in row if name == "conflicts" else [row]:
                terminal.field(one["id"][:8], headline(one["text"], 300), "bold", indent=0)
            if name != "conflicts":
                _show_evidence(terminal, row)
    terminal.line()
    if stretches := wording.stretches(found, 8):
        rows = [
            [f"to {end:,}", f"{share:.0%}", "#" * round(share * 20)] for end, share in stretches
        ]
        terminal.table([["First attempts", "Passed", ""], *rows])
        terminal.line()
    for line in wording.retries(found):
        terminal.line(line)
    terminal.line(f"{wording.METHOD} {found['caveat']}", "dim")


def _show_evidence(terminal: Terminal, row: Mapping[str, Any]) -> None:
    terminal.field("verdict", row["verdict"])
    if effect := row["effect"]:
        terminal.field("effect", f"{_drawn(**effect)}  {wording.effect(effect)}")
    if row["shown"] or row["withheld"]:
        terminal.field("counts", wording.counts(row))
    terminal.field("cost", wording.cost(row))
    terminal.field("origin", row["origin"])


def _drawn(gain: float, low: float, high: float) -> str:
    """Draw a gain and its interval on an axis from -100 to +100 points."""
    at, start, end = (round(x * REACH) for x in (gain, low, high))
    marks = {**dict.fromkeys(range(start, end + 1), "="), 0: "|", at: "o"}
    return "".join(marks.get(place, ".") for place in range(-REACH, REACH + 1))
