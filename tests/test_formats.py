"""What a release stored opens whole. Never regenerate a sample: add one for a new format."""

import json
import shutil
import tarfile

import pytest

from langgraph_reflexion.graphs import compare
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.servers import ROOT

pytestmark = pytest.mark.parametrize(
    "sample", sorted(ROOT.glob("tests/formats/*")), ids=lambda x: x.name
)


def assert_whole(store):
    records = [(x.kind, x.status, x.helped, x.uses, x.baseline_uses) for x in store.lessons()]
    assert records == [
        *[("rule", "trial", 4, 4, 2)] * 3,
        ("reflection", "retired", 0, 0, 6),
        ("rule", "proven", 0, 0, 6),
    ]
    recalled = store.recall("How can I have my money refunded?")
    assert [lesson.house for lesson in recalled] == [True, True, True, False]


def unpacked(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_a_store(sample, tmp_path):
    with LessonStore(unpacked(sample / "store.tar.xz", tmp_path)) as store:
        assert_whole(store)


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


def test_a_store_with_every_kind_of_lesson_in_several_namespaces(sample, tmp_path):
    with LessonStore(unpacked(sample / "namespaces.tar.xz", tmp_path)) as store:
        assert_as_released(store, sample)


def test_an_export(sample, store):
    store.load(sample / "lessons.jsonl")
    assert_whole(store)


def test_a_results_file(sample, tmp_path):
    out = shutil.copytree(sample, tmp_path / "copy") / "results.jsonl"
    options = {"arms": ["refine"], "out": out, "settings": {"sample": 1}}
    found = compare(ScriptedChatModel([]), lambda attempt: False, ["A task."], **options)
    assert found.results["refine"][0]["answer"] == "good"
