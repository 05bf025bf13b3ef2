"""What requests hold."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from langgraph_reflexion.core.ids import is_digest
from langgraph_reflexion.core.text import not_blank

TEXT_CHARACTERS = 100_000


def _not_too_long(text: str) -> str:
    """Check the length. pydantic's own limit would refuse a text with half an emoji."""
    if len(text) > TEXT_CHARACTERS:
        raise ValueError(f"Use at most {TEXT_CHARACTERS} characters")
    return text


def _an_id(text: str) -> str:
    if not is_digest(text):
        raise ValueError("Use a whole id, which has 16 hexadecimal digits")
    return text


Name = Annotated[str, Field(min_length=1, max_length=256), AfterValidator(not_blank)]
Remark = Annotated[
    str,
    AfterValidator(_not_too_long),
    WithJsonSchema({"type": "string", "maxLength": TEXT_CHARACTERS}),
]
Text = Annotated[Remark, AfterValidator(not_blank)]
Id = Annotated[str, AfterValidator(_an_id)]
Messages = Annotated[
    list[dict[str, Any]],
    Field(min_length=1, max_length=5000, description="In any provider's layout."),
]
Version = Annotated[int, Field(ge=1)]
Action = Literal["approve", "reject", "retire", "uphold"]
MOST_AT_ONCE = 500


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RecallBody(Body):
    """Give either `task` or `messages`."""

    task: Text | None = None
    messages: Messages | None = None
    tools: list[Name] = Field(default=[], max_length=256, description="The agent's, by name.")
    follows: Name | None = Field(default=None, description="The chat's previous `run_id`.")
    user: Name | None = None
    namespace: Name | None = None

    @model_validator(mode="after")
    def _one_request(self) -> Self:
        if (self.task is None) == (self.messages is None):
            raise ValueError("give either task or messages")
        return self


class LearnBody(Body):
    messages: Messages
    run_id: Name | None = None
    passed: bool | None = None
    feedback: Remark | None = None
    correction: Remark | None = None
    agent_model: Name | None = Field(default=None, description="To price the advice.")
    user: Name | None = None
    namespace: Name | None = None


class CheckBody(Body):
    messages: list[dict[str, Any]] = Field(max_length=5000, description="The chat so far.")
    call: dict[str, Any] = Field(description="Its `name` and `args`, or as a provider gave it.")
    run_id: Name | None = None
    user: Name | None = None
    namespace: Name | None = None


class NewRule(Body):
    text: Text
    tool: Name | None = None
    guard: Text | None = Field(default=None, description="In CEL. The tool runs only if it holds.")
    task: Text | None = Field(
        default=None, description="Without this or a tool, it reaches every task."
    )
    trial: bool = False
    expires: AwareDatetime | None = None
    mistake: Id | None = Field(default=None, description="The recurring one that it answers.")

    @field_validator("expires", mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return datetime.fromisoformat(given) if isinstance(given, str) else given


class NewGuard(Body):
    tool: Name
    guard: Text
    mistake: Id | None = Field(default=None, description="To count its runs apart.")


class Seen(Body):
    version: Version | None = Field(default=None, description="The one that the reviewer saw.")


class Rewording(Seen):
    text: Text
    trial: bool = False


class Decision(Body):
    action: Action
    ids: list[Id] = Field(min_length=1, max_length=MOST_AT_ONCE)
    versions: dict[Id, Version] = Field(default={}, description="Those that the reviewer saw.")


class Settling(Body):
    ids: list[Id] = Field(min_length=2, max_length=2)
    keep: list[Id] = Field(min_length=1, max_length=2)
    versions: dict[Id, Version] = Field(default={}, description="Those that the reviewer saw.")

    @model_validator(mode="after")
    def _of_the_pair(self) -> Self:
        if self.ids[0] == self.ids[1] or not set(self.keep) <= set(self.ids):
            raise ValueError("give two different ids, and keep one of them or both")
        return self


class Made(Body):
    version: Version


class Undo(Body):
    undo: dict[Id, Made] = Field(description="As a decision's reply gave it.")


class Preview(Body):
    task: Text
    user: Name | None = None


class Erasure(Body):
    user: Name


class Approval(Body):
    approval: bool
