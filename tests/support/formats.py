"""The stores that earlier releases wrote."""

import json
import tarfile

from tests.support.servers import ROOT

SAMPLES = sorted(ROOT.glob("tests/formats/*"))


def unpacked(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return folder


def assert_as_released(store, sample):
    """Each namespace lists and recalls what it did in the release that wrote it."""
    released = json.loads((sample / "namespaces.json").read_bytes())
    assert store.namespaces() == list(released)
    for namespace, then in released.items():
        view = store.scoped(namespace)
        for lesson, fields in zip(view.lessons(), then["lessons"], strict=True):
            assert {name: getattr(lesson, name) for name in fields} == fields
        for task, ids in then["recalled"].items():
            assert [lesson.id for lesson in view.recall(task)] == ids
