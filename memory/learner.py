"""`Learner`: the one owner of recall and learning. It knows no graph, state or checkpoint."""

import copy
import logging
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, get_args

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.attempts import Mistake
from langgraph_reflexion.core.conversation import (
    ToolFailed,
    as_messages,
    judged,
    task_id_of,
)
from langgraph_reflexion.core.errors import InputError, StoreError, describe
from langgraph_reflexion.core.result import RetryStrategy
from langgraph_reflexion.core.steps import Steps, arun, bounded, call, run
from langgraph_reflexion.core.telemetry import advice_facts, note_attempt, note_learned, observed
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.checking import Check, as_call, check_call
from langgraph_reflexion.memory.choice import advise, log_event, room_in
from langgraph_reflexion.memory.guards.backtest import RecentRuns
from langgraph_reflexion.memory.learning.context import (
    FeedbackReach,
    Learning,
    Source,
    make_room,
)
from langgraph_reflexion.memory.learning.intake import as_trace, joined_to_its_run
from langgraph_reflexion.memory.learning.meaning import with_closing
from langgraph_reflexion.memory.learning.sources import SOURCES
from langgraph_reflexion.memory.learning.sources.examples import example_of
from langgraph_reflexion.memory.learning.writer import Writer
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.mistakes.kept import keep_run
from langgraph_reflexion.memory.privacy.redaction import redacted
from langgraph_reflexion.memory.proof.outcomes import note_recall
from langgraph_reflexion.memory.proof.selection import count_vote, score_selectors
from langgraph_reflexion.memory.proof.strategies import best_strategy, count_retries
from langgraph_reflexion.memory.proof.trials import count_first_attempt, count_spending
from langgraph_reflexion.memory.recall.examples import Selector
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import Retries
from langgraph_reflexion.memory.store import LessonStore
from langgraph_reflexion.models.embedded import is_embedded
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model

T = TypeVar("T")

logger = logging.getLogger(__name__)

MEMORY_SECONDS = 10.0
DAILY_CALLS, PASSES_KEPT = 200, 200


