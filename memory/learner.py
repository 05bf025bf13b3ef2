"""`Learner`: the one owner of recall and learning. It knows no graph, state or checkpoint."""

import copy
import logging
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import as_messages, task_id_of
from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.core.result import Way
from langgraph_reflexion.core.steps import Steps, arun, bounded, call, run
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.advising import advise, log
from langgraph_reflexion.memory.capacity import make_room
from langgraph_reflexion.memory.chroma.transaction import Transaction
from langgraph_reflexion.memory.intake import as_trace
from langgraph_reflexion.memory.learning import FeedbackReach, Learning, Question, Source
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.mistakes import Mistake, checks_of, mistakes_in
from langgraph_reflexion.memory.records import (
    CURVE,
    EXAMPLES_TRIAL,
    GROWTH,
    HOUSE,
    RETRIES,
    Key,
    check_key,
    lesson_key,
    mistake_key,
    run_key,
    seen_key,
    task_key,
    ungraded_key,
)
from langgraph_reflexion.memory.redaction import redacted
from langgraph_reflexion.memory.retries import count_retries, reflecting_pays
from langgraph_reflexion.memory.sources import SOURCES
from langgraph_reflexion.memory.store import LessonStore
from langgraph_reflexion.memory.track_record import count_first_attempt
from langgraph_reflexion.memory.ungraded import joined_to_its_run
from langgraph_reflexion.models.asking import ask
from langgraph_reflexion.models.meter import warn
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.tuning import Model, terse

T = TypeVar("T")

logger = logging.getLogger(__name__)

MEMORY_SECONDS = 10.0
QUESTIONS_PER_RUN = 5


