"""Secrets are never stored, and what was erased stays erased."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.graphs import InputError, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from tests.memory.test_real_mistakes import calls
from tests.support.agents import served
from tests.support.loops import is_good
from tests.support.places import holding

KEY = "ghp" + "_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
CHAT = ["How do I get a refund?", AIMessage("Write to us.")]


def test_a_secret_is_stored_from_no_door(tmp_path):
    with LessonStore(tmp_path / "store", examples=3) as store:
        rule = store.add(f"Use {KEY}.", task=f"Sign in with {KEY}")
        store.edit(rule.id, f"Use GH_TOKEN={KEY} now.")
        steps = ({"id": "7", "token": KEY}, f"!id {KEY} needs #"), ({"id": "#7", "token": KEY}, KEY)
        learner = Learner(store, ScriptedChatModel(lambda _: f"Send {KEY} first."))
        learner.learn(calls(f"Push with {KEY}", *steps), passed=True)
        learner.learn(calls("Push", *steps), feedback=KEY, correction=KEY, user="ann")
        store.export(file := tmp_path / "export")
        file.write_text(file.read_text().replace("[secret]", KEY))
        store.scoped("copy").load(file)
        assert store.get(rule.id).text == "Use GH_TOKEN=[secret] now."
        assert len(store.scoped("copy").search()) >= 5
    assert holding(tmp_path / "store", KEY) == []


def test_a_password_goes_also_where_it_is_only_repeated():
    chat = ["My password=horsestaple is refused.", AIMessage("Now horsestaple works.")]
    with LessonStore(examples=1) as store:
        (example,) = Learner(store).learn(chat, passed=True)
    assert example.text == "Now [secret] works."


def test_a_coding_agents_lesson_stays_whole(store):
    said = (
        "Pin ruff==0.14.2 in src/Build/ci.toml, revert 3f1aa77c9e, and run `uv run pytest -k Auth`."
    )
    found = '{"path": "src/Build/ci.toml", "version": "0.14.2", "commit": "3f1aa77c9e"}'
    steps = (
        ("read", {"path": "src/Build/ci.toml"}, found),
        ("sh", {"cmd": "uv run pytest -k Auth"}, "1 failed"),
    )
    (lesson,) = Learner(store).learn([*served("Mend CI.", *steps), AIMessage("No.")], feedback=said)
    assert lesson.text.endswith(said)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("into", ["default", "other"])
def test_a_load_brings_no_forgotten_user_back(store, tmp_path, replace, into):
    for user in ("ann", "bob"):
        Learner(store).learn(
            calls(f"I am {user}", ({"id": "7"}, "!#"), ({"id": f"{user}/7"}, "Ok")),
            feedback=f"Hello {user}",
            user=user,
        )
    store.export(file := tmp_path / "before")
    store.forget(user="ann")
    (view := store.scoped(into)).load(file, replace=replace)
    view.export(file)
    assert ("ann" in file.read_text(), {x.user for x in view.search()}) == (False, {"bob"})


def test_what_a_user_teaches_after_being_forgotten_loads(store, tmp_path):
    store.forget(user="ann")
    Learner(store).learn(CHAT, feedback="Be brief.", user="ann")
    store.export(file := tmp_path / "after")
    assert store.scoped("copy").load(file) == 1


@pytest.mark.parametrize("named_at_recall", [None, "ann"])
def test_a_run_under_way_teaches_nothing_in_any_namespace(store, named_at_recall):
    learner = Learner(store.scoped("empty"))
    advice = learner.recall(CHAT[0], user=named_at_recall)
    store.forget(user="ann")
    runs = [{"advice": advice}, *[{"run_id": advice.run_id}] * bool(named_at_recall)]
    assert not any(learner.learn(CHAT, feedback="I am ill.", user="ann", **x) for x in runs)


def test_a_loop_that_waits_for_review_teaches_nothing_once_its_user_is_forgotten(store):
    model, thread = ScriptedChatModel(["bad", "Hm.", "good"]), {"configurable": {"thread_id": "1"}}
    loop = create_reflexion(
        model, is_good, memory=store, review="always", checkpointer=InMemorySaver()
    )
    loop.invoke({"messages": "I am ill."}, thread, context={"reflexion": {"user": "ann"}})
    store.forget(user="ann")
    assert loop.invoke(Command(resume={"type": "approve"}), thread)["reflexion"]["passed"]
    assert store.search() == []


def test_forget_covers_every_namespace_unless_it_is_given_some(place):
    with place.open() as store:
        for name in ("a", "b", "c"):
            Learner(store.scoped(name)).learn(CHAT, feedback="Be brief.", user="ann")
        assert (store.forget(user="ann", namespaces=["a"]), store.namespaces()) == (1, ["b", "c"])
        assert len(store.scoped("b").recall(CHAT[0], task_id="new", user="ann")) == 1
        assert (store.forget(user="ann"), store.namespaces()) == (2, [])
        with pytest.raises(InputError, match="list of names"):
            store.forget(user="ann", namespaces="a")