class Learner:
    """Recalls lessons into a conversation, and learns from how it went.

    Args:
        memory: Where lessons are kept.
        model: Words rules, reflects on failed episodes, and compares a new lesson with its nearest.
            Without one, templates write.
        feedback_reach: Whether a person's feedback is recalled for `similar` tasks or `all`.
        sources: Each turns a trace into lessons. By default `SOURCES`; to add one of your own,
            pass `[*SOURCES, yours]`.
        selector: Chooses a task's examples from a `Shortlist`. By default, the built-in one that
            has done best in the namespace.
        tool_failed: Says whether a tool's call failed, given its `tool`, `arguments` and
            `result`, and our own reading as `failed`. With `None`, that reading stands.
        daily_calls: Once the namespace has made this many model calls in a day, no more are made
            to reflect or to compare. Rules are still worded.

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
        sources: Iterable[Source] = SOURCES,
        selector: Selector | None = None,
        tool_failed: ToolFailed | None = None,
        daily_calls: int = DAILY_CALLS,
    ) -> None:
        if not isinstance(memory, LessonStore):
            raise InputError(f"memory is {memory!r}. Use a LessonStore.")
        self.memory, self.feedback_reach = memory, checked_reach("feedback_reach", feedback_reach)
        self.model = None if model is None else as_model(model, "model")
        self.sources: list[Source] = list(sources) if isinstance(sources, Iterable) else []
        if not isinstance(sources, Iterable) or not all(map(callable, self.sources)):
            raise InputError(f"sources is {sources!r}. Use a list of functions of a Learning.")
        if not (selector is None or callable(selector)):
            raise InputError(f"selector is {selector!r}. Use a function of a Shortlist.")
        if not (tool_failed is None or callable(tool_failed)):
            raise InputError(f"tool_failed is {tool_failed!r}. Use a function of a tool's call.")
        if type(daily_calls) is not int or daily_calls < 0:
            raise InputError(f"daily_calls is {daily_calls!r}. Use a whole number from 0.")
        self.selector, self.tool_failed, self.daily_calls = selector, tool_failed, daily_calls
        # To set beside a failure where the store keeps no examples.
        self._passed = deque[Lesson](maxlen=PASSES_KEPT)
        self._graded = RecentRuns()  # to backtest a model's guard on

    def recall(
        self,
        task: str | Sequence[Any],
        *,
        tools: Collection[str] = (),
        user: str | None = None,
        follows: str | None = None,
    ) -> Advice:
        """The advice for a task, given as text or as a conversation.

        Args:
            tools: The names of the agent's tools, whose rules it then gets for any task.
            user: Whose run it is. They hear their own lessons beside the shared ones.
            follows: The `run_id` of the chat's previous turn, so that the chat keeps its draw.
                Without it, that run is looked for by the conversation's words.
        """
        return run(self._recalling(task, tools, user, follows))

    async def arecall(
        self,
        task: str | Sequence[Any],
        *,
        tools: Collection[str] = (),
        user: str | None = None,
        follows: str | None = None,
    ) -> Advice:
        return await arun(self._recalling(task, tools, user, follows))

    def learn(
        self,
        conversation: Sequence[Any] | Mapping[str, Any],
        *,
        passed: bool | None = None,
        feedback: str = "",
        correction: str | None = None,
        user: str | None = None,
        by: str | None = None,
        advice: Advice | None = None,
        run_id: str | None = None,
        agent_model: str | None = None,
    ) -> list[Lesson]:
        """Learn from a finished run, and return the new lessons and examples.

        Learning the same run again changes nothing.

        Args:
            conversation: Messages that end with the answer, a loop's result, or a `Trace`.
            passed: Whether the answer was right, if anyone knows. For a run that raised, give
                `False` and its request.
            feedback: What a person said was wrong with it.
            correction: The right answer.
            user: Whose run it was. What it teaches reaches only them, until it is shared.
            by: Who on your team gave the feedback or the correction, which then reach everyone.
            advice: What `recall` gave for this run.
            run_id: In place of `advice`, its `run_id`, from any process.
            agent_model: The model that answered, to price the advice, if its reply does not say.
        """
        trace, namespace = as_trace(
            conversation, passed, feedback, correction, user, advice, run_id, by, agent_model
        )
        return run(
            self._for_result(namespace).learning(
                trace, began=advice.recalled_at if advice else None
            )
        )

    async def alearn(
        self,
        conversation: Sequence[Any] | Mapping[str, Any],
        *,
        passed: bool | None = None,
        feedback: str = "",
        correction: str | None = None,
        user: str | None = None,
        by: str | None = None,
        advice: Advice | None = None,
        run_id: str | None = None,
        agent_model: str | None = None,
    ) -> list[Lesson]:
        trace, namespace = as_trace(
            conversation, passed, feedback, correction, user, advice, run_id, by, agent_model
        )
        return await arun(
            self._for_result(namespace).learning(
                trace, began=advice.recalled_at if advice else None
            )
        )

    def check(
        self,
        messages: Sequence[Any],
        call: Any,
        *,
        user: str | None = None,
        run_id: str | None = None,
    ) -> Check:
        """Whether a tool's call may run. If not, give the model its `message` as the result.

        Args:
            messages: The conversation so far, with the tools' results.
            call: Its `name` and `args`, or the call as a provider gave it.
            run_id: The advice's, so that a lesson that was withheld is not checked either.
        """
        return run(self._checking(messages, call, user, run_id))

    async def acheck(
        self,
        messages: Sequence[Any],
        call: Any,
        *,
        user: str | None = None,
        run_id: str | None = None,
    ) -> Check:
        return await arun(self._checking(messages, call, user, run_id))

    def scoped(self, namespace: str) -> "Learner":
        """The same learner, on another namespace of its store."""
        view = copy.copy(self)
        view.memory = self.memory.scoped(namespace)
        return view

    # For the loop's nodes and the middleware. These are not part of the stable interface.

    def recalling(
        self,
        messages: Sequence[BaseMessage],
        run_id: str,
        task_id: str,
        mistakes: Sequence[Mistake] | None = None,
        thread: Thread | None = None,
        tools: Collection[str] = (),
        labels: Sequence[str] = (),
        user: str | None = None,
        follows: str | None = None,
    ) -> Steps[Advice]:
        """Choose an attempt's advice. A retry passes the `mistakes` just made."""
        own: dict[str, Any] = {"run_id": run_id, "task_id": task_id, "mistakes": mistakes}
        own |= {
            "thread": thread or Thread(messages),
            "tools": tools,
            "labels": labels,
            "user": user,
            "follows": follows,
        }
        with observed("recall", run_id=run_id, namespace=self.memory.namespace) as facts:
            advice = yield from self._in_time(
                partial(advise, self.memory, messages, selector=self.selector, **own)
            )
            facts |= advice_facts(advice.record())
            facts["task"] = advice.task
        return advice

    def drawing(self, advice: Advice) -> Steps[None]:
        """Note the run, in case it never answers or its user is forgotten meanwhile."""
        if (advice.holdout or advice.user or advice.earlier) and not self.memory.is_frozen:
            yield from self._noting(advice)

    def counting(self, trace: Trace) -> Steps[None]:
        """Count a run that teaches nothing: one that broke off, or that a person rejected."""
        view = copy.copy(self)
        view.sources = []
        yield from view.learning(trace)

    def restoring(self, thread: Thread, user: str | None) -> Steps[Thread]:
        """The chat with its earlier advice, less what has been erased or rejected since."""
        if not any("added" in mark or "later" in mark for mark in thread.marks.values()):
            return thread
        return (yield from self._in_time(lambda: thread.restored(self.memory.records(user))))

    def choosing_a_strategy(self, run_id: str) -> Steps[RetryStrategy]:
        """Choose how a run with the strategy `auto` retries."""
        record = yield from self._in_time(lambda: self.memory.records().setting(Retries))
        return best_strategy(record, run_id)

    def learning(
        self, trace: Trace, may_ask: Callable[[], bool] = lambda: True, began: float | None = None
    ) -> Steps[list[Lesson]]:
        """Learn from a trace, and return the new lessons.

        Args:
            may_ask: Whether the budget allows another model call.
            began: When the run began. If its user was forgotten since, nothing is learned.
        """
        if self.memory.is_frozen:
            return []
        with observed("learn", run_id=trace["run_id"], namespace=self.memory.namespace) as facts:
            learned = yield from self._learning(trace, may_ask, began)
            facts |= {"passed": trace["passed"], "learned_ids": [lesson.id for lesson in learned]}
        for lesson in learned:
            note_learned(lesson.kind, lesson.status)
        return learned

    def _learning(
        self, trace: Trace, may_ask: Callable[[], bool], began: float | None
    ) -> Steps[list[Lesson]]:
        since, writer, learned = began or time.time(), Writer(self.model, may_ask), list[Lesson]()
        clean = redacted(self._with_judged_calls(trace), self.memory.redact)
        for last in (False, False, False, True):
            learning = yield from self._in_time(partial(self._write, clean, since, writer, last))
            if learning is None:
                break
            if last or learning.is_complete:
                writer.spent.clear()
                learned += learning.learned
                if (
                    learning.is_first_heard and "content_id" in trace and trace["attempts"]
                ):  # the loop notes its own
                    note_attempt(trace["run_id"], learning.trace["attempts"][0], began)
                for lesson, what in learning.events:
                    log_event(trace["run_id"], lesson, what)
            if last or not learning.open_questions:
                break
            yield from writer.answering(learning.open_questions)
        return learned

    def _recalling(
        self, task: Any, tools: Collection[str], user: str | None, follows: str | None
    ) -> Steps[Advice]:
        if isinstance(tools, str) or not all(isinstance(name, str) for name in tools):
            raise InputError(f"tools is {tools!r}. Use a list of the tools' names.")
        _check_texts(user=user, follows=follows)
        messages, run_id = as_messages(task), str(uuid.uuid4())
        advice = yield from self.recalling(
            messages, run_id, task_id_of(messages), tools=tools, user=user or None, follows=follows
        )
        if not self.memory.is_frozen:
            yield from self._noting(advice)
        return advice if isinstance(task, str | BaseMessage) else replace(advice, given=list(task))

    def _checking(
        self, messages: Any, call: Any, user: str | None, run_id: str | None
    ) -> Steps[Check]:
        _check_texts(user=user, run_id=run_id)
        chat = [] if messages == [] else as_messages(messages)
        work = partial(
            check_call,
            self.memory,
            chat,
            as_call(call),
            user=user or None,
            run_id=run_id,
            weighed=None,
        )
        return (yield from bounded(MEMORY_SECONDS, work))[0]

    def _noting(self, advice: Advice) -> Steps[None]:
        note = partial(note_recall, advice=advice)
        try:
            yield from self._in_time(lambda: self.memory.change(note))
        except (StoreError, TimeoutError) as error:  # the advice is good all the same
            logger.warning("A run counts only once it has answered: %s", describe(error))

    def _for_result(self, namespace: str | None) -> "Learner":
        """A result goes into its own namespace, unless the store names one."""
        return self.scoped(namespace) if namespace and self.memory.namespace == "default" else self

    def _with_judged_calls(self, trace: Trace) -> Trace:
        """A copy of the trace, with `tool_failed`'s word on which calls failed."""
        attempts, turns = (
            [x.copy() for x in trace["attempts"]],
            [x.copy() for x in trace["messages"]],
        )
        for attempt in attempts:
            attempt["trajectory"] = judged(attempt["trajectory"], self.tool_failed)
        for turn in (turn for turn in turns if "calls" in turn):
            turn["calls"] = judged(turn["calls"], self.tool_failed)
        return {**trace, "attempts": attempts, "messages": turns}

    def _write(self, given: Trace, began: float, writer: Writer, last: bool) -> Learning | None:
        """Run the sources, and count the run. If one needs an answer first, nothing is changed."""
        memory = self.memory
        answers = {x: redacted(said, memory.redact) for x, said in writer.answers.items()}
        details = {x: redacted(own, memory.redact) for x, own in writer.details.items()}
        passed = [x for x in list(self._passed) if x.namespace == memory.namespace]
        given = with_closing(given, memory.database.embedder.vectors, memory.min_similarity)

        def change(records: Records) -> Learning | None:
            if not (trace := joined_to_its_run(records, given, began)):
                return None
            learning = Learning(
                trace=trace,
                records=records,
                min_similarity=memory.min_similarity,
                keeps_examples=memory.examples_shown > 0,
                feedback_reach=self.feedback_reach,
                approval=memory.needs_approval(records),
                answers=answers,
                daily_calls=self.daily_calls if self.model else 0,
                brief=bool(self.model and is_embedded(self.model)),
                spent=writer.spent.copy(),
                passed_lately=passed,
                recent=self._graded,
                details=details,
            )
            for source in (*self.sources, count_first_attempt, count_retries, count_vote):
                source(learning)
            score_selectors(room_in(memory), learning)
            if last or learning.is_complete:
                self._note_a_pass(learning)
                if learning.daily_calls and not learning.brief:
                    self._graded.note(records.namespace, learning.recorded)
                count_spending(learning)
                if memory.keep_runs:
                    keep_run(learning, memory.keep_runs)
                make_room(learning, memory.capacity)
                learning.learned = records.measured(records.lessons(x.id for x in learning.learned))
            else:
                records.discarded = True
            return learning

        return memory.change(change)

    def _note_a_pass(self, learning: Learning) -> None:
        needed = learning.daily_calls and not learning.keeps_examples and learning.episode.calls
        if needed and (example := example_of(learning)):
            self._passed.append(example)

    def _in_time(self, work: Callable[[], T]) -> Steps[T]:
        if load := self.memory.database.embedder.pending_load:
            yield from call(load)  # a first download may take minutes, and shows its progress
        return (yield from bounded(MEMORY_SECONDS, work))


def _check_texts(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, str | None):
            raise InputError(f"{name} is {value!r}. Use str, or None.")


def checked_reach(argument: str, value: FeedbackReach) -> FeedbackReach:
    if value not in get_args(FeedbackReach):
        raise InputError(f"{argument} is {value!r}. Use 'similar' or 'all'.")
    return value


def as_learner(
    memory: LessonStore | Learner, model: Model | str | None, reach: FeedbackReach
) -> Learner:
    """The learner for a `memory` argument. One that lacks a model or a reach gets these."""
    if not isinstance(memory, Learner):
        if not isinstance(memory, LessonStore):
            raise InputError(f"memory is {memory!r}. Use a LessonStore or a Learner.")
        return Learner(memory, model, feedback_reach=reach)
    learner = copy.copy(memory)
    if learner.model is None and model is not None:
        learner.model = as_model(model, "model")
    if learner.feedback_reach == "similar":
        learner.feedback_reach = reach
    return learner
