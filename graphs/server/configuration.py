"""The operator's choices, from the environment, and what they leave to callers."""

import os
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.graphs.recipes.general import GENERAL_CRITERIA
from langgraph_reflexion.models import load_model
from langgraph_reflexion.models.deferred import DeferredModel
from langgraph_reflexion.nodes import Criterion, Rubric
from langgraph_reflexion.nodes.evaluators.criteria import criteria_from
from langgraph_reflexion.nodes.policy import Policy, run_settings
from langgraph_reflexion.nodes.settings import Settings


class CriterionSetting(BaseModel):
    """One thing to judge, from 0 to `points`."""

    model_config = ConfigDict(extra="forbid")
    name: str
    description: str = ""
    points: int = 5
    minimum: int | None = None


class WithCriteria(Settings):
    criteria: list[CriterionSetting] = Field(
        default=[CriterionSetting(**vars(criterion)) for criterion in GENERAL_CRITERIA],
        description="What the judge looks for.",
    )

    @field_validator("criteria", mode="before")
    @classmethod
    def _as_in_a_rubric(cls, given: Any) -> list[dict[str, Any]]:
        return [vars(criterion) for criterion in criteria_from(given)]


class RequestedRubric(Rubric):
    """Takes its criteria from the run's settings."""

    def __init__(self) -> None:
        self.model, self.name = None, "rubric"

    @property
    def criteria(self) -> list[Criterion]:  # type: ignore[override]
        return criteria_from(run_settings()["criteria"])


def model_names() -> list[str]:
    """The models that callers may choose; the first is the default."""
    listed = [name.strip() for name in os.environ.get("REFLEXION_MODELS", "").split(",")]
    names = filter(None, [os.environ.get("REFLEXION_MODEL"), *listed])
    return list(dict.fromkeys(names)) or ["local"]


def chosen_model() -> DeferredModel:
    load, default = cache(load_model), model_names()[0]
    return DeferredModel(lambda: load(run_settings().get("model", default)))


def policy(base: type[Settings] = Settings) -> Policy:
    names = model_names()
    most = _number("REFLEXION_MAX_ATTEMPTS", Policy.max_attempts)
    choice: Any = Literal[tuple(names)]
    settings = create_model(
        "Settings",
        __base__=base,
        max_attempts=(int, Field(min(3, most), ge=1, le=most, description="Attempts in a run.")),
        model=(choice, Field(names[0], description="The model that acts, judges and reflects.")),
    )
    return Policy(
        max_attempts=most,
        max_input_characters=_number("REFLEXION_MAX_INPUT_CHARACTERS", Policy.max_input_characters),
        max_image_bytes=_number("REFLEXION_MAX_IMAGE_BYTES", Policy.max_image_bytes),
        settings=settings,
    )


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"{variable} is {text!r}. Use a whole number from 1.")
    return int(text)
