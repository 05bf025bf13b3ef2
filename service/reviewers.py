"""The routes for reviewers. Each takes `?namespace=`."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from langgraph_reflexion.experiments.findings import described, overall
from langgraph_reflexion.memory.curation import decisions
from langgraph_reflexion.memory.lesson import Audience, Group, Kind, Lesson, Status
from langgraph_reflexion.memory.recall.lessons import crowded_out
from langgraph_reflexion.memory.storage.records import Filter, Records
from langgraph_reflexion.service import schemas
from langgraph_reflexion.service.access import Desk, Reviewing
from langgraph_reflexion.service.replies import Reply
from langgraph_reflexion.service.schemas import MOST_AT_ONCE, Action, Id

router = APIRouter(tags=["reviewers"])

Limit = Annotated[int, Query(ge=0, le=MOST_AT_ONCE)]
Offset = Annotated[int, Query(ge=0)]
Decide = Callable[[Records, Lesson, str], None]
_DECISIONS: dict[Action, Decide] = {
    "approve": decisions.approve,
    "reject": decisions.reject,
    "retire": decisions.retire,
}


@router.get("/session", response_model=schemas.Session)
def session(desk: Reviewing) -> Reply:
    """Who is reviewing, and where they may."""
    token, store = desk.caller.token, desk.store
    names = sorted({store.namespace, *(token.namespaces or store.namespaces())})
    own = {"name": desk.name, "namespace": store.namespace, "approval": store.approval}
    return Reply({**own, "namespaces": names})


@router.get("/lessons", response_model=schemas.Listing)
def lessons(
    desk: Reviewing,
    text: Annotated[str, Query(max_length=1000)] = "",
    status: Status | None = None,
    kind: Kind | None = None,
    group: Group | None = None,
    audience: Audience | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Reply:
    """Lessons and examples that put this text in a prompt, the newest first."""
    records, wanted = desk.store.records(), Filter(text, status, kind, group, audience)
    page = records.measured(records.search(wanted, limit, offset, newest=True))
    left_out = crowded_out(records, desk.store.budget)
    return Reply(
        {"lessons": [described(x, left_out) for x in page], "total": records.count_matching(wanted)}
    )


@router.post("/lessons", response_model=schemas.Reviewed, status_code=201)
def add(body: schemas.NewRule, desk: Reviewing) -> Reply:
    """Add a person's rule."""
    lesson = desk.store.add(**dict(body), by=desk.name)
    return Reply(described(lesson), 201)


@router.get("/lessons/{id}", response_model=schemas.WithHistory)
def show(id: Id, desk: Reviewing) -> Reply:
    """One lesson, with its origin, evidence and history."""
    history = [event._asdict() for event in desk.store.history(id)]
    left_out = crowded_out(desk.store.records(), desk.store.budget)
    return Reply({**described(desk.store.get(id), left_out), "history": history})


@router.delete("/lessons/{id}", response_model=schemas.Erased)
def delete(id: Id, desk: Reviewing) -> Reply:
    """Erase a lesson. This cannot be undone."""
    desk.store.delete(id)
    return Reply({"deleted": 1})


@router.post("/lessons/{id}/edit", response_model=schemas.Decided)
def edit(id: Id, body: schemas.Rewording, desk: Reviewing) -> Reply:
    """Reword a lesson. It becomes a person's lesson, in use."""
    lesson = desk.store.edit(id, body.text, trial=body.trial, by=desk.name, version=body.version)
    return Reply({"lessons": [described(lesson)], "undo": {id: {"version": lesson.version}}})


@router.post("/lessons/{id}/{action}", response_model=schemas.Decided)
def decide(id: Id, action: Action, desk: Reviewing, body: schemas.Seen | None = None) -> Reply:
    """A rejected lesson is never learned again. A retired one may be."""
    return _decided(desk, {id: body.version if body else None}, _DECISIONS[action])


@router.post("/decisions", response_model=schemas.Decided)
def decide_many(body: schemas.Decision, desk: Reviewing) -> Reply:
    """One decision on many lessons: on all of them, or on none."""
    return _decided(desk, {id: body.versions.get(id) for id in body.ids}, _DECISIONS[body.action])


@router.post("/undo", response_model=schemas.Decided)
def take_back(body: schemas.Undo, desk: Reviewing) -> Reply:
    """Take back the last decision on these lessons."""
    return _decided(desk, {id: made.version for id, made in body.undo.items()}, decisions.undo)


@router.get("/conflicts", response_model=schemas.Conflicts)
def conflicts(desk: Reviewing, limit: Limit = 50, offset: Offset = 0) -> Reply:
    """Pairs that may conflict, the latest first."""
    found = desk.store.conflicts()
    pairs = [list(map(described, pair)) for pair in found[offset:][:limit]]
    return Reply({"pairs": pairs, "total": len(found)})


@router.get("/summary", response_model=schemas.Summary)
def summary(desk: Reviewing, days: Annotated[int, Query(ge=1, le=3650)] = 7) -> Reply:
    """The runs of the last days, what memory cost, and its effect as a whole."""
    return Reply(overall(desk.store.summary(datetime.now(UTC) - timedelta(days))))


@router.post("/preview", response_model=schemas.Previewed)
def preview(body: schemas.Preview, desk: Reviewing) -> Reply:
    """What an agent would be told. No run is counted."""
    learner = desk.caller.learner(desk.store.namespace)
    learner.memory = desk.store.frozen()
    advice = learner.recall(body.task, user=body.user)
    found = [described(lesson) for lesson in (*advice.lessons, *advice.examples)]
    return Reply({"prompt": advice.prompt, "lessons": found, "reasons": advice.reasons})


@router.post("/forget", response_model=schemas.Erased)
def forget(body: schemas.Erasure, desk: Reviewing) -> Reply:
    """Erase all that came from a user's runs, in every namespace that the token may use."""
    allowed = desk.caller.token.namespaces or None
    return Reply({"deleted": desk.store.forget(user=body.user, namespaces=allowed)})


@router.put("/approval", response_model=schemas.Approval)
def set_approval(body: schemas.Approval, desk: Reviewing) -> Reply:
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


def _decided(desk: Desk, versions: Mapping[str, int | None], decide: Decide) -> Reply:
    """Decide on all of these lessons or on none, each given with the version that was seen."""

    def change(records: Records) -> dict[str, Any]:
        seen = [decisions.seen(records, id, version) for id, version in versions.items()]
        for lesson in seen:
            decide(records, lesson, desk.name)
        after = records.measured(records.lessons(versions))
        changed = (new for old, new in zip(seen, after, strict=True) if new.version != old.version)
        # An approved example retires its task's earlier one, and an undo must bring that back.
        others = records.lessons(records.vectors.touched.difference(versions))
        undo = {lesson.id: {"version": lesson.version} for lesson in (*changed, *others)}
        return {"lessons": list(map(described, after)), "undo": undo}

    return Reply(desk.store.change(change))
