import json
import re
import shutil
from typing import get_args
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from langgraph_reflexion.cli.arguments import parser
from langgraph_reflexion.core.result import StopReason
from langgraph_reflexion.experiments import Comparison, ResultView, compare, wording
from langgraph_reflexion.experiments.arms import ARMS
from langgraph_reflexion.graphs import InputError, create_reflexion
from langgraph_reflexion.memory import LessonStore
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


def solving(found, **arms):
    """A comparison of 30 tasks. Each arm is the number that it solves, and its tokens a task."""
    run = found.results["refine"][0]

    def runs(solved, spent):
        usage = {**run["usage"], "input_tokens": spent, "output_tokens": 0}
        return [{**run, "passed": n < solved, "usage": usage} for n in range(30)]

    return Comparison({name: runs(*arm) for name, arm in arms.items()}, {}, {})


@pytest.mark.parametrize(
    ("arms", "arm", "words"),
    [
        ({"single": (10, 1), "refine": (25, 9)}, "refine", "Use refine."),
        ({"refine": (20, 1), "reflexion": (22, 3)}, "refine", "does not separate the arms"),
        ({"refine": (20, 1), "reflexion": (22, 3)}, "refine", "reflexion up to 18 points ahead"),
        ({"refine": (20, 3), "reflexion": (20, 1)}, "reflexion", "the cheapest will do"),
        ({"single": (20, 0), "refine": (22, 0)}, "refine", "None spent fewer"),
        ({"single": (0, 1), "refine": (2, 9)}, "refine", "does not separate"),
        ({"single": (5, 1), "refine": (25, 7), "search": (26, 9)}, "refine", "arms that lead"),
        ({"single": (19, 1), "refine": (25, 7), "search": (25, 9)}, "refine", "not proven"),
        ({"refine": (25, 9), "frozen": (10, 1)}, "refine", "Do not use frozen"),
        ({"refine": (25, 9), "nearest": (25, 1)}, "refine", "Only nearest"),
        ({"refine": (5, 1), "nearest": (25, 9)}, "nearest", "you cannot turn on"),
        ({"single": (0, 1), "refine": (0, 2)}, None, "no arm solved a task"),
        ({"refine": (25, 1)}, None, "only one arm"),
    ],
)
def test_the_recommendation_follows_from_the_intervals(twelve, arms, arm, words):
    advice = solving(twelve[0], **arms).recommendation
    assert (advice["arm"], bool(advice["how"])) == (arm, bool(arm))
    assert words in " ".join([advice["headline"], *advice["reasons"]])


def test_an_arm_that_harms_first_attempts_is_not_recommended_however_cheap(twelve):
    found = solving(twelve[0], refine=(30, 9), frozen=(30, 1))
    for run in found.results["refine"]:
        run["attempts"] = run["attempts"][-1:]
    assert (found.harms, found.recommendation["arm"]) == (True, "refine")


def test_hidden_tests_outrank_the_checks_that_an_arm_could_see(twelve):
    found = solving(twelve[0], refine=(30, 1), reflexion=(30, 9))
    for arm, runs in found.results.items():
        for run in runs:
            run["hidden"] = {"passed": arm == "reflexion"}
    assert found.recommendation["headline"] == "Use reflexion."


def test_few_tasks_get_no_recommendation_and_errors_a_warning(mixed):
    advice = mixed.recommendation
    assert (advice["arm"], "at least 6 tasks" in advice["headline"]) == (None, True)
    assert "Errors count as failures" in advice["reasons"][0]


@pytest.mark.parametrize("arm", ARMS)
def test_the_recommended_options_work(twelve, arm):
    other = "refine" if arm == "single" else "single"
    how = solving(twelve[0], **{other: (0, 1), arm: (30, 1)}).recommendation["how"]
    options = parser().parse_args([*how["Command"].replace("...", "Task").split()[1:]])
    assert (options.no_memory, options.frozen) == (not ARMS[arm].advice, arm == "frozen")
    with LessonStore() as store:
        names = {"store": store, "LessonStore": lambda *_, **__: store}
        keywords = eval(f"dict({how['Python']})", names)
        create_reflexion(pupil(), signed, **keywords)
    assert keywords.get("strategy") == options.strategy == ARMS[arm].strategy


