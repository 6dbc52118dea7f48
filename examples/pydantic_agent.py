"""A Pydantic AI agent is killed before its second tool acts, and another process finishes its run.

pip install ".[pydantic-ai]" opentelemetry-sdk
python examples/pydantic_agent.py
"""

import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, ModelResponse, RequestUsage, RunContext, TextPart, ToolCallPart
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.function import FunctionModel

from planstore import Job, Store, TaskSpec
from planstore.integrations.pydantic_ai import PlanstoreDurability

SCRIPT = [ToolCallPart("read_test"), ToolCallPart("edit_test"), TextPart("It waits for the page.")]


def scripted(messages, info):
    """A pretend model, so that this needs no key."""
    turn = len(messages) // 2
    print(f"The model answers request {turn + 1}", flush=True)
    return ModelResponse([SCRIPT[turn]], usage=RequestUsage(input_tokens=1000, output_tokens=100))


agent = Agent(
    FunctionModel(scripted, model_name="gpt-5"),
    name="coder",
    deps_type=Job,
    capabilities=[Instrumentation(), PlanstoreDurability()],
)


@agent.tool_plain
def read_test() -> str:
    print("read_test runs", flush=True)
    return "sleep(1)"


@agent.tool
def edit_test(ctx: RunContext[Job]) -> str:
    if ctx.deps.claim.attempt == 1:
        print("SIGKILL", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    print("edit_test runs", flush=True)
    return "Edited"


def handler(job):
    return agent.run_sync(job.context().as_markdown(), deps=job).output


def work(database):
    exporter, tracers = InMemorySpanExporter(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(tracers)

    with Store.open(database) as store, store.workers.attach("openai") as worker:
        worker.run(handler)

    print("\nThe second process's spans:")
    print_tree(exporter.get_finished_spans())


def print_tree(spans, parent=None, indent=""):
    for span in spans:
        if (span.parent and span.parent.span_id) == parent:
            print(indent + span.name)
            print_tree(spans, span.context.span_id, indent + "  ")


def main():
    with tempfile.TemporaryDirectory() as folder, Store.open(Path(folder, "store.db")) as store:
        project = store.projects.create("Example")
        task = TaskSpec("fix", "Fix the flaky test")
        plan = store.plans.create(project, "fix", "Fix", status="active", tasks=[task])

        for _ in range(2):
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=work, args=[Path(folder, "store.db")])
            process.start()
            process.join()

        spent = store.spend.summary(project)["openai"]
        print(f"\n{spent.charges} charges, ${spent.cost_usd:.5f}\n")
        print(store.tasks.log(plan, "fix"), end="")


if __name__ == "__main__":
    main()
