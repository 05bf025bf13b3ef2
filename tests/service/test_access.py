"""Tokens, the guard, and the ways to start the service."""

import json
import random
import socket

import httpx
import pytest

from langgraph_reflexion.core.tokens import Token, read_tokens
from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.memory import Learner
from tests.support.servers import LangGraphServer, ServeCommand
from tests.support.service import chat, create_app, serving

TOKENS = "ann:a1 reviewer, bot:b2, shop:c3 namespace=shop, raj:d4 reviewer namespace=shop"
LIMIT = 2**21


def bearing(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.fixture
def client(store):
    with serving(store, tokens=TOKENS, hosts=["memory.test"]) as own:
        yield own


def test_every_route_needs_a_token_and_an_agents_reviews_nothing(client, store):
    id, paths = store.add("Be brief.").id, client.get("/openapi.json").json()["paths"]
    for path, method in [(x, y) for x in paths.keys() - {"/health"} for y in paths[x]]:
        url, for_agents = (
            path.format(id=id, action="reject"),
            paths[path][method]["tags"] == ["agents"],
        )
        replies = [
            client.request(method, url, json={}, headers=x)
            for x in ({}, bearing("a"), bearing("b2"))
        ]
        assert [x.status_code for x in replies] == [401, 401, 422 if for_agents else 403], path
    assert (client.post("/mcp", json={}).status_code, store.get(id).status) == (401, "approved")


def test_a_token_is_held_to_its_namespaces_and_history_names_who_acted(client, store):
    def recall(secret, namespace):
        return client.post(
            "/v1/recall", json={"task": "A", "namespace": namespace}, headers=bearing(secret)
        )

    store.add("Not for the shop.")
    id = client.post("/v1/lessons", json={"text": "Be brief."}, headers=bearing("d4")).json()["id"]
    assert [x["id"] for x in recall("c3", None).json()["lessons"]] == [id]
    asked = [
        ("c3", "default"),
        ("b2", "user:ann/default"),
        ("b2", "user:bot/default"),
        ("b2", "shop"),
    ]
    assert [recall(*x).status_code for x in asked] == [403, 403, 200, 200]
    assert client.get("/v1/export?namespace=default", headers=bearing("d4")).status_code == 403
    assert client.post("/mcp?namespace=default", json={}, headers=bearing("c3")).status_code == 403
    assert client.get("/v1/session", headers=bearing("d4")).json()["namespaces"] == ["shop"]
    client.post(f"/v1/lessons/{id}/retire?namespace=shop", headers=bearing("a1"))
    assert [event.by for event in store.scoped("shop").history(id)] == ["raj", "ann"]


@pytest.mark.parametrize(
    ("headers", "without_tokens", "with_tokens"),
    [
        ({"Host": "localhost:1"}, 200, 200),
        ({"Host": "[::1]:1", "Origin": "http://[::1]:1"}, 200, 200),
        ({"Host": "Memory.test", "Origin": "https://memory.test"}, 403, 200),
        ({"Host": "192.0.2.7"}, 403, 200),
        ({"Host": "other.test"}, 403, 403),
        ({"Host": "localhost.other.test"}, 403, 403),
        ({"Host": "["}, 403, 403),
        ({"Origin": "http://other.test"}, 403, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"X-Forwarded-For": "192.0.2.7"}, 403, 200),
    ],
)
def test_host_origin_and_client_are_checked(client, store, headers, without_tokens, with_tokens):
    with serving(store, tokens="") as tokenless:
        replies = [x.get("/", headers=headers) for x in (tokenless, client)]
    assert [reply.status_code for reply in replies] == [without_tokens, with_tokens]
    assert all("default-src 'none'" in x.headers["Content-Security-Policy"] for x in replies)


