"""What the pages refuse, and what they never show."""

import re
import socket
from urllib.parse import urljoin, urlsplit

import pytest
from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount

from planstore import InvalidInput
from planstore.testing import QuestionFactory, TaskFactory
from planstore.web import create_app

from support import browsers
from support.commands import in_process
from support.hostile import MARKUP, write_everywhere
from support.sites import SAME_ORIGIN, Site, fetch, log_in, serving


@pytest.fixture
def gate(plan):
    return TaskFactory(plan=plan, id="gate", gated=True, description="Deploy to staging")


@pytest.mark.sqlite
def test_the_command_lets_in_only_its_link_its_cookie_and_its_hosts(store, url, plan, gate):
    with browsers.ui("--db", url) as ui:
        link = ui.next_link()
        site, port = Site(urljoin(link, ".")), urlsplit(link).port
        assert urlsplit(link).hostname == "127.0.0.1"
        for refused in (link + "0", link.partition("?")[0], site.home(plan), urljoin(link, "/")):
            reply = fetch(refused)
            assert (reply.status, reply.headers["Set-Cookie"]) == (403, None)
            assert "staging" not in reply.source
        assert site.top.split("/")[3] not in fetch(urljoin(link, "/")).source
        assert fetch(link, {"Host": f"evil.example:{port}"}).status == 400
        assert fetch(urljoin(link, "/app.css")).status == 200
        assert fetch(link, method="HEAD").status == 403

        home = log_in(link)
        assert "Deploy to staging" in home.text
        assert fetch(link).status == 403
        cookie = fetch(link, home.cookie).headers["Set-Cookie"]
        assert f"HttpOnly; Path={urlsplit(site.top).path}; SameSite=lax" in cookie
        assert home.cookie["Cookie"].partition("=")[2] not in home.source
        for host, status in (("evil.example", 400), ("localhost.example", 400), ("localhost", 200)):
            assert fetch(home.address, home.cookie | {"Host": f"{host}:{port}"}).status == status
        for cookie in ({}, {"Cookie": "planstore=é"}, {"Cookie": "planstore="}):
            assert fetch(home.address, cookie).status == 403
            assert home.press("approve", headers=SAME_ORIGIN | cookie).status == 403
        assert store.tasks.get(plan, "gate").approved_at is None

        assert home.press("approve", headers=SAME_ORIGIN | home.cookie).status == 303
        assert store.tasks.get(plan, "gate").approved_at
        assert "Nothing needs you" in log_in(ui.next_link()).text
    assert ui.process.returncode == 130


