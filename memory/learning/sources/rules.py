"""Rules: one line about one mistake, from a check's keys, its plain feedback or a correction."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from langgraph_reflexion.core.attempts import (
    Mistake,
    checks_of,
    failed,
    mistakes_in,
    tool_of,
    with_repairs,
)
from langgraph_reflexion.core.prompting import LINE_CHARACTERS
from langgraph_reflexion.core.result import BY_PERSON, AttemptRecord, ScoreRecord, failures
from langgraph_reflexion.core.text import clip, one_line
from langgraph_reflexion.memory.learning.complaints import (
    Edit,
    Fact,
    change,
    complaints_in,
    facts_of_edits,
    facts_of_fix,
    possible_keys,
)
from langgraph_reflexion.memory.learning.context import Learning, Question
from langgraph_reflexion.memory.lesson import Lesson, same_words
from langgraph_reflexion.memory.storage.schema import rule_id

RULE_CHARACTERS = 240
_LABEL = re.compile(r"^[*#\s]*(rule|advice|lesson)\**:[*\s]*|^([-*>]|\d+[.)])\s+", re.IGNORECASE)
_CODE = re.compile(r"```|[{\[]|(def|class) \w+[(:]|import \w+$")

CORRECTION = "correction"  # in place of a check's name


class Wording(NamedTuple):
    """A rule's text, which is empty if the model had none, with its complaint and its fix."""

    text: str
    complaint: str
    edit: Edit | None = None

    @property
    def fix(self) -> tuple[str, str] | None:
        return self.edit and (self.edit.old, self.edit.new)


def write_rules(learning: Learning) -> None:
    """Write a rule for each keyed mistake that was fixed, came back, or could not be retried."""
    for mistake, complaint in mistakes_in(*learning.attempts).items():
        note_mistake(learning, mistake, partial(_wording, learning, mistake, complaint))


def note_mistake(
    learning: Learning,
    mistake: Mistake,
    wording: Callable[[bool], Wording | None],
) -> None:
    """Record that a mistake was made, and widen its rule's reach to this task.

    Args:
        wording: Called if it has no rule, with whether another task made it first.
    """
    records, trace = learning.records, learning.trace
    record, recurred = records.mistake(mistake), learning.recurred(mistake)
    rule = learning.rule_for(mistake)
    if not record.task_id:
        origin = {"task": trace["task"], "task_id": trace["task_id"], "user": trace["user"]}
        records.save_mistake(mistake, **origin)
    if not record.house and recurred and learning.is_unlike(record.task or ""):
        records.save_mistake(mistake, house=True)
    if record.pause:
        records.save_mistake(mistake, pause=record.pause - 1)
    elif not rule and (worded := wording(recurred)):
        why = "its mistake came back" if recurred else "its mistake was fixed"
        rule = _new_rule(learning, mistake, worded, why)
    if rule and rule.status != "rejected":
        if records.mistake(mistake).house:
            rule = learning.change(rule, "it now reaches every task", house=True)
        records.need(rule, trace["task_id"])


def question(mistake: Mistake, complaint: str, without_model: str | None = None) -> Question:
    """Ask for a rule from one complaint, after one example.

    Asked any other way, small models write code or echo. The example is an imperative, which they
    follow more often than "should".
    """
    request = "Complaint: {}\nSay in a few words what to do in every future task."
    turns = (
        ("user", request.format("U12 Missing unit for quantity `speed`")),
        ("assistant", "Always add a short unit to each quantity."),
        ("user", request.format(clip(one_line(complaint), LINE_CHARACTERS))),
    )
    avoid = f"Avoid this: {clip(one_line(complaint).replace('```', '`'), RULE_CHARACTERS - 20)}"
    return Question(
        turns, f"a mistake in {mistake.check}", avoid if without_model is None else without_model
    )


def read_rule(reply: str, limit: int = RULE_CHARACTERS) -> str:
    """The reply's first real line, or nothing when that is code or too long for a rule."""
    lines = (_LABEL.sub("", line.strip()).strip() for line in reply.splitlines())
    rule = next((line for line in lines if line and not line.endswith(":")), "")
    return "" if len(rule) > limit or _CODE.match(rule) or "```" in reply else rule


def _wording(
    learning: Learning, mistake: Mistake, complaint: str, recurred: bool
) -> Wording | None:
    fixes = [
        change(attempt["answer"], following["answer"])
        for attempt, following in with_repairs(learning.attempts)
        if following and (failed(attempt, *mistake), failed(following, *mistake)) == (True, False)
    ]
    due = recurred or fixes or learning.trace.get("no_retry")
    if not due or (reply := learning.ask(question(mistake, complaint))) is None:
        return None
    edits = (edit for fix in fixes for edit in fix.edits if edit.old and edit.new)
    edit = next((edit for edit in edits if edit.removes_from(complaint)), None)
    text = read_rule(reply)
    return Wording(f"{text} {edit.advice}".strip() if edit else text, complaint, edit)


