"""The pages in Chromium."""

import subprocess
import sys
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from planstore.testing import LogChunkFactory, QuestionFactory, TaskFactory

from support import browsers
from support.hostile import MARKUP, write_everywhere
from support.runs import app_in, task
from support.sites import Site, serving

pytestmark = [pytest.mark.long, pytest.mark.sqlite]
expect.set_options(timeout=60_000)

#: It speaks as Claude Code does, since only a known agent can ask a question.
AGENT = """
TEXT='{"type": "assistant", "message": {"content": [{"type": "text", "text": "%s"}]}}'
RESULT='{"type": "result", "structured_output": {"status": "%s", "message": "%s"}}'
say() { printf "$TEXT\\n" "$1"; }
report() { printf "$RESULT\\n" "$@"; exit; }
echo '{"type": "system", "subtype": "init"}'
if [ "$ID" = a ] && ! told Semicolons; then
    until_there begin; say "I am reading the code"
    until_there go-on; say "I have a doubt"
    until_there ask; report question "Commas or semicolons?"
fi
printf %s "$PROMPT" > "$ID.txt"; report done Written
"""


@pytest.fixture
def page(browser):
    with browsers.tab(browser) as opened:
        yield opened


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    yield from app_in(tmp_path)


def test_a_live_run_is_followed_and_steered_with_no_reload(page, app):
    plan = app.plan("a", task("b", depends_on=["a"], requires_approval=True))
    command = [sys.executable, "-m", "planstore", "run", "p", app.agent(AGENT, "claude")]
    with browsers.ui(cwd=app.folder) as ui:
        page.goto(ui.next_link())
        page.get_by_role("link", name="Plan", exact=True).click()
        other = page.context.new_page()
        other.goto(Site(urljoin(page.url, ".")).task(plan, "a"))
        for each in (page, other):
            each.evaluate("window.isFirstLoad = true")

        with subprocess.Popen(command, cwd=app.folder, stdin=subprocess.DEVNULL) as run:
            try:
                expect(other.locator("#state")).to_have_text("Running")
                (app.seen / "begin").touch()
                expect(other.locator("#log")).to_contain_text("I am reading the code")
                expect(other.locator("#log")).not_to_contain_text("I have a doubt")
                (app.seen / "go-on").touch()
                expect(other.locator("#log")).to_contain_text("I have a doubt")
                (app.seen / "ask").touch()

                expect(other.locator("#question")).to_contain_text("Commas or semicolons?")
                other.get_by_label("Your answer").fill("Semicolons")
                other.get_by_role("button", name="Answer").click()
                expect(other.locator("#state")).to_have_text("Done")

                page.get_by_label("A note for the agent").fill("Go gently")
                page.get_by_role("button", name="Approve").click()
                expect(page.locator("#state")).to_have_text("Done")
                expect(page.locator("#graph .box.done")).to_have_count(2)
                expect(page.locator("#timeline a.bar")).to_have_count(3)
                assert run.wait(60) == 0
            finally:
                run.terminate()
        assert [each.evaluate("window.isFirstLoad") for each in (page, other)] == [True, True]
    assert "Semicolons" in (app.folder / "a.txt").read_text()
    assert "Go gently" in (app.folder / "b.txt").read_text()
    expect(page.locator("#connection")).to_contain_text("start it again and open its new link")


def test_an_update_leaves_what_is_being_typed(page, site, store, plan):
    question = QuestionFactory(task=TaskFactory(plan=plan, id="asks", blocked=True))
    page.goto(site.home(plan))
    field = page.get_by_label("Your answer")
    field.press_sequentially("Use ports")
    page.keyboard.press("ArrowLeft")

    TaskFactory(plan=plan, gated=True)
    store.events.emit("change")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    page.keyboard.type(" 80, not port")
    expect(field).to_have_value("Use port 80, not ports")

    store.tasks.answer(plan, question.task.id, "Another's answer")
    expect(page.locator("form.gone")).to_be_visible()
    page.keyboard.type("!")
    expect(field).to_have_value("Use port 80, not port!s")
    page.get_by_role("button", name="Answer").click()
    expect(page.locator("#refusal")).to_contain_text("no longer has a question")
    expect(field).to_have_value("Use port 80, not port!s")


