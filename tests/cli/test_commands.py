import io
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.formats import SAMPLES, unpacked
from tests.support.loops import verdict
from tests.support.servers import PROGRAMS, ROOT, ChromaServer

HOUSE_RULES = f"ruff check --quiet --config {ROOT}/examples/ruff.toml {{file}}"
HOSTILE = "[bold]x[/bold] \x1b[2J\x1b]0;title\x07 \u202e"


def write_tasks(*tasks):
    Path("tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    return "--tasks", "tasks.jsonl"


def programmer(request):
    prompt = json.dumps(request["messages"])
    if "Complaint" in prompt or "Review this attempt" in prompt:
        return "Always annotate."
    told = "annotat" in prompt
    return 'def f(n: int) -> int:\n    """Doc."""\n    return n' if told else "def f(n): return n"


def test_the_main_job_learns_and_the_next_command_remembers(reflexion, openai):
    openai.reply = programmer
    tasks = write_tasks(
        *({"task": x, "tests": ["assert f(1) == 1"]} for x in ("Eels", "Tax", "Jazz"))
    )
    command = ("run", "--recipe", "code", *tasks, "--check", HOUSE_RULES)
    shown = reflexion(*command)
    assert shown.status == 0
    for part in ("failed, score 0.50", "D103 Missing", "reflection Always", "recalled   Always"):
        assert part in shown.out
    assert "3 of 3 passed, 2 at the first attempt." in shown.out
    again = reflexion(*command, "--json", "--limit", 2, "--out", "out.jsonl")
    assert [row["best"] for row in again.rows] == [1, 1]
    assert Path("out.jsonl").read_text() == again.out
    rule = next(x for x in reflexion("lessons", "list", "--json").rows if x["kind"] == "rule")
    origin = reflexion("lessons", "show", rule["id"][:8]).out
    assert all(part in origin for part in ("Eels", rule["failure"], rule["run_id"], "similar"))


def test_fail_under(reflexion):
    command = ("run", "Task", "--check", "false", "--no-memory", "--max-attempts", 1)
    assert (reflexion(*command).status, reflexion(*command, "--fail-under", 0.5).status) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run"], "--tasks"),
        (["run", " "], "text"),
        (["run", "--tasks", "missing.csv"], "missing.csv"),
        (["run", "x", "--max-attempts", "0"], "--max-attempts"),
        (["run", "x", "--fail-under", "80"], "--fail-under"),
        (["run", "x", "--recipe", "soup"], "soup"),
        (["run", "x", "--model", "gpt"], "openai:NAME"),
        (["run", "x", "--check", "no-such-program"], "no-such-program"),
        (["run", "x", "--rubric", "missing.yaml"], "missing.yaml"),
        (["run", "x", "--react"], "--recipe qa"),
        (["run", "x", "--recipe", "qa", "--react"], "paragraphs"),
        (["run", "x", "--memory", "mine.txt"], "mine.txt"),
        (["run", "x", "--out", "mine.txt"], "cannot be resumed"),
        (["compare", "--tasks", "mine.txt", "--arms", "best"], "resample"),
        (["compare", "--tasks", "mine.txt", "--report", "mine.txt"], "--report"),
        (["lessons", "show", "abc"], "no lesson store"),
    ],
)
def test_bad_input_is_one_line_and_status_2(arguments, named, reflexion, openai):
    Path("mine.txt").write_text("Precious.")
    shown = reflexion(*arguments)
    assert (shown.status, shown.out, len(shown.err.splitlines())) == (2, "", 1)
    assert named in shown.err
    assert (openai.requests, Path("mine.txt").read_text()) == ([], "Precious.")


def test_a_flag_that_does_nothing_is_named(reflexion):
    tasks = write_tasks({"task": "Who?", "answer": "Ada"})
    shown = reflexion("run", *tasks, "--recipe", "qa", "--max-steps", 2, "--dry-run")
    assert (shown.status, "--max-steps has no effect" in shown.err) == (0, True)


def test_one_error_does_not_end_the_batch_and_only_it_is_run_again(reflexion, openai):
    openai.reply = lambda request: 401 if request["messages"][0]["content"] == "b" else "fine"
    options = ("--check", "true", "--no-memory", "--json")
    command = ("run", *write_tasks(*"abca"), *options, "--out", "out.jsonl", "--concurrency", 2)
    assert sorted(row["stop_reason"] for row in reflexion(*command).rows) == [
        "error",
        *["passed"] * 3,
    ]
    assert reflexion("run", "b", *options).status == 2
    openai.reply, openai.requests = lambda request: "fine", []
    assert [row["passed"] for row in reflexion(*command).rows] == [True] * 4
    assert (len(openai.requests), len(Path("out.jsonl").read_text().splitlines())) == (1, 4)


def test_ctrl_c_and_resume(reflexion, openai):
    reached, released = threading.Event(), threading.Event()

    def reply(request):
        if len(openai.requests) == 2:
            reached.set()
            released.wait()
        return "fine"

    openai.reply = reply
    command = ["run", *write_tasks(*"abc"), "--check", "true", "--no-memory", "--out", "out.jsonl"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAMS / "reflexion", *command], **pipes) as process:
        assert reached.wait(120)
        process.send_signal(signal.SIGINT)
        assert (
            process.communicate(timeout=30)[1].strip().endswith("Run the same command to resume.")
        )
    released.set()
    assert (process.returncode, reflexion(*command).status) == (130, 0)
    assert [request["messages"][0]["content"] for request in openai.requests] == list("abbc")


