"""Put the advice for an attempt together: choose, fit to the budget, and draw the holdout."""

import logging
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import request_of
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.example_choice import choose_examples
from langgraph_reflexion.memory.holdout import hold_out
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.mistakes import Mistake
from langgraph_reflexion.memory.recall import choose_lessons, first_keys, within_budget
from langgraph_reflexion.memory.records import GROUP, run_key, seen_key, ungraded_key
from langgraph_reflexion.memory.redaction import redacted
from langgraph_reflexion.memory.store import LessonStore

logger = logging.getLogger(__name__)


def advise(
    memory: LessonStore,
    messages: Sequence[BaseMessage],
    run_id: str,
    task_id: str,
    mistakes: Sequence[Mistake] | None,
) -> Advice:
    task, floor = redacted(request_of(messages), memory.redact), memory.min_similarity
    made = [(check, redacted(key, memory.redact)) for check, key in mistakes or ()]
    # One read, and a folder then has at hand what learning from this run will ask for.
    later = run_key(run_id), seen_key(run_id), ungraded_key(run_id)
    records = memory.records([*first_keys(task_id, made), *later])
    lessons = choose_lessons(records, task, task_id, made, memory.k, floor)
    solved = choose_examples(records, task, memory.examples_shown, floor)
    lessons, examples = within_budget(lessons, solved, memory.budget)

    share = memory.holdout if mistakes is None else 0
    run = {"task": task, "task_id": task_id, "run_id": run_id}
    holdout = hold_out(records, lessons, list(examples), share=share, **run)
    without = holdout["without"] if holdout else None
    withheld = [*examples] if without == GROUP else [x for x in lessons if x.id == without]
    reasons = lessons | examples | dict.fromkeys(withheld, "drawn, to measure its effect")
    for lesson, why in reasons.items():
        log(run_id, lesson, f"{'withheld' if lesson in withheld else 'recalled'}: {why}")
    return Advice(
        run_id=run_id,
        task=request_of(messages),
        task_id=task_id,
        conversation=messages,
        lessons=[lesson for lesson in lessons if lesson not in withheld],
        examples=[example for example in examples if example not in withheld],
        withheld=withheld,
        holdout=holdout,
        reasons={lesson.id: why for lesson, why in reasons.items()},
    )


def log(run_id: str, lesson: Lesson, what: str) -> None:
    """Lessons hold users' words, so only DEBUG shows them."""
    logger.info("Run %s: %s %s %s", run_id, lesson.kind, lesson.id, what)
    logger.debug("Lesson %s in %r says %r", lesson.id, lesson.namespace, lesson.text)
