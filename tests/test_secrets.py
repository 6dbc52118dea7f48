"""Neither a secret of the environment nor a claim's token spreads through the store."""

import dataclasses
import json
import logging
import shlex
import subprocess
from urllib.parse import quote

import pytest

from planstore import EventPayload, InvalidInput
from planstore.core.masking import masked
from planstore.testing import ClaimFactory, TaskFactory

from support.filled import rows

KEY = "sk-made-up-0123456789"


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("DEPLOY_API_KEY", KEY)


@pytest.mark.parametrize(
    "name",
    [
        "GH_TOKEN",
        "PGPASSWORD",
        "db_password_2",
        "AWS_SECRET_ACCESS_KEY",
        "OPENAI_API_KEY_2",
        "MYSQL_PWD",
        "PLANSTORE_CLAIM",
    ],
)
def test_a_secret_is_known_by_its_name(monkeypatch, name):
    monkeypatch.setenv(name, "hunter2")
    assert masked("login hunter2 refused") == f"login [${name}] refused"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/srv/app"),
        ("MAX_TOKENS", "200000"),
        ("MONKEY", "banana"),
        ("DATABASE_URL", "postgresql://postgres:postgres@db"),
        ("SSH_KEY_PATH", "/srv/id"),
        ("USE_TOKEN", "false"),
        ("EMPTY_KEY", ""),
    ],
)
def test_other_values_stay(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert masked(f"it is {value}") == f"it is {value}"


@pytest.mark.parametrize(
    "secret",
    ["pa'ss\\wörd/x y", 'one "two" three', "first line\nsecond line", f"{KEY}-longer", "padded \n"],
)
@pytest.mark.parametrize(
    "spell",
    [str, repr, json.dumps, shlex.quote, lambda s: quote(s, safe=""), lambda s: repr(s.encode())],
)
def test_a_secret_is_found_however_it_is_quoted(monkeypatch, secret, spell):
    monkeypatch.setenv("A_SECRET", secret)
    assert masked(spell(secret)).strip("b'\"") == "[$A_SECRET]"


def test_the_password_in_a_url_is_a_secret(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://app:p%40ssw0rd@db/app")
    assert masked("app:p%40ssw0rd@db, or p@ssw0rd") == "app:[$DATABASE_URL]@db, or [$DATABASE_URL]"


def run_a_command(job):
    subprocess.run(["false", "--key", KEY], check=True)


def raise_from_a_cause(job):
    raise RuntimeError("deploying failed") from ValueError(KEY)


def raise_at_length(job):
    raise RuntimeError(KEY * 10_000)


@pytest.mark.parametrize("handler", [run_a_command, raise_from_a_cause, raise_at_length])
def test_a_handlers_error_is_masked_in_the_store_and_the_log(store, handler, caplog):
    task = TaskFactory()
    with caplog.at_level(logging.DEBUG, "planstore"), store.workers.attach("claude") as worker:
        worker.run(handler, max_retries=1, retry_in=0, until="idle")

    assert "[$DEPLOY_API_KEY]" in store.tasks.get(task.plan_id, task.id).reason
    assert "Traceback" in caplog.text
    assert "made-up" not in caplog.text + str(rows(store))
    assert not any(record.exc_info for record in caplog.records)


def test_every_reason_message_and_submission_is_masked(store, plan):
    text, done = f"denied: {KEY}", TaskFactory(plan=plan, done=True)
    payload = EventPayload(summary=text, evidence=[text], needs_context=[text])
    for report in (
        lambda claim: store.claims.fail(claim, text, max_retries=0),
        lambda claim: store.claims.release(claim, text),
        lambda claim: store.claims.block(claim, payload),
        lambda claim: [store.claims.ask(claim, text) for _ in range(2)],
        lambda claim: store.tasks.cancel(plan, claim.task_id, reason=text),
        lambda claim: store.tasks.block(plan, TaskFactory(plan=plan).id, text),
        lambda claim: store.tasks.skip(plan, TaskFactory(plan=plan).id, reason=text),
        lambda claim: store.tasks.reopen(plan, TaskFactory(plan=plan, done=True).id, note=text),
        lambda claim: store.tasks.requeue(plan, TaskFactory(plan=plan, failed=True).id, note=text),
        lambda claim: store.tasks.approve(plan, TaskFactory(plan=plan, gated=True).id, note=text),
        lambda claim: store.claims.send_back(claim, [done.id], text),
        lambda claim: store.claims.comment(claim, text),
        lambda claim: store.claims.submit(claim, {"summary": (text,)}),
        lambda claim: store.messages.append(plan, claim.task_id, "agent", {"said": [text]}),
    ):
        before = str(rows(store)).count("denied: [$DEPLOY_API_KEY]")
        report(ClaimFactory(task__plan=plan, task__depends_on=[done]))
        assert str(rows(store)).count("denied: [$DEPLOY_API_KEY]") > before
    assert KEY not in str(rows(store))


def test_an_agent_does_not_pass_its_token_on(store):
    claim = ClaimFactory()
    assert store.claims.comment(claim, f"Use {claim.token}").content == "Use [$PLANSTORE_CLAIM]"
    store.claims.submit(claim, [claim.token])
    assert store.tasks.get(claim.plan_id, claim.task_id).evidence == ["[$PLANSTORE_CLAIM]"]


def test_questions_about_different_secrets_stay_different(store, monkeypatch):
    monkeypatch.setenv("PRODUCTION_KEY", "another-secret")
    claim = ClaimFactory()
    store.claims.ask(claim, f"May I revoke {KEY}?")
    store.tasks.answer(claim.plan_id, claim.task_id, "Yes")
    again = store.claims.next(claim.worker_id)
    assert store.claims.ask(again, f"May I revoke {KEY}?") == "Yes"
    assert store.claims.ask(again, "May I revoke another-secret?") is None


def test_deleting_a_plan_deletes_all_that_it_held(store):
    doomed, other = ClaimFactory.create_batch(2)
    store.claims.complete(doomed, "private")
    store.claims.complete(other)
    store.plans.delete(doomed.plan_id)

    assert "private" not in str(rows(store))
    logged = [(event.plan_id, event.kind) for event in store.events.after(None)]
    assert logged == [(other.plan_id, "worker.completed"), (doomed.plan_id, "plan.deleted")]


def test_a_tasks_history_has_no_tokens(store):
    ended = ClaimFactory(outcome="released")
    live = ClaimFactory(task=ended.task)
    listed = store.claims.list(live.plan_id, live.task_id)

    assert [dataclasses.asdict(claim)["token"] for claim in listed] == ["", ""]
    with pytest.raises(InvalidInput, match=r"claims\.held"):
        store.claims.complete(listed[-1])
    assert store.claims.held(live.worker_id) == [dataclasses.replace(listed[-1], token=live.token)]
