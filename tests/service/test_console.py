"""The console, in Chromium. benchmarks/service.py times it on a large store."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from langgraph_reflexion.memory import Learner
from tests.support.service import (
    HARMFUL,
    PROVEN,
    REVIEWER,
    chat,
    create_app,
    fill_for_review,
    remark,
    serving,
)

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def visit(browser, store):
    """Under a path, as when it is mounted. No page may fail, or ask another server for anything."""
    errors, requests = [], []
    with ExitStack() as stack:

        def opened(place="", tokens="", signed_in=True, **looks):
            service = create_app(store, tokens=tokens, reviewer_secret=REVIEWER)
            app = Starlette(routes=[Mount("/memory", service)])
            home = f"{stack.enter_context(serving(store, app=app)).base_url}/memory/"
            page = stack.enter_context(browser.new_page(**looks))
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda x: "Content Security" in x.text and errors.append(x.text))
            page.on("request", lambda x: requests.append(x.url.startswith(home)))
            if signed_in and not tokens:
                page.goto(f"{home}#token={REVIEWER}")
                page.wait_for_url(home)
            page.goto(home + place)
            page.reload()
            return page

        yield opened
    assert (errors, all(requests)) == ([], True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def told(page, text):
    expect(page.get_by_role("status")).to_contain_text(text)


def statuses(store):
    return [lesson.status for lesson in store.lessons()]


def test_an_empty_store_says_what_to_do_and_a_rule_can_be_added_and_tried(visit, store):
    page = visit()
    expect(page.get_by_role("heading")).to_have_text("Nothing has been learned yet")
    press(page, "Add a rule")
    page.get_by_label("What should the agent do?").fill("Give prices in euros.")
    press(page, "Add rule")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("What might someone ask?").fill("What does shipping cost?")
    press(page, "Show the advice")
    expect(page.locator(".card")).to_contain_text("Give prices in euros.")
    assert (statuses(store), store.summary().runs) == (["approved"], 0)


def test_it_opens_on_what_needs_her_and_she_settles_all_of_it(visit, store):
    fill_for_review(store)
    page = visit()
    expect(page.locator("section h2")).to_have_text(
        ["Waiting for approval3", "May conflict1", "Found harmful1"]
    )
    page.get_by_label("Select all shown").check()
    press(page.get_by_role("group"), "Reject")
    told(page, "3 lessons rejected.")
    press(page, "Undo")
    told(page, "Undone.")
    assert statuses(store)[-3:] == ["pending"] * 3
    page.get_by_label("Select all shown").check()
    press(page.get_by_role("group"), "Approve")
    expect(page.locator("section h2")).to_have_text(["May conflict1", "Found harmful1"])
    press(page.locator(".card", has_text="Exclude"), "Keep only this")
    expect(page.locator("section h2")).to_have_text(["Found harmful1"])
    press(page.locator(".card", has_text=HARMFUL), "Reject for good")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert statuses(store) == ["rejected", "proven", "retired", "approved", *["trial"] * 3]


@pytest.mark.parametrize(
    ("helps", "verdict"), [(True, "Yes, +100 points"), (False, "No, −100 points")]
)
def test_it_says_whether_memory_has_helped(visit, store, helps, verdict):
    remark(store, task := "How do I get a refund?", "Name the deadline.")
    learner, store.control = Learner(store), 0.5
    for _ in range(40):
        advice = learner.recall(task)
        learner.learn(chat(task), advice=advice, passed=bool(advice.lessons) == helps)
    expect(visit().locator(".figure").first).to_have_text(verdict)


def test_she_searches_pages_and_edits_by_keyboard(visit, store):
    for number in range(60):
        store.add(f"Rule {number} on {'tea' if number == 7 else 'coffee'}.")
    page = visit("#lessons")
    press(page, "Older")
    expect(page.get_by_text("51 to 60 of 60")).to_be_visible()
    keys = page.keyboard
    for key in ("Tab", "Tab", "T", "E", "A"):
        keys.press(key)
    expect(page.locator(".card")).to_have_count(1)
    for key in (*["Tab"] * 7, "Enter"):
        keys.press(key)
    expect(page.get_by_label("What the agent is told")).to_be_focused()
    keys.press("Control+A"), keys.type("Serve tea hot.")
    for key in ("Tab", "Tab", "Enter"):
        keys.press(key)
    expect(page.get_by_role("button", name="Serve tea hot.", exact=True)).to_be_focused()
    keys.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Edited, by")
    keys.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_label("Search")).to_have_value("TEA")


def test_she_sees_who_hears_a_lesson_and_shares_it(visit, store):
    store.add("Be brief.")
    Learner(store).learn(["A refund?", ("ai", "No.")], feedback="Name the deadline.", user="u-1")
    page = visit("#lessons")
    page.get_by_label("Heard by").select_option("its user")
    expect(page.locator(".card")).to_have_count(1)
    press(page, "A reviewer said: Name the deadline.")
    expect(page.get_by_role("dialog")).to_contain_text("or 3 users make the same point")
    page.get_by_role("dialog").get_by_role("button", name="Share").click()
    expect(page.get_by_text("No lesson matches.")).to_be_visible()
    assert {lesson.audience for lesson in store.lessons()} == {"everyone"}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_every_page_fits_and_text_stays_text(visit, store, scheme):
    fill_for_review(store)
    remark(store, MARKUP + "x" * 200, MARKUP, user=MARKUP)
    page = visit(viewport={"width": 360, "height": 740}, color_scheme=scheme)
    for name, sign in (
        ("Try it", "Try a request"),
        ("Settings", "Erase a user"),
        ("Review", "May conflict"),
        ("Lessons", "1 to 8 of 8"),
    ):
        page.get_by_role("link", name=name).click()
        expect(page.get_by_text(sign)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    for name, shown in ((PROVEN, "answers were right with it"), ("onerror", MARKUP)):
        page.get_by_role("button", name=name).click()
        expect(page.get_by_role("dialog")).to_contain_text(shown)
        assert (page.locator("main img, dialog img, main b").count(), page.title()) == (0, "Memory")
        press(page, "Close")
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
    assert (red < 50) == (scheme == "dark")


def test_she_signs_in_exports_and_erases_a_user_in_another_namespace(visit, store):
    remark(shop := store.scoped("shop"), "How do I get a refund?", "Name the deadline.", "u-1")
    page = visit("#settings", tokens="ann:a1 reviewer, bot:b2")
    for token, said in (("b", "not known"), ("b2", "cannot review"), ("a1", "Signed in as ann")):
        page.get_by_label("token").fill(token)
        press(page, "Sign in")
        expect(page.get_by_text(said)).to_be_visible()
    with page.expect_response("**/session?namespace=shop"):
        page.get_by_label("Set of lessons").select_option("shop")
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    with page.expect_download() as saved:
        press(page, "Download a backup")
    assert "Name the deadline." in saved.value.path().read_text(encoding="utf-8")
    page.get_by_label("Their user id").fill("u-1")
    press(page, "Erase…")
    assert shop.lessons()
    press(page, "Erase for good")
    told(page, "1 lesson erased.")
    assert shop.lessons() == []


def test_the_printed_link_signs_in_and_leaves_no_token_in_the_address(visit):
    page = visit(signed_in=False)
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    home = page.url
    page.goto(f"{home}#token=stale")
    expect(page.get_by_role("alert").first).to_have_text("That token is not known.")
    page.goto(f"{home}#token={REVIEWER}")
    expect(page.get_by_role("heading")).to_have_text("Nothing has been learned yet")
    assert page.url == home


def test_a_colleagues_decision_is_not_overturned_and_history_shows_the_old_words(visit, store):
    store.approval = True
    (lesson,) = Learner(store).learn(["A refund?", ("ai", "No.")], feedback="Be brief.")
    page = visit()
    expect(page.locator(".card")).to_contain_text("Be brief.")
    store.reject(lesson.id, by="bob")
    press(page.locator(".card"), "Approve")
    expect(page.get_by_text("it was rejected by bob")).to_be_visible()
    assert statuses(store) == ["rejected"]
    page.get_by_role("link", name="Lessons").click()
    press(page, "Use it again")
    press(page, "Edit")
    page.get_by_label("What the agent is told").fill("Be very brief.")
    store.edit(lesson.id, "Be short.", by="bob")
    press(page, "Save and use")
    expect(page.get_by_text("it was edited by bob")).to_be_visible()
    expect(page.get_by_label("What the agent is told")).to_have_value("Be very brief.")
    page.reload()
    press(page, "Be short.")
    expect(page.get_by_text("It said: A reviewer said: Be brief.")).to_be_visible()
