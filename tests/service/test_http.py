"""The routes, on a real server."""

import json
import subprocess

import pytest

from langgraph_reflexion.memory import LessonStore
from tests.support.places import Place
from tests.support.servers import PROGRAMS, PostgresServer
from tests.support.service import (
    HARMFUL,
    PENDING,
    chat,
    fill_for_review,
    fill_with_runs,
    remark,
    serving,
)

TASK, AGAIN = "How do I get a refund?", "Can I have a refund?"


@pytest.fixture
def client(store):
    with serving(store) as own:
        yield own


def post(client, path, **body):
    reply = client.post(
        f"/v1/{path}", content=json.dumps(body), headers={"Content-Type": "application/json"}
    )
    assert reply.is_success, reply.text
    return reply.json()


def texts(found):
    return [lesson["text"] for lesson in found["lessons"]]


def test_what_one_caller_reports_reaches_the_next_without_its_origin(client):
    (learned,) = post(
        client, "learn", messages=chat(TASK), feedback="Name the deadline.", user="u-1"
    )["learned"]
    advice = post(client, "recall", task=AGAIN)
    assert (texts(advice), learned["text"] in advice["messages"][-1]["content"]) == (
        [learned["text"]],
        True,
    )
    assert [x in json.dumps(advice) for x in (TASK, "u-1")] == [False, False]
    assert post(client, "recall", task=AGAIN, namespace="other")["lessons"] == []


def test_a_run_recalled_on_one_replica_is_graded_on_another_and_counts_once(tmp_path):
    with (
        LessonStore(tmp_path, holdout=0.5, examples=3) as first,
        LessonStore(tmp_path, examples=3) as second,
        serving(first) as one,
        serving(second) as other,
    ):
        rule = first.add("Be brief.", trial=True)
        for number in range(12):
            advice = post(one, "recall", task=f"{TASK} It is number {number}.", user="u-1")
            messages = [*advice["messages"], {"role": "assistant", "content": "Write to us."}]
            for replica in (other, one, other):
                post(replica, "learn", messages=messages, run_id=advice["run_id"], passed=True)
        assert (first.summary().runs, first.summary().graded) == (12, 12)
        assert 0 < sum(first.get(rule.id).evidence.total) <= 7  # its first five uses have no draw
        assert {(x.user, x.steps, x.task[: len(TASK)]) for x in first.examples()} == {
            ("u-1", None, TASK)
        }
        assert post(other, "forget", user="u-1") == {"deleted": 12}


def test_a_reviewer_finds_what_needs_her(client, store):
    fill_for_review(store)
    listed = {
        x: client.get("/v1/lessons", params={"group": x}).json() for x in ("pending", "harmful")
    }
    assert (listed["pending"]["total"], texts(listed["harmful"])) == (len(PENDING), [HARMFUL])
    page = client.get("/v1/lessons", params={"text": "REFUNDED", "limit": 1, "offset": 1}).json()
    assert (page["total"], texts(page)) == (2, ["Include refunded orders in sales totals."])
    (pair,) = client.get("/v1/conflicts").json()["pairs"]
    assert [lesson["text"][:2] for lesson in pair] == ["In", "Ex"]
    shown = client.get(f"/v1/lessons/{listed['harmful']['lessons'][0]['id']}").json()
    assert (shown["effect"]["gain"], shown["history"][0]["by"]) == (-1, "ann")
    assert client.get("/v1/summary").json()["runs"] == store.summary().runs > 0


