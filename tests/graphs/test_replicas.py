"""An agent with the middleware, on two LangGraph servers beside Postgres and Chroma."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from langgraph_sdk import get_sync_client

from langgraph_reflexion.memory import LessonStore
from tests.support.servers import ROOT, ChromaServer, LangGraphServer, PostgresServer

pytestmark = pytest.mark.slow

USERS = ("acme.ann", "acme.bob", "acme.cy", "acme.eve", "zeta.dee")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, served = tmp_path_factory.mktemp("cluster"), f"{ROOT}/tests/support/served_agent.py"
    with ExitStack() as stack:
        chroma = stack.enter_context(ChromaServer(folder / "chroma"))
        environment = {"REFLEXION_MEMORY": chroma.url, "PYTHONPATH": str(ROOT)}
        environment["REFLEXION_LEDGER"] = ledger = stack.enter_context(PostgresServer()).url
        environment["REFLEXION_TOKENS"] = ",".join(f"{user}:{user}" for user in USERS)
        graphs = {name: f"{served}:{name}" for name in ("agent", "feedback")}
        servers = [
            LangGraphServer(folder / name, "langgraph.auth.json", environment, graphs, alone=True)
            for name in ("one", "two")
        ]
        with ThreadPoolExecutor() as pool:
            list(pool.map(stack.enter_context, servers))
        yield *servers, stack.enter_context(LessonStore(chroma.url, ledger=ledger))
    assert not any("Blocking call" in server.log.read_text() for server in servers)


def send(server, user, graph="agent", context=None, **input):
    headers = {"Authorization": f"Bearer {user}"}
    with get_sync_client(url=server.url, headers=headers) as api:
        return api.runs.wait(None, graph, input=input, context=context)


def errors(output):
    return sum(message.get("status") == "error" for message in output["messages"])


def eventually(holds):
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_users_words_reach_the_tenant_only_with_three_users_or_approval(cluster):
    one, two, store = cluster

    def says(server, user, words, **options):
        messages = send(server, user, messages="Hello")["messages"]
        return send(server, user, "feedback", messages=messages, feedback=words, **options)

    def heard(user, words):
        return words in send(two, user, messages="Good day")["messages"][-1]["content"]

    posing = {"context": {"reflexion": {"user": "acme.bob", "namespace": "zeta"}}}
    for options in ({}, posing):
        lesson = says(one, "acme.ann", "Answer in French.", **options)["lesson"]
        assert (lesson["audience"], lesson["user"]) == ("its user", "acme.ann")
    says(two, "acme.bob", "Answer in French.")
    assert (heard("acme.ann", "French"), heard("acme.cy", "French")) == (True, False)
    says(one, "acme.eve", "Answer in French.")
    assert (heard("acme.cy", "French"), heard("zeta.dee", "French")) == (True, False)
    store.scoped("acme").approve(says(one, "acme.ann", "Sign as Support.")["lesson"]["id"])
    assert heard("acme.cy", "Sign as Support.")
    assert store.namespaces() == ["acme"]


def test_under_load_and_with_one_killed_nothing_is_lost_doubled_or_crosses_tenants(cluster):
    one, two, store = cluster
    acme, zeta = store.scoped("acme"), store.scoped("zeta")

    def counted():
        return acme.summary().graded

    def refund(server, number):
        return send(server, USERS[number % 3], messages=f"Refund order {number}.")

    def rules(view):
        return [lesson for lesson in view.lessons() if lesson.check == "tool refund"]

    time.sleep(2)  # for the runs of other tests
    before = counted()
    assert errors(refund(one, 0)) == 1
    eventually(lambda: rules(acme))
    assert rules(acme)[0].audience == "its user"
    acme.approve(rules(acme)[0].id)
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(refund, [one, two] * 12, range(1, 25)))
        assert sum(map(errors, outputs)) == 0
        eventually(lambda: counted() >= before + 25)
        assert (counted(), rules(acme)[0].uses) == (before + 25, 24)

        doomed = [pool.submit(refund, one, number) for number in range(100, 124)]
        doomed[0].result()
        one.send(signal.SIGKILL)
        assert sum(map(errors, pool.map(refund, [two] * 12, range(200, 212)))) == 0
    assert any(run.exception() for run in doomed)
    assert errors(send(two, "zeta.dee", messages="Refund order 7.")) == 1
    eventually(lambda: rules(zeta))  # so the survivor has learned from all that came before
    (rule,) = rules(acme)
    assert 36 <= rule.uses == rule.helped <= 36 + len(doomed)
    assert rules(zeta)[0].user == "zeta.dee"
