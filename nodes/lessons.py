"""Turn a finished run, or a person's feedback, into lessons."""

import re
from functools import partial
from typing import Any

from langgraph_reflexion.core.errors import describe
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.core.result import REVIEW, AttemptRecord, failures, feedback_on
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.text import clip, one_line
from langgraph_reflexion.memory import Lesson, LessonStore
from langgraph_reflexion.memory.experience import Experience, Mistake, Outcome
from langgraph_reflexion.memory.learning import Learning
from langgraph_reflexion.models.asking import ask
from langgraph_reflexion.models.meter import current_meter, total, warn
from langgraph_reflexion.models.tuning import terse
from langgraph_reflexion.nodes import prompts
from langgraph_reflexion.nodes.parts import FeedbackReach, Parts
from langgraph_reflexion.nodes.remembering import in_memory
from langgraph_reflexion.nodes.state import State
from langgraph_reflexion.nodes.stopping import spent

RULES_PER_RUN = 5
RULE_CHARACTERS = 240
_LABEL = re.compile(r"^[*#\s]*(rule|advice)\**:[*\s]*|^([-*>]|\d+[.)])\s+", re.IGNORECASE)
_CODE = re.compile(r"```|[{\[]|(def|class) \w+[(:]|import \w+$")


def remember(parts: Parts, memory: LessonStore, state: State) -> Steps[None]:
    run, attempts = state["run"], state["attempts"]
    origin = {"run_id": run["id"], "task": run["task"], "task_id": run["task_id"]}
    outcomes = [_outcome(attempt, parts.feedback_reach) for attempt in attempts]
    experience = Experience(outcomes=outcomes, **origin)
    use = partial(in_memory, memory, run["settings"]["namespace"])

    def learning(store: LessonStore) -> Learning:
        return Learning(store.sheet(), experience, store.min_similarity)

    def record(store: LessonStore) -> None:
        learning(store).record(rules)
        if parts.feedback_reach == "all":
            for text in filter(None, map(feedback_on, attempts)):
                keep_feedback(store, text, text, "all", **origin)

    try:
        wanted = (
            (yield from use(lambda s: learning(s).rules_wanted())) if experience.mistakes else []
        )
        rules = yield from _write_rules(parts, state, wanted[:RULES_PER_RUN])
        yield from use(record)
    except Exception as error:
        warn(f"Memory is unavailable, so this run's lessons may be lost. {describe(error)}")


def keep_feedback(
    store: LessonStore, text: str, feedback: str, reach: FeedbackReach, **origin: Any
) -> Lesson:
    """Store a person's feedback: for similar tasks as a reflection, or for all as a house rule."""
    house = reach == "all"
    lesson = Lesson(
        id=digest(feedback) if house else digest(origin["task_id"], feedback),
        kind="rule" if house else "reflection",
        text=text,
        status="proven" if house else "trial",
        author="person" if house else "model",
        house=house,
        check=None if house else REVIEW,
        failure=feedback,
        namespace=store.namespace,
        created_at=now(),
        **origin,
    )
    return store.keep(lesson)


def read_rule(reply: str) -> str:
    """The reply's first real line, or nothing when that is code or too long for a rule."""
    lines = (_LABEL.sub("", line.strip()).strip() for line in reply.splitlines())
    rule = next((line for line in lines if line and not line.endswith(":")), "")
    return "" if len(rule) > RULE_CHARACTERS or _CODE.match(rule) or "```" in reply else rule


def _write_rules(parts: Parts, state: State, wanted: list[Mistake]) -> Steps[dict[Mistake, str]]:
    rules, progress = {}, state["progress"]
    for mistake in wanted:
        if parts.rule_writer is None:
            rules[mistake] = f"Avoid this: {clip(one_line(mistake.complaint), RULE_CHARACTERS)}"
            continue
        if spent(
            total(progress["usage"], current_meter().usage), progress["seconds"], parts.limits
        ):
            break
        try:
            model = terse(parts.rule_writer, 48, stop=["\n"])
            rules[mistake] = read_rule((yield from ask(model, prompts.rule(mistake.complaint))))
        except Exception as error:
            warn(f"No rule was written for a mistake in {mistake.check}. {describe(error)}")
            break
    return rules


def _outcome(attempt: AttemptRecord, reach: FeedbackReach) -> Outcome:
    failed, said = failures(attempt), feedback_on(attempt)
    reflection = attempt["reflection"]
    if said:
        reflection = None if reach == "all" else prompts.with_feedback(reflection, said)
    return Outcome(
        passed=attempt["passed"],
        checks={s["name"]: s["passed"] for s in attempt["scores"] if s["status"] == "graded"},
        feedback={score["name"]: score["feedback"] for score in failed},
        mistakes=[Mistake(s["name"], *pair) for s in failed for pair in s["mistakes"].items()],
        lessons=[lesson["id"] for lesson in attempt["lessons"]],
        reflection=reflection,
    )
