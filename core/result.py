"""A run's result, which is plain JSON, and the choice of its best attempt."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

StopReason = Literal[
    "passed", "max_attempts", "no_progress", "limit", "approved", "rejected", "error"
]
RetryStrategy = Literal["refine", "reflexion", "resample", "search"]
REVIEW = "review"  # the name of a person's score
TYPED = "structured_response"  # the state key of an agent's typed answer
BY_PERSON = {"by": "person"}  # the details of a reviewer's score
FORM_ONLY = {"checked": "form"}  # the details of a pass that does not say that the answer is right
FROM_MEMORY, CHECKS_MEMORY = "from_memory", "checks_memory"  # as artifacts of a classifier


class Usage(TypedDict):
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: NotRequired[int]  # of the input tokens, where a server reports any
    cost: NotRequired[float]  # US dollars, for the `priced_tokens`: those of known models
    priced_tokens: NotRequired[int]


class Move(TypedDict):
    """One step of an attempt. For a tool call, `action` shows its `tool` and `arguments`."""

    thought: str
    action: str
    observation: str
    status: NotRequired[Literal["error", "success", "unanswered"]]  # else its text tells
    sent_back: NotRequired[bool]  # whether it is unanswered because memory stopped it
    tool: NotRequired[str]
    arguments: NotRequired[dict[str, Any]]  # missing where they were no valid JSON object


class RecalledLesson(TypedDict):
    id: str
    kind: str
    status: str
    text: str
    why: NotRequired[str]
    from_run: NotRequired[str | None]  # `None` if a person wrote it


class ShownCall(TypedDict):
    """A call of a procedure, which a prompt can show as a real turn."""

    name: str
    args: dict[str, Any]
    result: NotRequired[str]


class RecalledExample(TypedDict):
    id: str
    task: str
    text: str
    steps: NotRequired[str]
    calls: NotRequired[list[ShownCall]]
    stand_ins: NotRequired[list[str]]  # the made-up values in those
    case: NotRequired[bool]  # whether it stands in the casebook


class Vote(TypedDict):
    """Memory's likeliest labels, the first one's lead, and how often such a lead was right."""

    labels: list[str]
    margin: float
    right: float


class Holdout(TypedDict):
    """The draw: the chance of going without each lesson, or the `examples`, and which it was."""

    chances: dict[str, float]
    without: str | None  # or `memory`, in a control run
    control: NotRequired[float]  # the chance of that


class Recalled(TypedDict):
    """What memory showed an attempt, and the ids of what it withheld."""

    lessons: list[RecalledLesson]
    examples: NotRequired[list[RecalledExample]]
    withheld: NotRequired[list[str]]
    holdout: NotRequired[Holdout]
    vote: NotRequired[Vote]


class ScoreRecord(TypedDict):
    name: str
    status: Literal["graded", "skipped", "error"]
    value: float | None
    passed: bool
    feedback: str
    mistakes: dict[str, str]
    details: dict[str, Any]
    facts: NotRequired[str]
    outcome: NotRequired[str]  # a digest


class AttemptRecord(Recalled):
    number: int
    parent: NotRequired[int | None]  # the attempt that it was shown, to repair
    round: NotRequired[int]  # shared by candidates that were made at once
    answer: str
    passed: bool
    score: float | None
    reflection: str | None
    artifacts: dict[str, Any]
    usage: Usage
    trajectory: list[Move]
    scores: list[ScoreRecord]
    model: NotRequired[str]  # that answered, as `provider:name`, if its reply says so
    unfinished: NotRequired[bool]  # its answer was cut off, refused or an error's text
    side_effects: NotRequired[list[str]]  # the tools that it called, and that must not run again
    rewrites: NotRequired[int]  # the attempt whose tool results it answered from, with no tools


class Result(TypedDict):
    run_id: str
    task: str
    task_id: str
    namespace: str
    answer: str | None
    passed: bool
    score: float | None
    best: int | None
    error: str | None
    warnings: list[str]
    stop_reason: StopReason
    attempts: list[AttemptRecord]
    usage: Usage
    hidden: NotRequired[ScoreRecord]
    request: NotRequired[str]  # in a chat whose last turn, the `task`, only agrees to this
    user: NotRequired[str]
    strategy: NotRequired[RetryStrategy]  # what `auto` chose
    from_memory: NotRequired[bool]  # whether memory gave the answer, with no model


def failures(attempt: AttemptRecord) -> list[ScoreRecord]:
    return [s for s in attempt["scores"] if s["status"] == "graded" and not s["passed"]]


def feedback_on(attempt: AttemptRecord) -> str | None:
    """What a person said of the attempt."""
    last = attempt["scores"][-1] if attempt["scores"] else None
    return last["feedback"] if last and last["details"] == BY_PERSON else None


def checks_only_form(attempt: AttemptRecord) -> bool:
    return all(score["details"] == FORM_ONLY for score in attempt["scores"])


def best_of(attempts: Sequence[AttemptRecord]) -> AttemptRecord:
    """A passing attempt, else the highest score. On a tie, what most candidates agree on, and
    then the earliest.
    """
    top = max(map(_standing, attempts))
    tied = [attempt for attempt in attempts if _standing(attempt) == top]
    votes = Counter(_outcome(x) for x in tied if "round" in x)
    return max(tied, key=lambda attempt: votes[_outcome(attempt)]) if votes else tied[0]


def _standing(attempt: AttemptRecord) -> tuple[bool, float]:
    return attempt["passed"], -1 if attempt["score"] is None else attempt["score"]


def _outcome(attempt: AttemptRecord) -> tuple[str, ...]:
    """What its checks say that it came to, or else its words."""
    outcomes = tuple(score["outcome"] for score in attempt["scores"] if "outcome" in score)
    return outcomes or tuple(attempt["answer"].casefold().rstrip(".。 \n").split())


def failed_by(feedback: str, attempt: AttemptRecord, evaluators: int) -> dict[str, Any]:
    """The changes to an attempt when a person, as one more evaluator, fails it."""
    score: ScoreRecord = {
        "name": REVIEW,
        "status": "graded",
        "value": 0.0,
        "passed": False,
        "feedback": feedback,
        "mistakes": {},
        "details": dict(BY_PERSON),
    }
    mean = fmean([attempt["score"] or 0] * evaluators + [0])
    return {"passed": False, "score": mean, "scores": [*attempt["scores"], score]}
