"""The holdout and its verdicts. benchmarks/proof.py measures their error rates."""

import json
import random
from collections import Counter
from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.proof import live
from langgraph_reflexion.core.conversation import as_messages
from langgraph_reflexion.core.steps import run as run_steps
from langgraph_reflexion.experiments.findings import findings
from langgraph_reflexion.graphs import InputError, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.evidence import Counted, Evidence
from langgraph_reflexion.memory.proof.strategies import best_strategy
from langgraph_reflexion.memory.storage.schema import Retries
from langgraph_reflexion.models import ScriptedChatModel
from tests.memory.test_real_mistakes import calls
from tests.support.loops import TOPICS, is_good, run, text_of
from tests.support.streams import advice_for, stream

GRACE = 5  # first uses, in which a lesson is never withheld


@pytest.fixture
def store():
    with LessonStore() as private:
        yield private


@pytest.fixture
def eager(store):
    store.holdout = 0.5
    return store


@pytest.mark.parametrize(
    ("team", "lesson", "status", "warns"),
    [
        ("All graded", "helps", "proven", False),
        ("Only failures", "helps", "proven", False),
        ("Only failures", "harms", "retired", False),
        ("Only passes", "harms", "retired", False),
        ("Only advised runs", "harms", "trial", True),
        ("Only troubled runs", "helps", "trial", True),
        ("Late grades", "helps", "proven", False),
        ("One user retrying", "harms", "retired", False),
        ("Chats", "helps", "proven", False),
    ],
)
def test_a_life_through_the_learner(team, lesson, status, warns):
    with LessonStore(embeddings=DeterministicFakeEmbedding(size=8), holdout=0.4) as store:
        assert live(store, team, lesson, seed=0, runs=100)[::2] == (status, warns)
        assert ("graded differently" in findings(store)["lessons"][0]["verdict"]) == warns


@pytest.mark.parametrize(
    ("chance", "rates", "heard"),
    list(product((0.5, 0.9, 0.99), [(0.9, 0.1), (0.3, 0.3), (0.2, 0.6)], [(1, 1), (0.1, 0.7)])),
)
def test_the_game_is_fair_at_the_true_gain_whatever_goes_unreported(chance, rates, heard):
    """The whole guarantee rests on this."""
    passed, failed = np.multiply(rates, heard[0]), np.subtract(1, rates) * heard[1]
    ends = {"passed": passed, "failed": failed, "silent": 1 - passed - failed}
    shares = {
        f"{arm}_{end}": share * rate
        for end, both in ends.items()
        for arm, share, rate in zip(("shown", "withheld"), (chance, 1 - chance), both, strict=True)
    }
    gains = {"passed": passed[0] - passed[1], "failed": failed[1] - failed[0]}
    for (cell, gain), way in product(gains.items(), (1, -1)):
        draws = {name: Evidence(((chance, Counted(**{name: 1})),)) for name in shares}
        wealth = sum(shares[x] * draws[x]._wealth(cell, way, way * gain) for x in shares)
        assert wealth == pytest.approx(1)


def test_a_useless_lesson_is_seldom_ever_proven_however_often_it_is_read():
    def ever(seed):
        dice, counts = random.Random(seed), [0] * 4
        for number in range(200):
            counts[2 * (dice.random() > 0.9) + (dice.random() > number / 200)] += 1
            if Evidence(((0.9, Counted(*counts)),)).helps:
                return True
        return False

    assert sum(map(ever, range(200))) <= 10


def test_the_interval_leaves_zero_just_when_it_is_proven_and_narrows():
    dice = random.Random(0)
    for _ in range(100):
        evidence = Evidence(((0.9, Counted(*(dice.randrange(1, x) for x in (90, 20, 4, 12)))),))
        gain, low, high = evidence.effect
        assert -1 <= low <= gain <= high <= 1
        assert evidence.helps == (low > 0) or abs(low) < 1e-3
    gain, low, high = Evidence(((0.9, Counted(6300, 2700, 500, 500)),)).effect
    assert (round(gain, 6), 0.12 < low < high < 0.28) == (0.2, True)


def test_drift_and_a_changing_chance_make_no_gain():
    evidence = Evidence(((0.5, Counted(0, 50, 0, 50)), (0.9, Counted(90, 0, 10, 0))))
    assert evidence.effect.gain == pytest.approx(0)


