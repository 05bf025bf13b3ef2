"""What a namespace's holdout has found, as JSON. `reflexion lessons report` shows it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from langgraph_reflexion.core.ids import now
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments.wording import UNEVEN, outlook
from langgraph_reflexion.memory import Lesson, LessonStore, Summary
from langgraph_reflexion.memory.evidence import PROOF, Evidence
from langgraph_reflexion.memory.lesson import Trial
from langgraph_reflexion.memory.mistakes.overview import overview
from langgraph_reflexion.memory.proof.holdout import is_tested
from langgraph_reflexion.memory.recall.lessons import crowded_out
from langgraph_reflexion.memory.runs import RunFacts
from langgraph_reflexion.memory.storage.schema import GROUP, Curve, ExamplesTrial, Retries

_OWN = (
    "kind",
    "reach",
    "audience",
    "how_to_share",
    "refusal",
    "dispute",
    "run_id",
    "tool",
    "guard",
    "proposed_guard",
    "author",
    "created_at",
    "expires",
    "user",
    "task",
    "failure",
    "steps",
)
_ORDER = ("proven", "trial", "approved", "pending", "candidate", "retired", "rejected")
_OF_EXAMPLES = "from passes and corrections"
_LEFT_OUT = "Left out: other house rules fill its room in a prompt. Retire some of them."
_WITHDRAWN = "Withdrawn: runs go worse with the examples, so none is shown."
_AGAIN = {
    "lapsed": "On trial again, since its gain had gone",
    "harmful": "On trial again, after it was found harmful",
    "guarded": "On trial, since its guard has passed a backtest",
    "edited": "On trial, since it was reworded",
    "stale": "On trial again, since what it advises works again",
}
_UNUSED = {
    "pending": "It waits for approval, and is not used.",
    "rejected": "A person rejected it.",
    "candidate": "It serves only its own task, so it is not on trial.",
}


def findings(store: LessonStore, since: datetime | None = None) -> dict[str, Any]:
    records, rows = store.records(), []
    everything, left_out = records.all_lessons(), crowded_out(records, store.budget)
    for lesson in (x for x in everything if x.kind != "example"):
        rows.append(_lesson_row(lesson, left_out))
    examples = Counter(lesson.status for lesson in everything if lesson.kind == "example")
    group = records.setting(ExamplesTrial)
    if (in_use := examples["trial"] + examples["approved"]) or group != ExamplesTrial():
        rows.append(_examples_row(in_use, group, records.evidence({GROUP: group.trial})[GROUP]))
    if waiting := examples["pending"]:
        text, said = f"Examples that are pending ({waiting})", "They wait for approval, unused."
        about = {"id": "pending", "status": "pending", "group": "pending", "text": text}
        rows.append(_row(about, _OF_EXAMPLES, ExamplesTrial(), Evidence(), said))
    rows.sort(key=lambda row: (not row["effect"], _ORDER.index(row["status"]), -row["prompts"]))
    tried = sum(row["shown"] + row["withheld"] > 0 for row in rows)
    ways = records.setting(Retries).strategies.items()
    return {
        "namespace": store.namespace,
        "summary": overall(store.summary(since)),
        "lessons": rows,
        "conflicts": [[lesson.id for lesson in pair] for pair in store.conflicts()],
        "caveat": _caveat(tried),
        "curve": _points(records.setting(Curve)),
        "retries": {way: {"passed": x[1] / x[0], "tokens": x[2] / x[0]} for way, x in ways if x[0]},
    }


def mistakes(chats: Sequence[RunFacts], store: LessonStore | None) -> dict[str, Any]:
    """What recurs in these conversations, with the store's lessons for it."""
    found = overview(chats, store.records() if store else None)
    for mistake in found["mistakes"]:
        mistake["lessons"] = list(map(described, mistake["lessons"]))
    return found


def described(lesson: Lesson, left_out: Collection[str] = ()) -> dict[str, Any]:
    """All that a reviewer is shown of a lesson or example, given the ids that are `not_sent`."""
    own = {name: getattr(lesson, name) for name in (*_OWN, "version")}
    return own | _lesson_row(lesson, left_out) | {"left_out": lesson.id in left_out}


def not_sent(store: LessonStore, lessons: Iterable[Lesson]) -> set[str]:
    """The ids of what is in use and reaches no prompt: crowded-out rules, withdrawn examples."""
    records = store.records()
    withdrawn = lessons if records.setting(ExamplesTrial).withdrawn_at else ()
    examples = {x.id for x in withdrawn if x.kind == "example" and x.group == "used"}
    return crowded_out(records, store.budget) | examples


