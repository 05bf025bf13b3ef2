"""What requests and replies hold."""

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
from langgraph_reflexion.memory.lesson import Audience, Group, Kind, Status

TEXT_CHARACTERS = 100_000


def _not_too_long(text: str) -> str:
    """Check the length. pydantic's own limit would refuse a text with half an emoji."""
    if len(text) > TEXT_CHARACTERS:
        raise ValueError(f"Use at most {TEXT_CHARACTERS} characters")
    return text


def _an_id(text: str) -> str:
    if not is_digest(text):
        raise ValueError("Use a lesson's whole id, which has 16 hexadecimal digits")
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
Action = Literal["approve", "reject", "retire"]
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

    @field_validator("expires", mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return datetime.fromisoformat(given) if isinstance(given, str) else given


class Seen(Body):
    version: Version | None = Field(default=None, description="The one that the reviewer saw.")


class Rewording(Seen):
    text: Text
    trial: bool = False


class Decision(Body):
    action: Action
    ids: list[Id] = Field(min_length=1, max_length=MOST_AT_ONCE)
    versions: dict[Id, Version] = Field(default={}, description="Those that the reviewer saw.")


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


class Advised(BaseModel):
    """What an agent may know of a lesson. Only an example has its `task`."""

    id: str
    kind: Kind
    status: Status
    audience: Audience
    text: str
    task: str | None = None


class Recalled(BaseModel):
    run_id: str
    messages: list[dict[str, Any]] = Field(description="The caller's own, with the advice.")
    lessons: list[Advised]
    examples: list[Advised]
    tool_notes: dict[str, str]


class Checked(BaseModel):
    ok: bool
    lessons: list[Advised]
    message: str = Field(description="Unless `ok`, give the model this as the tool's result.")


class Learned(BaseModel):
    learned: list[Advised]


class Effect(BaseModel):
    gain: float
    low: float
    high: float


class Counted(BaseModel):
    """First attempts with the advice and without it, by a random draw."""

    shown: int
    shown_passed: int
    shown_failed: int
    shown_unknown: int
    withheld: int
    withheld_passed: int
    withheld_failed: int
    withheld_unknown: int
    effect: Effect | None
    finding: Literal["helps", "harms", "uneven"] | None = Field(
        description="`uneven` means that the two sides are reported or graded differently."
    )
    runs_needed: int | None = Field(description="Roughly how many more a verdict takes.")


class Reviewed(Advised, Counted):
    version: int
    group: Group
    verdict: str
    proven: bool = Field(description="By the holdout, and not on a person's word.")
    reach: str
    how_to_share: str | None = Field(description="What would make it reach everyone.")
    refusal: str | None = Field(description="Why a model's lesson waits for a reviewer.")
    tool: str | None
    guard: str | None
    proposed_guard: str | None = Field(description="A model's, which waits for its backtest.")
    origin: str
    author: str
    created_at: str
    expires: str | None
    user: str | None
    failure: str | None
    steps: str | None
    prompts: int
    tokens: int


class Event(BaseModel):
    at: str
    what: str
    by: str | None
    replaced: str | None


class WithHistory(Reviewed):
    history: list[Event]


class Listing(BaseModel):
    lessons: list[Reviewed]
    total: int


class Conflicts(BaseModel):
    pairs: list[list[Reviewed]] = Field(description="Each has the older first.")
    total: int


class Decided(BaseModel):
    lessons: list[Reviewed]
    undo: dict[str, Made]


class Summary(Counted):
    runs: int
    graded: int
    passed: int
    tokens: int
    learning_tokens: int
    model_calls: int
    cost: float | None = Field(description="US dollars for the `priced_tokens`, at list prices.")
    priced_tokens: int
    learned: int = Field(description="Lessons and examples. A control run lacks only those.")
    first_day: str | None
    last_day: str | None


class Previewed(BaseModel):
    prompt: str
    lessons: list[Reviewed]
    reasons: dict[str, str]


class Erased(BaseModel):
    deleted: int


class Session(BaseModel):
    name: str
    namespace: str
    namespaces: list[str]
    approval: bool
