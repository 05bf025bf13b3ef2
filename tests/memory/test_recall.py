import pytest

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.learning.intake import as_trace
from langgraph_reflexion.memory.recall.situation import search_lessons
from langgraph_reflexion.memory.storage.similarity import Embedder
from langgraph_reflexion.models import MultilingualEmbeddings, ScriptedChatModel
from tests.memory.test_guards import step
from tests.support.loops import TOPICS, is_good, run

PREAMBLE = " ".join(
    f"Company policy {n} says that staff must stay courteous when asked about {topic}."
    for n, topic in enumerate(TOPICS[:24])
)
REFUND, AGAIN = "How do I get a refund for my order?", "Can I have my money back for this purchase?"
HAIKU = "Write a haiku about autumn leaves."
LONG = (
    "Last month I ordered an espresso machine from your shop. It arrived two weeks late in a torn "
    "box. When I plugged it in, water leaked from the base. I rang your help line three times and "
    "nobody answered. The manual says that faulty goods can be returned. I still have the receipt "
    "and the packaging. I do not want a replacement or a voucher. Please tell me how to send it "
    "back and when my card will be credited."
)
LONG_AGAIN = (
    "A few weeks ago I bought a coffee maker on your website. Delivery was slow and the parcel was "
    "damaged. The machine drips all over the counter. Customer service never picks up the phone. "
    "I kept the invoice. I would like to return it and get my money back."
)
LONG_OTHER = (
    "Last month I started training for a marathon. I run four times a week, mostly on roads. My "
    "left knee aches after ten kilometres. I have tried new shoes and it did not help. The race is "
    "in May. I do not want to give up. Please tell me how to change my plan."
)


@pytest.mark.parametrize(
    ("task", "paraphrase", "unrelated"),
    [
        (REFUND, AGAIN, HAIKU),
        tuple(f"{PREAMBLE}\n\n{task}" for task in (REFUND, AGAIN, HAIKU)),
        tuple(f"{task} {PREAMBLE}" for task in (REFUND, AGAIN, HAIKU)),
        (f"{PREAMBLE} {REFUND}", f"{PREAMBLE} Question: {AGAIN}", f"{PREAMBLE} Question: {HAIKU}"),
        (LONG, LONG_AGAIN, LONG_OTHER),
        ("我想退货，怎么申请退款？", "买的东西不想要了，如何把钱退回来？", "写一首关于秋天的诗。"),
        (REFUND, "我的订单怎么退款？", "今天北京的天气怎么样？"),
    ],
    ids=["short", "preamble", "postscript", "label", "long", "chinese", "across languages"],
)
def test_a_lesson_reaches_a_paraphrase_and_no_unrelated_task(task, paraphrase, unrelated, store):
    lesson = store.add("Name the deadline.", task=task)
    assert store.recall(task) == store.recall(paraphrase) == [lesson]
    assert store.recall(unrelated) == []


def test_the_right_lesson_is_found_among_many_behind_one_preamble(store):
    for topic in [*TOPICS[24:], REFUND]:
        store.add(topic, task=f"{PREAMBLE} {topic}")
    assert [lesson.text for lesson in store.recall(f"{PREAMBLE} {AGAIN}")] == [REFUND]


def test_no_more_than_k(store):
    for number in range(30):
        store.add(f"Lesson {number}", task=f"Refund order {number}")
    assert len(store.recall("Refund my order")) == 3


def test_namespaces_never_see_each_other(store):
    names = [
        "a",
        "A",
        "a ",
        "客户/甲",
        "客户_甲",
        "🙂",
        "é",
        "e\u0301",
        "../a",
        "\ud800",
        "x" * 2000,
    ]
    for name in names:
        store.scoped(name).add(f"For {name}!", task=REFUND)
    for name in names:
        assert [x.text for x in store.scoped(name).recall(AGAIN)] == [f"For {name}!"]
        assert len(store.scoped(name).lessons()) == 1
    assert (store.lessons(), store.namespaces()) == ([], sorted(names))
    with LessonStore(namespace="a") as other:
        assert other.lessons() == []


def test_a_task_is_embedded_once_a_run():
    embedded = []

    class Counting(MultilingualEmbeddings):
        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    with LessonStore(embeddings=Counting()) as store:
        model = ScriptedChatModel(["a", "One.", "b", "Two.", "good"])
        run(create_reflexion(model, is_good, memory=store), REFUND)
        assert (embedded.count(REFUND), len(store.lessons())) == (1, 2)
        assert len(embedded) == len(set(embedded))


