"""`job.spend`: whose the charge is, and how far its key holds."""

from decimal import Decimal

import pytest

from planstore import InvalidInput, JobCounts, Usage


@pytest.mark.parametrize("resume", [False, True])
def test_a_key_holds_within_one_run(store, plan_of, supervise, resume):
    plan = plan_of("a", "b")

    async def handler(job, desk):
        for _ in range(2):
            await job.spend(Usage(100, cost_usd=1), key="turn")
            await job.spend(Usage(output_tokens=1))
        with pytest.raises(InvalidInput, match="from_openai"):
            await job.spend({"input_tokens": 1, "output_tokens": 1})
        if job.claim.attempt == 1:
            raise RuntimeError("red")

    supervisor = supervise(handler, plan, retry_in=0, resume=resume)
    assert supervisor.result() == JobCounts(completed=2, retried=2)
    assert list(store.spend.summary(plan.project_id)) == ["claude"]
    totals = store.spend.summary(plan.project_id, "task").values()
    assert [(t.cost_usd, t.output_tokens) for t in totals] == 2 * [(1 if resume else 2, 4)]
    assert {run.cost_usd for run in store.runs.list(plan, "a")} == {Decimal(1)}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_what_a_lost_job_has_spent_is_recorded(store, plan, supervise, is_deleted):
    async def handler(job, desk):
        desk.say("started")
        try:
            await desk.until_lost(job)
        finally:
            for _ in range(2):
                await job.spend(Usage(cost_usd=3), key="turn")

    supervisor = supervise(handler, until="idle")
    assert supervisor.hear() == "started"
    with store.transaction() as tx:
        tx.tasks.cancel(plan, "a")
        if is_deleted:
            tx.plans.delete(plan)
    assert supervisor.result() == JobCounts(lost=1)
    assert store.spend.summary(plan.project_id, "task")[plan.id, "a"].cost_usd == 3


def test_another_providers_charge_is_not_priced_as_the_workers_model(work, store, plan):
    usage = Usage(input_tokens=1000)
    attach = {"model": "claude-sonnet-4-5"}
    (charge,) = work(lambda job: job.spend(usage, provider="reviewer"), plan, attach=attach)
    assert (charge.provider, charge.task_id, charge.cost_usd) == ("reviewer", "a", None)