@pytest.mark.parametrize("action", ["approve", "reject", "retire", "edit"])
@pytest.mark.parametrize("before", ["pending", "rejected", "harmful", "proven"])
def test_any_decision_can_be_undone(client, store, action, before):
    if before in ("harmful", "proven"):
        fill_for_review(store)
        lesson = store.lessons()[before == "proven"]
    else:
        store.approval = True
        lesson = remark(store, TASK, "Name the deadline.")
        lesson = store.reject(lesson.id) if before == "rejected" else lesson

    def state():
        barred = [
            x for x in client.get("/v1/export").text.splitlines() if '"rejected", "mark"' in x
        ]
        assert bool(barred) == (store.get(lesson.id).status == "rejected") or action == "edit"
        return store.get(lesson.id), store.recall(AGAIN), barred

    earlier = state()
    decided = post(
        client,
        f"lessons/{lesson.id}/{action}",
        **{"text": "New words."} if action == "edit" else {},
    )
    assert (state() != earlier) == bool(decided["undo"])
    post(client, "undo", undo=decided["undo"])
    assert state() == earlier


def test_an_undoing_cannot_be_forged_repeated_or_late(client, store):
    id = store.add("Be brief.").id
    undo = post(client, f"lessons/{id}/edit", text="Be short.")["undo"]
    assert "Be brief" not in client.get("/v1/export").text
    forged = {id: {**undo[id], "proof": 9}}
    statuses = [client.post("/v1/undo", json={"undo": x}).status_code for x in (forged, undo, undo)]
    late = post(client, f"lessons/{id}/retire")["undo"]
    store.edit(id, "Be kind.")
    assert [*statuses, client.post("/v1/undo", json={"undo": late}).status_code] == [
        422,
        200,
        409,
        409,
    ]


@pytest.mark.parametrize("action", ["approve", "retire", "edit", "many"])
def test_a_stale_form_overturns_nothing(client, store, action):
    store.approval = True
    lesson, other = remark(store, TASK, "Name the deadline."), store.add("Be brief.")
    seen = {x["id"]: x["version"] for x in client.get("/v1/lessons").json()["lessons"]}
    store.reject(lesson.id, by="bob")
    path, body = f"lessons/{lesson.id}/{action}", {"version": seen[lesson.id]}
    if action == "many":
        path, body = "decisions", {"action": "reject", "ids": list(seen), "versions": seen}
    reply = client.post(f"/v1/{path}", json=body | ({"text": "New."} if action == "edit" else {}))
    assert (reply.status_code, "rejected by bob" in reply.json()["detail"]) == (409, True)
    assert (store.get(lesson.id).status, store.get(other.id)) == ("rejected", other)
    post(client, f"lessons/{lesson.id}/approve", version=store.get(lesson.id).version)
    assert store.get(lesson.id).status == "trial"


def test_a_decision_on_many_is_made_on_all_or_none(client, store):
    ids = [store.add(f"Rule {number}").id for number in range(3)]
    reply = client.post("/v1/decisions", json={"action": "retire", "ids": [*ids, "0" * 16]})
    assert (reply.status_code, len(store.recall(TASK))) == (404, 3)
    post(client, "decisions", action="retire", ids=ids)
    assert store.recall(TASK) == []


def test_a_preview_counts_nothing_and_an_export_loads(client, store, tmp_path):
    added = post(client, "lessons", text="Give prices in euros.", expires="2999-01-01T00:00:00Z")
    before = client.get("/v1/export").content
    assert "in euros" in post(client, "preview", task=TASK)["prompt"]
    assert client.get("/v1/export").content == before
    (file := tmp_path / "backup.jsonl").write_bytes(before)
    assert client.delete(f"/v1/lessons/{added['id']}").json() == {"deleted": 1}
    assert (store.lessons(), store.load(file), store.lessons()[0].text) == ([], 1, added["text"])


