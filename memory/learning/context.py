"""What a source of lessons is given: one trace, the namespace's records, and a model to ask."""

import copy
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

from langgraph_reflexion.core.attempts import Mistake, lines_of_descent
from langgraph_reflexion.core.conversation import ToolCall, calls_in
from langgraph_reflexion.core.ids import now
from langgraph_reflexion.core.result import AttemptRecord, Move
from langgraph_reflexion.core.trace import Trace, Turn
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.masking import OwnValues
from langgraph_reflexion.memory.storage.records import Filter, Records
from langgraph_reflexion.memory.storage.schema import Growth, day_of, rule_id

FeedbackReach = Literal["similar", "all"]

FAILURE_CHARACTERS = 2000
SWEEPS = 20  # for each `capacity` of new rows, since ranking a namespace is slow


@dataclass(frozen=True)
class Episode:
    """A request with all the turns and calls that served it. An outcome belongs to all of it."""

    trace: Trace

    @cached_property
    def turns(self) -> list[Turn]:
        """The turns from the request on. The last attempt follows, unless it was a pleasantry."""
        turns, task = self.trace["messages"], self.trace["task"]
        turns = turns[: len(turns) - self.trace.get("closing", 0)]
        asked = [n for n, x in enumerate(turns) if (x["role"], x["text"]) == ("human", task)]
        return turns[asked[-1] if asked else -1 :]

    @cached_property
    def earlier_calls(self) -> list[ToolCall]:
        """The calls of the turns before the last."""
        return answered([move for turn in self.turns for move in turn.get("calls", ())])

    @cached_property
    def calls(self) -> list[ToolCall]:
        """The calls that led to the answer."""
        own = [x for x in self.trace["attempts"] if x["answer"] == self.trace["answer"]]
        return [*self.earlier_calls, *answered(own[-1]["trajectory"] if own else [])]

    @cached_property
    def lines(self) -> list[list[ToolCall]]:
        """The calls of each attempt and its repairs. Parallel candidates are kept apart."""
        lines = lines_of_descent(self.trace["attempts"]) or [[]]
        return [answered([move for x in line for move in x["trajectory"]]) for line in lines]

    @property
    def is_one_turn(self) -> bool:
        return sum(turn["role"] == "human" for turn in self.turns) <= 1

    @property
    def answer(self) -> str | None:
        """What the user was last told about the request."""
        if not self.trace.get("closing"):
            return self.trace["answer"]
        return next((x["text"] for x in reversed(self.turns) if x["role"] == "ai"), None)


def answered(moves: list[Move]) -> list[ToolCall]:
    """The calls that got a result."""
    return calls_in([move for move in moves if move.get("status") != "unanswered"])


class Source(Protocol):
    """Turns a trace into lessons. It may be run again, so it must touch only its `Learning`."""

    def __call__(self, learning: "Learning", /) -> object: ...


@dataclass(frozen=True)
class Question:
    """A request to the model for one line of text."""

    turns: tuple[tuple[str, str], ...]  # each with its role: "user" or "assistant"
    topic: str = "this run"  # names it in a warning
    without_model: str = ""  # the answer of a learner that has no model
    optional: bool = False  # the rest of the run is stored first, and it needs a budget
    tokens: int = 48  # the most that the embedded model writes


class Solved(NamedTuple):
    """A passed episode, without its customer's values."""

    task: str
    text: str
    steps: str | None
    calls: tuple[ToolCall, ...] = ()


