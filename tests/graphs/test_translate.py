import json
import random

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from markdown_it import MarkdownIt

from langgraph_reflexion.graphs import ModelError
from langgraph_reflexion.graphs.recipes import create_translate
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import run, text_of

SOURCE = "# Agents\n\nRun `go` on 1,200 [files](https://a.example/x).\n\n```sh\ngo 7\n```"
RIGHT = "# 智能体\n\n对1200个[文件](https://a.example/x)运行 `go`。\n\n```sh\ngo 7\n```"
PROBLEM = {"where": "直译", "kind": "unidiomatic", "problem": "生硬"}


def reply(free):
    return json.dumps({"literal": "直译", "problems": [PROBLEM], "free": free})


def faults(source, translation, target, glossary):
    """Each check's mistakes, when the model gives this translation."""
    model = ScriptedChatModel([reply(translation)])
    graph = create_translate(model, target=target, glossary=glossary, one_prompt=True)
    (attempt,) = run(graph, source)["attempts"]
    return {score["name"]: score["mistakes"] for score in attempt["scores"]}


@pytest.mark.parametrize(
    ("translation", "failed"),
    [
        (RIGHT, []),
        (RIGHT.replace("# ", "## "), ["structure"]),
        (RIGHT.replace("go 7", "走 7"), ["code"]),
        (RIGHT.replace("`go`", "`走`"), ["code"]),
        (RIGHT.replace("/x", "/y"), ["links"]),
        (RIGHT.replace("1200", "12000"), ["numbers"]),
        (RIGHT.replace("智能体", "代理"), ["glossary"]),
        (SOURCE, ["language", "glossary"]),
    ],
)
def test_checks(translation, failed):
    found = faults(SOURCE, translation, "Chinese", {"agent": "智能体", "file system": "文件系统"})
    assert [name for name, complaints in found.items() if complaints] == failed


@pytest.mark.parametrize(
    ("source", "translation", "left"),
    [
        ("Remove stale entries.", "删除stale的条目。", "stale"),
        (
            "Stale entries go, as stale data harms.",
            "Stale 条目会被删除，因为过期的数据有害。",
            "stale",
        ),
        ("Use a read-only view.", "请使用一个 read-only 的视图。", "read-only"),
        ("Delete it (if stale).", "请把它从系统里删除（if stale）。", "stale"),
        ("Remove stale entries.", "删除过期（stale）的条目。", None),
        ("Ask Apple or the Bank of the West.", "请询问 Apple 或者 Bank of the West 这两家。", None),
        ("Install nginx with pip, in 5 ms.", "请用 pip 来安装 nginx，需要 5 ms。", None),
        ("Run `build`, then build again.", "运行 `build`，然后再次运行 build。", None),
        ("Open notes.txt with --force.", "请使用 --force 来打开 notes.txt 文件。", None),
        ('Click "save now".', "请点击“save now”按钮。", None),
        ("The agent waits.", "这个 agent 在等待。", None),
    ],
)
def test_ordinary_words_that_were_left_are_named(source, translation, left):
    found = faults(source, translation, "Chinese", {"agent": "agent"})["language"]
    wanted = f'Translate these words into Chinese: "{left}".'
    assert found == ({"untranslated": wanted} if left else {})


def test_chinese_that_was_left_in_english_is_named():
    found = faults("删除过期的条目。", "Remove the 过期 entries.", "English", {})["language"]
    assert found == {"untranslated": 'Translate these words into English: "过期".'}


def test_a_retry_mends_a_word_that_was_left():
    model = ScriptedChatModel([reply("删除stale的条目。"), "Hm.", reply("删除过期的条目。")])
    result = run(create_translate(model, strategy="search"), "Remove stale entries.")
    assert (result["best"], '"stale"' in text_of(model.calls[2])) == (2, True)


def test_one_prompt_is_one_call_in_three_steps():
    result = run(create_translate(ScriptedChatModel([reply("错")]), one_prompt=True), SOURCE)
    artifacts = result["attempts"][0]["artifacts"]
    assert [artifacts[step] for step in ("literal", "problems", "free")] == [
        "直译",
        [PROBLEM],
        "错",
    ]
    assert (result["usage"]["calls"], result["passed"]) == (1, False)
    with pytest.raises(ModelError, match="unreadable"):
        run(create_translate(ScriptedChatModel(["Sorry."]), one_prompt=True), SOURCE)


def test_the_loop_mends_what_the_checks_found():
    model = ScriptedChatModel([reply(RIGHT.replace("1200", "很多")), reply(RIGHT)])
    assert run(create_translate(model, strategy="refine"), SOURCE)["answer"] == RIGHT
    assert "Missing: 1,200" in text_of(model.calls[1])


def test_long_documents_go_in_pieces_in_any_pair():
    model = ScriptedChatModel([reply("Eins."), reply("Zwei.")])
    graph = create_translate(model, source="French", piece_characters=5)
    result = run(graph, "Un.\n\n```\na\n\nb\n```\n\nDeux.", {"target_language": "German"})
    assert (result["answer"], result["passed"]) == ("Eins.\n\n```\na\n\nb\n```\n\nZwei.", True)
    assert "from French into German" in text_of(model.calls[0])


@pytest.mark.parametrize("seed", range(25))
def test_splitting_loses_nothing_and_cuts_no_block(seed):
    dice = random.Random(seed)
    blocks = [
        "# H",
        "Two\nlines",
        "```\na\n\n# b\n```",
        "- a\n\n- b",
        "|a|\n|-|\n|1|",
        "> q",
        "[r]: /x",
    ]
    text = "\n\n".join(dice.choices(blocks, k=12))
    echo = ScriptedChatModel(lambda prompt: reply(prompt[-1].text.partition("follows.\n\n")[2]))
    graph = create_translate(echo, piece_characters=dice.randint(1, 60), one_prompt=True)
    pieces = run(graph, text)["attempts"][0]["artifacts"]["pieces"]

    def structure(markdown):
        return [token.type for token in MarkdownIt().enable("table").parse(markdown)]

    assert "\n\n".join(pieces) == text
    assert [block for piece in pieces for block in structure(piece)] == structure(text)


def test_a_reviewers_terminology_carries_to_an_unlike_document(store):
    model = ScriptedChatModel(
        [reply("代理在工作。"), "Hm.", reply("智能体在工作。"), reply("下雨了。")]
    )
    graph = create_translate(model, memory=store, review="always", checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    for input in ({"messages": "The agent works."}, Command(resume="agent 译为智能体")):
        graph.invoke(input, config)
    graph.invoke(Command(resume={"type": "approve"}), config)
    graph.invoke({"messages": "It rains."}, {"configurable": {"thread_id": "2"}})
    assert "agent 译为智能体" in text_of(model.calls[3])
