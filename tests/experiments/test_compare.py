import json
import re
import shutil
from typing import get_args
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from langgraph_reflexion.core.result import StopReason
from langgraph_reflexion.experiments import Comparison, ResultView, compare, wording
from langgraph_reflexion.experiments.arms import ARMS
from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.support.loops import TOPICS, text_of

MARKUP = "<script>document.title='ran'</script><img src=x>"


def signed(attempt):
    return Score("SIGNED" in attempt.answer, f"Sign it. {MARKUP}", mistakes={"sign": "Sign it."})


def pupil():
    def reply(prompt):
        if "Complaint" in prompt[-1].text or "Review this attempt" in prompt[-1].text:
            return f"Sign it. {MARKUP}"
        return f"{'SIGNED' * ('Sign it.' in text_of(prompt))} {MARKUP}"

    return ScriptedChatModel(reply)


@pytest.fixture(scope="module")
def twelve():
    model = pupil()
    return compare(model, signed, [f"{topic} <b>" for topic in TOPICS[:12]]), model


def test_figures_of_every_arm(twelve):
    found, model = twelve
    arms = found.summary["arms"]
    rows = {
        name: (arm["passed"], arm["repeated_mistakes"], arm["calls"]) for name, arm in arms.items()
    }
    assert rows == {
        "single": (0, 11, 12),
        "resample": (0, 11, 24),
        "refine": (12, 11, 24),
        "reflexion": (12, 11, 36),
        "refine+memory": (12, 0, 14),
        "reflexion+memory": (12, 0, 15),
    }
    assert len(model.calls) == sum(row[2] for row in rows.values()) - 3 * 12
    assert arms["refine"]["tokens_per_solved"]["value"] == arms["refine"]["tokens"] / 12
    assert arms["single"]["tokens_per_solved"]["value"] is None
    assert arms["refine+memory"]["first_attempt_pass_rate"]["value"] == 11 / 12
    assert "refine+memory repeats mistakes less often than refine." in found.verdict
    assert "too few tasks to tell which solves more" in found.verdict
    json.dumps(found.summary, allow_nan=False)


def test_verdicts():
    def verdict(count, *arms):
        return compare(pupil(), signed, TOPICS[:count], arms=arms).verdict

    assert "too few tasks to tell" in verdict(3, "single", "refine")
    assert "refine solves more" in verdict(8, "resample", "refine")
    assert "about as many" in verdict(30, "refine", "reflexion")


def renamed(found, **arms):
    """A comparison in which each arm has the results of another."""
    return Comparison({name: found.results[arm] for name, arm in arms.items()}, {}, {})


def test_each_figure_of_a_verdict_names_its_arm_when_the_plain_arm_wins(twelve):
    plain = twelve[0].results["refine"]
    costly = [{**result, "passed": number < 2} for number, result in enumerate(plain)]
    costly[-1]["stop_reason"] = "error"
    assert Comparison({"refine": plain, "reflexion": costly}, {}, {}).verdict.split(". ") == [
        "reflexion solved 2 of 12 and refine 12: refine solves more",
        "reflexion spent 6.00× the tokens per solved task that refine did",
        "Runs that ended in an error count as failures: 1 in reflexion.",
    ]
    harmed = renamed(twelve[0], refine="refine", frozen="single").verdict
    assert harmed.startswith("Memory harms: frozen solved 0 of 12 and refine 12 (-100 to ")
    assert harmed.endswith(" points for frozen).")


def test_the_learning_curve_has_every_arm_under_its_own_name(twelve):
    found = renamed(twelve[0], single="single", refine="refine", frozen="refine+memory")
    chart = ElementTree.fromstring(re.search("<svg.*?</svg>", found.html())[0])
    lines = {line.findtext("{*}title"): line.attrib for line in chart.findall("{*}polyline")}
    assert list(lines) == [text.text for text in chart.findall("{*}text")][-3:] == [*found.results]
    assert lines["single"]["points"] == lines["refine"]["points"] != lines["frozen"]["points"]
    assert ["stroke-dasharray" in line for line in lines.values()] == [False, True, False]


def test_every_arm_and_stop_reason_has_its_words_and_every_arm_its_colour():
    assert set(wording.STOPS) == set(get_args(StopReason))
    assert all(arm.description for arm in ARMS.values())
    assert len({arm.colour for arm in ARMS.values()}) == len(ARMS)


