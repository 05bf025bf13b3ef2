"""Choose a run's advice, fit it to the budget, and draw what it goes without."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.attempts import Mistake
from langgraph_reflexion.core.conversation import calls_in, request_of, trajectory
from langgraph_reflexion.core.result import Holdout
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.privacy.redaction import redacted
from langgraph_reflexion.memory.privacy.sharing import as_heard_by
from langgraph_reflexion.memory.proof.chats import earlier_runs, is_a_retry, turn_key
from langgraph_reflexion.memory.proof.holdout import hold_out, is_control, withheld_by
from langgraph_reflexion.memory.recall.budget import cost_of_examples, within_budget
from langgraph_reflexion.memory.recall.examples import Room, Selector, choose_examples
from langgraph_reflexion.memory.recall.lessons import choose_lessons
from langgraph_reflexion.memory.recall.prompt import as_recalled
from langgraph_reflexion.memory.recall.situation import situation_of
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.memory.recall.votes import vote_on
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.schema import CONTROL
from langgraph_reflexion.memory.store import LessonStore

logger = logging.getLogger(__name__)


def advise(
    memory: LessonStore,
    messages: Sequence[BaseMessage],
    *,
    run_id: str,
    task_id: str,
    mistakes: Sequence[Mistake] | None,
    thread: Thread,
    tools: Collection[str],
    selector: Selector | None,
    labels: Sequence[str],
    user: str | None,
    follows: str | None,
) -> Advice:
    """The advice for an attempt. A retry passes the `mistakes` just made, and has no holdout."""
    request, floor = request_of(messages), memory.min_similarity
    task = redacted(request, memory.redact)
    made = [(check, redacted(key, memory.redact)) for check, key in mistakes or ()]
    tools = tools or {call.tool for call in calls_in(trajectory(messages))}
    records = memory.records(user)
    measures, turn = memory.holdout or memory.control, turn_key(messages, user)
    if measures and not thread.marks:
        thread = replace(thread, earlier=earlier_runs(records, messages, follows))
    situation = redacted(situation_of(messages), memory.redact)
    lessons = choose_lessons(
        records,
        task,
        task_id,
        made,
        memory.k,
        floor,
        memory.budget,
        tools,
        situation,
        opens=not thread.has_begun,
    )
    lessons = {x: why for x, why in lessons.items() if x.id not in thread.had_later}
    if not memory.examples_shown:
        _warn_of_unused_examples(memory, records.count_examples())
    solved, casebook = choose_examples(records, task, room_in(memory), selector)
    casebook = casebook if casebook and thread.opens else []
    budget = memory.budget - cost_of_examples([as_recalled(case) for case in casebook])
    lessons, examples = within_budget(lessons, solved, budget)

    lessons = dict(zip(records.measured(list(lessons)), lessons.values(), strict=True))
    holdout: Holdout | None = None
    withheld: list[Lesson] = []
    draws = measures and not is_a_retry(records, turn, run_id)
    if control := is_control(memory.control if draws else 0, run_id, thread):
        withheld = [x for x in (*lessons, *examples) if x.run_id is not None]
    elif mistakes is None:
        own, share = (
            {"task": task, "task_id": task_id, "run_id": run_id},
            memory.holdout if draws else 0,
        )
        holdout = hold_out(records, lessons, list(examples), thread, share=share, **own)
        withheld = withheld_by(holdout, thread, lessons, examples)
    if memory.control and draws and mistakes is None and not thread.has_begun:
        holdout = holdout or {"chances": {}, "without": CONTROL if control else None}
        holdout["control"] = memory.control

    shown = [example for example in examples if example not in withheld]
    votes = labels and memory.examples_shown and not control and len(shown) == len(examples)
    reasons = lessons | examples | dict.fromkeys(withheld, "drawn, to measure its effect")
    for lesson, why in reasons.items():
        log_event(run_id, lesson, f"{'withheld' if lesson in withheld else 'recalled'}: {why}")

    def heard(found: Iterable[Lesson]) -> list[Lesson]:
        return [as_heard_by(lesson, user) for lesson in found]

    return Advice(
        run_id=run_id,
        user=user,
        task=request,
        task_id=task_id,
        conversation=messages,
        lessons=heard(lesson for lesson in lessons if lesson not in withheld),
        examples=heard(shown),
        casebook=heard(casebook if shown else []),
        vote=vote_on(records, task, labels) if votes else None,
        withheld=heard(withheld),
        holdout=holdout,
        turn=turn,
        earlier=tuple(run.run for run in thread.earlier),
        reasons={lesson.id: why for lesson, why in reasons.items()},
    )


def room_in(memory: LessonStore) -> Room:
    return Room(memory.examples_shown, memory.min_similarity, memory.budget)


def log_event(run_id: str, lesson: Lesson, what: str) -> None:
    """Log what happened to a lesson. Its text holds users' words, so only DEBUG shows that."""
    logger.info("Run %s: %s %s %s", run_id, lesson.kind, lesson.id, what)
    logger.debug("Lesson %s in %r says %r", lesson.id, lesson.namespace, lesson.text)


def _warn_of_unused_examples(memory: LessonStore, count: int) -> None:
    if count and memory.namespace not in memory.database.warned:
        memory.database.warned.add(memory.namespace)
        notices.warning(
            "This namespace has %d examples in use, and the store shows none, as it was opened "
            "with examples=0. `reflexion run` and `compare` show 3: pass examples=3 for the same.",
            count,
        )