def test_a_change_that_comes_by_itself_is_still_pointed_out(page, site, store, plan):
    TaskFactory(plan=plan, id="gate", gated=True, description="Deploy to staging")
    page.goto(site.home(plan))
    page.get_by_label("A note for the agent").fill("Carefully")
    store.tasks.update(plan, "gate", description="Deploy to production")
    expect(page.locator("#stuck")).to_contain_text("production")

    for _ in range(2):
        with page.expect_response(lambda response: response.status == 409):
            page.get_by_role("button", name="Approve").click()
        expect(page.locator("#refusal")).to_contain_text("Deploy to staging")
    assert store.tasks.get(plan, "gate").approved_at is None
    page.get_by_role("button", name="I have read the change").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#stuck")).to_contain_text("Nothing needs you")
    assert [each.content for each in store.messages.list(plan, "gate")] == ["Carefully"]


def test_a_click_does_not_land_on_a_card_that_has_slid_under_it(page, site, store, plan):
    for id in "abc":
        TaskFactory(plan=plan, id=id, gated=True)
    page.goto(site.home(plan))
    buttons = page.get_by_role("button", name="Approve")
    buttons.nth(0).hover()
    store.tasks.approve(plan, "a")
    expect(buttons).to_have_count(2)
    expect(buttons.nth(0)).to_be_enabled()
    for news in ("has moved under the pointer", "Approved b."):
        assert store.tasks.get(plan, "b").approved_at is None
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#news")).to_contain_text(news)


def test_a_button_never_turns_into_another(page, site, store, plan, worker):
    page.goto(site.task(plan, TaskFactory(plan=plan, id="a").id))
    page.get_by_text("Skip or cancel this task").click()
    page.get_by_label("Why (optional)").press("Control+Enter")
    page.get_by_role("button", name="Skip").focus()
    store.claims.take(worker, plan, "a")
    expect(page.locator("#state")).to_have_text("Running")
    assert page.evaluate("document.activeElement.tagName") == "BODY"


def test_a_log_follows_its_end_unless_its_reader_has_scrolled_up(page, site, store, plan, worker):
    claim, lines = store.claims.take(worker, plan, TaskFactory(plan=plan).id), "line\n" * 200
    LogChunkFactory(claim=claim, text=lines)
    page.goto(site.task(plan, claim.task_id))
    log = page.locator("#log")

    LogChunkFactory(claim=claim, start=1000, text=f"{lines}more\n")
    expect(log).to_contain_text("more")
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2
    log.evaluate("log => log.scrollTo(0, 50)")
    LogChunkFactory(claim=claim, start=2005, text="last\n")
    expect(log).to_contain_text("last")
    assert log.evaluate("log => log.scrollTop") == 50

    store.claims.fail(claim, "Red", retry_in=0)
    LogChunkFactory(claim=store.claims.take(worker, plan, claim.task_id), text="Second try")
    expect(log).to_have_text("Second try")


@pytest.mark.parametrize("has_script", [True, False])
def test_the_keyboard_alone_approves(browser, site, store, plan, has_script):
    TaskFactory(plan=plan, id="gate", gated=True)
    with browsers.tab(browser, java_script_enabled=has_script) as page:
        page.goto(site.home(plan))
        for key in ("Tab", "Enter", *["Tab"] * 6, "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert store.tasks.get(plan, "gate").status == "ready"


def test_no_page_is_wider_than_a_phone_or_runs_what_an_agent_wrote(browser, site, store):
    script = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"
    plan = write_everywhere(store, MARKUP + script + "W" * 300, script + "W" * 100)
    tasks = [site.task(plan, each.id) for each in store.tasks.list(plan)]
    with browsers.tab(browser, viewport={"width": 360, "height": 700}) as page:
        for address in (site.home(plan), site.plan(plan), site.spend(plan), *tasks):
            page.goto(address)
            assert page.evaluate("[document.documentElement.scrollWidth, !window.ran]") == [
                360,
                True,
            ]
            expect(page.locator("main img, main script, evil")).to_have_count(0)


def test_a_form_on_another_site_changes_nothing(page, site, store, plan):
    TaskFactory(plan=plan, id="a")
    address = site.task(plan, "a").replace("/task?", "/act?")
    form = f'<form method=post action="{address}"><button name=do value=skip>Win</button></form>'
    with serving(HTMLResponse(form)) as other:
        page.goto(other)
        page.get_by_text("Win").click()
        expect(page.locator("#problem")).to_contain_text("must come from these pages")
    assert store.tasks.get(plan, "a").status == "pending"


def test_a_page_says_while_it_is_out_of_date(page, site, store, plan):
    page.goto(site.plan(plan))
    page.context.set_offline(True)
    expect(page.locator("#connection")).to_contain_text("The connection is lost")
    page.context.set_offline(False)
    expect(page.locator("#connection")).to_be_hidden()
    store.plans.delete(plan)
    expect(page.locator("#connection")).to_contain_text("deleted or pruned")