def _lesson_row(lesson: Lesson, left_out: Collection[str]) -> dict[str, Any]:
    about = {name: getattr(lesson, name) for name in ("id", "status", "group", "text")}
    idle = _WITHDRAWN if lesson.kind == "example" else _LEFT_OUT
    said = idle if lesson.id in left_out else _verdict(lesson)
    return _row(about, lesson.origin, lesson, lesson.evidence or Evidence(), said)


def overall(summary: Summary) -> dict[str, Any]:
    found = {name: x for name, x in vars(summary).items() if name not in ("counted", "evidence")}
    return found | _counts(summary.evidence)


def _counts(evidence: Evidence) -> dict[str, Any]:
    arms, ends = ("shown", "withheld"), ("", "_passed", "_failed", "_unknown")
    effect, finding = evidence.effect, evidence.finding
    return {arm + end: getattr(evidence.total, arm + end) for arm in arms for end in ends} | {
        "effect": effect and effect._asdict(),
        "finding": finding,
        "runs_needed": None if finding else evidence.runs_needed,
    }


def _row(
    about: dict[str, Any],
    origin: str,
    record: Lesson | ExamplesTrial,
    evidence: Evidence,
    said: str,
) -> dict[str, Any]:
    return {
        **about,
        "origin": headline(origin, 300),
        **_counts(evidence),
        "verdict": said,
        "proven": about["status"] == "proven",
        "prompts": record.prompts,
        "tokens": record.tokens,
    }


def _examples_row(count: int, examples: ExamplesTrial, evidence: Evidence) -> dict[str, Any]:
    status, group = "proven" if examples.trial.proof else "trial", "used"
    said = _measured(examples.trial, evidence)
    if examples.withdrawn_at:
        status, group, again = "retired", "harmful", 2 * examples.withdrawn_at
        said = f"Withdrawn: runs go worse with them. They get a new trial at {again}."
    text = f"The examples, as a group ({count})"
    about = {"id": GROUP, "status": status, "group": group, "text": text}
    return _row(about, _OF_EXAMPLES, examples, evidence, said)


def _verdict(lesson: Lesson) -> str:
    if lesson.status in _UNUSED:
        return _UNUSED[lesson.status]
    if lesson.group == "harmful":
        return "Harmful: runs go worse with it, so it was retired."
    if lesson.status == "retired":
        return _why_retired(lesson)
    if lesson.kind == "example":
        return "A solved task. Examples are measured together, and not one by one."
    if not is_tested(lesson):
        return "A person's word. It is never withheld, so its effect is not measured."
    older = lesson.uses and not lesson.prompts
    note = f" Its earlier count, {lesson.helped} of {lesson.uses}, was not random." if older else ""
    if lesson.tool and lesson.mistake and lesson.evidence and not lesson.trial.graded:
        note += " No run is graded, so a pass means only that its tool gave no error."
    return _measured(lesson.trial, lesson.evidence or Evidence()) + note


def _why_retired(lesson: Lesson) -> str:
    kept = " It was proven, and is so again if you approve it." if lesson.trial.proof else ""
    if lesson.stale:
        return "Retired, since what it advises has begun to fail."
    if lesson.expires and lesson.expires <= now():
        return f"Retired, since it has expired.{kept}"
    return f"Retired, and not for harm. Its history says why.{kept}"


def _measured(trial: Trial, evidence: Evidence) -> str:
    if trial.proof:
        return "Proven: runs go better with it."
    opening = _AGAIN.get(trial.after or "", "On trial")
    if evidence.is_uneven:
        return f"{opening}, with no verdict. {UNEVEN}"
    if (effect := evidence.effect) is None:
        return f"{opening}: there is nothing to compare yet."
    if effect.low > -0.1 and effect.high < 0.1:
        return f"{opening}: any effect is below 10 points."
    return f"{opening}: too few runs to tell.{outlook(evidence.runs_needed)}"


def _caveat(tried: int) -> str:
    each = f"A useless lesson has at most a 1 in {PROOF} chance of ever being proven."
    if tried < 2:
        return each
    return (
        f"{each} If all {tried} measured here were useless, {tried / PROOF:.2g} at most would be, "
        "on average."
    )


def _points(curve: Curve) -> list[dict[str, int]]:
    """Where no pass was ever recorded, a rate would say only how the team grades."""
    starts = range(0, curve.attempts if any(curve.passes) else 0, curve.width)
    return [
        {"attempts": min(curve.width, curve.attempts - start), "passed": passed}
        for start, passed in zip(starts, curve.passes, strict=False)
    ]
