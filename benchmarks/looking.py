"""How long each page of `planstore ui` takes in a large store, and how large it is."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from statistics import median

from common import LAYER, Result, queue, seconds
from sqlalchemy import func, insert, select

from planstore import models
from planstore.web import create_app

from support.sites import fetch, serving

LOG = "A line of an agent's output, as long as such lines are.\n" * 10_000


def work_through(ready, tasks, events):
    """Nine tenths of the plan are done, with a charge each. Then half a layer fails."""
    store = ready.store
    ready.batches(tasks * 9 // 10)
    for claim in store.claims.batch(ready.worker_id, ready.plan_id, limit=LAYER // 2):
        store.claims.fail(claim, "The tests fail", max_retries=0)
    of_plan = {"project_id": ready.project_id, "plan_id": ready.plan_id}
    now = datetime.now(UTC)
    charge = of_plan | {"provider": "benchmark", "model": "model"}
    with store.engine.begin() as connection:
        tried = connection.execute(select(models.Claim.pk, models.Task.id).join(models.Task)).all()
        connection.execute(
            insert(models.Spend),
            [
                charge
                | {
                    "claim_pk": pk,
                    "task_id": id,
                    "cost_usd": Decimal(pk % 997) / 100,
                    "occurred_at": now - timedelta(seconds=15 * pk),
                }
                for pk, id in tried
            ],
        )
        for _ in range(connection.scalar(select(func.count(models.Event.id))), events, 10_000):
            rows = [of_plan | {"task_id": id, "kind": "note"} for _, id in tried[:1000]] * 10
            connection.execute(insert(models.Event), rows)
    store.budgets.set(ready.project_id, usd=10**8, period="day")


def seconds_if_unchanged(address):
    return seconds(fetch, address, {"If-None-Match": fetch(address).version})


def pages(size, server):
    tasks = size // 10
    with queue(tasks, "layered", server, synchronous="NORMAL") as ready:
        work_through(ready, tasks, size)
        store, plan = ready.store, ready.plan_id
        with store.workers.attach("benchmark") as worker:
            worker.run(lambda job: job.log(LOG) or worker.stop(), plan)
        logged = store.claims.history(ready.project_id, limit=1)[0].task_id
        store.claims.batch(ready.worker_id, plan, limit=LAYER)
        addresses = {
            "Home": f"?project={ready.project_id}",
            "Plan": f"plan?plan={plan}",
            "Plan, searched": f"plan?plan={plan}&show=all&find=nowhere",
            "Task": f"task?plan={plan}&task={logged}",
            "Spend": f"spend?project={ready.project_id}",
        }
        with serving(create_app(store, read_only=False)) as top:
            for name, address in addresses.items():
                page = fetch(top + address)
                assert page.status == 200
                drawn = median(seconds(fetch, page.address) for _ in range(5))
                idle = median(seconds_if_unchanged(page.address) for _ in range(5))
                kilobytes = len(page.source.encode()) / 1000
                figures = (
                    f"{drawn * 1000:.0f} ms, {kilobytes:.0f} kB; unchanged, {idle * 1000:.1f} ms"
                )
                yield Result(f"The page {name}, at {tasks:,} tasks", figures)