def _new_rule(learning: Learning, mistake: Mistake, wording: Wording, why: str) -> Lesson | None:
    records, (text, complaint, _) = learning.records, wording
    record = records.mistake(mistake)
    retired = records.lesson(rule_id(mistake, record))
    if not text or (retired and same_words(retired.text, text)):
        # The model has nothing new to say, so it is asked ever more rarely.
        pause = min(2 ** min(record.refusals, 6) - 1, 32)
        records.save_mistake(mistake, refusals=record.refusals + 1, pause=pause)
        return None
    if retired:
        records.save_mistake(mistake, generation=record.generation + 1)
    return learning.create(
        why,
        id=rule_id(mistake, records.mistake(mistake)),
        kind="rule",
        text=text if tool_of(mistake.check) else learning.general(text),
        status="trial",
        check=mistake.check,
        mistake=mistake.key,
        failure=complaint,
        edit=wording.fix,
        tool=tool_of(mistake.check),
    )


def rules_from_fixes(learning: Learning) -> None:
    """Write rules from plain feedback, and give its complaints keys for the later sources."""
    facts: dict[Mistake, Fact | None] = {}
    for attempt, following in with_repairs(learning.attempts):
        for score in failures(attempt):
            if score["mistakes"] or score["details"] == BY_PERSON:
                continue
            keys = dict(_known(learning, score, attempt))
            fixes = _fixes(learning, score, attempt, following) if following else []
            if learning.trace.get("no_retry"):  # then the complaint is all there will ever be
                fixes = _unmended(learning, score, attempt)
            keys = {k: x for k, x in keys.items() if x not in [fix.complaint for fix in fixes]}
            for key in keys:
                facts.setdefault(Mistake(score["name"], key), None)
            facts |= {Mistake(score["name"], fix.key): fix for fix in fixes}
            score["mistakes"] = keys | {x.key: x.complaint or score["feedback"] for x in fixes}
    for mistake, fact in facts.items():
        _note(learning, mistake, fact)


def rules_from_corrections(learning: Learning) -> None:
    """Write a rule where a person's correction only changed the case of a quoted value."""
    answer, correction = learning.trace["answer"], learning.trace["correction"]
    if answer and correction and learning.is_new(CORRECTION, correction):
        for fact in facts_of_edits(change(answer, correction)):
            if fact.edit and fact.edit.case:
                _note(learning, Mistake(CORRECTION, fact.key), fact)


def _known(
    learning: Learning, score: ScoreRecord, attempt: AttemptRecord
) -> Iterator[tuple[str, str]]:
    """The key of each complaint that was once fixed."""
    for complaint in complaints_in(score["feedback"]):
        keys = possible_keys(complaint, learning.trace["task"], attempt["answer"])
        if known := learning.known_keys(score["name"], keys):
            yield known[0], complaint


def _unmended(learning: Learning, score: ScoreRecord, attempt: AttemptRecord) -> list[Fact]:
    facts = []
    for complaint in complaints_in(score["feedback"]):
        keys = possible_keys(complaint, learning.trace["task"], attempt["answer"])
        facts.append(Fact([*learning.known_keys(score["name"], keys), keys[-1]][0], complaint))
    return facts


def _fixes(
    learning: Learning, score: ScoreRecord, attempt: AttemptRecord, following: AttemptRecord
) -> list[Fact]:
    if (passed := checks_of(following).get(score["name"])) is None:
        return []
    task, before, after = learning.trace["task"], attempt["answer"], following["answer"]
    if not (complaints := complaints_in(score["feedback"])):
        return facts_of_edits(change(before, after)) if passed else []
    facts = facts_of_fix(complaints, task, before, after, change(before, after))
    if passed:
        return facts
    # Where the check still fails, the edit may be a wrong guess. It counts only if the check has
    # gone on to complain of something else, or had asked for that very change of case.
    said = "".join(x["feedback"] for x in failures(following) if x["name"] == score["name"])
    still = {key for x in complaints_in(said) for key in possible_keys(x, task, after)}
    return [
        Fact(key, complaint, edit)
        for key, complaint, edit in facts
        if edit and (still or edit.case) and key not in still and edit.is_named_in(complaint)
        if not edit.is_named_in(said)
    ]


def _note(learning: Learning, mistake: Mistake, fact: Fact | None) -> None:
    def wording(recurred: bool) -> Wording | None:
        if fact is None:
            return None
        edit, complaint = fact.edit, fact.complaint
        if not complaint and edit:  # once may be chance, or true of that task alone
            return Wording(edit.advice, edit.advice, edit) if recurred or edit.case else None
        if edit and edit.old and edit.is_named_in(complaint):
            text = edit.advice if edit.case else f"{edit.advice} ({complaint})"
            return Wording(text, complaint, edit)
        if (reply := learning.ask(question(mistake, complaint, without_model=""))) is None:
            return None
        parts = [read_rule(reply), f"A check said: {complaint}", edit and f"(Fix: {edit.advice})"]
        return Wording(" ".join(filter(None, parts)), complaint, edit)

    note_mistake(learning, mistake, wording)
