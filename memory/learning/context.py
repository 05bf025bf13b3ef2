"""What a source of lessons is given: one trace, the namespace's records, and a model to ask."""

import copy
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

from langgraph_reflexion.core.attempts import Mistake, lines_of_descent
from langgraph_reflexion.core.conversation import ToolCall, calls_in
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.core.result import AttemptRecord, Move
from langgraph_reflexion.core.trace import Trace, Turn
from langgraph_reflexion.memory.guards.backtest import RecentRuns, Recorded
from langgraph_reflexion.memory.learning.meaning import is_verdict
from langgraph_reflexion.memory.learning.origin import Origin
from langgraph_reflexion.memory.lesson import REPORT, Lesson
from langgraph_reflexion.memory.privacy.masks import template_of
from langgraph_reflexion.memory.storage.records import Filter, Records
from langgraph_reflexion.memory.storage.schema import Growth, day_of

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
    """A request to the model for one line of text, which it may leave empty."""

    turns: tuple[tuple[str, str], ...]  # each with its role: "user" or "assistant"
    topic: str = "this run"  # names it in a warning
    without_model: str = ""  # the answer of a learner that has no model
    optional: bool = False  # the rest of the run is stored first, and it needs a budget
    tokens: int = 48  # the most that the embedded model writes
    choices: tuple[str, ...] = ()  # if the answer is one of these words
    details: tuple[str, ...] = ()  # further fields of a reply in JSON, each a text or empty
    embedded_turns: tuple[tuple[str, str], ...] = ()  # a shorter prompt for the embedded model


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
    passed_lately: Sequence[Lesson] = ()  # examples that were not stored
    recent: RecentRuns = field(default_factory=RecentRuns)
    details: Mapping[Question, Mapping[str, str]] = field(default_factory=dict)
    open_questions: list[Question] = field(default_factory=list)
    learned: list[Lesson] = field(default_factory=list)
    events: list[tuple[Lesson, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        trace = self.trace
        self.records.user = trace["user"]
        run = self.records.run(trace["run_id"])
        self.is_first_heard = not run or run.outcome in (None, "open", "unfinished")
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
    def origin(self) -> Origin:
        return Origin(self.trace)

    @cached_property
    def recorded(self) -> Recorded | None:
        """Its whole chat's calls, if it is graded."""
        trace = self.trace
        if trace["passed"] is None or trace.get("form_only"):
            return None
        earlier = answered([move for turn in trace["messages"] for move in turn.get("calls", ())])
        own = self.episode.calls[len(self.episode.earlier_calls) :]
        return Recorded(trace["run_id"], trace["passed"], [*earlier, *own])

    def is_verdict(self, text: str) -> bool:
        return is_verdict(text, self.records.vectors.of_texts, self.min_similarity)

    def is_new(self, *what: str) -> bool:
        """Whether this part of the run is being learned for the first time."""
        return self.records.mark_learned(self.trace["run_id"], *what)

    def is_new_witness(self, *what: str, by_task: bool = False) -> bool:
        """Whether this is fresh evidence. Each day a user counts once, and so does an owner's task.

        Args:
            by_task: Whether each of a user's tasks counts too.
        """
        user, task = self.trace["user"], self.trace["task_id"]
        witness = (user, task if by_task or not user else None, day_of(time.time()))
        return self.records.mark_learned("witness", *what, *witness)

    def was_learned(self, *what: str) -> bool:
        return self.records.marked_at("learned", self.trace["run_id"], *what) is not None

    def similarity_to(self, example: Lesson) -> float:
        """How like this run's task an example's is. Between procedures, names do not count."""
        own, other = self.trace["task"], example.search_text
        if example.calls:
            own = template_of(own, self.origin.all_values)
            other = template_of(other, example.own_values)
        return self.records.embedder.similarity(own, other)

    def is_unlike(self, task: str) -> bool:
        return self.records.embedder.similarity(self.trace["task"], task) < self.min_similarity

    def create(self, why: str, **fields: Any) -> Lesson:
        """Store a lesson from this trace, given its `id`, `kind`, `text` and `status`.

        If that id is taken, the lesson that has it is returned. One that a person has rejected is
        returned as such, and not stored. Its origin decides its audience, as in `draft`.
        """
        return self.add(self.origin.masked(self.draft(**fields)), why)

    def draft(
        self, *, id: str, by_team: bool = False, failure: str | None = None, **fields: Any
    ) -> Lesson:
        """A lesson of this run, as yet unmasked. One from a user's run, or an agent's, is private.

        Args:
            by_team: Whether it is the team's own word, whoever's run it is about.
        """
        trace = self.trace
        is_private = fields.get("check") == REPORT or (bool(trace["user"]) and not by_team)
        return Lesson(
            id=self.own_id(id, is_private),
            audience="its user" if is_private else "everyone",
            namespace=self.records.namespace,
            created_at=now(),
            task_id=trace["task_id"],
            run_id=trace["run_id"],
            user=trace["user"],
            failure=failure and failure[:FAILURE_CHARACTERS],
            **{"task": trace["task"], **fields},
        )

    def own_id(self, id: str, is_private: bool) -> str:
        """The id for a private or a shared lesson. Each user has their own of a private one."""
        known, user = self.records.lesson(id), self.trace["user"]
        if not known or known.audience == "everyone":
            return digest(id, user) if is_private else id
        # A lesson from an earlier format has the plain id, though it is private.
        return id if is_private and known.user == user else digest(id, is_private and user)

    def add(self, lesson: Lesson, why: str) -> Lesson:
        """Store a masked draft, unless its id is taken or a person has rejected it."""
        if known := self.records.lesson(lesson.id):
            return known
        if self.records.is_barred(lesson):
            return replace(lesson, status="rejected")
        lesson = replace(lesson, status="pending") if self.approval or lesson.refusal else lesson
        self.learned.append(lesson := self.records.add(lesson))
        held = f". It waits for a reviewer, since {lesson.refusal}" if lesson.refusal else ""
        self._note(lesson, f"learned: {why}{held}")
        return lesson

    def change(self, lesson: Lesson, why: str, **changes: Any) -> Lesson:
        """Change a lesson. No source can bring back a rejected one, or put a pending one to use."""
        if lesson.status == "rejected":
            return lesson
        if lesson.status == "pending" and changes.get("status") != "retired":
            changes.pop("status", None)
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
        """The mistake's rule for this user, unless it is retired. It may be pending or rejected."""
        rule = self.records.rule(mistake)
        return rule if rule and rule.status != "retired" else None

    def recurred(self, mistake: Mistake) -> bool:
        """Whether it was first made on another task, or by another user."""
        first, own = self.records.mistake(mistake), (self.trace["task_id"], self.trace["user"])
        return first.task_id is not None and (first.task_id, first.user) != own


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
