"""What a random holdout says about a lesson. It holds however often it is read.

A gambler is told whether an attempt passed, and bets on whether it had the lesson. If the lesson
changes nothing the game is fair, so the chance of ever multiplying the stake by k is at most 1/k
(Ville's inequality). A bet that puts `a` on "shown" after a pass and `b` after a failure returns
1 + (a - b) * gain on average. Dividing by that makes the game fair for any supposed gain, and the
interval is the gains that have not been beaten. See Waudby-Smith and Ramdas, arXiv 2010.09686.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PROOF = 40  # 2.5% on each side, so a lesson is proven just when its 95% interval leaves zero
HARM = 20  # 5%: dropping a lesson needs less than claiming that it works

# The stake is spread over guesses at the two pass rates, which lie closer together near 0 and 1.
_RATES = np.sin(np.pi / 2 * (np.arange(16) + 0.5) / 16) ** 2
_HIGHER, _LOWER = (_RATES[places] for places in np.tril_indices(len(_RATES), -1))


class Effect(NamedTuple):
    """The gain in pass rate, from -1 to 1, and its 95% interval."""

    gain: float
    low: float
    high: float


class Counted(NamedTuple):
    """First attempts that had everything, and those that lacked only this."""

    shown_passed: int = 0
    shown_failed: int = 0
    withheld_passed: int = 0
    withheld_failed: int = 0

    @property
    def shown(self) -> int:
        return self.shown_passed + self.shown_failed

    @property
    def withheld(self) -> int:
        return self.withheld_passed + self.withheld_failed


@dataclass(frozen=True)
class Evidence:
    """The holdout's counts, kept apart for each chance of being shown."""

    by_chance: tuple[tuple[float, Counted], ...] = ()

    @property
    def total(self) -> Counted:
        return Counted(*map(sum, zip(*(counted for _, counted in self.by_chance), strict=True)))

    @property
    def gain(self) -> float | None:
        """The gain in pass rate. Attempts are weighted by their chances, which vary over time."""
        if not (self.total.shown and self.total.withheld):
            return None
        weighted = sum(np.array(x) / (p, p, 1 - p, 1 - p) for p, x in self.by_chance)
        shown, withheld = np.reshape(weighted, (2, 2))
        return float(shown[0] / shown.sum() - withheld[0] / withheld.sum())

    @property
    def effect(self) -> Effect | None:
        if (gain := self.gain) is None:
            return None
        low, high = self._bound(harm=False), -self._bound(harm=True)
        return Effect(gain, min(low, gain), max(high, gain))

    @property
    def helps(self) -> bool:
        return (self.gain or 0) > 0 and self._wealth(0, harm=False) >= PROOF

    @property
    def harms(self) -> bool:
        return (self.gain or 0) < 0 and self._wealth(0, harm=True) >= HARM

    def since(self, earlier: "Evidence") -> "Evidence":
        before = dict(earlier.by_chance)
        return Evidence(
            tuple(
                (p, Counted(*np.subtract(x, before.get(p, Counted())).clip(0).tolist()))
                for p, x in self.by_chance
            )
        )

    def _bound(self, *, harm: bool) -> float:
        """The largest gain, or loss, that is ruled out as too small."""
        beaten, open = -1.0, 1.0
        for _ in range(14):
            middle = (beaten + open) / 2
            beaten, open = (
                (middle, open) if self._wealth(middle, harm=harm) >= PROOF else (beaten, middle)
            )
        return beaten

    def _wealth(self, gain: float, *, harm: bool) -> float:
        logs = np.zeros(len(_HIGHER))
        for chance, counted in self.by_chance:
            returns, edge = _bets(chance)
            counts = np.array(counted)[[1, 0, 3, 2]] if harm else np.array(counted)
            logs += counts @ returns - counts.sum() * np.log1p(edge * gain)
        return float(np.exp(np.minimum(logs, 100)).mean())


@lru_cache(256)
def _bets(chance: float) -> tuple[Floats, Floats]:
    """For each guess, the best bet's log return on each of the four outcomes, and its a - b."""
    passing = chance * _HIGHER + (1 - chance) * _LOWER
    failing = 1 - passing
    returns = [_HIGHER / passing, (1 - _HIGHER) / failing, _LOWER / passing, (1 - _LOWER) / failing]
    return np.log(returns), chance * (returns[0] - returns[1])
