"""Pydantic AI's own suite for durable engines. Each of its cells is declared as supported."""

from uuid import uuid4

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from planstore import AsyncStore, TaskSpec
from planstore.integrations.pydantic_ai import PlanstoreDurability


class Engine:
    """Each run is a plan's one task. Its claim is then released, so that the next one replays."""

    name = "planstore"

    def __init__(self, store):
        self.store, self.asked = store, {}

    def durability(self):
        return PlanstoreDurability()

    async def run(self, agent, prompt):
        project, tasks = await self.store.projects.create("App"), [TaskSpec("ask", prompt)]
        slug = uuid4().hex
        plan = await self.store.plans.create(project, slug, slug, tasks=tasks, status="active")
        self.asked[plan.id] = agent, prompt
        return await self.attempt(plan.id)

    async def recover(self, run, *, after=None):
        return await self.attempt(run.id, after)

    async def attempt(self, plan_id, keep=None):
        (agent, prompt), run = self.asked[plan_id], EngineRun(plan_id, "")

        async def handler(job):
            record = await self.store.runs.start(job.claim)
            if keep is not None:
                first_lost = list(record.outputs)[keep]
                await self.store.runs.update_input(job.claim, {}, rewind_to=first_lost)
            try:
                run.output = (await agent.run(prompt)).output
            except Exception as error:
                run.output = error
            for step in await self.store.steps.list(record.id):
                if step.status == "completed" and not step.rewound:
                    run.units.append(step.step_id.removeprefix(agent.name))
            await self.store.claims.release(job.claim, retry_in=0)
            worker.stop()

        async with self.store.workers.attach("scripted") as worker:
            await worker.run(handler, plan_id)
        return run


class TestPlanstore(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    async def engine(self, url, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        async with AsyncStore.open(url) as store:
            yield Engine(store)
            assert await store.check() == []
