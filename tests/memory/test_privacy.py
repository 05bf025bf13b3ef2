"""Redaction, and deletion down to a folder's bytes."""

import re
import threading
from pathlib import Path

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_reflexion.graphs import InputError, LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.memory.test_real_mistakes import calls
from tests.support import places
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


def holding(folder, content=CARD):
    return places.holding(folder, content)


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
        assert len(Learner(store).recall(TOPICS[0], user="bob").examples) == (way != "clear")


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


def test_everywhere_it_leaves_recall_and_exports(place, tmp_path):
    with place.open(examples=2) as store:
        teach_everywhere(store), teach_everywhere(own := store.scoped("user:ann/default"))
        store.forget(user="ann")
        for view in (store, own):
            view.export(tmp_path / "export")
            assert [x for x in (CARD, '"ann"') if x in (tmp_path / "export").read_text()] == []


HOLDER = """
with place.open() as store:
    while task := sys.stdin.readline().strip():
        print(len(store.recall(task, task_id="new")), flush=True)
"""


def test_the_vector_leaves_the_files_while_another_process_has_the_index(folder, tmp_path):
    def traces():
        """Any three numbers in a row that point the vector's way, at any alignment."""
        vector, found = np.array(places.fake().embed_query("Secret")), set()
        for file in filter(Path.is_file, tmp_path.rglob("*")):
            for start in range(4):
                content = file.read_bytes()[start:]
                with np.errstate(all="ignore"):
                    numbers = np.frombuffer(content[: len(content) // 4 * 4], "<f4").astype(float)
                    ratios = numbers[1:] / numbers[:-1]
                    wanted = vector[1:3] / vector[:2]
                    pairs = np.isclose(ratios[:-1], wanted[0]) & np.isclose(ratios[1:], wanted[1])
                found |= {file.name} if pairs.any() else set()
        return found

    def recalled(task):
        print(task, file=agent.stdin, flush=True)
        return int(agent.stdout.readline())

    with folder.open() as store:
        secret = store.add("A lesson", task="Secret")
        others = [store.add("A lesson", task=f"Task {number}") for number in range(120)]
    with folder.start(HOLDER) as agent, folder.open() as store:
        assert (recalled("Secret"), traces() >= {"ledger.sqlite3", "data_level0.bin"}) == (1, True)
        store.delete(secret.id)
        assert (traces(), recalled("Secret"), recalled("Task 7")) == (set(), 0, 1)
    assert traces() == set()
    assert places.indexed_in_folder(tmp_path / "store") == {x.id for x in others}


def test_forget_stops_what_is_queued_also_from_another_store(folder):
    waiting = threading.Event()
    with folder.open(examples=2) as store, folder.open() as other:
        lessons = LessonMiddleware(store, evaluators=lambda attempt: waiting.wait(60), timeout=1)
        agent = create_agent(ScriptedChatModel(lambda prompt: "Done."), [], middleware=[lessons])

        def ask(task, user):
            return agent.invoke({"messages": task}, context={"reflexion": {"user": user}})

        out, _ = ask(f"Charge {CARD}", "ann"), ask("Where is my parcel?", "bob")
        lessons.feedback(out, feedback="Be brief.")  # it names no user
        assert other.forget(user="ann") == 1
        waiting.set(), lessons.flush()
        assert [x.user for x in store.search()] == ["bob"]
        ask("I am back.", "ann"), lessons.flush()
        assert [x.user for x in store.search()] == ["bob", "ann"]
    assert holding(Path(folder.arguments["location"])) == []


@pytest.mark.parametrize("second", ["bob", None])
@pytest.mark.parametrize("first_reach", ["similar", "all"])
def test_forget_finds_a_task_whose_point_a_second_user_repeated(store, second, first_reach):
    said = {"feedback": "Name the deadline."}
    Learner(store, feedback_reach=first_reach).learn([CARD, ("ai", "So.")], user="ann", **said)
    Learner(store, feedback_reach="all").learn(["Refund me.", ("ai", "So.")], user=second, **said)
    store.forget(user="ann")
    assert store.search(CARD) == []


def test_ids_are_never_redacted():
    with LessonStore(redact=lambda text: re.sub(r"[0-9a-f]{6,}|\d+", "#", text)) as store:
        lessons = LessonMiddleware(store)
        agent = create_agent(ScriptedChatModel(["Done."]), [], middleware=[lessons])
        out = agent.invoke({"messages": "Charge 42"}, context={"reflexion": {"user": "user-7"}})
        lessons.feedback(out, feedback="Be brief."), lessons.flush()
        assert [(x.user, x.task) for x in store.lessons()] == [("user-7", "Charge #")]
        assert store.forget(user="user-7") == 1


@pytest.mark.parametrize("order", [1, -1], ids=["named first", "anonymous first"])
def test_two_identical_chats_are_two_runs(store, order):
    chat, rule = ["Where is my parcel?", ("ai", "So.")], store.add("A house rule")
    for user, said in [("ann", "Be brief."), (None, "Give the tracking link.")][::order] * 2:
        Learner(store).learn(chat, passed=False, feedback=said, user=user)
    assert {x.failure: x.user for x in store.search(kind="reflection")} == {
        "Be brief.": "ann",
        "Give the tracking link.": None,
    }
    assert store.get(rule.id).baseline_uses == 2


def test_feedback_on_the_very_same_messages_finds_their_user(store):
    chat = [HumanMessage("Where is my parcel?", id="1"), AIMessage("So.")]
    Learner(store).learn(chat, user="ann")
    assert [x.user for x in Learner(store).learn(chat, feedback="Be brief.")] == ["ann"]
    store.forget(user="ann")
    assert Learner(store).learn(chat, feedback="Give the tracking link.") == []
