"""The stores that earlier releases wrote."""

import json
import tarfile

from tests.support.servers import ROOT

SAMPLES = sorted(ROOT.glob("tests/formats/*"))


def unpacked(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return folder


def assert_as_released(store, sample, only=None):
    """Each namespace lists and recalls what it did in the release that wrote it."""
    released = json.loads((sample / "namespaces.json").read_bytes())
    released = {only: released[only]} if only else released
    assert store.namespaces() == list(released)
    for namespace, then in released.items():
        view = store.scoped(namespace)
        stored, listed = (
            view.lessons() + view.examples(),
            then["lessons"] + then.get("examples", []),
        )
        for lesson, fields in zip(stored, listed, strict=True):
            if sample.name == "1" and (fields["status"], fields["author"]) == ("proven", "model"):
                fields["status"] = "trial"  # its counts were no holdout's
            assert {name: getattr(lesson, name) for name in fields} == fields
        for task, ids in then["recalled"].items():
            assert [lesson.id for lesson in view.recall(task)] == ids
