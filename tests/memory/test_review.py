"""What a reviewer needs: search, history, and an export that a pull request can show."""

import json
from contextlib import nullcontext
from functools import partial
from random import Random

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.memory import Learner, LessonStore, StaleLessonError
from tests.memory.test_curation import AGAIN, REFUND, shown, teach
from tests.memory.test_real_mistakes import calls
from tests.support.places import fake


@pytest.fixture
def store():
    with LessonStore(examples=2, holdout=0) as private:
        yield private


def lines_of(store, path):
    store.export(path)
    return path.read_text(encoding="utf-8").splitlines()


def story(store, id):
    return [(event.what, event.by) for event in store.history(id)]


def test_search_finds_any_text_that_reaches_a_prompt(store):
    chat = calls("Total for May?", ({"column": "net_amount"}, "12"))
    (example,) = Learner(store).learn(chat, passed=True)
    rule, other = store.add("Use NET_AMOUNT,\n not gross."), store.add("要写单位。", task=REFUND)
    assert [x.id for x in store.search("net_amount")] == [example.id, rule.id]
    assert store.search("amount, not") == store.search("net", kind="rule") == [store.get(rule.id)]
    assert store.search("单位") == store.search("get a REFUND") == [other]
    assert store.search("%") == store.search("net", status="pending") == []
    assert [x.id for x in store.search(limit=1, offset=1)] == [rule.id]


@pytest.mark.parametrize(
    "options",
    [{"status": "good"}, {"kind": "lesson"}, {"limit": -1}, {"offset": "2"}, {"text": None}],
)
def test_a_bad_search_is_named(store, options):
    with pytest.raises(InputError, match=next(iter(options))):
        store.search(**options)


def test_history_says_what_happened_and_who_did_it(store):
    store.approval = True
    (lesson,) = Learner(store).learn([REFUND, ("ai", "So.")], feedback="Be brief.", user="u-1")
    store.reject(lesson.id, by="ann"), store.approve(lesson.id, by="bob")
    store.approve(lesson.id, by="too late")
    assert store.edit(lesson.id, "Be very brief.", trial=True, by="cy").status == "trial"
    assert story(store, lesson.id) == [
        ("learned: a person's feedback", None),
        *[("rejected", "ann"), ("approved", "bob"), ("edited", "cy")],
    ]
    times = [event.at for event in store.history(lesson.id)]
    assert lesson.created_at <= times[0] and times == sorted(times)
    with pytest.raises(InputError, match="by="):
        store.reject(lesson.id, by="")
    store.delete(lesson.id)
    with pytest.raises(InputError, match=lesson.id):
        store.history(lesson.id)


def test_a_point_that_is_made_again_and_again_keeps_a_short_history(store):
    for number in range(12):
        Learner(store).learn([REFUND, ("ai", "So.")], feedback="Be brief.", user=str(number))
    (lesson,) = store.lessons()
    assert (lesson.copies, len(store.history(lesson.id))) == (11, 4)


def test_history_survives_an_export_and_a_rollback(store, tmp_path):
    lesson = store.add("Be brief.", by="ann")
    store.export(file := tmp_path / "x")
    copy = store.scoped("copy")
    copy.load(file), copy.load(file)
    assert copy.history(lesson.id) == store.history(lesson.id)
    store.reject(lesson.id, by="bob"), store.load(file, replace=True, by="cy")
    assert story(store, lesson.id) == [("added", "ann"), ("rejected", "bob"), ("rolled back", "cy")]


def test_an_export_has_lessons_first_and_runs_leave_their_lines_alone(store, tmp_path):
    learned, rule = teach(store), store.add("Be brief.")
    before = lines_of(store, tmp_path / "x")
    ids = [json.loads(line)["id"] for line in before[1:5]]
    assert ids == [learned[0].id, learned[1].id, rule.id, learned[2].id]
    for number in range(3):
        advice = Learner(store).recall(f"{AGAIN} Order {number}.")
        Learner(store).learn([*advice.conversation, ("ai", "So.")], advice=advice, passed=False)
    after = lines_of(store, tmp_path / "x")
    assert (after[:5], store.get(rule.id).uses) == (before[:5], 3)
    with LessonStore() as copy:
        copy.load(tmp_path / "x", replace=True)
        assert lines_of(copy, tmp_path / "y") == after


@pytest.mark.parametrize("replace", [False, True])
def test_an_export_loads_without_any_one_of_its_rows(replace, tmp_path):
    with LessonStore(examples=2, holdout=0, embeddings=fake(), min_similarity=-1) as store:
        teach(store, passed=False), store.add("Be brief.")
        lines, everything = lines_of(store, file := tmp_path / "x"), shown(store)
        for place in range(1, len(lines) - 1):
            file.write_text("\n".join(lines[:place] + lines[place + 1 :]), encoding="utf-8")
            (copy := store.scoped(str(place))).load(file, replace=replace)
            gone = json.loads(lines[place]).get("id")
            assert shown(copy) == {x.id for x in copy.search()} == everything - {gone}
            assert f'"lesson": "{gone}"' not in "".join(lines_of(copy, file))


def test_an_edit_in_an_export_starts_its_trial_afresh_in_a_rollback_too(store, tmp_path):
    (lesson, *_), file = teach(store), tmp_path / "x"
    file.write_text("\n".join(lines_of(store, file)).replace("When you call", "If you call"))
    store.load(file, replace=True, by="ann"), store.load(file, replace=True, by="ann")
    edited = store.get(lesson.id)
    assert (edited.text[:11], edited.author) == ("If you call", "person")
    assert story(store, lesson.id)[1:] == [("edited: in an export", "ann")]


