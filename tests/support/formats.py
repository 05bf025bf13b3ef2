"""The stores that earlier releases wrote."""

import json
import tarfile

import pytest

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
            if lesson.tool:  # format 2 went on with one run's values
                fields["text"] = fields["text"].partition(" So {")[0]
            if fields.get("effect"):
                fields["effect"] = pytest.approx(fields["effect"])
            assert {name: getattr(lesson, name) for name in fields} == fields
        private = {x.id: x.user for x in found if x.audience != "everyone"}
        for task, ids in then["recalled"].items():
            for user in {None, *map(private.get, ids)}:
                heard = [id for id in ids if private.get(id, user) == user]
                assert [lesson.id for lesson in view.recall(task, user=user)] == heard
        if "history" in then:  # recorded from format 3 on
            assert_same_records(view, then)


def assert_same_records(view, then):
    for id, events in then["history"].items():
        assert [[x.at, x.what, x.by] for x in view.history(id)] == events
    assert [[older.id, newer.id] for older, newer in view.conflicts()] == then["conflicts"]
    summary, counts = view.summary(), then["summary"]
    counts["effect"] = counts["effect"] and pytest.approx(counts["effect"])
    assert {name: getattr(summary, name) for name in counts} == counts
    assert view.approval == then["approval"]
