"""Make the README's picture: a made-up night in a real store, seen through `planstore ui`.

    make screenshot [ARGS=FOLDER]

With a folder, it puts every page there instead, in light and dark, and at a phone's width.
"""

import random
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from planstore import Store, TaskSpec
from planstore.testing import FakeClock

from support import browsers

PICTURE = Path(__file__).parents[1] / "docs/plan-page.png"
MODELS = {"claude": "claude-opus-4-5", "codex": "gpt-5-codex"}
#: Each task's id, description and dependencies.
TASKS = [
    ("schema", "Define the export schema", ""),
    ("fixtures", "Add sample exports", ""),
    ("csv", "Write the CSV encoder", "schema fixtures"),
    ("json", "Write the JSON encoder", "schema fixtures"),
    ("parquet", "Write the Parquet encoder", "schema fixtures"),
    ("api", "Add the export endpoint", "csv json"),
    ("stream", "Stream large exports", "json"),
    ("migrate", "Backfill past exports", "parquet"),
    ("docs", "Document the formats", "api stream"),
    ("release", "Release 2.4", "api stream migrate"),
]
#: Each attempt's task, provider, first and last minute of the night, cost, and error.
ATTEMPTS = [
    ("schema", "claude", 0, 38, "1.92", None),
    ("fixtures", "codex", 0, 24, "0.41", None),
    ("csv", "claude", 39, 82, "2.35", "the check exited with status 1"),
    ("json", "codex", 39, 101, "1.18", None),
    ("parquet", "codex", 102, 160, "1.44", "the check exited with status 1"),
    ("csv", "claude", 83, 121, "1.60", None),
    ("api", "claude", 122, 196, "3.71", None),
    ("parquet", "codex", 161, 214, "1.09", None),
    ("stream", "claude", 197, None, "2.07", None),
]
LENGTH = 250


def live_through_a_night(path):
    start = datetime.now(UTC) - timedelta(minutes=LENGTH)
    clock, dice = FakeClock(start), random.Random(1)
    with Store.open(path, clock=clock) as store:
        project = store.projects.create("exporter")
        for days_ago in range(20, 0, -1):
            clock.set(start - timedelta(days=days_ago))
            provider, cost = dice.choice(list(MODELS)), f"{dice.uniform(1, 22):.2f}"
            store.spend.record(project, provider, model=MODELS[provider], cost_usd=cost)
        clock.set(start)
        specs = [
            TaskSpec(
                id,
                text,
                depends_on=after.split(),
                requires_approval=id == "migrate",
                acceptance={"command": "make verify-exports"} if id == "migrate" else None,
            )
            for id, text, after in TASKS
        ]
        plan = store.plans.create(
            project, "export", "Ship the exporter", tasks=specs, status="active"
        )
        store.budgets.set(project, usd=25, period="day")
        store.budgets.set(project, usd=40, plan_id=plan)
        session = store.sessions.create("supervisor")
        workers = {name: store.workers.create(session.id, name) for name in MODELS}
        for id, provider, first, last, cost, error in ATTEMPTS:
            clock.set(start + timedelta(minutes=first))
            claim = store.claims.take(workers[provider], plan, id)
            used = {"input_tokens": dice.randrange(10**6), "output_tokens": dice.randrange(10**5)}
            store.spend.record(
                project, provider, model=MODELS[provider], cost_usd=cost, claim=claim, **used
            )
            clock.set(start + timedelta(minutes=last or LENGTH))
            if error:
                store.claims.fail(claim, error, retry_in=0)
            elif last:
                store.claims.complete(claim)
        clock.set(start + timedelta(minutes=LENGTH))
        for worker in workers.values():
            store.workers.heartbeat(worker)
        return plan


def main(folder):
    with tempfile.TemporaryDirectory() as scratch, browsers.browser() as browser:
        plan = live_through_a_night(store := Path(scratch, "store.db"))
        with browsers.ui("--db", store) as ui:
            page = browser.new_page(
                viewport={"width": 1180, "height": 1030}, device_scale_factor=1.5
            )
            page.goto(ui.next_link())
            top = page.url.partition("?")[0]
            pages = {
                "home": page.url,
                "plan": f"{top}plan?plan={plan.id}",
                "task": f"{top}task?plan={plan.id}&task=csv",
                "spend": f"{top}spend?project={plan.project_id}",
            }
            if folder is None:
                page.goto(pages["plan"])
                page.screenshot(path=PICTURE)
                return
            for look, width in (("light", 1180), ("dark", 1180), ("phone", 375)):
                page.emulate_media(color_scheme="dark" if look == "dark" else "light")
                page.set_viewport_size({"width": width, "height": 800})
                for name, address in pages.items():
                    page.goto(address)
                    page.screenshot(path=Path(folder, f"{name}-{look}.png"), full_page=True)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
