"""People's remarks: none is lost, and no opposite counts as agreement."""

import json
from itertools import product

import numpy as np
import pytest
from langchain_core.messages import AIMessage
from scipy.cluster.hierarchy import fcluster, linkage

from langgraph_reflexion.graphs import create_feedback, create_reflexion
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.memory.relations import clusters
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import TOPICS, is_good, run
from tests.support.servers import ROOT

REFUND, AGAIN = "How do I get a refund?", "How can I have my money refunded?"
DENIALS = [
    ("Exclude refunded orders.", "Include refunded orders."),
    ("Skip the disclaimer.", "Never skip the disclaimer."),
    ("Always use tabs.", "Don't use tabs."),
    ("Use tabs, not spaces.", "Use spaces, not tabs."),
    ("请使用表情符号。", "请不要使用表情符号。"),
]
RIVALS = [
    ("Report gross revenue.", "Report net revenue."),
    ("Give times in UTC.", "Give times in local time."),
    ("Refunds take 5 days.", "Refunds take 10 days."),
    ("Convert euros to dollars.", "Convert dollars to euros."),
    ("Ask for the order number.", "Ask for the order date."),
]


def say(learner, *remarks, users="abcdefgh", task=REFUND):
    """Each remark is the word of a member of the team."""
    for number, (said, user) in enumerate(zip(remarks, users, strict=False)):
        learner.learn([task, AIMessage(f"So, {number}: {said}")], feedback=said, by=user)


def shown(store, task=AGAIN):
    return [lesson.statement for lesson in store.recall(task)]


@pytest.mark.parametrize("reach", ["similar", "all"])
@pytest.mark.parametrize("users", ["aa", "ab"])
@pytest.mark.parametrize("pair", DENIALS + RIVALS)
def test_both_stay_a_person_is_shown_them_and_a_denial_displaces_the_older(
    store, pair, users, reach
):
    say(Learner(store, feedback_reach=reach), *pair, users=users)
    assert [(x.statement, x.copies, x.reach != "nothing") for x in store.lessons()] == [
        (said, 0, True) for said in pair
    ]
    assert [(a.statement, b.statement) for a, b in store.conflicts()] == [pair]
    assert set(shown(store)) == set(pair[pair in DENIALS :])


@pytest.mark.parametrize("word", ["leave", "skip", "no-show", "stop"])
def test_a_word_inside_a_remark_denies_nothing(store, word):
    say(Learner(store), *(pair := ["Mention the deadline.", f"Mention the {word} deadline."]))
    assert sorted(shown(store)) == sorted(pair)


def test_no_pair_of_the_benchmark_is_merged(store):
    lines = (ROOT / "benchmarks/remarks.jsonl").read_text(encoding="utf-8").splitlines()
    for number, pair in enumerate(map(json.loads, lines)):
        say(Learner(own := store.scoped(str(number))), pair["older"], pair["newer"])
        assert ([x.copies for x in own.lessons()], pair["newer"] in shown(own)) == ([0, 0], True)


def test_rejecting_a_remark_bars_not_its_opposite_and_ends_the_conflict(store):
    older, newer = DENIALS[0]
    say(Learner(store), older, newer)
    store.reject(store.lessons()[1].id)
    assert (shown(store), store.conflicts()) == ([older], [])
    store.clear(), say(Learner(store), older), store.reject(store.lessons()[0].id)
    say(Learner(store), newer, users="b")
    assert shown(store) == [newer]


def test_a_person_can_change_their_mind_back(store):
    say(Learner(store, feedback_reach="all"), *DENIALS[2], DENIALS[2][0], users="aaa")
    assert shown(store) == ["Always use tabs."]


def test_no_remark_displaces_a_rule_that_was_added_by_hand(store):
    store.add("Never skip the disclaimer.")
    say(Learner(store), "Skip the disclaimer.")
    assert (len(shown(store)), len(store.conflicts())) == (2, 1)
    store.add("Skip the disclaimer!")
    assert shown(store, "Anything.") == ["Skip the disclaimer!"]