def test_review_asks_in_the_terminal(reflexion, openai, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("what\nf\nShorter.\ne\nMy\nown\n.\n"))
    (result,) = reflexion("run", "Task", "--review", "--json").rows
    assert (result["answer"], result["stop_reason"], result["best"]) == ("My\nown", "approved", 2)
    assert "Shorter." in json.dumps(openai.requests[2])


def test_scorecards_and_steps_are_printed(reflexion, openai):
    Path("doc.md").write_text("# One\n\nTwo")
    steps = reflexion("run", "--recipe", "translate", "--one-prompt", "--tasks", "doc.md").out
    assert all(step in steps for step in ("Literal translation", "Problems", "Free translation"))
    assert "Final answer" in reflexion("run", "Task", "--one-prompt").out
    assert len(openai.requests) == 2
    names = ["ease of pronunciation", "ease of spelling", "relation to the title"]
    marks = dict(zip([*names, "positive connotation", "well-known"], [4, 4, 5, 5, 1], strict=True))
    openai.reply = lambda request: verdict(**marks) if "response_format" in request else "STAR"
    card = reflexion("run", "Sea Tides And Rain", "--recipe", "acronym", "--max-attempts", 1).out
    assert "19/25" in card
    assert "1/5  On well-known." in card


def test_compare(reflexion):
    command = ("compare", *write_tasks("a", "b"), "--arms", "single,refine", "refine+memory")
    table = reflexion(*command, "--report", "report.html", "--out", "out.jsonl")
    assert "too few tasks to tell" in table.out
    assert "[6/6]" in table.err
    assert "too few tasks to tell" in Path("report.html").read_text()
    (summary,) = reflexion(*command, "--json").rows
    assert list(summary["arms"]) == ["single", "refine", "refine+memory"]
    assert not Path(".reflexion").exists()


def test_lessons(reflexion):
    def lessons(*arguments):
        return reflexion("lessons", *arguments, "--namespace", "客户", "--json").rows

    assert (lessons("list"), Path(".reflexion").exists()) == ([], False)
    (lesson,) = lessons("add", "Old", "--task", "How do I get a refund?")
    assert lessons("edit", lesson["id"], "New")[0]["text"] == "New"
    assert len(lessons("search", "Can I have my money back?")) == len(lessons("search", "new")) == 1
    assert lessons("search", "Write a haiku.") == []
    assert "客户" in reflexion("lessons", "list").out
    assert lessons("export", "all.jsonl") == [{"exported": 1}]
    assert lessons("reembed") == [{"reembedded": 1}]
    assert (lessons("delete", lesson["id"]), lessons("list")) == ([{"deleted": 1}], [])
    assert (
        reflexion("lessons", "--memory", "other", "load", "all.jsonl").out == "Loaded 1 lesson.\n"
    )
    assert "similar tasks" in reflexion("lessons", "list", "--memory", "other").out


def test_a_reviewer_sets_approval_searches_and_reads_a_history(reflexion, tmp_path):
    chat = [{"role": "user", "content": "A refund?"}, {"role": "assistant", "content": "No."}]
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": chat, "rating": True}))
    assert "wait for approval" in reflexion("lessons", "approval", "on").out
    assert "Waiting for approval: 1" in reflexion("learn", log).out
    (example,) = reflexion("lessons", "search", "--status", "pending", "--json").rows
    reflexion("lessons", "approve", example["id"][:6], "--by", "Ann \x1b[31m")
    events = reflexion("lessons", "history", example["id"], "--json").rows
    assert [(x["what"], x["by"]) for x in events[1:]] == [("approved", "Ann \x1b[31m")]
    shown = reflexion("lessons", "history", example["id"]).out
    assert ("Ann" in shown, "\x1b" in shown) == (True, False)
    assert reflexion("lessons", "approval", "--json").rows == [{"approval": True}]
    assert reflexion("lessons", "approval", "off", "--json").rows == [{"approval": False}]


def test_a_servers_old_lessons_move_to_a_ledger(reflexion, tmp_path):
    unpacked(SAMPLES[2] / "server.tar.xz", tmp_path / "data")
    with ChromaServer(tmp_path) as chroma:
        alone = ("--memory", chroma.url)
        both = (*alone, "--ledger", "sqlite:///ledger.db")
        assert "lessons move" in reflexion("lessons", "list", *alone).err
        assert reflexion("lessons", "move", *both).out.startswith("Moved ")
        assert "Give amounts in euros." in reflexion("lessons", "list", *both).out
    reflexion("lessons", "add", "Be brief.")
    assert "Name both" in reflexion("lessons", "move").err


def test_text_prints_as_text(reflexion, openai, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    openai.reply = lambda request: HOSTILE
    for command in (
        ("lessons", "add", HOSTILE),
        ("lessons", "list"),
        ("run", HOSTILE, "--check", "true"),
    ):
        out = reflexion(*command).out
        assert "[bold]x[/bold]" in out
        assert not any(escape in out for escape in ("\x1b[2J", "\x07", "\u202e"))


def test_help_imports_neither_langgraph_nor_chroma():
    command = [sys.executable, "-X", "importtime", PROGRAMS / "reflexion", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"langgraph", "chromadb", "langchain_core"}
