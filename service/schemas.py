"""What replies hold."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from langgraph_reflexion.memory.lesson import Audience, Group, Kind, Status
from langgraph_reflexion.memory.mistakes.chance import State
from langgraph_reflexion.memory.runs import SignKind, Step
from langgraph_reflexion.service.bodies import Made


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
    dispute: str | None = Field(description="Why an agent says that it is wrong.")
    left_out: bool = Field(description="Whether it is in use and yet reaches no prompt.")
    run_id: str | None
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
    examples_withdrawn: bool
    first_day: str | None
    last_day: str | None


class Previewed(BaseModel):
    prompt: str
    lessons: list[Reviewed]
    left_out: list[Reviewed]
    reasons: dict[str, str] = Field(description="By id, why each is sent or left out.")


class Erased(BaseModel):
    deleted: int


class Session(BaseModel):
    name: str
    namespace: str
    namespaces: list[str]
    start: str | None = Field(description="The first of them that holds anything.")
    approval: bool


class Namespace(BaseModel):
    name: str
    lessons: int
    approval: bool


class Namespaces(BaseModel):
    namespaces: list[Namespace]
    total: int


class ToErase(BaseModel):
    name: str
    lessons: list[str]
    runs: int


class Theirs(BaseModel):
    namespaces: list[ToErase]


class Day(BaseModel):
    day: str
    runs: int
    count: int


class Occurrence(BaseModel):
    id: str
    at: str | None
    user: str | None
    passed: bool | None
    request: str
    quote: str


class Mistake(BaseModel):
    """Its counts are of conversations."""

    id: str
    kind: SignKind
    title: str
    tools: list[str]
    count: int
    users: int
    failed: int
    passed: int
    state: State
    last_seen: str | None
    lesson_began: str | None
    lessons: list[Reviewed]
    days: list[Day]
    runs: list[Occurrence]


class Mistakes(BaseModel):
    runs: int
    failed: int
    passed: int
    unexplained: int = Field(description="Failed conversations with none of the mistakes.")
    rarer: int = Field(description="Mistakes that are not listed.")
    mistakes: list[Mistake]
    keep_runs: float


class Turn(BaseModel):
    id: str
    at: str
    passed: bool | None
    recalled: list[str]
    withheld: list[str]
    taught: list[str]
    steps: list[Step]


class Conversation(BaseModel):
    id: str
    user: str | None
    passed: bool | None
    expires: str
    turns: list[Turn]
    lessons: dict[str, Reviewed] = Field(description="Those that it names, and that still exist.")


class Flag(BaseModel):
    run: str
    passed: bool | None
    call: str
    error: str | None


class Backtested(BaseModel):
    failed_runs: int
    failed_flagged: int
    passed_runs: int
    passed_flagged: int
    ungraded_runs: int
    ungraded_flagged: int
    mistake_runs: int
    mistake_flagged: int
    calling_runs: int = Field(description="Those that called the tool at all.")
    unevaluated: int = Field(description="Flagged because the guard could not be evaluated.")
    lead: Effect | None
    flagged: list[Flag]
