"""The stores that earlier releases wrote."""

import json
import tarfile

import pytest

from langgraph_reflexion.memory.evidence import Counted, Evidence
from tests.support.servers import ROOT

SAMPLES = sorted(ROOT.glob("tests/formats/*"))


def unpacked(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return folder


def assert_as_released(store, stored, only=None):
    """Each namespace lists and recalls what it did in the release that `stored` the file."""
    sample = stored.parent
    released = json.loads((sample / f"{stored.name.partition('.')[0]}.json").read_bytes())
    released = {only: released[only]} if only else released
    assert store.namespaces() == list(released)
    for namespace, then in released.items():
        view = store.scoped(namespace)
        found, listed = (
            view.lessons() + view.examples(),
            then["lessons"] + then.get("examples", []),
        )
        for lesson, fields in zip(found, listed, strict=True):
            if sample.name == "1" and (fields["status"], fields["author"]) == ("proven", "model"):
                fields["status"] = "trial"  # its counts were no holdout's
            if fields["status"] == "proven" and not lesson.trial.proof:
                assert fields["author"] == "person"
                fields["status"] = "approved"
            if lesson.tool:  # format 2 went on with one run's values
                fields["text"] = fields["text"].partition(" So {")[0]
            if fields.get("effect"):
                fields["effect"] = pytest.approx(fields["effect"])
            assert {name: getattr(lesson, name) for name in fields} == fields
        private = {x.id: x.user for x in found if x.audience != "everyone"}
        for task, ids in then["recalled"].items():
            for user in {None, *map(private.get, ids)}:
                heard = [id for id in ids if private.get(id, user) == user]
                recalled = view.recall(task, user=user)  # now also by their own words
                assert [lesson.id for lesson in recalled if lesson.id in ids] == heard
        if "history" in then:  # recorded from format 3 on
            assert_same_records(view, then)


def assert_same_records(view, then):
    for id, events in then["history"].items():
        assert [[x.at, x.what, x.by] for x in view.history(id)] == events
    assert [[older.id, newer.id] for older, newer in view.conflicts()] == then["conflicts"]
    summary, counts = view.summary(), then["summary"]
    effect, draws = counts.pop("effect"), summary.evidence.by_chance
    assert {name: getattr(summary, name) for name in counts} == counts
    # That release took a run that nobody had reported for a failure.
    as_then = [
        (p, Counted(x[0], x[1] + x.shown_silent, x[2], x[3] + x.withheld_silent)) for p, x in draws
    ]
    assert Evidence(tuple(as_then)).effect == (effect and pytest.approx(effect))
    assert view.approval == then["approval"]