@pytest.mark.parametrize(
    ("newer", "merges"),
    [
        ("  use C++ for 'NULL' > 5!", True),
        ("Use C# for 'NULL' > 5.", False),
        ("Use C++ for 'null' > 5.", False),
        ("Use C++ for 'NULL' < 5.", False),
    ],
)
def test_only_equal_words_merge(store, newer, merges):
    say(Learner(store), "Use C++ for 'NULL' > 5.", newer)
    assert [lesson.copies for lesson in store.lessons()] == ([1] if merges else [0, 0])


@pytest.mark.parametrize("reach", ["similar", "all"])
def test_200_wordings_of_one_point_add_two_lines_and_hide_no_other(store, reach):
    learner, other = Learner(store, feedback_reach=reach), "Write in a friendlier tone."
    openings = ["", "Please ", "Next time, ", "You should ", "Remember to "]
    verbs = ["mention", "state", "tell me", "point out", "be clear about"]
    things = [
        "the 30-day deadline",
        "the time limit for returns",
        "how many days I have to return it",
    ]
    things += ["the return deadline", "that returns end after 30 days", "the last day for a return"]
    things += ["the 30-day return window", "when the return period ends"]
    say(learner, other)
    for number, parts in enumerate(product(openings, verbs, things)):
        say(learner, "{}{} {}.".format(*parts), users=[f"user {number}"])
    assert len(store.lessons()) == 201
    assert (len(shown(store, REFUND)), other in shown(store, REFUND)) == (3, True)
    assert store.conflicts() == []


@pytest.mark.parametrize(
    ("pair", "verdict", "copies", "lines"),
    [
        (("Name the 30-day deadline.", "Say that the deadline is in 30 days."), "repeats", 1, 2),
        (RIVALS[0], "contradicts", 0, 1),
        (RIVALS[0], "repeats", 0, 2),
        (DENIALS[0], "repeats", 0, 1),
        (RIVALS[4], "replaces", 0, 2),
        (RIVALS[4], RuntimeError(), 0, 2),
    ],
)
def test_a_models_word_counts_a_copy_or_finds_a_conflict_and_drops_nothing(
    store, pair, verdict, copies, lines
):
    say(Learner(store, ScriptedChatModel([verdict])), *pair)
    assert [(x.status, x.copies) for x in store.lessons()] == [("trial", copies), ("trial", 0)]
    assert (len(shown(store)), pair[1] in shown(store)) == (lines, True)


def test_a_bare_thumbs_down_is_no_point_that_others_share(store):
    for topic in TOPICS[:3]:
        say(Learner(store), "That is wrong.", users=[topic], task=topic)
    assert [lesson.reach for lesson in store.lessons()] == ["similar tasks"] * 3


def test_only_a_second_person_makes_a_house_rule(store):
    for topic in TOPICS[:5]:
        say(Learner(store), "Offer a discount.", task=topic)
    assert ([x.reach for x in store.lessons()], len(shown(store, TOPICS[4]))) == (
        ["similar tasks"],
        1,
    )
    say(Learner(store), "Offer a discount.", users="b", task=TOPICS[5])
    assert [lesson.reach for lesson in store.lessons()] == ["every task"]


def test_late_feedback_that_merges_returns_the_lesson_that_it_joined(store):
    loop = create_reflexion(lambda _: "good", is_good, strategy="refine")
    graph = create_feedback(lambda *_: "Hm.", store)
    first, second = (
        graph.invoke({"reflexion": run(loop, task), "feedback": said})["lesson"]
        for task, said in ((REFUND, "Name the deadline."), (AGAIN, "name the deadline"))
    )
    assert (second["id"], second["copies"]) == (first["id"], 0)  # the owner is one person


@pytest.mark.parametrize("seed", range(10))
def test_clusters_agree_with_scipys_average_linkage(seed):
    points = np.random.default_rng(seed).normal(size=(40, 4))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    labels = fcluster(linkage(points, "average", "cosine"), 0.4, "distance")
    theirs = [np.flatnonzero(labels == label).tolist() for label in set(labels)]
    assert clusters(points @ points.T, 0.6) == sorted(theirs)
