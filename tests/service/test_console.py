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
    fill_with_runs,
    refund_chat,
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
    """The notice comes first, and until the page is drawn again its controls are the old ones."""
    expect(page.get_by_role("status")).to_contain_text(text)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def statuses(store):
    return [lesson.status for lesson in store.lessons()]


def test_an_empty_store_says_what_to_do_and_a_rule_can_be_added_and_tried(visit, store):
    page = visit()
    expect(page.get_by_role("heading")).to_have_text("Nothing has been learned yet")
    press(page, "Add a rule")
    page.get_by_label("What should the agent do?").fill("Give prices in euros.")
    press(page, "Add rule")
    expect(page.get_by_text("No run is kept.")).to_be_visible()
    page.get_by_role("link", name="Try it").click()
    (box := page.get_by_label("What might someone ask?")).fill("What does shipping cost?")
    press(page, "Show the advice")
    expect(page.locator(".card")).to_contain_text(["Give prices in euros."])
    expect(page.locator(".card")).to_contain_text("Sent: ")
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    page.go_back()
    expect(box).to_have_value("What does shipping cost?")
    box.evaluate("box => box.value = 'long '.repeat(500_000)")
    press(page, "Show the advice")
    expect(page.locator("form").get_by_role("alert")).not_to_be_empty()
    assert (statuses(store), store.summary().runs) == (["approved"], 0)


def test_from_a_mistake_she_reads_a_run_and_backtests_a_guard_before_she_saves_it(visit, store):
    fill_with_runs(store)
    page = visit()
    states = page.locator(".mistake .body > .facts .badge")
    expect(states).to_have_text(["Mended", "Back", "Open"])
    (first := page.locator(".mistake").first).get_by_text("Some of its runs").click()
    first.get_by_role("link").first.click()
    expect(page.locator(".chat")).to_contain_text("is above the limit for a refund")
    press(page, "Back")
    press(first, "Add a guard")
    page.get_by_label("What should the agent do?").fill("Ask a manager first.")
    (guard := page.get_by_label("The guard")).fill("args.euros <=")
    press(page, "Backtest")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("compile")
    guard.fill("args.euros <= 100")
    page.get_by_role("button", name="Backtest").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("with this mistake24 of 24")
    assert not any(lesson.guard for lesson in store.lessons())
    press(page, "Add guard")
    expect(first).to_contain_text("Ask a manager first.")
    expect(first).to_contain_text("Its lesson began on")


def test_harm_and_help_come_first_and_she_settles_the_rest(visit, store):
    fill_for_review(store)
    page = visit("#review")
    first = ["Found harmful1", "Proven to help1"]
    expect(page.locator("section h2")).to_have_text(
        [*first, "Waiting for approval3", "May conflict1"]
    )
    page.get_by_label("Select all shown").check()
    press(page.get_by_role("group"), "Reject")
    told(page, "3 lessons rejected.")
    page.keyboard.press("Tab"), page.keyboard.press("Enter")
    told(page, "Undone.")
    expect(page.locator("section h2")).to_have_count(4)
    assert statuses(store)[-3:] == ["pending"] * 3
    page.get_by_label("Select all shown").check()
    press(page.get_by_role("group"), "Approve")
    expect(page.locator("section h2")).to_have_text([*first, "May conflict1"])
    press(page.locator(".card", has_text="Exclude"), "Keep only this")
    press(page.locator(".card", has_text=HARMFUL), "Reject for good")
    expect(page.locator(".settled")).to_have_count(2)
    page.reload()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert statuses(store) == ["rejected", "proven", "retired", "approved", *["trial"] * 3]


def test_she_approves_only_what_waits_and_what_she_saw(visit, store):
    fill_for_review(store)
    page = visit("#review")
    button = page.get_by_role("button", name="Approve for everyone").first
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    for _ in range(2):  # a slow double click
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        expect(page.locator(".settled")).to_have_count(1)
    page.get_by_role("link", name="Lessons").click()
    expect(page.get_by_text("1 to 7 of 7")).to_be_visible()
    page.get_by_label("Select all shown").check()
    press(page, "Approve 2 waiting")
    told(page, "2 lessons put to use")
    assert statuses(store) == ["retired", "proven", "approved", "approved", *["trial"] * 3]


def test_a_harmless_pair_is_dismissed_for_good(visit, store):
    fill_for_review(store)
    press(page := visit("#review"), "Both are right")
    expect(page.get_by_text("Both are kept.")).to_be_visible()
    assert (store.conflicts(), statuses(store)[2:4]) == ([], ["approved"] * 2)


def test_of_two_reviewers_at_once_the_second_is_told_what_the_first_did(visit, store):
    store.approval, pages = True, []
    remark(store, "A refund?", "Be brief.")
    for token in ("a1", "b2"):
        pages.append(page := visit("#review", tokens="ann:a1 reviewer, bob:b2 reviewer"))
        page.get_by_label("token").fill(token)
        press(page, "Sign in")
        expect(page.locator(".card")).to_contain_text("Be brief.")
    ann, bob = pages
    press(bob, "Reject")
    expect(bob.locator(".settled")).to_be_visible()
    press(ann, "Approve")
    told(ann, "it was rejected by bob")
    assert statuses(store) == ["rejected"]
    ann.get_by_role("link", name="Lessons").click()
    press(ann, "Use it again")
    expect(ann.locator(".settled")).to_be_visible()
    press(bob, "Undo")
    told(bob, "by ann")
    assert statuses(store) == ["trial"]


