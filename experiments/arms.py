"""The arms of a comparison: the ways to work that `compare` sets against each other."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from langgraph_reflexion.core.errors import InputError


class Arm(NamedTuple):
    """One way to work.

    Attributes:
        strategy: How it retries. `None` makes one attempt.
        advice: What its attempts are shown: the `nearest` solved tasks, a memory that `learns`,
            or a `frozen` one. The arms that are shown nothing share their first attempts.
        colour: Its colour in charts, from palettes that colour-blind readers can tell apart.
    """

    strategy: str | None
    advice: Literal["nearest", "learns", "frozen"] | None
    colour: str
    description: str

    @property
    def has_memory(self) -> bool:
        return self.advice in ("learns", "frozen")

    @property
    def options(self) -> dict[str, Any]:
        """Its options for the loop."""
        once = {"strategy": "refine", "max_attempts": 1}
        return {"strategy": self.strategy} if self.strategy else once


# In the order in which they run and are reported.
ARMS = {
    "single": Arm(None, None, "#56b4e9", "One attempt, and no retry."),
    "resample": Arm(
        "resample", None, "#e69f00", "After a failure, a fresh attempt that is told nothing."
    ),
    "refine": Arm("refine", None, "#0072b2", "After a failure, a retry with the feedback."),
    "reflexion": Arm(
        "reflexion", None, "#cc79a7", "After a failure, a retry with the feedback and a reflection."
    ),
    "search": Arm(
        "search", None, "#332288", "After a failure, a repair or a fresh start with reflections."
    ),
    "nearest": Arm(
        "refine", "nearest", "#000000", "As refine, and sees the three most similar solved tasks."
    ),
    "refine+memory": Arm(
        "refine", "learns", "#009e73", "As refine, and learns lessons from task to task."
    ),
    "reflexion+memory": Arm(
        "reflexion", "learns", "#d55e00", "As reflexion, and learns lessons from task to task."
    ),
    "search+memory": Arm(
        "search", "learns", "#999933", "As search, and learns lessons from task to task."
    ),
    "auto+memory": Arm(
        "auto", "learns", "#999999", "Learns lessons, and retries in the way that has paid."
    ),
    "frozen": Arm(
        "refine", "frozen", "#882255", "As refine, with an existing memory that it does not change."
    ),
}
SHOWN = 3  # solved tasks in a prompt, for `nearest` and by default for memory
DEFAULT_ARMS = ("single", "resample", "refine", "reflexion", "refine+memory", "reflexion+memory")


def chosen_arms(arms: Sequence[str], reveal: bool = False) -> list[str]:
    """Check the names, and put them in order. With `reveal`, the default has `nearest` too."""
    names = [name.strip() for name in (arms.split(",") if isinstance(arms, str) else arms)]
    if not names or not set(names) <= set(ARMS):
        raise InputError(f"arms is {arms!r}. Choose from {', '.join(ARMS)}.")
    names += ["nearest"] if arms is DEFAULT_ARMS and reveal else []
    return [arm for arm in ARMS if arm in names]


def repeats_tasks(arms: Sequence[str]) -> bool:
    """Whether a task gets more than one first attempt."""
    return len({arm if ARMS[arm].advice else "shared" for arm in arms}) > 1
