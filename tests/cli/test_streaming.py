"""Logs are read a little at a time, from files, pipes and folders."""

import gzip
import json
import os
import random
import threading
import tracemalloc
from pathlib import Path

import pytest

from langgraph_reflexion.cli.logs import records, streaming
from langgraph_reflexion.cli.logs.files import Logs
from langgraph_reflexion.core.documents import text_blocks
from langgraph_reflexion.graphs import InputError

pytestmark = pytest.mark.usefixtures("reflexion")

SHAPES = {
    "lines": lambda chats: "".join(json.dumps(x) + "\n" for x in chats),
    "a list": json.dumps,
    "indented": lambda chats: json.dumps(chats, indent=1, ensure_ascii=False),
    "under a key": lambda chats: json.dumps({"info": [1], "data": [{"runs": chats}], "n": 2}),
    "one after another": lambda chats: "\n".join(json.dumps(x, indent=1) for x in chats),
    "a message a line": lambda chats: "\n".join(
        json.dumps({"chat_id": n, **x["messages"][k]}) for k in (0, 1) for n, x in enumerate(chats)
    ),
}


def chat(asked, answer="A"):
    messages = [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
    return {"messages": messages, "cost": float("nan")}


def requests(*paths):
    logs = Logs(list(map(Path, paths)))
    return [turns[0].messages[0].text for turns in logs.chats()], logs


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(streaming, "WINDOW", 256)


@pytest.mark.parametrize("shape", SHAPES)
def test_any_text_survives_wherever_the_blocks_end(shape, small):
    dice, pieces = random.Random(0), ['"', "\\", "]", "},", "[{", "\n", "é", "😀", "words " * 9]
    for _ in range(40):
        texts = ["Q" + "".join(dice.choices(pieces, k=dice.choice([1, 9, 90]))) for _ in range(6)]
        text = SHAPES[shape](list(map(chat, texts))).replace("\n", dice.choice(["\n", "\r\n"]))
        raw = text.encode(dice.choice(["utf-8", "utf-8-sig", "utf-16"]))
        Path("log").write_bytes(dice.choice([raw, gzip.compress(raw)]))
        found, logs = requests("log")
        assert (found, logs.odd) == (texts, [])


def test_any_broken_list_is_refused_as_json_refuses_it(small):
    dice, text = random.Random(0), json.dumps([chat("Q " * n) for n in range(1, 150, 30)], indent=1)
    for _ in range(300):
        at = dice.randrange(3, len(text) - 1)
        broken = text[:at] + dice.choice(["", *(x + text[at + 1 :] for x in ("", ",", '"', "}"))])
        Path("log.json").write_text(broken)
        try:
            wanted = json.dumps(json.loads(broken))
        except ValueError:
            with pytest.raises(InputError, match=r"log\.json, line \d+: not valid JSON"):
                list(streaming.values_in(Path("log.json"), None))
        else:
            assert json.dumps([x for _, x in streaming.values_in(Path("log.json"), None)]) == wanted


def test_a_long_chat_is_still_one_record(small):
    turns = [{"from": x, "value": "Q" * 50} for x in ("human", "gpt")] * 9
    for record in (turns, {"conversations": turns, "user": "ann"}):
        Path("log.json").write_text(json.dumps([record], indent=1))
        assert [len(x) for x in Logs([Path("log.json")]).chats()] == [9]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_log_is_never_held_whole(shape, monkeypatch):
    monkeypatch.setattr(streaming, "WINDOW", 2**16)
    Path("log.json").write_text(SHAPES[shape]([chat("Q", "A" * 30_000)] * 300))
    tracemalloc.start()
    try:
        assert len(requests("log.json")[0]) == 300
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", ["lines", "a list"])
@pytest.mark.parametrize(
    ("module", "limit", "value", "cause"),
    [
        (streaming, "MAX_LOG_BYTES", 2**20, r"log\.json is larger than 1 MB"),
        (streaming, "MAX_BYTES", 2**20, "the record is larger than 1 MB"),
        (records, "MAX_LOG_RECORDS", 2, "more than 2 records"),
    ],
)
def test_a_limit_is_named_before_the_first_chat(shape, module, limit, value, cause, monkeypatch):
    monkeypatch.setattr(module, limit, value)
    raw = SHAPES[shape]([chat("Q"), chat("Q"), chat("Q" * 2**21)]).encode()
    for content in (raw, gzip.compress(raw)):
        Path("log.json").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            next(Logs([Path("log.json")]).chats())


def test_an_encoding_shows_after_much_ascii():
    text = "plain\r\n" * 99 + "Le café de la gare était fermé.\r\n"
    Path("log").write_bytes(text.encode("cp1252"))
    assert "".join(text_blocks(Path("log"), None, 9999, 64)) == text.replace("\r", "")
    with pytest.raises(InputError, match="line 100 is not utf-8"):
        list(text_blocks(Path("log"), "utf-8", 9999, 64))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_unless_it_lies_in_a_folder():
    Path("logs").mkdir()
    os.mkfifo(pipe := Path("logs/pipe"))
    Path("logs/a.json").write_text(json.dumps(chat("Q")))
    assert "pipe: It is no regular file" in requests("logs")[1].odd[0]
    threading.Thread(target=pipe.write_text, args=[json.dumps([chat("P")])], daemon=True).start()
    assert requests(pipe)[0] == ["P"]


def test_a_folder_is_read_in_order_and_what_is_no_log_is_named(reflexion):
    Path("logs/a").mkdir(parents=True), Path("logs/.git").mkdir()
    assert "The folder logs has no log" in reflexion("learn", "logs").err
    Path("logs/notes.md").write_text("# Notes\nOne.\nTwo.")
    Path("logs/photo.png").write_bytes(b"\x89PNG\0\0\0\xff")
    Path("logs/title.jsonl").write_text('{"type": "summary", "leafUuid": "e"}')
    assert "notes.md" in reflexion("learn", "logs").err
    for name in ("z.json", "a/1.traj", "b.jsonl", ".git/c.json"):
        Path("logs", name).write_text(json.dumps(chat(name)))
    found, logs = requests("logs")
    assert (found, len(logs.odd)) == (["b.jsonl", "z.json", "a/1.traj"], 2)
    assert ("notes.md" in logs.odd[0], "photo.png" in logs.odd[1]) == (True, True)
    assert requests("logs/title.jsonl", "logs/z.json")[1].skipped == [str(Path("logs/title.jsonl"))]