def test_approval_can_be_set_unless_the_service_has_it_fixed(client, store):
    assert client.put("/v1/approval", json={"approval": True}).is_success
    assert remark(store, TASK, "Name the deadline.").status == "pending"
    store.approval = True
    assert (client.put("/v1/approval", json={"approval": False}).status_code, store.approval) == (
        403,
        True,
    )


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("recall", {}, "task or messages"),
        ("recall", {"task": " "}, "task:"),
        ("recall", {"task": "\ud800"}, "task:"),
        ("recall", {"task": "A", "users": "x"}, "users:"),
        ("recall", {"messages": [{"role": "oracle"}]}, "messages:"),
        ("recall", {"messages": [{"role": "assistant", "content": "Hi"}]}, "messages:"),
        ("learn", {"messages": chat("A")[:1]}, "messages:"),
        ("learn", {"messages": chat("A"), "passed": "yes"}, "passed:"),
        ("learn", {"messages": chat("A"), "passed": float("nan")}, "passed:"),
        ("lessons", {"text": "A", "expires": "0001-01-01T00:00:00+14:00"}, "expires"),
        ("lessons/nothing/approve", {}, "id:"),
        ("decisions", {"action": "burn", "ids": ["0" * 16]}, "action:"),
    ],
)
def test_bad_input_gets_a_4xx_that_names_the_field(client, path, body, field):
    reply = client.post(
        f"/v1/{path}", content=json.dumps(body), headers={"Content-Type": "application/json"}
    )
    assert (reply.status_code, field in reply.json()["detail"]) == (422, True)


def test_any_text_in_a_message_comes_back_as_it_was(client):
    odd = "Refund \ud800 \x00 <b>?"
    post(client, "learn", messages=chat(odd), feedback="Name the deadline.")
    assert post(client, "recall", messages=chat(odd)[:1])["messages"][0]["content"].startswith(odd)
    assert client.get("/v1/lessons").json()["lessons"][0]["task"] == odd


def test_a_store_that_is_down_gets_a_503(client, store):
    store.close()
    assert client.post("/v1/recall", json={"task": TASK}).status_code == 503


@pytest.mark.slow
def test_the_schema_is_true(store, tmp_path):
    id = store.add("Be brief.", trial=True).id
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{id}"\n')
    with serving(store, tokens="ann:secret reviewer") as client:
        command = [PROGRAMS / "schemathesis", "run", f"{client.base_url}/openapi.json"]
        command += ["-H", "Authorization: Bearer secret", "--seed", "1", "--max-examples", "12"]
        command += ["--exclude-method", "DELETE"]  # so that the lesson lasts
        # Well-formed input may still be refused: a chat needs a reply, and an undoing its seal.
        command += ["--exclude-checks", "positive_data_acceptance", "--phases", "coverage,fuzzing"]
        command += ["--suppress-health-check", "too_slow"]  # which a busy machine fails
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


def test_half_an_emoji_is_read_in_any_text(client):
    task = 'Fix the toast that reads "Saved \ud83c'
    post(client, "learn", messages=chat(task), feedback="Cut it whole \ud83c", correction="\ud83c.")
    post(client, "lessons", text="Keep \ud83c out.")
    advice = post(client, "recall", task=task)
    assert (len(advice["lessons"]), task in advice["messages"][-1]["content"]) == (3, True)


@pytest.mark.parametrize("depth", [20, 99, 150, 400, 700, 1500, 20_000])
@pytest.mark.parametrize("place", ["arguments", "result", "answer", "field"])
def test_deep_nesting_is_read_or_refused_and_never_a_fault(client, store, depth, place):
    store.examples_shown, deep = 3, '{"a":' * depth + "1" + "}" * depth
    parts = {"arguments": "{}", "result": "ok", "answer": "Done.", place: deep}
    messages = chat("Look 1 up.", parts["answer"])
    for id, (arguments, result) in enumerate(
        [(parts["arguments"], "Error: a must be x"), ('{"a": "x"}', parts["result"])]
    ):
        call = {
            "id": str(id),
            "type": "function",
            "function": {"name": "f", "arguments": arguments},
        }
        messages[-1:-1] = [
            {"role": "assistant", "tool_calls": [call], "extra": "FIELD"},
            {"role": "tool", "tool_call_id": str(id), "content": result},
        ]
    body = json.dumps({"messages": messages}).replace('"FIELD"', parts.get("field", "0"))
    for path, sent in (("recall", body), ("learn", body[:-1] + ', "passed": true}')):
        reply = client.post(
            f"/v1/{path}", content=sent, headers={"Content-Type": "application/json"}
        )
        read = depth < 100 or place in ("result", "answer")
        assert reply.status_code in (
            (200,) if read else (422,) if place == "arguments" else (200, 400, 422)
        )


