"""The routes for reviewers. Each takes `?namespace=`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from langgraph_reflexion.core.ids import private_namespace
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments.findings import described, not_sent, overall
from langgraph_reflexion.memory.curation import decisions
from langgraph_reflexion.memory.lesson import Audience, Group, Kind, Lesson, Status
from langgraph_reflexion.memory.privacy.redaction import redacted
from langgraph_reflexion.memory.recall.left_out import left_out
from langgraph_reflexion.memory.recall.lessons import choose_lessons
from langgraph_reflexion.memory.storage.records import Filter, Records
from langgraph_reflexion.memory.storage.schema import KEPT_RUNS, LESSONS, ExamplesTrial
from langgraph_reflexion.service import bodies, schemas
from langgraph_reflexion.service.access import Desk, Reviewing
from langgraph_reflexion.service.bodies import MOST_AT_ONCE, Action, Id
from langgraph_reflexion.service.replies import Reply

router = APIRouter(tags=["reviewers"])

Limit = Annotated[int, Query(ge=0, le=MOST_AT_ONCE)]
Offset = Annotated[int, Query(ge=0)]
Decide = Callable[[Records, Lesson, str], None]
_DECISIONS: dict[Action, Decide] = {
    "approve": decisions.approve,
    "reject": decisions.reject,
    "retire": decisions.retire,
    "uphold": decisions.uphold,
}


@router.get("/session", response_model=schemas.Session)
def session(desk: Reviewing) -> Reply:
    """Who is reviewing, and where they may."""
    store, held = desk.store, desk.store.namespaces()
    names = _namespaces(desk, held)
    start = next((x for x in (store.namespace, *names) if x in held and x in names), None)
    own = {"name": desk.name, "namespace": store.namespace, "approval": store.approval}
    return Reply({**own, "namespaces": names, "start": start})


@router.get("/namespaces", response_model=schemas.Namespaces)
def namespaces(desk: Reviewing, limit: Limit = 50, offset: Offset = 0) -> Reply:
    """Each that the token may use, this one first."""
    names = _namespaces(desk, desk.store.namespaces())
    names.sort(key=lambda name: name != desk.store.namespace)
    found = [
        {
            "name": x.namespace,
            "approval": x.approval,
            "lessons": x.records().count_matching(Filter()),
        }
        for x in map(desk.store.scoped, names[offset:][:limit])
    ]
    return Reply({"namespaces": found, "total": len(names)})


@router.get("/lessons", response_model=schemas.Listing)
def lessons(
    desk: Reviewing,
    text: Annotated[str, Query(max_length=1000)] = "",
    status: Status | None = None,
    kind: Kind | None = None,
    group: Group | None = None,
    audience: Audience | None = None,
    disputed: bool = False,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Reply:
    """Lessons and examples that put this text in a prompt, the newest first."""
    records, wanted = desk.store.records(), Filter(text, status, kind, group, audience, disputed)
    page = records.measured(records.search(wanted, limit, offset, newest=True))
    idle = not_sent(desk.store, page)
    return Reply(
        {"lessons": [described(x, idle) for x in page], "total": records.count_matching(wanted)}
    )


@router.post("/lessons", response_model=schemas.Reviewed, status_code=201)
def add(body: bodies.NewRule, desk: Reviewing) -> Reply:
    """Add a person's rule."""
    lesson = desk.store.add(**body.model_dump(exclude={"mistake"}), by=desk.name)
    if body.mistake:
        desk.store.change(lambda records: records.save(lesson, answers=body.mistake))
    return Reply(described(lesson), 201)


@router.get("/lessons/{id}", response_model=schemas.WithHistory)
def show(id: Id, desk: Reviewing) -> Reply:
    """One lesson, with its origin, evidence and history."""
    history = [event._asdict() for event in desk.store.history(id)]
    lesson = desk.store.get(id)
    return Reply({**described(lesson, not_sent(desk.store, [lesson])), "history": history})


@router.delete("/lessons/{id}", response_model=schemas.Erased)
def delete(id: Id, desk: Reviewing) -> Reply:
    """Erase a lesson. This cannot be undone."""
    desk.store.delete(id)
    return Reply({"deleted": 1})


@router.post("/lessons/{id}/edit", response_model=schemas.Decided)
def edit(id: Id, body: bodies.Rewording, desk: Reviewing) -> Reply:
    """Reword a lesson. It becomes a person's lesson, in use."""
    lesson = desk.store.edit(id, body.text, trial=body.trial, by=desk.name, version=body.version)
    return Reply({"lessons": [described(lesson)], "undo": {id: {"version": lesson.version}}})


@router.post("/lessons/{id}/{action}", response_model=schemas.Decided)
def decide(id: Id, action: Action, desk: Reviewing, body: bodies.Seen | None = None) -> Reply:
    """A rejected lesson is never learned again. A retired one may be."""
    return _decided(desk, {id: body.version if body else None}, _DECISIONS[action])


@router.post("/decisions", response_model=schemas.Decided)
def decide_many(body: bodies.Decision, desk: Reviewing) -> Reply:
    """One decision on many lessons: on all of them, or on none."""
    return _decided(desk, {id: body.versions.get(id) for id in body.ids}, _DECISIONS[body.action])


@router.post("/undo", response_model=schemas.Decided)
def take_back(body: bodies.Undo, desk: Reviewing) -> Reply:
    """Take back the last decision on these lessons."""
    return _decided(desk, {id: made.version for id, made in body.undo.items()}, decisions.undo)


