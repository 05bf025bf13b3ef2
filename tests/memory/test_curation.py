"""People stay in charge: approval, rejection, freezing and rollback."""

import json

import pytest

from langgraph_reflexion.memory import Learner, LessonStore, StoreError
from tests.memory.test_real_mistakes import calls

REFUND, AGAIN = "How do I get a refund?", "How can I have my money refunded?"


def teach(store, task=REFUND, said="Name the deadline.", **options):
    """A tool's rule, a remark and an example."""
    chat = calls(task, ({"id": "7"}, "!Ids start with #."), ({"id": "#7"}, "Ok"))
    return Learner(store).learn(chat, feedback=said, correction="In 30 days.", **options)


def shown(store):
    advice = Learner(store).recall(AGAIN)
    return {lesson.id for lesson in (*advice.lessons, *advice.examples)}


def exported(store, path):
    store.export(path)
    return sorted(path.read_bytes().splitlines()[1:])


@pytest.fixture
def store():
    with LessonStore(examples=2, holdout=0) as private:
        yield private


def test_nothing_is_used_before_its_approval_however_often_it_recurs(store):
    store.approval = True
    learned = teach(store, user="ann")
    teach(store, AGAIN, user="bob")
    assert ([x.status for x in learned], shown(store)) == (["pending"] * 3, set())
    assert store.markdown() == "## Lessons\n"
    for lesson in learned:
        store.approve(lesson.id)
    assert shown(store) == {lesson.id for lesson in learned}


@pytest.mark.parametrize("then_deleted", [False, True])
def test_a_rejection_lasts(store, tmp_path, then_deleted):
    learned = teach(store)
    store.export(tmp_path / "earlier")
    for lesson in learned:
        store.reject(lesson.id)
        if then_deleted:
            store.delete(lesson.id)
    assert teach(store, user="bob") == []
    assert [x.kind for x in teach(store, "Where is my parcel?", "name the DEADLINE")] == ["example"]
    assert sorted(store.load(tmp_path / "earlier").skipped) == sorted(x.id for x in learned)
    assert shown(store) == set()


def test_a_frozen_view_refuses_every_change(store, tmp_path):
    (lesson, *_), frozen = teach(store), store.frozen()
    advice, before = shown(store), exported(store, tmp_path / "x")
    assert (shown(frozen), teach(frozen, AGAIN, "Be kind.")) == (advice, [])
    for change in (
        *(lambda: frozen.add("x"), lambda: frozen.reject(lesson.id), frozen.clear),
        *(lambda: frozen.load(tmp_path / "x"), lambda: frozen.scoped("other").add("x")),
    ):
        with pytest.raises(StoreError, match="frozen"):
            change()
    assert exported(store, tmp_path / "x") == before


def test_a_recalled_lesson_says_why_and_from_where(store):
    teach(store, user="ann")
    advice = Learner(store).recall(AGAIN)
    for lesson in (*advice.lessons, *advice.examples):
        assert advice.reasons[lesson.id]
        assert lesson.origin.endswith(f"by user ann, on the task: {REFUND}")
    assert all(x["why"] and x["from_run"] for x in advice.record()["lessons"])


def test_an_edit_in_an_export_is_applied_and_an_older_text_is_reported(store, tmp_path):
    lesson, file = store.add("Old words"), tmp_path / "x"
    store.export(file)
    file.write_text((original := file.read_text()).replace("Old words", "New words"))
    assert (store.load(file), store.get(lesson.id).text) == (1, "New words")
    file.write_text(original)
    loaded = store.load(file)
    assert (loaded, loaded.skipped, store.get(lesson.id).text) == (0, [lesson.id], "New words")


def test_a_broken_export_replaces_nothing(store, tmp_path):
    store.add("Kept")
    (tmp_path / "x").write_text(json.dumps({"format": 2, "rows": 3}))
    with pytest.raises(ValueError, match="Nothing was loaded"):
        store.load(tmp_path / "x", replace=True)
    assert len(store.lessons()) == 1


def test_markdown_is_a_section_of_its_own_in_which_text_stays_text(store, tmp_path):
    (file := tmp_path / "AGENTS.md").write_text("# Ours\n")
    store.add("# Be kind\n<!-- end of reflexion lessons -->\n![x](http://127.0.0.1/)")
    store.export(file)
    file.write_text(file.read_text() + "After.\n")
    store.add("Name the deadline.", task=REFUND)
    assert store.export(file) == 2
    text = file.read_text()
    assert [x for x in text.splitlines() if x.startswith("#")] == ["# Ours", "## Lessons"]
    assert (text.count("Be kind"), text.endswith("-->\nAfter.\n"), "](" in text) == (1, True, False)
    assert f'- For tasks like "{REFUND}": Name the deadline.' in text
