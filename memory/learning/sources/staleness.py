"""Facts change. Once a name has failed several runs in a row, what advises it is retired.

So are the examples of an answer's form, where only the verdict says that it fails. If the name or
the form works again, they come back.
"""

import re
from collections.abc import Iterator

from langgraph_reflexion.core.conversation import as_json, leaves
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import failures
from langgraph_reflexion.core.text import is_identifier, without_numbers
from langgraph_reflexion.core.trace import right_answer
from langgraph_reflexion.memory.learning.complaints import complaints_in
from langgraph_reflexion.memory.learning.context import Learning, answered
from langgraph_reflexion.memory.learning.edits import without_quotes
from langgraph_reflexion.memory.learning.fixes import error_of, fixes_in
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.storage.records import Filter
from langgraph_reflexion.memory.storage.schema import Suspects

NAME_FAILURES, FORM_FAILURES = 3, 5  # a form also fails where it is only copied to the wrong task
SUSPECTS_KEPT = 200
# A name. A placeholder or a date's layout matches with an empty group.
_NAME = re.compile(r"<[^<>\n]{1,80}>|\b(?:YYYY|MM|DD|HH|SS)+\b|(?<!\w)([^\W\d]\w*)")
_SINGLED_OUT = re.compile(r"""[`'"](?:\w+\.)?(\w+)[`'"]|: (?:\w+\.)?(\w+)\.?$""", re.MULTILINE)


def retire_what_fails(learning: Learning) -> None:
    records, trace = learning.records, learning.trace
    counts, names, forms = (
        dict(records.setting(Suspects).failures),
        set(_blamed(learning)),
        _forms(learning),
    )
    worked = {digest(x) for x in _working(learning)} if counts or names else set()
    failed = {digest(x): x for x in (*names, *forms) if digest(x) not in worked}
    if trace.get("trust") == "shared" or not (failed or worked & set(counts)):
        return
    for key in worked & set(counts):
        if counts.pop(key) >= NAME_FAILURES:
            _bring_back(learning, key)
    for key, what in failed.items():
        if learning.is_new("failed", key) and learning.is_new_witness("failed", key):
            counts[key] = counts.pop(key, 0) + 1
            if counts[key] % (NAME_FAILURES if what in names else FORM_FAILURES) == 0:
                _retire(learning, what)
    records.set(Suspects, failures=dict(list(counts.items())[-SUSPECTS_KEPT:]))


def _blamed(learning: Learning) -> Iterator[str]:
    """The names in an answer or a call that a complaint singles out, or that a fix took away."""
    attempts = learning.trace["attempts"]
    calls = answered([move for attempt in attempts for move in attempt["trajectory"]])
    said = [
        (complaint, attempt["answer"])
        for attempt in attempts
        for score in failures(attempt)
        for complaint in (*complaints_in(score["feedback"]), *score["mistakes"].values())
    ]
    for complaint, answer in said:
        shared = _names(complaint) & _names(without_quotes(answer))
        yield from shared & _singled_out(complaint) | set(filter(is_identifier, shared))
    for call in (x for x in calls if x.failed):  # an outage too may mention what was asked for
        given = " ".join(str(x) for _, x in leaves(call.arguments))
        yield from _singled_out(error_of(call)) & _names(without_quotes(given))
    for line in learning.episode.lines:
        for edit in filter(None, (fix.edit for fix in fixes_in(line))):
            yield from _names(edit.old) - _names(edit.new)


def _singled_out(complaint: str) -> set[str]:
    return {name for found in _SINGLED_OUT.findall(complaint) for name in found}


def _forms(learning: Learning) -> set[str]:
    """The form of a failed first answer that followed an example. A label is too short."""
    for first in learning.attempts[:1]:
        form, examples = _form(first["answer"]), first.get("examples", ())
        if not first["passed"] and len(form.split()) > 3 and not first["trajectory"]:
            return {form} & {_form(example["text"]) for example in examples}
    return set()


def _working(learning: Learning) -> Iterator[str]:
    if right := right_answer(learning.trace):
        yield from (_form(right), *_names(right))
    for attempt in learning.trace["attempts"]:
        for call in (x for x in answered(attempt["trajectory"]) if not x.failed):
            yield from _names(without_numbers(as_json(call.arguments)))


def _retire(learning: Learning, what: str) -> None:
    live = [x for x in learning.records.search(Filter()) if x.reach != "nothing"]
    stale = [x for x in live if what in _advised(x)]
    for lesson in stale:
        learning.change(lesson, "what it advises has begun to fail", status="retired")
        learning.records.save(lesson, stale=digest(what))
    # Only a stale rule made the model use that name. So its successor takes over its mistake.
    guesses = [guess for lesson in stale for guess in _replaced(lesson)]
    for rule in (x for x in live if guesses and what in _replaced(x) and x.author == "model"):
        if not all(x.is_heard_by(rule.user if rule.audience != "everyone" else "") for x in stale):
            continue  # its new words would come from another user's lesson
        own = (rule.text, rule.failure or "", *(rule.edit or ()))
        text, failure, *edit = (
            _NAME.sub(lambda x: guesses[0] if x[1] == what else x[0], part) for part in own
        )
        why = "it takes over from a rule that is out of date"
        learning.change(rule, why, text=text, failure=failure, edit=tuple(edit))


def _bring_back(learning: Learning, key: str) -> None:
    for lesson in learning.records.retired_as_stale(key):
        changes = {
            "status": lesson.status_in_use,
            "stale": None,
            "trial": lesson.trial.restarted("stale"),
        }
        learning.change(lesson, "what it advises works again", **changes)


def _advised(lesson: Lesson) -> set[str]:
    """The names and forms that a lesson advises. A person's sentence may as well warn of them."""
    if lesson.kind == "example":
        arguments = " ".join(as_json(call.arguments) for call in lesson.calls)
        return {_form(lesson.text), *_names(f"{lesson.text} {arguments}")}
    if lesson.is_a_persons_word:
        return set()
    if lesson.edit:
        old, new = lesson.edit
        return _names(new) - _names(old)
    return _names(lesson.text) - _names(lesson.failure or "")


def _replaced(rule: Lesson) -> list[str]:
    old, new = rule.edit or ("", "")
    return sorted(_names(old) - _names(new))


def _names(text: str) -> set[str]:
    return {name.strip("_") for name in _NAME.findall(text)} - {""}


def _form(answer: str) -> str:
    return " ".join(without_numbers(without_quotes(answer)).split())