@router.get("/conflicts", response_model=schemas.Conflicts)
def conflicts(desk: Reviewing, limit: Limit = 50, offset: Offset = 0) -> Reply:
    """Pairs that may conflict: those that displace a lesson first, and then the latest."""
    found = desk.store.conflicts()
    pairs = [list(map(described, pair)) for pair in found[offset:][:limit]]
    return Reply({"pairs": pairs, "total": len(found)})


@router.post("/conflicts", response_model=schemas.Decided)
def settle(body: bodies.Settling, desk: Reviewing) -> Reply:
    """Put one lesson of a pair to use and retire the other, or say that both are right."""
    versions = {id: body.versions.get(id) for id in body.ids}
    return _changed(desk, versions, partial(decisions.settle, kept=body.keep, by=desk.name))


@router.get("/summary", response_model=schemas.Summary)
def summary(desk: Reviewing, days: Annotated[int, Query(ge=1, le=3650)] = 7) -> Reply:
    """The runs of the last days, what memory cost, and its effect as a whole."""
    found = overall(desk.store.summary(datetime.now(UTC) - timedelta(days)))
    examples = desk.store.records().setting(ExamplesTrial)
    return Reply({**found, "examples_withdrawn": bool(examples.withdrawn_at)})


@router.post("/preview", response_model=schemas.Previewed)
def preview(body: bodies.Preview, desk: Reviewing) -> Reply:
    """What an agent would be told, and the nearest lessons that it would not. No run is counted."""
    learner = desk.caller.learner(desk.store.namespace)
    store = learner.memory = desk.store.frozen()
    advice = learner.recall(body.task, user=body.user)
    records, task = store.records(body.user), redacted(body.task, store.redact)
    limits = store.k, store.min_similarity, store.budget
    chosen = choose_lessons(records, task, advice.task_id, (), *limits)
    others = left_out(records, task, advice.lessons, chosen)
    return Reply(
        {
            "prompt": advice.prompt,
            "lessons": [described(lesson) for lesson in (*advice.lessons, *advice.examples)],
            "left_out": list(map(described, others)),
            "reasons": {**advice.reasons, **{lesson.id: why for lesson, why in others.items()}},
        }
    )


@router.post("/forget/preview", response_model=schemas.Theirs)
def preview_forgetting(body: bodies.Erasure, desk: Reviewing) -> Reply:
    """What `forget` would erase, by namespace."""
    allowed = desk.caller.token.namespaces
    reached = {*allowed, *(private_namespace(body.user, name) for name in allowed)}
    names = (x for x in desk.store.database.namespaces(body.user) if not allowed or x in reached)
    theirs = 'AND "user" = ?', body.user
    found = [
        {
            "name": records.namespace,
            "lessons": [headline(x.text, 200) for x in records.select(LESSONS, *theirs)],
            "runs": records.total(KEPT_RUNS, *theirs),
        }
        for records in (desk.store.scoped(name).records() for name in names)
    ]
    return Reply({"namespaces": found})


@router.post("/forget", response_model=schemas.Erased)
def forget(body: bodies.Erasure, desk: Reviewing) -> Reply:
    """Erase all that came from a user's runs, in every namespace that the token may use."""
    allowed = desk.caller.token.namespaces or None
    return Reply({"deleted": desk.store.forget(user=body.user, namespaces=allowed)})


@router.put("/approval", response_model=bodies.Approval)
def set_approval(body: bodies.Approval, desk: Reviewing) -> Reply:
    """Whether what is learned waits for a person."""
    desk.store.approval = body.approval
    if (served := desk.caller.learner(desk.store.namespace).memory.approval) != body.approval:
        desk.store.approval = served
        raise HTTPException(403, "approval: the service was started with this setting fixed.")
    return Reply(dict(body))


@router.get("/export", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def export(desk: Reviewing, format: Literal["jsonl", "md"] = "jsonl") -> Response:
    """The whole namespace, for `reflexion lessons load`. Or as Markdown, the lessons in use."""
    with TemporaryDirectory() as folder:
        desk.store.export(file := Path(folder, f"lessons.{format}"))
        saving = {"Content-Disposition": f'attachment; filename="{file.name}"'}
        return Response(file.read_bytes(), media_type="text/plain", headers=saving)


def _namespaces(desk: Desk, held: Sequence[str]) -> list[str]:
    return sorted({desk.store.namespace, *(desk.caller.token.namespaces or held)})


def _decided(desk: Desk, versions: Mapping[str, int | None], decide: Decide) -> Reply:
    def each(records: Records, seen: Sequence[Lesson]) -> None:
        for lesson in seen:
            decide(records, lesson, desk.name)

    return _changed(desk, versions, each)


def _changed(
    desk: Desk, versions: Mapping[str, int | None], apply: Callable[[Records, list[Lesson]], None]
) -> Reply:
    """Change all of these lessons or none, each given with the version that was seen."""

    def change(records: Records) -> dict[str, Any]:
        seen = [decisions.seen(records, id, version) for id, version in versions.items()]
        apply(records, seen)
        after = records.measured(records.lessons(versions))
        changed = (new for old, new in zip(seen, after, strict=True) if new.version != old.version)
        # An approved example retires its task's earlier one, and an undo must bring that back.
        others = records.lessons(records.vectors.touched.difference(versions))
        undo = {lesson.id: {"version": lesson.version} for lesson in (*changed, *others)}
        return {"lessons": list(map(described, after)), "undo": undo}

    return Reply(desk.store.change(change))
