"""What a person decides about a lesson. Its history keeps what each decision replaced."""

from collections.abc import Collection, Sequence
from typing import Any

from langgraph_reflexion.core.errors import InputError, MissingLessonError, StaleLessonError
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.memory.lesson import Lesson, Status
from langgraph_reflexion.memory.privacy.sharing import for_everyone
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import LESSONS
from langgraph_reflexion.memory.storage.shelves import SEARCH_TEXT


def seen(records: Records, id: str, version: int | None = None) -> Lesson:
    """The lesson, unless it is missing or has changed since the person saw this `version`."""
    if not (lesson := records.lesson(id) if isinstance(id, str) else None):
        raise MissingLessonError(f"No lesson {id!r} in the namespace {records.namespace!r}.")
    if version not in (None, lesson.version):
        last = [x for x in records.history(id) if x.version == lesson.version][-1:]
        how = "".join(f": it was {x.what}" + (f" by {x.by}" if x.by else "") for x in last)
        raise StaleLessonError(
            f"The lesson {id!r} has changed since you saw it{how}. Nothing was changed. Look at "
            "it again."
        )
    return lesson


def edit(
    records: Records,
    lesson: Lesson,
    by: str | None,
    text: str,
    trial: bool = False,
    what: str = "edited",
) -> None:
    """Make it a person's lesson. New words start a new trial. The same keep their proof."""
    is_kept = text == lesson.text and not lesson.trial.harmful
    own = lesson.trial if is_kept else lesson.trial.restarted("edited")
    status = "proven" if own.proof else "trial" if trial else "approved"
    changes = {"text": text, "author": "person", "status": status, "trial": own}
    _decide(records, lesson, what, by, **changes, was_on_trial=trial)


def approve(records: Records, lesson: Lesson, by: str | None) -> None:
    """Put it to use for everyone. An example replaces its task's earlier one."""
    is_out = lesson.status in ("pending", "rejected", "retired")
    if not is_out and lesson.audience == "everyone":
        return
    records.set_barred(lesson, False)
    if lesson.kind == "example":
        for other in records.among(LESSONS, SEARCH_TEXT, [lesson.search_text]):
            is_shown = other.kind == "example" and other.reach != "nothing"
            if is_shown and other.audience == "everyone" and other.id != lesson.id:
                what = "retired: another answer took its place"
                _decide(records, other, what, by, status="retired")
    stored = records.get(LESSONS, lesson.id) or lesson  # an expiry hides the stored status
    is_tried = lesson.was_on_trial or stored.status == "trial"
    tested, trial = is_tried or lesson.trial.harmful, lesson.trial
    if trial.harmful or lesson.stale:
        trial = trial.restarted("harmful" if trial.harmful else "stale")
    changes = {} if lesson.audience == "everyone" else for_everyone(lesson)
    changes |= {
        "status": "proven" if trial.proof else "trial" if tested else lesson.status_in_use,
        "trial": trial,
        "stale": None,
        "refusal": None,
    }
    if lesson.expires and lesson.expires <= now():
        changes["expires"] = None
    _decide(records, lesson, "approved", by, **changes)


def reject(records: Records, lesson: Lesson, by: str | None) -> None:
    """Take it out of use, and keep it from being learned again."""
    if lesson.status != "rejected":
        _take_out_of_use(records, lesson, "rejected", by)
    records.set_barred(lesson, True)


def retire(records: Records, lesson: Lesson, by: str | None) -> None:
    """Take it out of use. Unlike a rejection, this bars no later lesson."""
    if lesson.status not in ("retired", "rejected"):
        _take_out_of_use(records, lesson, "retired", by)


def uphold(records: Records, lesson: Lesson, by: str | None) -> None:
    """Keep a disputed lesson as it is."""
    if lesson.dispute:
        _decide(records, lesson, "upheld", by)


def settle(records: Records, pair: Sequence[Lesson], kept: Collection[str], by: str | None) -> None:
    """Settle a conflict: put the lesson that is kept to use, or note that both are right."""
    for lesson, other in (pair, reversed(pair)):
        if lesson.id not in kept:
            retire(records, lesson, by)
        elif other.id in kept:
            compatible = (*lesson.compatible, digest(other.statement))
            _decide(records, lesson, "kept beside a lesson like it", by, compatible=compatible)
        elif lesson.status == "pending":
            approve(records, lesson, by)


def dispute(records: Records, id: str, reason: str) -> Lesson:
    """Note an agent's word that a lesson is wrong. It can withdraw only a report of its own."""
    lesson = records.lesson(id)
    if not (lesson and lesson.reach != "nothing" and lesson.is_heard_by(records.user)):
        raise MissingLessonError(f"No lesson {id!r} is in use. Give an id from recall or search.")
    if lesson.is_unverified and lesson.author == "model":
        records.note(id, "retired: its agent found it wrong")
        return records.save(lesson, status="retired")
    records.note(id, "disputed by an agent")
    return records.save(lesson, dispute=reason)


def undo(records: Records, lesson: Lesson, by: str | None) -> None:
    """Take back the decision that made this version of the lesson."""
    made = [x for x in records.history(lesson.id) if x.version == lesson.version and x.before]
    if not made:
        raise InputError(f"The lesson {lesson.id!r} has no decision that can be undone.")
    if lesson.status == "rejected":
        records.set_barred(lesson, False)
    restored = _decide(records, lesson, "undone", by, **made[-1].before or {})
    if restored.status == "rejected":
        records.set_barred(restored, True)


def _take_out_of_use(records: Records, lesson: Lesson, status: Status, by: str | None) -> None:
    tested = lesson.author == "person" and (lesson.was_on_trial or lesson.status == "trial")
    _decide(records, lesson, status, by, status=status, was_on_trial=tested)


def _decide(records: Records, lesson: Lesson, what: str, by: str | None, **changes: Any) -> Lesson:
    old, changes = records.get(LESSONS, lesson.id) or lesson, {"dispute": None, **changes}
    before = {name: getattr(old, name) for name in changes if getattr(old, name) != changes[name]}
    new = records.save(lesson, **changes, version=old.version + 1)
    records.note(lesson.id, what, by, version=new.version, before=before)
    return new