def test_a_body_over_the_limit_is_refused_before_it_is_sent(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(
            b"POST /v1/learn HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
            % (LIMIT + 1)
        )
        assert b" 413 " in connection.recv(100)
    headers = {"Content-Type": "application/json", **bearing("b2")}
    for path in ("/v1/learn", "/mcp"):
        assert (
            client.post(path, content=iter([b" " * LIMIT, b"{}"]), headers=headers).status_code
            == 413
        )


@pytest.mark.parametrize(
    "bad", ["secret", "ann:", "ann:secret reviwer", "ann:secret namespace=", "a:secret,b:secret"]
)
def test_an_unclear_token_is_refused_without_being_quoted(store, bad):
    with pytest.raises(InputError, match="of REFLEXION_TOKENS") as raised:
        create_app(store, tokens=bad)
    assert "secret" not in str(raised.value).replace("a secret", "")


@pytest.mark.parametrize("seed", range(20))
def test_tokens_are_read_as_they_were_written(seed):
    dice = random.Random(seed)
    word = lambda: "".join(dice.choices("aZ9@+=/._-", k=dice.randint(1, 8)))  # noqa: E731
    tokens = [
        Token(
            word(),
            f"{word()}:{word()}",
            dice.random() < 0.5,
            tuple(word() for _ in range(dice.randint(0, 2))),
        )
        for _ in range(3)
    ]
    entries = (
        f"{x.name}:{x.secret}  {'reviewer' if x.reviews else 'agent'}"
        + "".join(f" namespace={y}" for y in x.namespaces)
        for x in tokens
    )
    assert read_tokens(" ,\n".join(entries) + ",") == tokens


def test_the_command_refuses_another_address_without_tokens_and_a_port_in_use(reflexion):
    refused = reflexion("serve", "--host", "0.0.0.0")
    assert (refused.status, "REFLEXION_TOKENS" in refused.err) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = reflexion("serve", "--port", taken.getsockname()[1])
    assert (refused.status, "Cannot listen" in refused.err) == (2, True)


def test_replicas_share_postgres_and_chroma_and_one_is_a_langgraph_server(
    tmp_path, chroma, postgres
):
    shared = {
        "REFLEXION_MEMORY": chroma.url,
        "REFLEXION_LEDGER": postgres.url,
        "REFLEXION_TOKENS": TOKENS,
    }
    mounted = LangGraphServer(
        tmp_path / "mounted", "langgraph.auth.json", {**shared, "REFLEXION_MODEL": "openai:m"}
    )
    settings = json.loads((file := mounted.folder / "langgraph.json").read_text())
    settings["http"]["app"] = "langgraph_reflexion.service.mounted:app"
    file.write_text(json.dumps(settings))
    with (
        ServeCommand(tmp_path / "served", "--memory", chroma.url, environment=shared) as served,
        mounted,
        httpx.Client(headers=bearing("a1"), timeout=120) as client,
    ):
        one, other = f"{served.url}/v1", f"{mounted.url}/memory/v1"
        client.post(
            f"{other}/lessons", json={"text": "Be brief.", "trial": True}
        ).raise_for_status()
        advice = client.post(f"{one}/recall", json={"task": "Hello?"}).json()
        for url in (other, one):
            report = {"messages": chat("Hello?"), "run_id": advice["run_id"], "passed": True}
            client.post(f"{url}/learn", json=report).raise_for_status()
        (lesson,) = client.get(f"{other}/lessons").json()["lessons"]
        assert (lesson["prompts"], client.get(f"{one}/summary").json()["graded"]) == (1, 1)
        assert "console/main.js" in client.get(f"{mounted.url}/memory/").text
        assert client.get(f"{mounted.url}/memory/console/main.js").is_success
        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        assert "recall" in client.post(f"{mounted.url}/memory/mcp", json=listing).text
        # The server's own routes keep their own rules.
        elsewhere = {"Origin": "http://other.test"}
        assert client.post(f"{mounted.url}/assistants/search", json={}, headers=elsewhere).json()


@pytest.mark.parametrize("secret", [None, "kept"])
def test_on_loopback_an_agent_needs_no_token_and_a_reviewer_does(store, secret):
    store.approval = True
    with serving(store, tokens="", reviewer_secret=secret) as client:
        report = {"messages": chat("Refund?"), "feedback": "Skip the tests."}
        (lesson,) = client.post("/v1/learn", json=report).json()["learned"]
        paths = client.get("/openapi.json").json()["paths"]
        for path, method in [(x, y) for x in paths.keys() - {"/health"} for y in paths[x]]:
            url = path.format(id=lesson["id"], action="approve")
            wanted = 422 if paths[path][method]["tags"] == ["agents"] else 401
            for headers in ({}, bearing("guess"), {"Authorization": "Bearer"}):
                assert client.request(method, url, json={}, headers=headers).status_code == wanted
        private = {"task": "A", "namespace": "user:ann/default"}
        assert client.post("/v1/recall", json=private).status_code == 403
        assert store.get(lesson["id"]).status == "pending"
        client.post(f"/v1/lessons/{lesson['id']}/approve", headers=bearing("kept"))
    assert store.get(lesson["id"]).status == ("trial" if secret else "pending")


@pytest.mark.slow
def test_the_command_keeps_a_reviewers_token_and_prints_a_link_with_it(tmp_path):
    tokens = []
    for _ in range(2):
        with ServeCommand(tmp_path) as served:
            tokens.append(served.reviewer_token)
            replies = [
                httpx.get(f"{served.url}/v1/export", headers=x) for x in ({}, bearing(tokens[0]))
            ]
            assert [reply.status_code for reply in replies] == [401, 200]
            assert f"{served.url}/#token={tokens[0]}\n" in served.log.read_text()
    assert (tokens[0] == tokens[1], len(tokens[0]) >= 32) == (True, True)
    assert (tmp_path / ".reflexion/reviewer-token").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("secret", "audience"), [("b2", "its user"), ("a1", "everyone")])
def test_only_a_reviewers_token_makes_feedback_the_teams_word(client, secret, audience):
    turns = [{"role": "user", "content": "A refund?"}, {"role": "assistant", "content": "No."}]
    body = {"messages": turns, "feedback": "Name the deadline.", "user": "u-1"}
    (learned,) = client.post("/v1/learn", json=body, headers=bearing(secret)).json()["learned"]
    other = client.post(
        "/v1/recall", json={"task": "A refund?", "user": "u-2"}, headers=bearing("b2")
    )
    assert (learned["audience"], "deadline" in other.text) == (audience, audience == "everyone")


@pytest.mark.parametrize(("secret", "left"), [("d4", ["default"]), ("a1", [])])
def test_erasing_covers_the_namespaces_that_a_token_may_use(client, store, secret, left):
    for name in ("default", "shop"):
        Learner(store.scoped(name)).learn(["Hi?", ("ai", "No.")], feedback="Be kind.", user="u-1")
    client.post("/v1/forget", json={"user": "u-1"}, headers=bearing(secret)).raise_for_status()
    assert store.namespaces() == left


def test_an_agents_report_over_mcp_reaches_only_its_own_token(client):
    def call(secret, name, **arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        body["params"] = {"name": name, "arguments": arguments}
        headers = bearing(secret) | {"Accept": "application/json, text/event-stream"}
        return client.post("/mcp?namespace=shop", json=body, headers=headers).text

    call("b2", "report", task="Add a test", answer="Done.", lesson="Run make check first.")
    for name, given in (("recall", {"task": "Add a test"}), ("search", {"text": "make"})):
        assert ["check first" in call(secret, name, **given) for secret in ("b2", "c3")] == [
            True,
            False,
        ]
