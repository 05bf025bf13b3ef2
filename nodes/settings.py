"""`Settings`, which a run may change through its context, and `Limits`, which it may not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, not_blank

Strategy = Literal["reflexion", "refine", "resample", "search", "auto"]
Review = Literal["never", "on_failure", "always"]
Name = Annotated[str, Field(min_length=1), AfterValidator(not_blank)]


class Settings(BaseModel):
    """Settings for one run of the loop."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    threshold: float = Field(default=0.8, ge=0, le=1, description="The score that passes.")
    max_attempts: int = Field(default=3, ge=1, description="How many attempts a run may make.")
    strategy: Strategy = Field(default="reflexion", description="What a retry is told.")
    review: Review = Field(default="never", description="When a person has the last word.")
    namespace: Name = Field(default="default", description="Which lessons to use.")
    user: Name | None = Field(default=None, description="Whose run it is.")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """When to stop early, with the best attempt so far.

    They are checked after each evaluation and each reflection, so the step in progress finishes.

    Attributes:
        calls: Model calls in all.
        tokens: Input and output tokens in all.
        seconds: Working time, without pauses for people.
        patience: Attempts in a row with neither a better score nor fewer mistakes.
        irreversible_tools: Tools after whose call there is no retry.
        repeatable_tools: Tools that a retry may run again, or `"all"`. So may those that are
            marked read-only. After a call of any other, a retry only rewrites the answer.
    """

    calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None
    patience: int | None = None
    irreversible_tools: Sequence[str] = ()
    # Not in the `repr`, which results files store and must match to be resumed.
    repeatable_tools: Sequence[str] | Literal["all"] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        for name in ("calls", "tokens", "seconds", "patience"):
            value = getattr(self, name)
            if value is not None and not (type(value) in (int, float) and value > 0):
                raise InputError(f"Limits.{name} is {value!r}. Use a number above 0, or None.")
        irreversible, repeatable = self.irreversible_tools, self.repeatable_tools
        if not _are_names(irreversible):
            raise InputError(f"Limits.irreversible_tools is {irreversible!r}. Use a list of names.")
        if repeatable == "all":
            return
        if not _are_names(repeatable):
            raise InputError(
                f"Limits.repeatable_tools is {repeatable!r}. Use a list of names, or 'all'."
            )
        if both := [name for name in irreversible if name in repeatable]:
            raise InputError(f"{both[0]!r} is named as both irreversible and repeatable.")


def _are_names(given: object) -> bool:
    if isinstance(given, str) or not isinstance(given, Collection):
        return False
    return all(isinstance(name, str) for name in given)


def validated(schema: type[Settings], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as plain JSON. Raises `InputError`, naming the first bad one."""
    try:
        return schema.model_validate(dict(values)).model_dump()
    except ValidationError as error:
        first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        raise InputError(f"Unknown setting {name!r}. Use {', '.join(schema.model_fields)}.")
    said = first["msg"].removeprefix("Value error, ")
    raise InputError(f"{name} is {clip(repr(first['input']), 80)}. {said}.")


def settings_in(context: Any, key: str) -> dict[str, Any]:
    """The settings under `key`. The context may be of any class: a subgraph gets its parent's."""
    values = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
    if isinstance(values, BaseModel):
        values = values.model_dump(exclude_unset=True)
    elif is_dataclass(values) and not isinstance(values, type):
        values = asdict(values)
    if not isinstance(values, Mapping | None):
        raise InputError(f"context[{key!r}] is {values!r}. Use a dict of settings.")
    return {name: value for name, value in (values or {}).items() if value is not None}
