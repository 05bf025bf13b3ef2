"""What a random holdout says about a lesson. It holds however often it is read.

A gambler is told whether a draw failed, and bets on whether it had the lesson. If the lesson
changes nothing the game is fair, so the chance of ever multiplying the stake by k is at most 1/k
(Ville's inequality). A bet that puts `a` on "shown" after a failure and `b` otherwise returns
1 + (a - b) * difference on average. Dividing by that makes the game fair for any supposed
difference, and the interval is those that have not been beaten. See Waudby-Smith and Ramdas, arXiv
2010.09686.

Every draw is played, so the game is fair whichever outcomes go unreported. A second gambler plays
on passes, and half the stake goes to each. Where all is graded, the two play the same game.

Reporting that depends on the draw would fool both. Then passes and failures rise or fall together,
or passes come out of silence, and that gambler's winnings are not counted.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import ceil, sqrt
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

Z = 1.959964
PROOF = 40  # 2.5% on each side, so a lesson is proven just when its 95% interval leaves zero
HARM = 20  # 5%: dropping a lesson needs less than claiming that it works
SLACK = 0.25  # how far the other outcome may move along with one, as a share of that one's move
FURTHEST = 1000  # times the draws so far, beyond which no verdict is foreseen

Cell = Literal["passed", "failed", "ungraded", "silent"]
MEASURES: tuple[Cell, ...] = ("passed", "failed")

# The stake is spread over guesses at the two rates, which lie closer together near 0 and 1.
_RATES = np.sin(np.pi / 2 * (np.arange(16) + 0.5) / 16) ** 2
_HIGHER, _LOWER = (_RATES[places] for places in np.tril_indices(len(_RATES), -1))


class Effect(NamedTuple):
    """A gain, from -1 to 1, and its 95% interval: more passes, or fewer failures, for each run."""

    gain: float
    low: float
    high: float


class Counted(NamedTuple):
    """Draws that had everything, and those that lacked only this, by how they ended.

    An outcome is unknown if the answer is `ungraded`, or if it is `silent`: nobody reported it.
    """

    shown_passed: int = 0
    shown_failed: int = 0
    withheld_passed: int = 0
    withheld_failed: int = 0
    shown_ungraded: int = 0
    withheld_ungraded: int = 0
    shown_silent: int = 0
    withheld_silent: int = 0

    @property
    def shown(self) -> int:
        return self.shown_passed + self.shown_failed + self.shown_unknown

    @property
    def withheld(self) -> int:
        return self.withheld_passed + self.withheld_failed + self.withheld_unknown

    @property
    def shown_unknown(self) -> int:
        return self.shown_ungraded + self.shown_silent

    @property
    def withheld_unknown(self) -> int:
        return self.withheld_ungraded + self.withheld_silent

    def split(self, cell: Cell) -> Floats:
        """The shown draws that ended so, and the others. Then the same for the withheld."""
        shown, withheld = getattr(self, f"shown_{cell}"), getattr(self, f"withheld_{cell}")
        return np.array([shown, self.shown - shown, withheld, self.withheld - withheld], float)


@dataclass(frozen=True)
class Evidence:
    """The holdout's counts, kept apart for each chance of being shown."""

    by_chance: tuple[tuple[float, Counted], ...] = ()

    @cached_property
    def total(self) -> Counted:
        return Counted(*map(sum, zip(*(counted for _, counted in self.by_chance), strict=True)))

    @cached_property
    def effect(self) -> Effect | None:
        """The fall in failures, or if none is known, the rise in passes, among all draws.

        `None` while nothing is graded, or the two sides cannot be compared.
        """
        total = self.total
        cell: Cell = "failed" if total.shown_failed or total.withheld_failed else "passed"
        is_graded = cell == "failed" or total.shown_passed or total.withheld_passed
        is_heard = total.shown and total.withheld > total.withheld_silent
        if not (is_graded and is_heard) or self.is_uneven:
            return None
        gain, low, high = self._gain(cell), self._bound(cell, 1), -self._bound(cell, -1)
        return Effect(gain, min(low, gain), max(high, gain))

    @property
    def margin(self) -> float:
        """The gains in passes and in failures, averaged. Its sign holds however runs are graded."""
        return sum(map(self._gain, MEASURES)) / 2

    @property
    def helps(self) -> bool:
        return sum(self._winnings(1)) / 2 >= PROOF

    @property
    def harms(self) -> bool:
        return max(self._winnings(-1)) >= HARM

    @cached_property
    def is_uneven(self) -> bool:
        """Whether runs with it and without it are reported or graded differently."""
        doubted = (cell for cell in MEASURES if not self._is_credible(cell))
        differs = any(self._wealth(cell, way) >= PROOF for cell in doubted for way in (1, -1))
        return differs and not (self.helps or self.harms)

    @property
    def finding(self) -> Literal["helps", "harms", "uneven"] | None:
        if self.helps or self.harms:
            return "helps" if self.helps else "harms"
        return "uneven" if self.is_uneven else None

    @cached_property
    def runs_needed(self) -> int | None:
        """Roughly how many more draws a verdict takes at the rates so far, if one is due."""
        if not any(self._is_credible(cell) and self._gain(cell) for cell in MEASURES):
            return None
        factor = 1.0
        while factor < FURTHEST:
            later = Evidence(
                tuple((p, Counted(*np.multiply(x, factor))) for p, x in self.by_chance)
            )
            if later.helps or later.harms:
                return ceil(float(f"{(factor - 1) * sum(self.total):.1g}"))
            factor *= 1.3
        return None

    def since(self, earlier: "Evidence") -> "Evidence":
        before = dict(earlier.by_chance)
        return Evidence(
            tuple(
                (p, Counted(*np.subtract(x, before.get(p, Counted())).clip(0).tolist()))
                for p, x in self.by_chance
            )
        )

    @cached_property
    def _rises(self) -> dict[Cell, float]:
        """How much commoner each ending is with it. Draws are weighted by their chances."""
        rises = dict.fromkeys(get_args(Cell), 0.0)
        for cell in rises if self.total.shown and self.total.withheld else ():
            weighted = sum(x.split(cell) / (p, p, 1 - p, 1 - p) for p, x in self.by_chance)
            shown, withheld = np.reshape(weighted, (2, 2))
            rises[cell] = float(shown[0] / shown.sum() - withheld[0] / withheld.sum())
        return rises

    def _gain(self, cell: Cell) -> float:
        return 0 - self._rises[cell] if cell == "failed" else self._rises[cell]

    def _is_credible(self, cell: Cell) -> bool:
        """Whether a move in this outcome can be put down to the lesson, and not to reporting.

        A team may well report failures alone. But one that reports only troubled runs, and mends
        them, also seems to report passes alone. So runs that were reported must make up for those.
        """
        total, own = self.total, self._rises[cell]
        graded = total.withheld_passed + total.withheld_failed
        other = self._rises["passed" if cell == "failed" else "failed"]
        if own * other > SLACK * own**2:
            return False
        if cell == "failed":
            return graded + total.withheld_ungraded > 0
        return graded > 0 and -own * self._rises["silent"] <= own**2 / 2

    def _winnings(self, way: int) -> list[float]:
        """What each gambler has won by betting on a gain, or with `way=-1`, on a loss."""
        return [
            self._wealth(cell, way) if way * self._gain(cell) > 0 and self._is_credible(cell) else 0
            for cell in MEASURES
        ]

    def _bound(self, cell: Cell, way: int) -> float:
        """The largest gain, or loss, that is ruled out as too small."""
        beaten, open = -1.0, 1.0
        for _ in range(14):
            middle = (beaten + open) / 2
            is_beaten = self._wealth(cell, way, middle) >= PROOF
            beaten, open = (middle, open) if is_beaten else (beaten, middle)
        return beaten

    def _wealth(self, cell: Cell, way: int, supposed: float = 0) -> float:
        logs, rises = np.zeros(len(_HIGHER)), (way > 0) == (cell == "passed")
        for chance, counted in self.by_chance:
            returns, edge = _bets(chance)
            counts = counted.split(cell) if rises else counted.split(cell)[[1, 0, 3, 2]]
            logs += counts @ returns - counts.sum() * np.log1p(edge * supposed)
        return float(np.exp(np.minimum(logs, 100)).mean())


@lru_cache(256)
def _bets(chance: float) -> tuple[Floats, Floats]:
    """For each guess, the best bet's log return on each of the four outcomes, and its a - b."""
    passing = chance * _HIGHER + (1 - chance) * _LOWER
    failing = 1 - passing
    returns = [_HIGHER / passing, (1 - _HIGHER) / failing, _LOWER / passing, (1 - _LOWER) / failing]
    return np.log(returns), chance * (returns[0] - returns[1])


def wilson(hits: int, count: int) -> tuple[float, float, float]:
    """A share of a fixed sample, with Wilson's 95% interval."""
    middle, spread = hits + Z**2 / 2, Z * sqrt(hits * (count - hits) / count + Z**2 / 4)
    low, high = (middle - spread) / (count + Z**2), (middle + spread) / (count + Z**2)
    return hits / count, low if hits else 0.0, high if hits < count else 1.0
