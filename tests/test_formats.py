"""What a release stored opens whole. Never regenerate a sample: add one for a new format."""

import json
import shutil

import pytest

from langgraph_reflexion.graphs import Limits, compare
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.formats import SAMPLES, assert_as_released, unpacked
from tests.support.servers import ChromaServer


def samples_with(name):
    found = [sample for sample in SAMPLES if (sample / name).exists()]
    assert found
    return pytest.mark.parametrize("sample", found, ids=lambda sample: sample.name)


def assert_whole(store):
    records = [(x.kind, x.status, x.helped, x.uses, x.baseline_uses) for x in store.lessons()]
    assert records == [
        *[("rule", "trial", 4, 4, 2)] * 3,
        ("reflection", "retired", 0, 0, 6),
        ("rule", "approved", 0, 0, 6),
    ]
    recalled = store.recall("How can I have my money refunded?")
    assert [lesson.house for lesson in recalled] == [True, True, True, False]


@samples_with("store.tar.xz")
def test_a_store(sample, tmp_path):
    with LessonStore(unpacked(sample / "store.tar.xz", tmp_path)) as store:
        assert_whole(store)


@samples_with("namespaces.tar.xz")
def test_a_store_with_every_kind_of_lesson_in_several_namespaces(sample, tmp_path):
    with LessonStore(unpacked(sample / "namespaces.tar.xz", tmp_path)) as store:
        assert_as_released(store, sample / "namespaces.json")


@samples_with("lessons.jsonl")
def test_an_export(sample, store):
    store.load(sample / "lessons.jsonl")
    assert_whole(store)


@samples_with("shop.jsonl")
def test_an_export_with_examples(sample, store):
    shop = store.scoped("商店/shop")
    shop.load(sample / "shop.jsonl")
    assert_as_released(store, sample / "namespaces.json", only=shop.namespace)


@samples_with("full.tar.xz")
def test_a_store_with_every_kind_of_record(sample, tmp_path):
    with LessonStore(unpacked(sample / "full.tar.xz", tmp_path)) as store:
        assert_as_released(store, sample / "full.json")


@samples_with("full.jsonl")
@pytest.mark.parametrize("replace", [False, True])
def test_an_export_with_every_kind_of_record_also_in_this_format(sample, replace, store, tmp_path):
    store.load(sample / "full.jsonl", replace=replace)
    assert_as_released(store, sample / "full.json", only="default")
    store.export(tmp_path / "again")
    with LessonStore(holdout=0) as copy:
        copy.load(tmp_path / "again", replace=replace)
        assert_as_released(copy, sample / "full.json", only="default")


@samples_with("results.jsonl")
def test_a_results_file(sample, tmp_path):
    out = shutil.copytree(sample, tmp_path / "copy") / "results.jsonl"
    options = {"arms": ["refine"], "out": out, "settings": {"sample": 1}}
    found = compare(ScriptedChatModel([]), lambda attempt: False, ["A task."], **options)
    assert found.results["refine"][0]["answer"] == "good"


@samples_with("limited.jsonl")
def test_a_results_file_that_records_its_limits(sample, tmp_path):
    out = shutil.copytree(sample, tmp_path / "copy") / "limited.jsonl"
    options = {"arms": ["refine"], "out": out, "limits": Limits(patience=2)}
    found = compare(ScriptedChatModel([]), lambda attempt: False, ["A task."], **options)
    assert found.results["refine"][0]["answer"] == "good"


@samples_with("server.tar.xz")
@pytest.mark.slow
def test_a_chroma_server_that_holds_its_own_ledger(sample, tmp_path):
    unpacked(sample / "server.tar.xz", tmp_path / "data")
    ledger = f"sqlite:///{tmp_path}/ledger.db"
    with ChromaServer(tmp_path) as server, LessonStore(server.url, ledger=ledger) as store:
        store.move_to_ledger()
        assert_as_released(store, sample / "server.json")


@pytest.mark.parametrize(
    ("steps", "calls", "as_turns"),
    [
        (
            'You called find({"n": "<name>"}) and got <id>',
            [("find", {"n": "<name>"}, "<id>")],
            True,
        ),
        (
            'You called a({"q": "f(x)"})\nYou called b({})',
            [("a", {"q": "f(x)"}, ""), ("b", {}, "")],
            True,
        ),
        ('You called find({"n": "cut… and got <id>', [("find", {}, "<id>")], False),
        ("You said: You called us on Monday (twice)", [], False),
    ],
)
def test_an_old_procedure_gets_its_calls_from_its_words(steps, calls, as_turns, tmp_path):
    id, file = "0" * 16, tmp_path / "old.jsonl"
    example = {"row": f"lesson/{id}", "id": id, "kind": "example", "status": "trial"}
    example |= {"task": "Find it.", "text": "Done.", "steps": steps, "created_at": "2026-01-01"}
    file.write_text("\n".join(map(json.dumps, [{"format": 3}, example, {"end": True}])))
    with LessonStore(examples=1) as store:
        store.load(file)
        (shown,) = Learner(store).recall("Find it.").record()["examples"]
        assert [(x.tool, x.arguments, x.result) for x in store.get(id).calls] == calls
    assert (shown["steps"], "calls" in shown) == (steps, as_turns)


@pytest.mark.parametrize(
    ("fields", "events", "audience"),
    [
        ({}, [], "everyone"),
        ({"user": "ann"}, [], "its user"),
        ({"user": "ann"}, ["approved"], "everyone"),
        ({"user": "ann", "copies": 1}, [], "its user"),
        ({"user": "ann", "copies": 2}, [], "everyone"),
        ({"check": "report"}, [], "its user"),
    ],
)
def test_an_old_lesson_gets_the_audience_of_its_origin(fields, events, audience, store, tmp_path):
    id, file, at = "0" * 16, tmp_path / "old.jsonl", "2026-01-01T00:00:00+00:00"
    text = "Write to ann@example.com, with password=Tr1cky-Horse-77."
    lesson = {"row": f"lesson/{id}", "id": id, "kind": "reflection", "status": "trial"}
    lesson |= {"text": text, "task": "Hi.", "check": "review", "run_id": "1", "created_at": at}
    history = {"row": f"events/{id}", "events": [[at, what, "bo"] for what in events]}
    file.write_text(
        "\n".join(map(json.dumps, [{"format": 3}, lesson | fields, history, {"end": True}]))
    )
    store.load(file)
    loaded = store.get(id)
    assert (loaded.audience, "ann@" in loaded.text) == (audience, audience == "its user")
    assert "Horse" not in loaded.text
