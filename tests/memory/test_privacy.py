"""Redaction, and deletion down to a folder's bytes."""

import re

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.memory.test_real_mistakes import calls
from tests.support.formats import SAMPLES, unpacked
from tests.support.loops import TOPICS, run

CARD = "4111222233334444"


def teach_everywhere(store, user="ann"):
    """With the number in every place that a source reads."""
    chat = calls(
        f"Charge {CARD}", ({"id": CARD}, f"!Bad {CARD}. Add a #."), ({"id": f"#{CARD}"}, CARD)
    )
    Learner(store).learn(chat, feedback=f"Hide {CARD}.", correction=f"Paid {CARD}", user=user)

    def check(attempt):
        return Score(attempt.number > 1, f"Mask {CARD}.", mistakes={f"mask {CARD}": f"Not {CARD}."})

    model = ScriptedChatModel(lambda prompt: f"Mind {CARD} {len(prompt)}.")
    graph = create_reflexion(model, check, memory=store)
    run(graph, f"Bill the card {CARD}", context={"reflexion": {"user": user}})


def holding(folder, text=CARD):
    return [x.name for x in folder.rglob("*") if x.is_file() and text.encode() in x.read_bytes()]


def test_redact_runs_before_anything_is_stored_or_embedded(tmp_path):
    embedded = []

    class Watched(DeterministicFakeEmbedding):
        def embed_query(self, text):
            return embedded.append(text) or super().embed_query(text)

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    with LessonStore(embeddings=Watched(size=8)) as other:
        other.add(f"Loaded {CARD}", task=CARD), other.export(plain := tmp_path / "plain")
    embedded.clear()
    options = {"examples": 2, "redact": lambda text: re.sub(r"\d{16}", "[card]", text)}
    with LessonStore(tmp_path / "store", embeddings=Watched(size=8), **options) as store:
        teach_everywhere(store)
        store.edit(store.add(CARD, task=CARD).id, f"Edited {CARD}")
        store.load(plain), store.recall(CARD), store.export(tmp_path / "store/export")
        assert len(store.lessons()) >= 5
    assert (holding(tmp_path / "store"), CARD in "".join(embedded)) == ([], False)
    assert any("[card]" in text for text in embedded)


def test_a_redact_that_fails_stores_nothing_and_quotes_nothing():
    with LessonStore(redact=lambda text: int(text)) as store:
        with pytest.raises(InputError, match=r"^redact raised ValueError\. Nothing was stored\.$"):
            teach_everywhere(store)
        assert store.lessons() == []


@pytest.mark.parametrize("way", ["forget", "delete", "clear"])
def test_the_text_leaves_recall_exports_and_files_while_the_store_is_open(tmp_path, way):
    with LessonStore(tmp_path, examples=2) as store:
        teach_everywhere(store)
        theirs = store.lessons() + store.examples()
        for topic in TOPICS[:5]:
            Learner(store).learn([topic, ("assistant", "Yes.")], passed=True, user="bob")
        assert holding(tmp_path)
        if way == "forget":
            assert store.forget(user="ann") == len(theirs)
        for lesson in theirs if way == "delete" else ():
            store.delete(lesson.id)
        if way == "clear":
            store.clear()
        store.export(tmp_path / "export")
        assert (holding(tmp_path), store.recall(f"Charge {CARD}")) == ([], [])
    with LessonStore(tmp_path, examples=2) as store:
        assert len(Learner(store).recall(TOPICS[0]).examples) == (way != "clear")


def test_text_that_the_first_release_stored_is_erased_too(tmp_path):
    with LessonStore(unpacked(SAMPLES[0] / "store.tar.xz", tmp_path)) as store:
        texts = {x for lesson in store.lessons() for x in (lesson.text, lesson.task) if x}
        assert all(holding(tmp_path, text[:20]) for text in texts)
        for lesson in store.lessons():
            store.delete(lesson.id)
        assert [text for text in texts if holding(tmp_path, text[:20])] == []


def test_one_deletion_right_after_an_upgrade_is_enough(tmp_path):
    with LessonStore(unpacked(SAMPLES[0] / "store.tar.xz", tmp_path)) as store:
        lesson = store.add(f"Never repeat {CARD}.")
        assert holding(tmp_path)
        store.delete(lesson.id)
        assert holding(tmp_path) == []


def test_on_a_server_it_leaves_recall_and_exports(chroma, tmp_path):
    with LessonStore(chroma.url, examples=2) as store:
        teach_everywhere(store), teach_everywhere(own := store.scoped("user:ann/default"))
        store.forget(user="ann")
        for view in (store, own):
            view.export(tmp_path / "export")
            assert CARD not in (tmp_path / "export").read_text()