@dataclass(kw_only=True)
class Learning:
    """One trace being learned from.

    Attributes:
        attempts: A copy of the trace's graded attempts; none if this run was learned from before.
        is_first_heard: True the first time that this run's answer is reported.
        daily_calls: The model calls that the namespace may make in a day; 0 without a model.
        brief: Whether the model is the embedded one, which reads slowly.
        spent: The calls and tokens that this run's questions took, as yet uncounted.
        learned: The new lessons so far.
        events: Every lesson that changed, with why.
    """

    trace: Trace
    attempts: Sequence[AttemptRecord] = field(init=False)
    is_first_heard: bool = field(init=False)
    records: Records
    min_similarity: float
    keeps_examples: bool
    approval: bool
    feedback_reach: FeedbackReach
    answers: Mapping[Question, str | None]
    daily_calls: int = 0
    brief: bool = False
    spent: Counter[str] = field(default_factory=Counter)
    passed_lately: Sequence[tuple[Solved, str | None, float]] = ()  # each with its user and time
    open_questions: list[Question] = field(default_factory=list)
    learned: list[Lesson] = field(default_factory=list)
    events: list[tuple[Lesson, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        trace = self.trace
        run = self.records.run(trace["run_id"])
        self.is_first_heard = not run or run.outcome in (None, "open")
        graded = [x for x in trace["attempts"] if x["score"] is not None]
        counts = graded and trace["passed"] is not None
        self.attempts = copy.deepcopy(graded) if counts and self.is_new() else ()

    def ask(self, question: Question) -> str | None:
        """The model's reply, or `None` if there is none yet or will be none.

        Nobody waits for a model while holding the store. So a pass over a trace that asks a
        required question is undone, and runs again with the reply.
        """
        if question not in self.answers and (self.may_ask or not question.optional):
            self.open_questions.append(question)
        return self.answers.get(question)

    @property
    def is_complete(self) -> bool:
        """Whether it can be stored, though optional questions may be open."""
        return all(question.optional for question in self.open_questions)

    @property
    def may_ask(self) -> bool:
        """Whether today's budget has room for an optional question."""
        return calls_today(self.records) + self.spent["model_calls"] < self.daily_calls

    @cached_property
    def episode(self) -> Episode:
        return Episode(self.trace)

    @cached_property
    def values(self) -> OwnValues:
        turns, attempts = self.trace["messages"], self.trace["attempts"]
        moves = [move for turn in turns for move in turn.get("calls", ())]
        calls = calls_in([*moves, *(move for x in attempts for move in x["trajectory"])])
        said = [self.trace["task"], *(x["text"] for x in turns if x["role"] == "human")]
        others = [x["text"] for x in turns if x["role"] in ("system", "ai")]
        others += [attempt["answer"] for attempt in attempts]
        return OwnValues(said, calls, others, named=bool(self.trace["user"]) or len(said) > 2)

    def general(self, text: str) -> str:
        """The text with this run's values masked, unless it is a lone anonymous question."""
        return self.values.general(text) if self.values.are_personal else text

    def is_new(self, *what: str) -> bool:
        """Whether this part of the run is being learned for the first time."""
        return self.records.mark_learned(self.trace["run_id"], *what)

    def was_learned(self, *what: str) -> bool:
        return self.records.marked_at("learned", self.trace["run_id"], *what) is not None

    @property
    def holds_back(self) -> bool:
        """Whether new lessons are `pending`."""
        return self.approval or self.trace.get("trust") == "shared"

    def vouches_for(self, lesson: Lesson) -> bool:
        """Whether a second authenticated user's word is enough to put it to use."""
        others = lesson.user not in (None, self.trace["user"])
        return lesson.status == "pending" and others and self.holds_back and not self.approval

    def is_unlike(self, task: str) -> bool:
        return self.records.embedder.similarity(self.trace["task"], task) < self.min_similarity

    def create(self, why: str, *, failure: str | None = None, **fields: Any) -> Lesson:
        """Store a lesson from this trace, given its `id`, `kind`, `text` and `status`.

        If that id is taken, the lesson that has it is returned. One that a person has rejected is
        returned as such, and not stored.
        """
        if known := self.records.lesson(fields["id"]):
            agreed = self.vouches_for(known) and known.text == fields["text"]
            return self.release(known) if agreed else known
        trace = self.trace
        lesson = Lesson(
            namespace=self.records.namespace,
            created_at=now(),
            task_id=trace["task_id"],
            run_id=trace["run_id"],
            user=trace["user"],
            failure=failure and failure[:FAILURE_CHARACTERS],
            **{"task": trace["task"], **fields},
        )
        if self.records.is_barred(lesson):
            return replace(lesson, status="rejected")
        lesson = replace(lesson, status="pending") if self.holds_back else lesson
        self.learned.append(lesson := self.records.add(lesson))
        self._note(lesson, f"learned: {why}")
        return lesson

    def change(self, lesson: Lesson, why: str, **changes: Any) -> Lesson:
        """Change a lesson. No source can bring back a rejected one, or put a pending one to use."""
        if lesson.status == "rejected":
            return lesson
        if lesson.status == "pending" and changes.get("status") != "retired":
            changes.pop("status", None)
        return self._save(lesson, why, changes)

    def release(self, lesson: Lesson, **changes: Any) -> Lesson:
        """Put a pending lesson to use, as a second user has confirmed it."""
        why = "a second user said the same"
        return self._save(lesson, why, {**changes, "status": lesson.status_in_use})

    def _save(self, lesson: Lesson, why: str, changes: Mapping[str, Any]) -> Lesson:
        differs = any(getattr(lesson, name) != value for name, value in changes.items())
        lesson = self.records.save(lesson, **changes)
        if differs:
            self._note(lesson, f"{changes.get('status', 'changed')}: {why}")
        return lesson

    def _note(self, lesson: Lesson, what: str) -> None:
        self.events.append((lesson, what))
        self.records.note(lesson.id, what)

    def known_keys(self, check: str, keys: Sequence[str]) -> list[str]:
        """The keys under which a mistake in this check is on record."""
        return [key for key in keys if self.records.knows(Mistake(check, key))]

    def rule_for(self, mistake: Mistake) -> Lesson | None:
        """The mistake's rule, unless that is retired. It may be pending or rejected."""
        rule = self.records.lesson(rule_id(mistake, self.records.mistake(mistake)))
        return rule if rule and rule.status != "retired" else None

    def recurred(self, mistake: Mistake) -> bool:
        """Whether it was first made on another task."""
        return self.records.mistake(mistake).task_id not in (None, self.trace["task_id"])


def calls_today(records: Records) -> int:
    return sum(day.model_calls for day in records.days_since(day_of(time.time())))


def make_room(learning: Learning, capacity: int) -> None:
    """Keep a namespace within its capacity, by forgetting its least useful lessons and mistakes.

    A sweep removes at most as many as were added since the last one. So a namespace that is already
    over its capacity stops growing, and does not shrink.
    """
    records, step = learning.records, max(1, capacity // SWEEPS)
    if not (added := sum(map(len, records.created.values()))):
        return
    before = records.setting(Growth).rows
    records.set(Growth, rows=before + added)
    if before // step == (before + added) // step:
        return

    def excess(held: int) -> int:
        return max(0, min(held - (capacity - step + 1), step + added))

    if count := excess(records.count_mistakes()):
        records.forget_rare_mistakes(count)
    if count := excess(records.count_matching(Filter())):
        gone = records.least_useful(count)
        records.delete([lesson.id for lesson in gone])
        learning.events += [(lesson, "forgotten: the namespace is full") for lesson in gone]