def test_the_draw_is_repeatable_recorded_and_takes_one_lesson(store):
    rules = [store.add(f"Rule {n}", trial=True) for n in range(3)]
    store.add("A person's rule")
    assert all(advice.holdout is None for advice in stream(store, GRACE, lambda shown: True))
    drawn = [advice_for(store, str(number)) for number in range(600)]
    assert all(x.holdout["chances"] == pytest.approx({r.id: 0.1 / 3 for r in rules}) for x in drawn)
    assert all(len(x.lessons) + len(x.withheld) == 4 and len(x.withheld) < 2 for x in drawn)
    lacking = [x for x in drawn if x.withheld]
    assert 40 < len(lacking) < 80
    assert {x.withheld[0].id for x in lacking} == {rule.id for rule in rules}
    for advice in lacking:
        assert advice.withheld[0].text not in text_of(advice.messages)
        assert advice.record()["holdout"]["without"] == advice.withheld[0].id
        assert advice_for(store, advice.run_id).withheld == advice.withheld
    first = lacking[0]
    retry = Learner(store).recalling(as_messages("Task"), first.run_id, "task", mistakes=[])
    assert len(run_steps(retry).lessons) == 4
    frozen, store.holdout = store.frozen(), 0
    for view in (frozen, store):
        again = advice_for(view, first.run_id)
        assert (len(again.lessons), again.holdout) == (4, None)


def test_a_persons_remark_and_a_tasks_own_correction_are_never_withheld():
    with LessonStore(examples=3, holdout=0.5) as store:
        chat = [("user", "Task"), ("assistant", "No.")]
        Learner(store).learn(chat, feedback="Name the deadline.", correction="Yes.")
        seen = stream(store, 20, lambda shown: True, task=lambda number: "Task")
        assert {(len(x.lessons), bool(x.examples), x.holdout) for x in seen} == {(1, True, None)}


def test_a_replayed_run_is_counted_once_and_its_retry_has_everything(eager):
    rule = eager.add("Say good.", trial=True)
    model = ScriptedChatModel(lambda prompt: "good" if "- Say good." in text_of(prompt) else "bad")
    options = {"memory": eager, "strategy": "refine", "checkpointer": InMemorySaver()}
    graph, lacked = create_reflexion(model, lambda a: a.answer == "good", **options), 0
    for number in range(GRACE + 20):
        config = {"configurable": {"thread_id": str(number)}}
        result = run(graph, f"Task {number}", config=config)
        first, *later = result["attempts"]
        assert (result["passed"], "holdout" in first) == (True, number >= GRACE)
        assert not any("holdout" in attempt for attempt in later)
        lacked += bool(later)
        (point,) = (x for x in graph.get_state_history(config) if x.next == ("learn",))
        graph.invoke(None, point.config)
        Learner(eager).learn(json.loads(json.dumps(result)))
    assert eager.get(rule.id).evidence.total == Counted(20 - lacked, 0, 0, lacked)


def test_two_clients_of_a_server_count_a_run_once(chroma, tmp_path):
    place = {"location": chroma.url, "ledger": f"sqlite:///{tmp_path}/ledger.db"}
    with LessonStore(**place, holdout=0.5) as one, LessonStore(**place) as other:
        rule = one.add("Rule", trial=True)
        for advice in stream(one, GRACE + 6, lambda shown: True):
            chat = [*advice.conversation, ("assistant", "Done.")]
            Learner(other).learn(chat, advice=advice, passed=True)
        total = other.get(rule.id).evidence.total
    assert total.shown + total.withheld == 6


@pytest.mark.parametrize(
    ("later", "status"), [(lambda shown: True, "trial"), (lambda shown: not shown, "retired")]
)
def test_a_proven_lesson_is_withheld_less_and_loses_its_place(eager, later, status):
    rule = eager.add("Rule", trial=True)
    *_, last = stream(eager, 100, bool)
    assert eager.get(rule.id).status == "proven"
    assert last.holdout["chances"] == {rule.id: pytest.approx(0.25)}
    stream(eager, 90, later, start=100)
    assert eager.get(rule.id).status == status


def test_examples_that_hurt_are_withdrawn_until_there_are_twice_as_many():
    def shows(store):
        return any(advice_for(store, str(n), "Refund order 0, please.").examples for n in range(9))

    with LessonStore(examples=2, holdout=0.5) as store:
        stream(store, 30, lambda shown: not shown, task="Refund order {}.".format, start=1)
        (row,) = findings(store)["lessons"]
        assert (row["verdict"].split(":")[0], shows(store)) in (("Withdrawn", False),)
        stream(store, 16, lambda shown: True, task="Refund order {}.".format, start=31)
        assert shows(store)


def test_a_tools_rule_is_proven_with_no_grade(eager):
    learner, wrong, right = (
        Learner(eager),
        ({"id": "7"}, "!Ids start with #."),
        ({"id": "#7"}, "Ok"),
    )
    for number, topic in enumerate(TOPICS[:30]):
        advice = advice_for(eager, str(number), topic)
        learner.learn(calls(topic, *([right] if advice.lessons else [wrong, right])), advice=advice)
    (rule,) = eager.lessons()
    assert (rule.status, rule.effect.gain) == ("proven", 1)


