"""Rules: one line about one keyed mistake, once it was fixed or has come back on another task."""

import re

from langgraph_reflexion.core.prompting import LINE_CHARACTERS
from langgraph_reflexion.core.text import clip, one_line
from langgraph_reflexion.memory.learning import Learning, Question
from langgraph_reflexion.memory.lesson import Lesson, same_words
from langgraph_reflexion.memory.mistakes import Mistake, fixed, mistakes_in
from langgraph_reflexion.memory.records import HOUSE, mistake_key, rule_id, task_key

RULE_CHARACTERS = 240
_LABEL = re.compile(r"^[*#\s]*(rule|advice)\**:[*\s]*|^([-*>]|\d+[.)])\s+", re.IGNORECASE)
_CODE = re.compile(r"```|[{\[]|(def|class) \w+[(:]|import \w+$")


def write_rules(learning: Learning) -> None:
    records, trace = learning.records, learning.trace
    for mistake, complaint in mistakes_in(*learning.attempts).items():
        key, recurred = mistake_key(*mistake), learning.recurred(mistake)
        history = records[key]
        if not history.task_id:
            records.update(key, task=trace["task"], task_id=trace["task_id"])
        elif recurred and not history.house and _unlike(learning, history.task or ""):
            records.update(key, house=True)
        rule = learning.rule_for(mistake)
        if history.pause:
            records.update(key, pause=history.pause - 1)
        elif not rule and (recurred or fixed(mistake, learning.attempts)):
            why = "its mistake came back" if recurred else "its mistake was fixed"
            rule = _new_rule(learning, mistake, complaint, why)
        if rule and records[key].house:
            rule = learning.change(rule, "a house rule, as unlike tasks need it", house=True)
            records.link(HOUSE, rule)
        elif rule:
            records.link(task_key(trace["task_id"]), rule)


def question(mistake: Mistake, complaint: str) -> Question:
    """One complaint after one example: asked any other way, small models write code or echo.

    The example is an imperative because they follow imperatives more often than "should".
    """
    request = "Complaint: {}\nSay in a few words what to do in every future task."
    turns = (
        ("user", request.format("U12 Missing unit for quantity `speed`")),
        ("assistant", "Always add a short unit to each quantity."),
        ("user", request.format(clip(one_line(complaint), LINE_CHARACTERS))),
    )
    avoid = f"Avoid this: {clip(one_line(complaint).replace('```', '`'), RULE_CHARACTERS - 20)}"
    return Question(turns, f"a mistake in {mistake.check}", avoid)


def read_rule(reply: str) -> str:
    """The reply's first real line, or nothing when that is code or too long for a rule."""
    lines = (_LABEL.sub("", line.strip()).strip() for line in reply.splitlines())
    rule = next((line for line in lines if line and not line.endswith(":")), "")
    return "" if len(rule) > RULE_CHARACTERS or _CODE.match(rule) or "```" in reply else rule


def _new_rule(learning: Learning, mistake: Mistake, complaint: str, why: str) -> Lesson | None:
    if (reply := learning.ask(question(mistake, complaint))) is None:
        return None
    records, key, text = learning.records, mistake_key(*mistake), read_rule(reply)
    history = records[key]
    retired = records.lesson(rule_id(*mistake, history))
    if not text or (retired and same_words(retired.text, text)):
        # The model has nothing new to say, so it is asked ever more rarely.
        records.update(key, refusals=history.refusals + 1, pause=min(2**history.refusals - 1, 32))
        return None
    if retired:
        records.update(key, generation=history.generation + 1)
    return learning.create(
        why,
        id=rule_id(*mistake, records[key]),
        kind="rule",
        text=text,
        status="trial",
        check=mistake.check,
        mistake=mistake.key,
        failure=complaint,
    )


def _unlike(learning: Learning, other: str) -> bool:
    embed = learning.records.embed
    similarity = embed(learning.trace["task"]).similarity(other, embed(other).vector)
    return similarity < learning.min_similarity