class Learner:
    """Recalls lessons into a conversation, and learns from how it went.

    Args:
        memory: Where lessons are kept.
        model: Words the rules. Without one, a check's complaint is itself the rule.
        feedback_reach: Whether a person's feedback is recalled for `similar` tasks or `all`.

    Attributes:
        sources: Each turns a trace into lessons. Append your own.

    Example:
        >>> learner = Learner(LessonStore())
        >>> chat = [("user", "How do I get a refund?"), ("assistant", "Write to us.")]
        >>> _ = learner.learn(chat, passed=False, feedback="Name the 30-day deadline.")
        >>> [lesson.text for lesson in learner.recall("Can I have a refund?").lessons]
        ['A reviewer said: Name the 30-day deadline.']
    """

    def __init__(
        self,
        memory: LessonStore,
        model: Model | str | None = None,
        *,
        feedback_reach: FeedbackReach = "similar",
    ) -> None:
        if not isinstance(memory, LessonStore):
            raise InputError(f"memory is {memory!r}. Use a LessonStore.")
        self.memory, self.feedback_reach = memory, checked_reach("feedback_reach", feedback_reach)
        self.model = None if model is None else as_model(model, "model")
        self.sources: list[Source] = list(SOURCES)

    def recall(self, task: str | Sequence[Any]) -> Advice:
        """The advice for a task, given as text or as a conversation."""
        return run(self._recalling(task))

    async def arecall(self, task: str | Sequence[Any]) -> Advice:
        return await arun(self._recalling(task))

    def learn(
        self,
        conversation: Sequence[Any] | Mapping[str, Any],
        *,
        passed: bool | None = None,
        feedback: str = "",
        correction: str | None = None,
        user: str | None = None,
        advice: Advice | None = None,
    ) -> list[Lesson]:
        """Learn from a finished run, and return the new lessons and examples. Twice is as once.

        Args:
            conversation: Messages that end with the answer, a loop's result, or a `Trace`.
            passed: Whether the answer was right, if anyone knows.
            feedback: What a person said was wrong with it.
            correction: The right answer.
            user: Whose run it was. It is kept with what is learned.
            advice: What `recall` gave for this run.
        """
        trace, namespace = as_trace(conversation, passed, feedback, correction, user, advice)
        return run(self._for_result(namespace).learning(trace))

    async def alearn(
        self,
        conversation: Sequence[Any] | Mapping[str, Any],
        *,
        passed: bool | None = None,
        feedback: str = "",
        correction: str | None = None,
        user: str | None = None,
        advice: Advice | None = None,
    ) -> list[Lesson]:
        trace, namespace = as_trace(conversation, passed, feedback, correction, user, advice)
        return await arun(self._for_result(namespace).learning(trace))

    def scoped(self, namespace: str) -> "Learner":
        """The same learner, on another namespace of its store."""
        view = copy.copy(self)
        view.memory = self.memory.scoped(namespace)
        return view

    def recalling(
        self,
        messages: Sequence[BaseMessage],
        run_id: str,
        task_id: str,
        mistakes: Sequence[Mistake] | None = None,
    ) -> Steps[Advice]:
        """For the loop's nodes. A retry passes the `mistakes` just made, and gets everything."""
        return self._in_time(lambda: advise(self.memory, messages, run_id, task_id, mistakes))

    def choosing_a_way(self, run_id: str) -> Steps[Way]:
        """For the strategy `auto`: how this run retries."""
        record = yield from self._in_time(lambda: self.memory.records([RETRIES])[RETRIES])
        return "reflexion" if reflecting_pays(record, run_id) else "refine"

    def learning(
        self, trace: Trace, may_ask: Callable[[], bool] = lambda: True
    ) -> Steps[list[Lesson]]:
        """For the loop's nodes. `may_ask` says whether the budget allows another model call."""
        if self.memory.is_frozen:
            return []
        learning = yield from self._in_time(lambda: self._write(trace, None))
        if learning.open_questions:
            answers = yield from self._answers(learning.open_questions, may_ask)
            learning = yield from self._in_time(lambda: self._write(trace, answers))
        for lesson, what in learning.events:
            log(trace["run_id"], lesson, what)
        return learning.learned

    def _recalling(self, task: object) -> Steps[Advice]:
        messages = as_messages(task)
        return self.recalling(messages, str(uuid.uuid4()), task_id_of(messages))

    def _for_result(self, namespace: str | None) -> "Learner":
        """A result goes into its own namespace, unless the store names one."""
        return self.scoped(namespace) if namespace and self.memory.namespace == "default" else self

    def _write(self, given: Trace, answers: Mapping[Question, str] | None) -> Learning:
        """Before there are `answers`, a pass that has questions changes nothing."""
        clean = redacted(given, self.memory.redact)
        replies = {x: redacted(said, self.memory.redact) for x, said in (answers or {}).items()}

        def change(records: Transaction) -> Learning:
            before = dict(records.changes)
            trace = joined_to_its_run(records, clean)
            learning = Learning(
                trace=trace,
                counted_before=records.get(run_key(trace["run_id"])) is not None,
                records=records,
                min_similarity=self.memory.min_similarity,
                keeps_examples=self.memory.examples_shown > 0,
                feedback_reach=self.feedback_reach,
                approval=self.memory.approval,
                answers=replies,
            )
            graded = [x for x in trace["attempts"] if x["score"] is not None]
            counts = graded and trace["passed"] is not None
            if counts and not learning.counted_before and learning.is_new():
                learning.attempts = copy.deepcopy(graded)
            for source in (*self.sources, count_first_attempt, count_retries):
                source(learning)
            if learning.open_questions and answers is None:
                records.changes = before
            else:
                make_room(learning, self.memory.capacity, before)
                learning.learned = records.lessons(lesson.id for lesson in learning.learned)
            return learning

        return self.memory.change(change, list(_keys(clean)))

    def _answers(
        self, questions: Sequence[Question], may_ask: Callable[[], bool]
    ) -> Steps[dict[Question, str]]:
        answers = {}
        for question in list(dict.fromkeys(questions))[:QUESTIONS_PER_RUN]:
            if self.model is None:
                answers[question] = question.without_model
            elif may_ask():
                try:
                    model = terse(self.model, 48, stop=["\n"])
                    answers[question] = yield from ask(model, as_messages(question.turns))
                except Exception as error:
                    logger.warning("The model failed to write a lesson: %s", type(error).__name__)
                    warn(f"No rule was written for {question.topic}. {describe(error)}")
                    break
        return answers

    def _in_time(self, work: Callable[[], T]) -> Steps[T]:
        if load := self.memory.database.embedder.pending_load:
            yield from call(load)  # a first download may take minutes, and shows its progress
        return (yield from bounded(MEMORY_SECONDS, work))


def checked_reach(argument: str, value: FeedbackReach) -> FeedbackReach:
    if value not in get_args(FeedbackReach):
        raise InputError(f"{argument} is {value!r}. Use 'similar' or 'all'.")
    return value


def _keys(trace: Trace) -> Iterator[Key[Any]]:
    """Most of what learning will read, so that one call can fetch it."""
    yield from (run_key(trace["run_id"]), seen_key(trace["run_id"]), task_key(trace["task_id"]))
    yield from (
        HOUSE,
        GROWTH,
        CURVE,
        EXAMPLES_TRIAL,
        check_key(None),
        ungraded_key(trace["run_id"]),
    )
    for attempt in trace["attempts"]:
        yield from map(check_key, checks_of(attempt))
        yield from (mistake_key(*mistake) for mistake in mistakes_in(attempt))
        yield from (lesson_key(lesson["id"]) for lesson in attempt["lessons"])
