"""The loop's private state, and the questions that nodes and edges ask of it.

Checkpoints store these keys, so a paused run resumes only while their names stay the same.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels import EphemeralValue, Topic
from langgraph.graph import add_messages
from langgraph.managed import RemainingSteps
from typing_extensions import TypedDict

from langgraph_reflexion.core.attempts import latest
from langgraph_reflexion.core.conversation.messages import Mark
from langgraph_reflexion.core.result import AttemptRecord, Recalled, RetryStrategy, Usage, best_of
from langgraph_reflexion.core.text import plain
from langgraph_reflexion.memory.recall.prompt import Addition
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.nodes.actors.protocol import LOOP
from langgraph_reflexion.nodes.evaluators.protocol import Attempt
from langgraph_reflexion.nodes.retrying.strategies import STRATEGIES, Retry

Update = dict[str, Any]


class Conversation(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class Input(Conversation):
    # Ephemeral, so that they do not carry into the thread's next run.
    task_data: NotRequired[Annotated[dict[str, Any] | None, EphemeralValue]]
    task_id: NotRequired[Annotated[str | int | None, EphemeralValue]]


class Run(TypedDict):
    """Fixed when the run starts."""

    id: str
    task: str
    task_id: str
    data: dict[str, Any]
    settings: dict[str, Any]


class Progress(Recalled):
    """What changes as a run goes on, with the advice for its next attempt."""

    usage: Usage
    seconds: float
    warnings: list[str]
    error: str | None
    memory_down: bool
    feedback_on: int  # the attempt that a reviewer last sent back
    feedback_after: int  # how many attempts there were at that time
    verdict: Literal["approved", "rejected"] | None
    edited: str | None  # a reviewer's own answer
    reply_problem: str | None  # why a reviewer's last reply was refused
    way: NotRequired[RetryStrategy]  # what the strategy `auto` chose
    acted_at: NotRequired[float]  # when the latest attempt began
    empty_reply: NotRequired[str | None]  # why the latest attempt has no answer
    correction_follows: NotRequired[bool]  # a batch will reveal the answer: no last reflection
    in_several_arms: NotRequired[bool]  # `compare` repeats the task: only repeatable tools may run
    no_retry: NotRequired[str | None]  # why not even a reviewer's feedback can get a retry


class Left(TypedDict):
    """What an attempt leaves for the caller beside its answer, should it win."""

    messages: list[dict[str, Any]]  # those that led up to the answer
    state: dict[str, Any]  # the agent's own keys, which need not be JSON
    mark: NotRequired[Mark]  # for its replies, so that later turns resend the `addition`
    addition: NotRequired[Addition]  # what memory and retries added to its prompt
    internals: NotRequired[str]  # after a side effect, the key from `keep_internals`


class State(Conversation):
    """`start` resets all but the conversation and `reflexion_added`."""

    run: Run
    attempts: list[AttemptRecord]
    reflexion_left: list[Left]  # one for each attempt, or empty if they left nothing
    reflexion_added: dict[str, Addition]  # what was added to the chat's earlier prompts
    progress: Progress
    remaining_steps: RemainingSteps


class Branch(TypedDict):
    """One candidate's output. It has no attempt if it failed or was abandoned."""

    attempts: list[AttemptRecord]
    left: list[Left]
    progress: Progress


class Branching(State):
    """The state of a loop with several candidates."""

    reflexion_branches: Annotated[Sequence[Branch], Topic(Branch)]


class Opening(Input, State):
    """What `start` reads."""


def strategy_of(state: State) -> RetryStrategy:
    """The run's strategy. `auto` falls back on `refine` if memory could not be asked."""
    strategy: RetryStrategy | Literal["auto"] = state["run"]["settings"]["strategy"]
    return state["progress"].get("way", "refine") if strategy == "auto" else strategy


def next_retry(state: State) -> Retry:
    """The plan for the next attempt. Every strategy repairs what a reviewer has sent back."""
    strategy = strategy_of(state)
    if sent_back(state):
        return Retry(latest_failure(state), reflects=strategy == "reflexion")
    since = _since_feedback(state)
    return STRATEGIES[strategy](since) if since else Retry()


def side_effect_attempt(state: State) -> AttemptRecord | None:
    """The last attempt that called a tool which must not run again. Later ones only rewrite it."""
    return next((x for x in reversed(state["attempts"]) if "side_effects" in x), None)


def thread_of(state: State) -> Thread:
    """The conversation, with what was added to its earlier prompts."""
    return Thread(state["messages"], LOOP, state.get("reflexion_added") or {})


def sent_back(state: State) -> bool:
    """Whether a reviewer's feedback still waits for its attempt."""
    return 0 < state["progress"]["feedback_after"] == len(state["attempts"])


def latest_failure(state: State) -> AttemptRecord:
    """The attempt to reflect on."""
    attempts = state["attempts"]
    return attempts[state["progress"]["feedback_on"] - 1] if sent_back(state) else latest(attempts)


def best_attempt(state: State) -> AttemptRecord:
    """The best attempt since a reviewer's last feedback; if none is graded, the best of all."""
    graded = [attempt for attempt in _since_feedback(state) if attempt["score"] is not None]
    return best_of(graded or _eligible(state))


def _eligible(state: State) -> list[AttemptRecord]:
    """The attempts that may win. One from before a side effect would not mention it."""
    acted = side_effect_attempt(state)
    return state["attempts"][acted["number"] - 1 if acted else 0 :]


def _since_feedback(state: State) -> list[AttemptRecord]:
    return [x for x in _eligible(state) if x["number"] > state["progress"]["feedback_after"]]


def replaced(state: State, attempt: AttemptRecord, **changes: Any) -> list[Any]:
    """The attempts, with changes to one."""
    return [{**a, **changes} if a is attempt else a for a in state["attempts"]]


def left_by(state: State, record: AttemptRecord) -> Left:
    pairs = zip(state["attempts"], state.get("reflexion_left") or (), strict=False)
    found = (left for attempt, left in pairs if attempt["number"] == record["number"])
    return next(found, Left(messages=[], state={}))


def as_attempt(state: State, record: AttemptRecord) -> Attempt:
    """The record as evaluators see it. Each gets its own copy, so none can affect the next."""
    run = state["run"]
    return Attempt(
        task=run["task"],
        messages=list(state["messages"]),
        answer=record["answer"],
        data=plain(run["data"]),
        trajectory=[move.copy() for move in record["trajectory"]],
        artifacts=plain(record["artifacts"]),
        number=record["number"],
        threshold=run["settings"]["threshold"],
        state=dict(left_by(state, record)["state"]),
    )
