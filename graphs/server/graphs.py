"""The graphs in langgraph.json, configured by the environment. Importing this opens the store.

The `code` and `alfworld` recipes are left out: they run code and open files.
"""

import os
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.graphs import create_feedback, create_reflexion, recipes
from langgraph_reflexion.graphs.recipes.general import GENERAL_CRITERIA
from langgraph_reflexion.graphs.server.memory import memory
from langgraph_reflexion.models import load_model
from langgraph_reflexion.models.wrappers import DeferredModel
from langgraph_reflexion.nodes import Criterion, Rubric
from langgraph_reflexion.nodes.evaluators.rubric import criteria_from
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
    """A rubric that takes its criteria from the run's settings."""

    def __init__(self) -> None:
        self.model, self.name = None, "rubric"

    @property
    def criteria(self) -> list[Criterion]:  # type: ignore[override]
        return criteria_from(run_settings()["criteria"])


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"{variable} is {text!r}. Use a whole number from 1.")
    return int(text)


def _model_names() -> list[str]:
    """The models that callers may choose. The first is the default."""
    listed = [name.strip() for name in os.environ.get("REFLEXION_MODELS", "").split(",")]
    names = filter(None, [os.environ.get("REFLEXION_MODEL"), *listed])
    return list(dict.fromkeys(names)) or ["local"]


_names, _load = _model_names(), cache(load_model)
_model = DeferredModel(lambda: _load(run_settings().get("model", _names[0])))
_most_attempts = _number("REFLEXION_MAX_ATTEMPTS", Policy.max_attempts)
_attempts = min(3, _most_attempts)


def _policy(base: type[Settings] = Settings) -> Policy:
    """The operator's caps, with settings that show callers the models and attempts on offer."""
    choice: Any = Literal[tuple(_names)]
    attempts = Field(_attempts, ge=1, le=_most_attempts, description="Attempts in a run.")
    model = Field(_names[0], description="The model that acts, judges and reflects.")
    return Policy(
        max_attempts=_most_attempts,
        max_input_characters=_number("REFLEXION_MAX_INPUT_CHARACTERS", Policy.max_input_characters),
        max_image_bytes=_number("REFLEXION_MAX_IMAGE_BYTES", Policy.max_image_bytes),
        settings=create_model(
            "Settings", __base__=base, max_attempts=(int, attempts), model=(choice, model)
        ),
    )


def _served(namespace: str, base: type[Settings] = Settings) -> dict[str, Any]:
    return {"memory": memory.scoped(namespace), "policy": _policy(base), "max_attempts": _attempts}


reflexion = create_reflexion(_model, RequestedRubric(), **_served("default", WithCriteria))
feedback = create_feedback(_model, memory, policy=_policy())
acronym = recipes.create_acronym(_model, **_served("acronym"))
dialogue = recipes.create_dialogue(_model, **_served("dialogue"))
qa = recipes.create_qa(_model, **_served("qa"))
translate = recipes.create_translate(_model, **_served("translate"))
