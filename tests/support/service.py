"""The service on loopback, and a memory that has something of everything for a reviewer."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from langchain_core.messages import AIMessage

from langgraph_reflexion.memory import Learner
from langgraph_reflexion.memory.learning.intake import as_trace

pytest.importorskip("mcp")

from langgraph_reflexion.service import create_app

REVIEWER = "a-reviewers-secret"
HARMFUL, PROVEN = "Offer a voucher before you answer.", "Quote the order number in every reply."
PENDING = {
    "Can I return shoes that I have worn once?": "Say that worn shoes cannot be returned.",
    "My parcel is a week late. Where is it?": "Give the tracking link before you apologise.",
    "Do you ship to Norway?": "Mention that customs fees are not included.",
}


@contextmanager
def serving(memory, **options):
    """Yields a client, a reviewer's unless there are `tokens`. The server runs on a thread."""
    headers = {} if "tokens" in options else {"Authorization": f"Bearer {REVIEWER}"}
    options = (
        options if "tokens" in options else {"tokens": "", "reviewer_secret": REVIEWER, **options}
    )
    app = options.pop("app", None) or create_app(memory, **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx.Client(
                base_url=url, headers=headers, timeout=120, trust_env=False
            ) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def chat(task, answer="Done."):
    return [{"role": "user", "content": task}, {"role": "assistant", "content": answer}]


def remark(store, task, said, user=None):
    (lesson,) = Learner(store).learn(chat(task), passed=False, feedback=said, user=user)
    return lesson


def fill_for_review(store):
    """The verdicts are real, but the outcomes are scripted: one rule helps, and one harms."""
    learner, store.holdout = Learner(store), 0.5
    for rule, passes in ((HARMFUL, False), (PROVEN, True)):
        id = store.add(rule, trial=True, by="ann").id
        for number in range(400):
            advice = learner.recall(task := f"Question {number}")
            shown = any(lesson.id == id for lesson in advice.lessons)
            learner.learn([task, AIMessage("So.")], advice=advice, passed=shown == passes)
            if store.get(id).status != "trial":
                break
    store.add("Include refunded orders in sales totals.", by="ann")
    store.add("Exclude refunded orders in sales totals.", by="raj")
    store.holdout, store.approval = 0, True
    for number, (task, said) in enumerate(PENDING.items(), 17):
        remark(store, task, said, f"u-{number}")


def refund_chat(number, error=None, euros=40):
    """A refund, whose first call fails with the `error`, if there is one."""
    order, chat = f"A-{number}", [{"role": "user", "content": f"Please refund order A-{number}."}]
    call = {"id": "1", "name": "refund", "args": {"order": order, "euros": euros}}
    result = f"Error: {error.format(order)}" if error else "Refunded."
    chat += [{"role": "assistant", "content": "", "tool_calls": [call]}]
    chat += [{"role": "tool", "tool_call_id": "1", "content": result}]
    return [*chat, {"role": "assistant", "content": "I could not." if error else "It is refunded."}]


TOO_MUCH, CLOSED = "order {} is above the limit for a refund", "the account of order {} is closed"
COMPLAINT = "You never said when the money arrives."


def fill_with_runs(store):
    """Two weeks of scripted runs: one mistake stops, one comes back, and one goes on."""
    store.keep_runs, learner, began = 30, Learner(store), time.time() - 14 * 86_400
    for number in range(140):
        day, place = divmod(number, 10)
        too_much = day < 7 and place < 3 + day % 2
        closed = day in (0, 1, 2, 12, 13) and place in (5, 6, 7)
        chat = refund_chat(number, too_much * TOO_MUCH or closed * CLOSED, 480 if too_much else 40)
        said = COMPLAINT if place == 9 and day % 3 else ""
        trace, _ = as_trace(chat, not (too_much or closed or said), said, None, f"u-{number}", None)
        learner.learn({**trace, "at": began + number * 8640})