def test_a_hung_service_shows_as_busy_and_then_as_an_error(visit):
    page = visit()
    expect(page.get_by_role("heading")).to_have_text("Nothing has been learned yet")
    page.clock.install()
    page.route("**/v1/session*", lambda route: None)
    page.get_by_role("link", name="Lessons").click()
    expect(page.locator("#busy")).to_have_text("Waiting for the service…")
    page.clock.fast_forward(15_000)
    expect(page.get_by_role("alert")).to_contain_text("has not answered in 15 seconds")


@pytest.mark.parametrize(
    ("helps", "verdict"), [(True, "Yes, +100 points"), (False, "No, −100 points")]
)
def test_it_says_whether_memory_has_helped(visit, store, helps, verdict):
    remark(store, task := "How do I get a refund?", "Name the deadline.")
    learner, store.control = Learner(store), 0.5
    for _ in range(40):
        advice = learner.recall(task)
        learner.learn(chat(task), advice=advice, passed=bool(advice.lessons) == helps)
    expect((page := visit()).locator(".figure").first).to_have_text(verdict)
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("heading", name="Review")).to_be_visible()
    expect(page.get_by_text("Looking for")).to_have_count(0)
    shown = [page.get_by_text(x).count() for x in ("Nothing needs you", "Memory is doing harm")]
    assert shown == [helps, not helps]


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
    expect(lesson := page.get_by_role("button", name="Serve tea hot.", exact=True)).to_be_visible()
    keys.press("Tab")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    lesson.press("Enter")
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
    store.keep_runs = 1
    for _ in range(2):
        Learner(store).learn(refund_chat(MARKUP + "x" * 200, MARKUP), passed=False, user=f"{_}")
    remark(store, MARKUP + "x" * 200, MARKUP, user=MARKUP)
    page = visit(viewport={"width": 360, "height": 740}, color_scheme=scheme)
    for name, sign in (
        ("Mistakes", "Some of its runs"),
        ("Try it", "Try a request"),
        ("Settings", "Erase a user"),
        ("Review", "May conflict"),
        ("Lessons", "1 to 8 of 8"),
    ):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_text(sign)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("main img").count() == 0
    for name, shown in ((PROVEN, "answers were right with it"), ("onerror", MARKUP)):
        page.get_by_role("button", name=name).click()
        expect(page.get_by_role("dialog")).to_contain_text(shown)
        assert (page.locator("main img, dialog img, main b").count(), page.title()) == (0, "Memory")
        press(page, "Close")
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
    assert (red < 50) == (scheme == "dark")


def test_she_lands_on_lessons_exports_and_erases_a_user_in_every_namespace(visit, store):
    for name in ("shop", "web"):
        remark(store.scoped(name), "How do I get a refund?", "Name the deadline.", "u-1")
    page = visit("#settings", tokens="ann:a1 reviewer, bot:b2")
    for token, said in (("b", "not known"), ("b2", "cannot review"), ("a1", "Signed in as ann")):
        page.get_by_label("token").fill(token)
        press(page, "Sign in")
        expect(page.get_by_text(said)).to_be_visible()
    expect(page.get_by_label("Namespace")).to_have_value("shop")
    with page.expect_download() as saved:
        press(page.locator(".card", has_text="web"), "Download a backup")
    assert "Name the deadline." in saved.value.path().read_text(encoding="utf-8")
    page.get_by_label("Their user id").fill("u-1")
    press(page, "Erase…")
    expect(page.get_by_role("dialog").locator("h3")).to_contain_text(["In shop: 1", "In web: 1"])
    assert store.scoped("shop").lessons()
    press(page, "Erase for good")
    told(page, "u-1 is erased, with 2 lessons.")
    assert store.scoped("shop").lessons() == store.scoped("web").lessons() == []


def test_the_printed_link_signs_in_and_leaves_no_token_in_the_address(visit):
    page = visit(signed_in=False)
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    home = page.url
    page.goto(f"{home}#token=stale")
    expect(page.get_by_role("alert").first).to_have_text("That token is not known.")
    page.goto(f"{home}#token={REVIEWER}")
    expect(page.get_by_role("heading")).to_have_text("Nothing has been learned yet")
    assert page.url == home


def test_a_colleagues_edit_is_not_overturned_and_history_shows_the_old_words(visit, store):
    lesson = remark(store, "A refund?", "Be brief.")
    page = visit("#lessons")
    press(page, "Edit")
    page.get_by_label("What the agent is told").fill("Be very brief.")
    store.edit(lesson.id, "Be short.", by="bob")
    press(page, "Save and use")
    expect(page.get_by_text("it was edited by bob")).to_be_visible()
    expect(page.get_by_label("What the agent is told")).to_have_value("Be very brief.")
    page.reload()
    press(page, "Be short.")
    expect(page.get_by_text("It said: A reviewer said: Be brief.")).to_be_visible()
