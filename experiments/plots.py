"""Small SVG charts, so that a report needs no script and no plotting library.

Alone, a chart has the light colours of its attributes. In a page, `style.css` themes its classes.
"""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import accumulate
from math import ceil, floor, log10
from typing import Any

from langgraph_reflexion.experiments import wording
from langgraph_reflexion.experiments.arms import ARMS

Point = tuple[float, float]

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 560, 280, 46, 160, 30, 42
DASH = 8
COLOURS = {name: arm.colour for name, arm in ARMS.items()}
# Stand-ins for the colours that a dark page would swallow.
_ON_DARK = {"#000000": "#ffffff", "#332288": "#a08cff", "#882255": "#f0e442", "#0072b2": "#3d7ff0"}


def chart(title: str, x_label: str, series: Mapping[str, Sequence[Point]]) -> str:
    """Lines through each series' points, on a y axis from 0 to 100%."""
    ticks = _ticks(max((x for points in series.values() for x, _ in points), default=1))

    def place(x: float, y: float) -> tuple[str, str]:
        across, down = WIDTH - LEFT - RIGHT, HEIGHT - TOP - BOTTOM
        return f"{LEFT + x / ticks[-1] * across:.1f}", f"{TOP + (1 - y) * down:.1f}"

    parts = [_text(LEFT, 16, title, "start", 'font-weight="bold"')]
    for share in (0, 0.25, 0.5, 0.75, 1):
        (left, y), (right, _) = place(0, share), place(ticks[-1], share)
        parts += [f'<path d="M{left} {y}H{right}" class="grid" stroke="#ddd"/>']
        parts += [_text(LEFT - 6, float(y) + 4, f"{share:.0%}", "end")]
    parts += [_text(place(tick, 0)[0], HEIGHT - BOTTOM + 16, f"{tick:,}") for tick in ticks]
    parts += [_text(place(ticks[-1] / 2, 0)[0], HEIGHT - 6, x_label)]
    lines = list(series.values())
    for row, (name, points) in enumerate(series.items()):
        colour, placed = COLOURS.get(name, COLOURS["refine"]), [place(*point) for point in points]
        path = " ".join(map(",".join, placed))
        # Equal series would hide each other, so their dashes take turns and their dots nest.
        below, above = lines[:row].count(points), lines[row + 1 :].count(points)
        dashes = f'stroke-dasharray="{DASH * (above + 1)} {DASH * below}"' if below else ""
        line = f'{_ink(colour)} fill="none" stroke="currentColor" stroke-width="2" {dashes}'
        parts += [f'<polyline points="{path}" {line}><title>{escape(name)}</title></polyline>']
        radius = 3 + 1.2 * above if above or below else 5
        parts += [_dot(x, y, radius, colour) for x, y in placed if len(placed) <= 12]
        parts += [_dot(WIDTH - RIGHT + 18, TOP + 20 * row + 4, 5, colour)]
        parts += [_text(WIDTH - RIGHT + 28, TOP + 20 * row + 8, name, "start")]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        f'class="chart" role="img" aria-label="{escape(title)}" font-family="sans-serif" '
        'font-size="12">'
        f'<rect class="ground" width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def scores_by_attempt(result: Mapping[str, Any]) -> str:
    points = [(a["number"], a["score"]) for a in result["attempts"] if a["score"] is not None]
    return chart("Score by attempt", "attempt", {"score": points})


def learning_curve(summary: Mapping[str, Any]) -> str:
    series = {
        name: [
            (count, passed / count)
            for count, passed in enumerate(accumulate(map(int, arm["first_attempts"])), 1)
        ]
        for name, arm in summary["arms"].items()
    }
    return chart("Passed at the first attempt, so far", "tasks", series)


def pass_rate_by_tokens(summary: Mapping[str, Any]) -> str:
    series = {
        name: [(arm["tokens"] / summary["tasks"], arm["pass_rate"]["value"])]
        for name, arm in summary["arms"].items()
    }
    return chart("Pass rate against tokens", "tokens per task", series)


def passes_over_time(found: Mapping[str, Any]) -> str:
    series = {"in each stretch": wording.stretches(found, 12)}
    return chart("Passed at the first attempt", "graded first attempts", series)


def effect(found: Mapping[str, float]) -> str:
    """A gain and its interval, on an axis from -100 to +100 points."""
    at, low, high = (f"{150 + 130 * found[name]:.1f}" for name in ("gain", "low", "high"))
    tone = "pass" if found["low"] > 0 else "fail" if found["high"] < 0 else "note"
    ticks = [_text(150 + 1.3 * x, 42, f"{x:+}" if x else "0") for x in range(-100, 101, 50)]
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 300 46" width="300" role="img" '
        f'aria-label="{wording.effect(found)}" font-family="sans-serif" font-size="11">'
        '<path d="M20 28H280M150 2V28" class="axis" stroke="#aaa" fill="none"/>'
        f'<path d="M{low} 15H{high}" class="{tone}" stroke="currentColor" stroke-width="3"/>'
        f'<circle cx="{at}" cy="15" r="5" class="{tone}" fill="currentColor"/>'
        f"{''.join(ticks)}</svg>"
    )


def _ticks(largest: float) -> list[int]:
    unit = 10 ** max(0, floor(log10(max(largest, 1) / 6)))
    step = next(unit * factor for factor in (1, 2, 5, 10) if largest <= unit * factor * 6)
    return [step * count for count in range(max(1, ceil(largest / step)) + 1)]


def _dot(x: object, y: object, radius: float, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="{radius:g}" {_ink(colour)} fill="currentColor"/>'


def _ink(colour: str) -> str:
    """The attributes that make a series' colour the `currentColor`."""
    both = f"light-dark({colour}, {_ON_DARK.get(colour, colour)})"
    return f'class="series" color="{colour}" style="--series: {both}"'


def _text(x: object, y: object, text: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="#222" {extra}>{escape(text)}</text>'