def test_the_options_have_the_examples_and_corrections_that_were_measured():
    tasks = [{"task": topic, "answer": "SIGNED"} for topic in TOPICS[:8]]
    arms = ["single", "refine+memory"]
    how = compare(pupil(), signed, tasks, arms=arms, reveal=True).recommendation["how"]
    assert how["Command"].endswith("--strategy refine --examples 3 --reveal")
    assert ("examples=3" in how["Python"], "correction=" in how["If wrong"]) == (True, True)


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
    page.click("dt:has-text('reflexion') + dd summary >> nth=0")
    assert page.get_by_text("Reflection:").first.is_visible()
    assert requests == []


def test_expected_answers_are_on_the_page_and_nowhere_else(tmp_path, page):
    keys = [{"answer": [f"KEY {MARKUP}", "KEY 2"]}, {"expected": {"KEY": "é"}}, {"answer": 0}, {}]
    tasks = [{"task": topic, **key} for topic, key in zip(TOPICS, keys, strict=False)]
    model, out = pupil(), tmp_path / "out.jsonl"
    compare(model, signed, tasks, out=out)
    calls = len(model.calls)
    found = compare(model, signed, tasks, out=out)  # all from the file, which has no key
    assert len(model.calls) == calls
    assert "KEY" not in f"{model.calls} {found.summary} {out.read_text()}"
    page.set_content(found.html())
    shown = [
        x.locator(".answers dd > pre").all_text_contents() for x in page.locator(".task").all()
    ]
    assert [x[:-6] for x in shown] == [keys[0]["answer"], ['{"KEY": "é"}'], ["0"], []]
    assert shown[0][-6:] == [runs[0]["answer"] for runs in found.results.values()]
    assert page.locator("script, img").count() == 0


def test_the_page_opens_with_the_recommendation(twelve, page):
    page.set_content(twelve[0].html())
    opening, advice = page.inner_text("h1 + *"), twelve[0].recommendation
    assert opening.startswith("Use refine, the cheapest")
    assert all(x in opening for x in (*advice["reasons"], *advice["how"].values()))


def lightness(page, selector, name):
    """From 0 to 1, for each element."""
    colours = page.locator(selector).evaluate_all(
        f"all => all.map(x => getComputedStyle(x).{name})"
    )
    return [sum(map(int, re.findall(r"\d+", colour)[:3])) / 765 for colour in colours]


@pytest.mark.parametrize("system", ["light", "dark"])
def test_pages_and_charts_follow_the_system_or_else_the_notebook(twelve, page, system):
    found = renamed(twelve[0], **dict.fromkeys(ARMS, "refine"))
    view = ResultView(found.results["refine"][0])._repr_html_()
    page.emulate_media(color_scheme=system)
    for html, dark in (
        (found.html(), system == "dark"),
        (view, system == "dark"),
        (f'<body data-jp-theme-light="true">{view}', False),
        (f'<body class="vscode-dark">{view}', True),
    ):
        page.set_content(html)
        (ground,) = lightness(page, ".reflexion", "backgroundColor")
        assert (ground < 0.5, set(lightness(page, "svg rect", "fill"))) == (dark, {ground})
        inks = lightness(page, "svg text, svg circle", "fill")
        inks += lightness(page, "pre, td, .note, .pass, .fail", "color")
        assert min(abs(ink - ground) for ink in inks) > 0.2
    outside = "getComputedStyle(document.body)"
    assert (
        page.evaluate(f"{outside}.colorScheme + {outside}.getPropertyValue('--text')") == "normal"
    )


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
    tasks = [{"id": id, "task": f"{task} {LONG}", "answer": LONG} for task, id in ids.items()]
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
