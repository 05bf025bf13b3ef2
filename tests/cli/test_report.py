"""The reports on lessons and on a comparison, in the terminal and in a browser."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from langgraph_reflexion.memory import Learner, LessonStore
from tests.support.streams import stream

MARKUP = "<script>document.title='ran'</script><img src=x> [bold]\x1b[2J"


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    with LessonStore(folder := tmp_path_factory.mktemp("memory"), holdout=0.5) as store:
        store.add("Quote the order number.", trial=True), store.add("A person's rule")
        stream(store, 50, lambda shown: "Quote the order number." in shown)
        store.add("Apologise twice.", trial=True)
        stream(
            store, 50, lambda shown: len(shown) == 2 and "Apologise twice." not in shown, start=50
        )
        store.add(MARKUP, trial=True)
        stream(store, 30, lambda shown: "Quote" in str(shown), start=100)
    return folder


def test_the_terminal_has_each_verdict_with_its_counts_effect_cost_and_origin(reflexion, memory):
    out = reflexion("lessons", "report", "--memory", memory).out
    for part in (
        "Proven: runs go better",
        "Harmful: runs go worse",
        "On trial",
        "not measured",
        "written by a person",
    ):
        assert part in out
    assert ("=o" in out, "tokens" in out, "to 130" in out, "\x1b" in out) == (
        True,
        True,
        True,
        False,
    )
    (found,) = reflexion("lessons", "report", "--memory", memory, "--json").rows
    proven = found["lessons"][0]
    assert (proven["status"], proven["withheld_passed"]) == ("proven", 0)
    assert proven["effect"]["low"] > 0


def test_harm_comes_first_then_help_then_the_rest(reflexion, memory):
    shutil.copytree(memory, "copy")
    with LessonStore("copy", approval=True) as store:
        Learner(store, feedback_reach="all").learn(["A", ("ai", "B")], feedback="Say when.")
    out = reflexion("lessons", "report", "--memory", "copy", "--html", "report.html").out
    parts = ["found 1 harmful", "Apologise twice", "Proven to help", "Quote the order"]
    parts += ["Waiting for approval", "In use, not proven", "Memory cost"]
    for text in (out, Path("report.html").read_text(encoding="utf-8")):
        assert sorted(parts, key=text.index) == parts


@pytest.mark.parametrize(("finding", "line"), [("harms", 0), ("helps", 1)])
def test_a_finding_on_memory_as_a_whole_opens_the_report(reflexion, finding, line):
    with LessonStore("whole", holdout=0, control=0.5) as store:
        Learner(store, feedback_reach="all").learn(["A", ("ai", "B")], feedback="Say when.")
        stream(store, 60, lambda shown: bool(shown) == (finding == "helps"))
    out = reflexion("lessons", "report", "--memory", "whole", "--html", "report.html").out
    said = out.splitlines()[line]
    assert said.startswith(f"Memory as a whole {finding}: ")
    assert said in Path("report.html").read_text(encoding="utf-8").split("<details")[0]


def test_a_comparison_recommends_the_same_in_the_terminal_and_on_its_page(reflexion):
    Path("tasks.csv").write_text("task,answer\n" + "".join(f"Q{n},KEY{n}\n" for n in range(6)))
    Path("knower.py").write_text("def agent(task):\n    return 'KEY0'\n")
    command = ("compare", "--tasks", "tasks.csv", "--agent", "knower.py:agent")
    command += ("--arms", "single,refine")
    out = reflexion(*command, "--report", "report.html").out
    advice = reflexion(*command, "--json").rows[0]["recommendation"]
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(x in out and x in page for x in (advice["headline"], *advice["reasons"]))
    assert ("--max-attempts 1 --no-memory" in out, "KEY5" in page) == (True, True)


def test_the_error_rate_of_many_lessons_is_given_only_for_many(reflexion, memory):
    (found,) = reflexion("lessons", "report", "--memory", memory, "--json").rows
    assert "If all 3 measured here were useless, 0.075 at most" in str(found)
    with LessonStore("one") as store:
        store.add("Quote the order number.", trial=True)
    (found,) = reflexion("lessons", "report", "--memory", "one", "--json").rows
    assert ("1 in 40" in str(found), "If all" in str(found)) == (True, False)


def test_an_empty_namespace_has_a_report_too(reflexion, memory):
    shown = reflexion(
        "lessons", "report", "--memory", memory, "--namespace", "x", "--html", "x.html"
    )
    assert (shown.status, "<h1>" in Path("x.html").read_text(encoding="utf-8")) == (0, True)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [380, 1100])
def test_the_page_loads_nothing_fits_and_keeps_text_as_text(reflexion, memory, width):
    reflexion("lessons", "report", "--memory", memory, "--html", "report.html")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := Path("report.html").resolve().as_uri())
        assert (page.locator("script, img").count(), page.locator("svg").count()) == (0, 4)
        assert MARKUP[:48] in page.inner_text("body")
        assert (page.evaluate("document.documentElement.scrollWidth"), requests) == (
            width,
            [address],
        )
        browser.close()