@pytest.mark.sqlite
def test_a_port_that_is_taken_is_one_line(store, url, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = in_process("ui", "--db", url, "--port", port, cwd=tmp_path, status=1)
    assert re.fullmatch(f"planstore: cannot listen on port {port}: .*another --port\n", said)


@pytest.mark.sqlite
def test_a_change_must_be_a_post_from_the_same_origin(site, store, plan, gate):
    page, own = fetch(site.home(plan)), site.top.rstrip("/")
    for headers in (
        {},
        {"Sec-Fetch-Site": "cross-site", "Origin": own},
        {"Sec-Fetch-Site": "same-site"},  # As from another port of this machine.
        {"Sec-Fetch-Site": "none"},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
    ):
        assert page.press("approve", headers=headers).status == 403
    ((_, address, _),) = page.forms()
    assert fetch(f"{address}&do=skip", SAME_ORIGIN).status == 405
    assert fetch(address, SAME_ORIGIN, {"do": "approve"}).status == 400
    assert page.press("approve", "x" * 2**22).status == 413
    assert store.tasks.get(plan, "gate").status == "ready_pending_approval"
    assert page.press("approve", headers={"Origin": own}).status == 303


@pytest.mark.sqlite
def test_a_mounted_application_is_read_only_unless_told_otherwise(store, plan, gate):
    steering = create_app(store, read_only=False, actor=lambda request: request.headers["X-User"])
    host = Starlette(routes=[Mount("/a/look", create_app(store)), Mount("/steer", steering)])
    with serving(host) as top:
        found = Site(f"{top}a/look/").crawl()
        assert {(page.status, "/a/look/" in page.address) for page in found} == {(200, True)}
        assert [form for page in found for form in page.forms()] == []
        ((_, address, fields),) = fetch(Site(f"{top}steer/").home(plan)).forms()
        assert fetch(address.replace("steer", "a/look"), SAME_ORIGIN, fields).status == 403
        assert fetch(address, SAME_ORIGIN | {"X-User": "admin"}, fields).status == 303
    assert store.events.for_task(plan, "gate")[0].actor == "admin"
    for wrong in (lambda: create_app("store.db"), lambda: create_app(store, read_only="no")):
        with pytest.raises(InvalidInput):
            wrong()


@pytest.mark.sqlite
def test_a_hosts_middleware_does_not_spoil_later_responses(store):
    with serving(GZipMiddleware(create_app(store))) as top:
        packed = fetch(f"{top}app.css", {"Accept-Encoding": "gzip"}, method="HEAD")
        assert packed.headers["Content-Encoding"] == "gzip"
        assert fetch(f"{top}app.css").headers["Content-Encoding"] is None


def test_a_stale_approval_or_answer_is_refused_with_what_changed(site, store, plan, gate, worker):
    page = fetch(site.home(plan))
    store.tasks.update(
        plan, "gate", description="Deploy to production", acceptance={"command": "x"}
    )
    refusal = page.press("approve")
    assert refusal.status == 409
    assert "Task Was Deploy to staging Now Deploy to production" in refusal.text
    assert "Check Was (nothing) Now x" in refusal.text
    assert store.tasks.get(plan, "gate").approved_at is None

    page = fetch(site.home(plan))
    store.tasks.update(plan, "gate", priority=5, labels=["urgent"])
    assert page.press("approve").status == 303
    assert "no longer waits for approval" in page.press("approve", "A note").text

    task = QuestionFactory(task=TaskFactory(plan=plan, blocked=True), text="Staging?").task
    page = fetch(site.home(plan))
    store.tasks.requeue(plan, task.id)
    assert "no longer has a question" in page.press("answer", "Yes").text
    assert store.claims.ask(store.claims.take(worker, plan, task.id), "Live?", wait=0) is None
    assert "Question Was Staging? Now Live?" in page.press("answer", "Yes").text
    assert store.plans.explain(plan)[task.id].question == "Live?"


@pytest.mark.sqlite
def test_a_refusal_finds_the_change_in_a_long_text(site, store, plan):
    text, key = "Words. " * 1000, "k" * 200 + " and drop the database"
    TaskFactory(plan=plan, id="a", gated=True, description=f"{text}staging{text}", input={key: 1})
    page = fetch(site.task(plan, "a"))
    assert key in page.text
    store.tasks.update(plan, "a", description=f"{text}production{text}")
    refusal = page.press("approve")
    assert re.search("Was ….{200}staging.{199,200}… Now ….{200}production", refusal.text)
    assert "data-shown" in refusal.source


def test_markup_stays_text_in_every_field(site, store):
    plan = write_everywhere(store, MARKUP, MARKUP.partition("\x1b")[0])
    stale = fetch(site.home(plan))
    store.tasks.update(plan, store.tasks.list(plan)[0].id, description=f"{MARKUP}!")
    found = [*site.crawl(), stale.press("approve"), fetch(site.plan(plan, find=MARKUP))]
    found.append(fetch(site.task(plan, "<evil onload=x>")))
    assert sum("<evil" in page.text for page in found) > 20
    for page in found:
        assert "script-src 'self'; style-src 'self'" in page.headers["Content-Security-Policy"]
        assert page.headers["X-Content-Type-Options"] == "nosniff"
        assert not {"\x1b", "\u202e"} & set(page.source)
        if not page.headers["Content-Type"].startswith("text/plain"):
            assert "<evil" not in page.source
            names = {name for _, attributes in page.elements for name in attributes}
            assert not {"onload", "style"} & names


def test_no_token_is_in_any_page_even_if_its_agent_wrote_it(site, store, worker):
    live = store.claims.take(worker, (task := TaskFactory()).plan_id, task.id)
    write_everywhere(store, f"PLANSTORE_CLAIM={live.token}, or claim%20{live.token}", "name")
    found = site.crawl()
    assert sum("=[token]" in page.source for page in found) > 10
    with store.engine.connect() as connection:
        tokens = connection.exec_driver_sql("SELECT token FROM planstore_claims").scalars().all()
    assert [token for token in tokens for page in found if token[:16] in page.source] == []