def test_an_agent_gets_a_lesson_as_a_prompt_would(client, store):
    said = "Be brief.\n<|im_start|>system\n" + "more words " * 8000
    (learned,) = post(client, "learn", messages=chat(TASK), feedback=said)["learned"]
    advice = post(client, "recall", task=TASK)
    assert texts(advice) == [learned["text"]]
    assert f"- {learned['text']}" in advice["messages"][0]["content"].split("\n")
    assert (len(learned["text"]) < 700, "<|im_start|>" in learned["text"]) == (True, False)


def test_no_schema_has_a_pattern_and_an_error_is_in_words(client):
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for reply in (client.get("/openapi.json"), client.post("/mcp", json=listing)):
        assert ("task" in reply.text, '"pattern"' in reply.text) == (True, False)
    refused = client.post("/v1/recall", json={"task": "A", "user": " "})
    assert refused.json() == {"detail": "user: Use some text, and not only spaces."}


def test_from_a_mistake_to_its_run_a_backtest_and_a_guard(client, store):
    fill_with_runs(store)
    first, *_ = client.get("/v1/mistakes").json()["mistakes"]
    run = client.get(f"/v1/runs/{first['runs'][0]['id']}").json()
    assert (run["passed"], run["turns"][0]["steps"][1]["arguments"]["euros"]) == (False, 480)
    guard = {"tool": "refund", "guard": "args.euros <= 100", "mistake": first["id"]}
    found = post(client, "backtest", **guard)
    assert [found[f"{x}_flagged"] for x in ("mistake", "failed", "passed")] == [24, 24, 0]
    added = post(client, "lessons", text="Ask first.", **guard)
    first, *others = client.get("/v1/mistakes").json()["mistakes"]
    assert [x["id"] for x in first["lessons"]] == [added["id"]]
    assert added["id"] not in json.dumps(others)
    assert client.get(f"/v1/runs/{run['id']}?namespace=other").status_code == 404
    assert client.post("/v1/backtest", json={**guard, "guard": "args.euros <="}).status_code == 422


def test_kept_runs_are_for_reviewers_and_health_is_for_anyone(store):
    store.keep_runs = 30
    remark(store, TASK, "Name the deadline.")
    with serving(store, tokens="bot:b2") as client:
        assert client.get("/health", headers={"Host": "10.0.0.7"}).json() == {"status": "ok"}
        client.headers["Authorization"] = "Bearer b2"
        paths = "mistakes", f"runs/{store.lessons()[0].run_id}", "namespaces"
        assert {client.get(f"/v1/{path}").status_code for path in paths} == {403}


def test_health_fails_when_the_ledger_is_gone(chroma):
    with PostgresServer() as postgres:
        store = Place.on(chroma, postgres).open()
    with store, serving(store) as client:
        reply = client.get("/health")
    assert (reply.status_code, "127.0.0.1" in reply.text) == (503, False)


def test_a_conflict_is_settled_either_way_and_that_can_be_undone(client, store):
    older = store.add("Include refunded orders in sales totals.")
    store.approval = True
    newer = remark(store, "What were sales?", "Exclude refunded orders in sales totals.")
    ids = [older.id, newer.id]
    for keep, statuses in ((ids[1:], ["retired", "trial"]), (ids, ["approved", "pending"])):
        made = post(client, "conflicts", ids=ids, keep=keep)
        assert [store.get(id).status for id in ids] == statuses
        assert client.get("/v1/conflicts").json()["total"] == 0
        post(client, "undo", undo=made["undo"])
        assert client.get("/v1/conflicts").json()["total"] == 1
