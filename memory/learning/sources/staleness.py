"""Facts change. Once a name has failed several runs in a row, what advises it is retired.

So are the examples of an answer's form, where only the verdict says that it fails. If the name or
the form works again, they come back.
"""

import re
from collections.abc import Iterator

from langgraph_reflexion.core.conversation import as_json
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import failures
from langgraph_reflexion.core.text import is_identifier, without_numbers
from langgraph_reflexion.core.trace import right_answer
from langgraph_reflexion.memory.learning import faults
from langgraph_reflexion.memory.learning.complaints import complaints_in
from langgraph_reflexion.memory.learning.context import Learning, answered
from langgraph_reflexion.memory.learning.sources.tools import fixes_in
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.masking import leaves
from langgraph_reflexion.memory.storage.records import Filter
from langgraph_reflexion.memory.storage.schema import Suspects

NAME_FAILURES, FORM_FAILURES = 3, 5  # a form also fails where it is only copied to the wrong task
SUSPECTS_KEPT = 200
_NAME, _SHAPE = re.compile(r"(?<!\w)[^\W\d]\w*"), re.compile(r"<[\w ,]+>|YYYY-MM-DD")
_SINGLED_OUT = re.compile(r"""[`'"](?:\w+\.)?(\w+)[`'"]|: (?:\w+\.)?(\w+)\.?$""")
_QUOTED = re.compile(r"""(?<!\w)'[^'\n]*'""")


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
        if learning.is_new("failed", key):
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
    for call in (x for x in calls if x.failed and not faults.is_outage(x.result)):
        shapes = learning.values.shape(call.arguments)
        said.append((faults.error_of(call), " ".join(str(x) for _, x in leaves(shapes))))
    for complaint, used in said:
        singled_out = {name for found in _SINGLED_OUT.findall(complaint) for name in found}
        shared = _names(complaint) & _names(_QUOTED.sub("", used))
        yield from (name for name in shared if name in singled_out or is_identifier(name))
    for line in learning.episode.lines:
        for _, edit, _ in fixes_in(learning, line):
            yield from _names(edit.old) - _names(edit.new)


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
    live = [
        x for x in learning.records.search(Filter()) if x.status in ("trial", "proven", "candidate")
    ]
    stale = [x for x in live if what in _advised(x)]
    for lesson in stale:
        learning.change(lesson, "what it advises has begun to fail", status="retired")
        learning.records.save(lesson, stale=digest(what))
    # Only a stale rule made the model use that name. So its successor takes over its mistake.
    guesses = [guess for lesson in stale for guess in _replaced(lesson)]
    for rule in (x for x in live if guesses and what in _replaced(x) and x.author == "model"):
        own = (rule.text, rule.failure or "", *(rule.edit or ()))
        text, failure, *edit = (re.sub(rf"\b{what}\b", guesses[0], part) for part in own)
        why = "it takes over from a rule that is out of date"
        learning.change(rule, why, text=text, failure=failure, edit=tuple(edit))


def _bring_back(learning: Learning, key: str) -> None:
    for lesson in learning.records.retired_as_stale(key):
        changes = {"status": lesson.status_in_use, "stale": None, "trial": lesson.trial.restarted()}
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
    return {name.strip("_") for name in _NAME.findall(_SHAPE.sub(" ", text))} - {""}


def _form(answer: str) -> str:
    return " ".join(without_numbers(_QUOTED.sub("''", answer)).split())
