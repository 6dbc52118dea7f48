"""A job's spans."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from planstore import CheckFailed, ProviderUnavailable, TaskSpec, Usage

from support.commands import python


@pytest.fixture
def spans(monkeypatch):
    """Gives the ended spans. A process's provider can be set only once, so it is patched in."""
    exporter, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracers)
    return exporter.get_finished_spans


def tree(spans, parent=None):
    children = (each for each in spans if (each.parent and each.parent.span_id) == parent)
    return [(each.name, *tree(spans, each.context.span_id)) for each in children]


def test_a_job_with_its_steps_programs_and_check(work, plan_of, spans, face):
    async def handler(job):
        await job.step("think", lambda: trace.get_tracer("own").start_span("own").end())
        await job.exec(["sh", "-c", "exit 3"], check=False)
        await job.spend(Usage(10, 1, cost_usd="0.25"))
        await job.spend(Usage(10, 1, cost_usd="0.5"), provider="reviewer")
        await job.check()

    plan = plan_of(TaskSpec("a", "Work", acceptance={"command": "true"}))
    with trace.get_tracer("own").start_as_current_span("night"):
        work(handler, plan)
    assert tree(spans()) == [("night", ("job", ("step", ("own",)), ("sh",), ("check",)))]
    _, step, program, check, job, _ = spans()
    assert dict(job.attributes) == {
        "planstore.project.id": plan.project_id,
        "planstore.plan.id": plan.id,
        "planstore.task.id": "a",
        "planstore.attempt": 1,
        "planstore.provider": "a",
        "planstore.outcome": "completed",
        "planstore.cost_usd": 0.75,
    }
    assert dict(step.attributes) == {"planstore.step.id": "think"}
    assert dict(program.attributes) == {
        "process.executable.name": "sh",
        "process.pid": program.attributes["process.pid"],
        "process.exit.code": 3,
        "error.type": "failed",
    }
    assert [each.status.is_ok for each in (step, program, check, job)] == [True, False, True, True]


@pytest.mark.sqlite
def test_no_text_and_no_token_goes_into_a_span(work, plan_of, spans):
    def fail():
        raise ValueError("PRIVATE")

    async def handler(job):
        tokens.append(job.claim.token)
        await job.step("think", lambda: "PRIVATE")
        await job.exec(["echo", "PRIVATE"], input="PRIVATE", env={"PATH": "/bin", "A": "PRIVATE"})
        with suppress(CheckFailed):
            await job.check()
        await job.step("fail", fail)

    tokens = []
    work(handler, plan_of(TaskSpec("a", "PRIVATE", acceptance={"command": "echo PRIVATE; false"})))
    errors = [each.attributes.get("error.type") for each in spans()]
    assert errors == [None, None, "CheckFailed", "ValueError", "ValueError"]
    exported = "".join(each.to_json() for each in spans())
    assert "PRIVATE" not in exported
    assert tokens[0] not in exported


@pytest.mark.sqlite
def test_an_attempt_that_is_handed_back_is_no_error_and_replays_make_no_span(work, plan, spans):
    async def handler(job):
        await job.step("think", lambda: 1)
        await job.check()  # There is none.
        if job.claim.attempt == 1:
            raise ProviderUnavailable("down", until=0.01)

    work(handler, plan)
    assert tree(spans()) == [("job", ("step",)), ("job",)]
    jobs = [(each.attributes["planstore.outcome"], each.status.is_ok) for each in spans()[1:]]
    assert jobs == [("provider_unavailable", True), ("completed", True)]


@pytest.mark.sqlite
def test_a_job_that_overruns_has_the_cost_that_it_charges_afterwards(store, plan, spans):
    def handler(job):
        job.lost.wait()
        while store.tasks.attempts(plan, "a")[0].outcome is None:
            time.sleep(0.01)
        job.spend(Usage(1, 1, cost_usd=2))

    with store.workers.attach("a") as worker:
        worker.run(handler, plan, time_limit=0.05, max_retries=0)
    (job,) = spans()
    assert (job.attributes["error.type"], job.attributes["planstore.cost_usd"]) == ("timed_out", 2)


@pytest.mark.sqlite
def test_steps_on_other_threads_are_in_their_own_jobs(store, plan_of, spans):
    with ThreadPoolExecutor(1) as pool, store.workers.attach("a") as worker:
        worker.run(lambda job: pool.submit(job.step, "s", int).result(), plan_of("a", "b"))
    assert tree(spans()) == [("job", ("step",))] * 2


@pytest.mark.slow
def test_with_no_tracer_nothing_of_opentelemetry_is_imported(tmp_path):
    program = """
import sys, planstore
store = planstore.Store.open("store.db")
tasks = [planstore.TaskSpec("a", "Work")]
plan = store.plans.create(store.projects.create("A"), "p", "P", tasks=tasks, status="active")
with store.workers.attach("a") as worker:
    counts = worker.run(lambda job: job.step("s", int), plan)
print(counts.completed, "opentelemetry" in sys.modules)
"""
    assert python("-c", program, cwd=tmp_path).stdout == "1 False\n"


@pytest.mark.slow
def test_the_command_sends_its_last_spans(tmp_path):
    program = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from planstore.cli import main
trace.set_tracer_provider(tracers := TracerProvider())
exporter = export.ConsoleSpanExporter(formatter=lambda span: f"span {span.name}\\n")
tracers.add_span_processor(export.BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
main()
"""
    (tmp_path / "plan.md").write_text("- [ ] Make the file\n")
    arguments = ["--db", "store.db", "run", "plan.md", "--", "touch", "made"]
    assert python("-c", program, *arguments, cwd=tmp_path).stdout.endswith("span job\n")


@pytest.mark.sqlite
def test_a_step_that_cannot_be_recorded_has_failed(work, plan_of, spans):
    work(lambda job: job.step("s", object), plan_of("a"))
    assert spans()[0].attributes["error.type"] == "InvalidInput"