def test_the_quick_embedding_changes_no_similarity_behind_a_long_preamble():
    class Exact(MultilingualEmbeddings):
        """A subclass gets no quick form, as no earlier release did."""

    preamble = " ".join(
        f"You are a careful expert on {x}, and cite your sources." for x in TOPICS[:20]
    )
    stored, quick, exact = (
        f"{preamble} {REFUND}",
        *map(Embedder, (MultilingualEmbeddings(), Exact())),
    )
    quick.embed(stored)  # as a recall does, before the run's lesson is stored
    vector = exact.vectors([stored])[stored]
    assert quick.vectors([stored])[stored] == pytest.approx(vector, abs=1e-4)
    for task in (f"{preamble} {AGAIN}", f"{preamble} Write a haiku."):
        fresh = Embedder(MultilingualEmbeddings()).embed(task).similarity(stored, vector)
        assert fresh == pytest.approx(exact.embed(task).similarity(stored, vector), abs=0.02)


FLAKY = "When test_kill fails with a timeout, rerun it once: it is flaky."


def texts(store, task, **options):
    return [lesson.text for lesson in Learner(store).recall(task, **options).lessons]


def crowd(store):
    for topic in TOPICS:
        store.add(
            f"When someone asks about {topic}, name a book on {topic} first. " * 3, task=topic
        )


def test_while_all_shared_lessons_fit_they_are_all_sent_in_one_order(store):
    added = [store.add(f"Mind {topic}.", task=topic).text for topic in TOPICS[:9]]
    Learner(store).learn([REFUND, ("ai", "No.")], feedback="Name the deadline.")
    assert texts(store, HAIKU) == texts(store, TOPICS[5]) == added
    store.k = 3
    assert texts(store, HAIKU) == []


def test_a_lesson_that_is_sent_because_all_fit_is_measured_but_takes_little_of_the_holdout(store):
    store.holdout = 0.5
    close, *spare = (store.add(f"Mind {x}.", task=x, trial=True).id for x in (REFUND, *TOPICS[:4]))
    *_, advice = (Learner(store).recall(AGAIN) for _ in range(6))
    assert advice.holdout["chances"] == {close: 0.25, **dict.fromkeys(spare, 0.0625)}


@pytest.mark.parametrize(
    "situation",
    [
        "test_kill is failing on my PR",
        "我的 test_kill 又挂了",
        [HAIKU, ("ai", "Leaves fall."), "Now, why is test_kill red?"],
        ["Add dark mode.", *step("bash", "Error: FAILED tests/t.py::test_kill", command="pytest")],
    ],
    ids=["request", "mixed scripts", "latest turn", "latest error"],
)
def test_among_more_than_fit_a_lesson_is_found_by_its_own_words(store, situation):
    crowd(store)
    store.add(FLAKY, task="The CI job is red on main.")
    assert (texts(store, situation)[0], FLAKY in texts(store, HAIKU)) == (FLAKY, False)


def test_a_header_with_changing_values_makes_no_requests_alike(store):
    def wrapped(number, text):
        return f"<ticket #{911 * number}, queue={TOPICS[number]}, at 10:{number}7>\n{text}"

    Learner(store).learn([wrapped(1, REFUND), ("ai", "No.")], feedback="Name the deadline.")
    assert [len(texts(store, wrapped(n, x))) for n, x in ((2, AGAIN), (3, HAIKU))] == [1, 0]


def report(store, task, lesson):
    trace, _ = as_trace([task, ("ai", "Done.")], True, "", None, None, None)
    Learner(store).learn({**trace, "report": lesson})


def test_one_report_on_unlike_tasks_is_one_lesson_for_all_and_its_rival_a_conflict(store):
    pinned = "When upgrading, keep numpy at 2.1."
    for topic in TOPICS[:4]:
        report(store, topic, pinned)
    (lesson,) = store.lessons()
    assert (store.recall(HAIKU), store.recall(HAIKU, user="another")) == ([lesson], [])
    report(store, "Bump it.", "When upgrading, read the changelog first.")
    report(store, "Bump it.", rival := "When upgrading, use numpy 2.3 or later.")
    assert [[x.text for x in pair] for pair in store.conflicts()] == [[pinned, rival]]


@pytest.mark.parametrize(
    "query", ["FAILED t.py::test_kill - Timeout", "flaky rerun", "test_kill 超时"]
)
def test_search_finds_a_pasted_error_and_words_in_any_order(store, query):
    crowd(store)
    house = store.add(FLAKY)
    assert search_lessons(store.records(), query, store.min_similarity)[0].id == house.id