def test_resuming_pays_nothing_twice_and_keeps_each_arms_memory(tmp_path, twelve):
    out, model, seen = tmp_path / "out.jsonl", pupil(), []

    def interrupt(arm, result):
        seen.append(arm)
        if len(seen) == 16:
            raise KeyboardInterrupt

    tasks = [f"{topic} <b>" for topic in TOPICS[:12]]
    with pytest.raises(KeyboardInterrupt):
        compare(model, signed, tasks, out=out, on_result=interrupt)
    with out.open("a") as file:
        file.write('{"cut": "by a cra')
    found = compare(model, signed, tasks, out=out, concurrency=3)
    assert len(model.calls) == len(twelve[1].calls)
    assert found.summary["arms"] == twelve[0].summary["arms"]
    assert len([json.loads(line) for line in out.read_text().splitlines()]) == 72
    with pytest.raises(InputError, match="max_attempts None, not 5"):
        compare(model, signed, tasks, out=out, max_attempts=5)
    with pytest.raises(InputError, match="has changed"):
        compare(model, signed, [{"task": tasks[0], "extra": 1}], out=out)


def test_one_tasks_error_does_not_end_the_comparison():
    model = ScriptedChatModel(lambda prompt: OSError("down") if prompt[0].text == "b" else "SIGNED")
    arms = compare(model, signed, ["a", "b", "c"], arms=["refine"]).summary["arms"]
    assert (arms["refine"]["passed"], arms["refine"]["errors"]) == (2, 1)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield browser.new_page()
        browser.close()


def test_in_a_browser_the_pages_load_nothing_and_model_text_stays_text(twelve, page):
    found, requests = twelve[0], []
    page.on("request", lambda request: requests.append(request.url))
    for html, charts in (
        (ResultView(found.results["reflexion"][0])._repr_html_(), 1),
        (found.html(), 2),
    ):
        page.set_content(html)
        assert (page.locator("script, img").count(), page.locator("svg").count()) == (0, charts)
        assert MARKUP in page.inner_text("body")
    page.click("summary >> nth=0")
    page.click("summary:has-text('reflexion: passed') >> nth=0")
    assert page.get_by_text("Reflection:").first.is_visible()
    assert requests == []


LONG = "/a_long_path" * 25


@pytest.fixture(scope="module")
def mixed():
    """A pass, a wrong answer and an error, with a long word wherever a user can put one."""

    def reply(prompt):
        task = prompt[0].text
        return OSError(LONG) if "broken" in task else f"{'SIGNED' * ('right' in task)} {LONG}"

    def check(attempt):
        return Score("SIGNED" in attempt.answer, LONG, mistakes={"sign": LONG})

    ids = {"right": "T-1", "wrong": MARKUP, "broken": LONG}
    tasks = [{"id": id, "task": f"{task} {LONG}"} for task, id in ids.items()]
    arms = ["single", "refine", "reflexion+memory"]
    return compare(ScriptedChatModel(reply), check, tasks, arms=arms, settings={"file": LONG})


def test_the_page_explains_itself_and_tells_an_error_from_a_wrong_answer(mixed, page):
    page.set_content(mixed.html())
    assert page.locator(".task code").all_inner_texts() == ["T-1", MARKUP, LONG]
    marks = page.locator(".outcomes b:nth-child(2)")
    assert marks.all_inner_texts() == [f"{sign}\xa0refine" for sign in "✓✗⚠"]
    assert len(set(marks.evaluate_all("all => all.map(x => getComputedStyle(x).color)"))) == 3
    assert [text[0] for text in page.locator(".legend b").all_inner_texts()] == list("✓✗⚠")
    page.locator("details").evaluate_all("all => all.forEach(x => x.open = true)")
    text = page.inner_text("body")
    for words in ("no attempts left", "stopped improving", "stopped by an error", "Errors"):
        assert words in text
    assert all(ARMS[arm].description in text for arm in mixed.results)
    assert not any(code in text for code in ("no_progress", "max_attempts"))


@pytest.mark.parametrize("width", [320, 390, 780, 1200])
def test_nothing_on_the_page_scrolls_sideways(mixed, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content(mixed.html())
    page.locator("details").evaluate_all("all => all.forEach(x => x.open = true)")
    beyond = f"all => all.filter(x => x.getBoundingClientRect().right > {width}).length"
    assert page.locator("body *").evaluate_all(beyond) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