def test_a_mangled_export_loads_or_is_refused_whole(tmp_path):
    random, file = Random(0), tmp_path / "x"
    with LessonStore(examples=2, embeddings=fake()) as store:
        teach(store, passed=False, user="ann"), store.add("Be brief.", by="bob")
        lines, outcomes = [json.loads(line) for line in lines_of(store, file)], set()
        for number in range(200):
            place = random.randrange(len(lines))
            field = random.choice([*lines[place], "other"])
            value = random.choice([None, -1, 2, "", "text", [], [1], {}, {"a": {"b": 1}}, True])
            mangled = [*lines[:place], {**lines[place], field: value}, *lines[place + 1 :]]
            file.write_text("\n".join(map(json.dumps, mangled)))
            copy = store.scoped(str(number))
            try:
                copy.load(file)
                outcomes.add(len(copy.search()))
                teach(copy, AGAIN, passed=False), shown(copy)
            except InputError as error:
                assert (str(error).endswith("Nothing was loaded."), copy.search()) == (True, [])
                outcomes.add("refused")
    assert outcomes == {4, "refused"}


def test_a_decision_names_the_version_that_it_saw_and_history_keeps_the_old_words(store, tmp_path):
    seen = store.add("Call 555-0199.")
    store.export(tmp_path / "before")
    edited = store.edit(seen.id, "Call support.", by="ann", version=seen.version)
    for late in (store.approve, store.reject, partial(store.edit, text="Lost")):
        with pytest.raises(StaleLessonError, match="edited by ann"):
            late(seen.id, version=seen.version)
    assert (store.get(seen.id), store.history(seen.id)[-1].replaced) == (edited, "Call 555-0199.")
    assert "555" not in "".join(x for x in lines_of(store, tmp_path / "x"))
    store.load(tmp_path / "before", replace=True)
    assert store.get(seen.id).version > edited.version


def test_runs_leave_a_lessons_version_alone(store):
    rule = store.add("Be brief.")
    advice = Learner(store).recall(REFUND)
    Learner(store).learn([REFUND, ("ai", "So.")], advice=advice, passed=True)
    assert (store.get(rule.id).uses, store.reject(rule.id, version=rule.version).version) == (1, 2)


def test_a_remark_on_many_tasks_keeps_a_bounded_number_of_rows_which_go_with_it(tmp_path):
    with LessonStore(embeddings=fake(), min_similarity=-1) as store:
        for number in range(130):
            Learner(store).learn(
                [f"Refund {number}?", ("ai", "So.")], feedback="Name the deadline."
            )
        (lesson,) = store.lessons()
        assert sum(lesson.id in line for line in lines_of(store, tmp_path / "x")) < 110
        store.delete(lesson.id)
        assert lesson.id not in "".join(lines_of(store, tmp_path / "x"))


def test_stored_remarks_are_not_embedded_again_after_a_restart(tmp_path):
    class Counting(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    for numbers in (range(12), [12]):
        embedded = []
        with LessonStore(tmp_path, embeddings=Counting(size=64)) as store:
            for number in numbers:
                chat = [f"Task {number}", ("ai", "So.")]
                Learner(store).learn(chat, feedback=f"Mention clause {number}")
    assert sorted(embedded) == ["Mention clause 12", "Task 12"]


def test_two_stores_that_share_an_export_add_up_their_runs_once(tmp_path):
    def serve(store, runs):
        for number in range(runs):
            advice = Learner(store).recall(f"Task {number}")
            Learner(store).learn([*advice.conversation, ("ai", "So.")], advice=advice, passed=True)

    options = {"embeddings": fake(), "holdout": 0.5}
    with LessonStore(**options) as one, LessonStore(**options) as other:
        rule = one.add("Be brief.", trial=True)
        serve(one, 8), one.export(file := tmp_path / "x"), other.load(file)
        serve(one, 4), serve(other, 5), one.export(file), other.load(file), other.load(file)
        drawn = sum(other.get(rule.id).evidence.total)
        assert (other.summary().runs, drawn) == (17, 17 - 5)  # its first five uses have no draw


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("2099-03-01", "2099-03-01T00:00:00.000000+00:00"),
        ("2099-03-01 08:00+02:00", "2099-03-01T06:00:00.000000+00:00"),
        ("01/03/2099", None),
    ],
)
def test_an_expiry_that_is_typed_into_an_export_is_read_or_refused(store, tmp_path, typed, stored):
    lesson, file = store.add("Shipping is free."), tmp_path / "x"
    lines = "\n".join(lines_of(store, file))
    file.write_text(lines.replace('"house": true', f'"house": true, "expires": "{typed}"'))
    with nullcontext() if stored else pytest.raises(InputError, match="line 2: expires"):
        store.load(file, replace=True)
    assert (store.get(lesson.id).expires, store.get(lesson.id).status) == (stored, "approved")


def test_an_example_that_a_correction_replaced_is_another_version(store):
    (seen,) = Learner(store).learn([REFUND, ("ai", "Never.")], passed=True)
    (new,) = Learner(store).learn([REFUND, ("ai", "Never.")], correction="In 30 days.")
    with pytest.raises(StaleLessonError):
        store.reject(seen.id, version=seen.version)
    assert (new.id, store.get(new.id).status) == (seen.id, "approved")
