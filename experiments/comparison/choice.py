"""The arms of a comparison, and what each needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.graphs.wrapped import tools_of
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.nodes.actors.effects import in_arms
from langgraph_reflexion.nodes.settings import Limits

ARMS = ("single", "resample", "refine", "reflexion", "refine+memory", "reflexion+memory")
NEAREST = "nearest"  # it runs only when it is named, or with `reveal`
FROZEN = "frozen"
_IN_ORDER = (*ARMS[:4], "search", NEAREST, *ARMS[4:], "search+memory", "auto+memory", FROZEN)


def chosen_arms(arms: Sequence[str], reveal: bool = False) -> list[str]:
    if arms is ARMS and reveal:
        return [*ARMS[:4], NEAREST, *ARMS[4:]]
    names = [name.strip() for name in (arms.split(",") if isinstance(arms, str) else arms)]
    if not names or not set(names) <= set(_IN_ORDER):
        raise InputError(f"arms is {arms!r}. Choose from {', '.join(_IN_ORDER)}.")
    return [arm for arm in _IN_ORDER if arm in names]


def options_of(arm: str) -> dict[str, Any]:
    if arm == "single":
        return {"strategy": "refine", "max_attempts": 1}
    return {"strategy": "refine" if arm in (NEAREST, FROZEN) else arm.removesuffix("+memory")}


def repeats_tasks(arms: Sequence[str]) -> bool:
    """Whether a task gets several first attempts. The arms that learn nothing share one."""
    own = [arm for arm in arms if arm in (NEAREST, FROZEN) or arm.endswith("+memory")]
    return len(own) + (len(own) < len(arms)) > 1


def refuse_side_effects(actor: object, limits: Limits | None, arms: Sequence[str]) -> None:
    limits = limits if isinstance(limits, Limits) else Limits()
    tools = tools_of(actor, limits).with_side_effects
    if tools and (limits.irreversible_tools or repeats_tasks(arms)):
        raise in_arms(tools)


def with_frozen(
    settings: Mapping[str, Any], arms: Sequence[str], memory: LessonStore | None
) -> Mapping[str, Any]:
    """So that a run is not resumed on a frozen memory that has changed since."""
    if FROZEN not in arms:
        return settings
    held = memory.records().all_lessons() if memory else []
    if not (used := [(x.id, x.text) for x in held if x.reach != "nothing"]):
        where = f"The namespace {memory.namespace!r} has none." if memory else "Pass memory=."
        raise InputError(f"The arm frozen needs a memory with lessons in use. {where}")
    return {**settings, FROZEN: digest(used)}
