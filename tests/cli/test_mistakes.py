"""`reflexion mistakes`."""

import json
from pathlib import Path

import pytest

from tests.memory.test_erasure import KEY
from tests.support.servers import ROOT
from tests.support.service import CLOSED, COMPLAINT, TOO_MUCH, chat, refund_chat

MARKUP = "<script>alert(1)</script>\x1b[2J"


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return name


def logged():
    errors = [TOO_MUCH] * 3 + [CLOSED] * 4 + ["the card of order {} has expired", None, None]
    rows = [
        {
            "messages": refund_chat(n, error),
            "user": f"u-{n // 2}",
            "rating": "down" if error else "up",
        }
        for n, error in enumerate(errors)
    ]
    complaints = ({"messages": refund_chat(n), "user": f"u-{n}"} for n in (20, 21))
    return rows + [row | {"rating": "down", "comment": COMPLAINT} for row in complaints]


def counts(found):
    return [(x["kind"], x["count"], x["users"]) for x in found["mistakes"]]


def test_it_needs_no_store_and_no_model_and_lists_the_most_frequent_first(reflexion, openai):
    (found,) = reflexion("mistakes", write("chats.jsonl", logged()), "--json").rows
    assert counts(found) == [("tool error", 4, 3), ("tool error", 3, 2), ("complaint", 2, 2)]
    assert [found[x] for x in ("runs", "failed", "unexplained", "rarer")] == [12, 10, 1, 1]
    assert (openai.requests, [x.name for x in Path().iterdir()]) == ([], ["chats.jsonl"])
    assert "the account of order <*> is closed" in reflexion("mistakes", "chats.jsonl").out


def test_several_logs_and_the_runs_that_learn_kept_give_the_same(reflexion):
    logs = write("a.jsonl", logged()[:5]), write("b.jsonl", logged()[5:])
    assert reflexion("learn", *logs).status == 0
    (of_logs,), (of_store,) = (reflexion("mistakes", *x, "--json").rows for x in (logs, ()))
    assert counts(of_logs) == counts(of_store) != []
    assert [COMPLAINT in x["mistakes"][2]["lessons"][0]["text"] for x in (of_logs, of_store)] == [
        True,
        True,
    ]


def test_a_conversation_that_two_logs_hold_counts_once(reflexion):
    logs = write("monday.jsonl", logged()[:8]), write("week.jsonl", logged())
    (both,), (week,) = (reflexion("mistakes", *x, "--json").rows for x in (logs, logs[1:]))
    assert (both["runs"], counts(both)) == (12, counts(week))


def test_a_logs_text_stays_text_and_its_secrets_are_not_shown(reflexion):
    rows = [{"messages": refund_chat(n, f"{MARKUP} refused the key {KEY}")} for n in range(2)]
    shown = reflexion("mistakes", write("chats.jsonl", rows), "--html", "out/page.html").out
    page = Path("out/page.html").read_text(encoding="utf-8")
    assert ("refused the key" in shown, "&lt;script&gt;" in page) == (True, True)
    assert ("<script" in page, "\x1b[2J" in shown, KEY in page + shown) == (False, False, False)


def test_a_models_reflections_are_merged(reflexion, openai):
    openai.reply = lambda *_: "When you quote a price, name its currency."
    things = ["a kettle", "the blue lamp", "shipping to Oslo"]
    rows = [{"messages": chat(f"What does {x} cost?", "12."), "rating": "down"} for x in things]
    (found,) = reflexion("mistakes", write("a.jsonl", rows), "--model", "openai:m", "--json").rows
    assert counts(found) == [("reflection", 3, 3)]
    assert "name its currency" in found["mistakes"][0]["title"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "No runs are kept"),
        (("nowhere.jsonl",), "nowhere.jsonl"),
        (("chats.jsonl", "--html", "chats.jsonl"), "is one of the logs"),
        (("--model", "openai:m"), "Name one"),
    ],
)
def test_bad_input_is_named_and_the_log_is_whole(reflexion, arguments, cause):
    before = Path(write("chats.jsonl", logged())).read_bytes()
    done = reflexion("mistakes", *arguments)
    assert (done.status, cause in done.err) == (2, True)
    assert Path("chats.jsonl").read_bytes() == before


def test_the_readmes_path_ends_on_a_mended_mistake_with_its_lesson(reflexion):
    before, after = (ROOT / f"examples/refunds-{x}.jsonl" for x in ("before", "after"))
    assert "Open." in reflexion("mistakes", before).out
    reflexion("learn", before)
    (mistake,) = reflexion("mistakes", before, after, "--json").rows[0]["mistakes"]
    assert (mistake["state"], mistake["count"]) == ("mended", 12)
    assert [x["audience"] for x in mistake["lessons"]] == ["everyone"]
