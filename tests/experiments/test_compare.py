import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from langgraph_reflexion.experiments.comparison.statistics import difference, rate, sign_test
from langgraph_reflexion.graphs import InputError, ResultView, compare
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.support.loops import TOPICS, text_of

MARKUP = "<script>document.title='ran'</script><img src=x>"


def signed(attempt):
    return Score("SIGNED" in attempt.answer, f"Sign it. {MARKUP}", mistakes={"sign": "Sign it."})


def pupil():
    def reply(prompt):
        if "Complaint" in prompt[-1].text or "what went wrong" in prompt[-1].text:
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
        "refine+memory": (12, 1, 15),
        "reflexion+memory": (12, 1, 17),
    }
    assert len(model.calls) == sum(row[2] for row in rows.values()) - 3 * 12
    assert arms["refine"]["tokens_per_solved"]["value"] == arms["refine"]["tokens"] / 12
    assert arms["single"]["tokens_per_solved"]["value"] is None
    assert arms["refine+memory"]["first_attempt_pass_rate"]["value"] == 10 / 12
    assert "refine+memory repeats mistakes less often" in found.verdict
    assert "too few tasks to tell which solves more" in found.verdict
    json.dumps(found.summary, allow_nan=False)


def test_verdicts():
    def verdict(count, *arms):
        return compare(pupil(), signed, TOPICS[:count], arms=arms).verdict

    assert "too few tasks to tell" in verdict(3, "single", "refine")
    assert "refine solves more" in verdict(8, "resample", "refine")
    assert "about as many" in verdict(30, "refine", "reflexion")


def test_statistics_give_known_values():
    assert list(rate([True] * 8 + [False] * 2).values()) == pytest.approx(
        [0.8, 0.490, 0.943], abs=1e-3
    )
    assert sign_test(9, 1) == pytest.approx(22 / 1024)
    assert list(difference(6, 1, 20).values()) == pytest.approx([0.25, -0.0225, 0.477], abs=1e-3)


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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_the_pages_load_nothing_and_model_text_stays_text(twelve):
    found, _ = twelve
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, requests = browser.new_page(), []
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
        browser.close()