def test_the_evidence_moves_with_an_export_and_goes_with_an_edit(eager, tmp_path):
    rule = eager.add("Rule", trial=True)
    stream(eager, 30, bool)
    eager.export(tmp_path / "x.jsonl")
    for _ in range(2):
        (copy := eager.scoped("copy")).load(tmp_path / "x.jsonl")
    assert {**findings(copy), "namespace": "default"} == findings(eager)
    assert copy.get(rule.id).effect.low > 0
    assert copy.edit(rule.id, "Other words").effect is None


def test_what_format_1_called_proven_is_on_trial_with_its_counts(store, tmp_path):
    row = {"row": f"lesson/{'a' * 16}", "id": "a" * 16, "kind": "rule", "text": "Believe."}
    row |= {"status": "proven", "created_at": "2026", "tallies": {"w": {"uses": 9, "helped": 8}}}
    (tmp_path / "x").write_text(f"{json.dumps({'format': 1, 'rows': 1})}\n{json.dumps(row)}")
    store.load(tmp_path / "x")
    (old,) = store.lessons()
    assert (old.status, old.uses, old.helped, old.effect) == ("trial", 9, 8, None)
    assert "8 of 9, was not random" in findings(store)["lessons"][0]["verdict"]


def test_the_curve_keeps_every_attempt_in_a_bounded_number_of_points(store):
    outcomes = iter([False] * 50 + [True] * 81)
    stream(store, 131, lambda shown: next(outcomes))
    curve = findings(store)["curve"]
    assert [x["attempts"] for x in curve] == [4] * 32 + [3]
    assert [x["passed"] for x in curve] == [0] * 12 + [2] + [4] * 19 + [3]


@pytest.mark.parametrize("value", [-0.1, 0.9, "0.1", True, float("nan")])
def test_a_bad_holdout_is_named(value):
    with pytest.raises(InputError, match="holdout is"):
        LessonStore(holdout=value)


@pytest.mark.parametrize(
    ("passing", "best"),
    [
        ((0.5, 0.5, 0.5, 0.5), "resample"),
        ((0.1, 0.1, 0.1, 0.7), "reflexion"),
        ((0.1, 0.7, 0.7, 0.7), "refine"),
        ((0.1, 0.2, 0.8, 0.8), "search"),
    ],
)
def test_the_cheapest_way_that_pays_is_chosen(passing, best):
    costs = {"resample": 3e4, "refine": 4e4, "search": 4.5e4, "reflexion": 6e4}
    ways = {way: (40, 40 * p, costs[way]) for way, p in zip(costs, passing, strict=True)}
    chosen = Counter(best_strategy(Retries(strategies=ways), str(n)) for n in range(500))
    assert (chosen[best] > 300, len(chosen)) == (True, 4)


@pytest.mark.parametrize(
    ("mends", "way"),
    [
        (lambda prompt: len(prompt) > 1, "refine"),
        (lambda prompt: len(prompt) > 1 and "notes" in prompt[-1].text, "reflexion"),
        (lambda prompt: len(prompt) == 1 and "notes" in prompt[-1].text, "search"),
    ],
)
def test_auto_learns_in_each_namespace_which_way_pays(store, mends, way, monkeypatch):
    ids = random.Random(0)  # a run's id seeds its choice
    monkeypatch.setattr("langgraph_reflexion.nodes.start.uuid", Mock(uuid4=ids.random))

    def actor(prompt):
        return "good" if mends(prompt) else "bad"

    options = {"reflector": lambda *_: "Hm.", "memory": store, "max_attempts": 2}
    graph = create_reflexion(actor, lambda a: a.answer == "good", strategy="auto", **options)
    results = [run(graph, topic) for topic in TOPICS]
    for result in results:
        reflects = result["strategy"] in ("reflexion", "search")
        assert result["attempts"][0]["reflection"] == ("Hm." if reflects else None)
    assert sum(x["strategy"] == way for x in results[-25:]) >= 16
    assert store.scoped("other").records().setting(Retries).strategies == {}


def test_a_record_of_two_ways_leaves_none_of_the_others_untried():
    record = Retries(
        strategies={"refine": (50, 50, 10), "reflexion": (5, 5, 10), "search": (3, 0, 9)}
    )
    assert {best_strategy(record, str(n)) for n in range(50)} == {"resample"}


def test_auto_needs_a_memory():
    with pytest.raises(InputError, match="needs a memory"):
        create_reflexion(ScriptedChatModel([]), is_good, strategy="auto")
