"""Rules from plain feedback and from corrections, each with the edit that mended the answer."""

from collections.abc import Iterator

from langgraph_reflexion.core.mistakes import Mistake, checks_of
from langgraph_reflexion.core.result import BY_PERSON, AttemptRecord, ScoreRecord, failures
from langgraph_reflexion.core.rounds import with_repairs
from langgraph_reflexion.memory.learning.complaints import (
    Fact,
    complaints_in,
    facts_of_edits,
    facts_of_fix,
    possible_keys,
)
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.learning.edits import change
from langgraph_reflexion.memory.learning.sources.rules import (
    Wording,
    note_mistake,
    question,
    read_rule,
)

CORRECTION = "correction"  # in place of a check's name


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
