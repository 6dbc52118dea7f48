"""Pydantic AI's agents in jobs: what is replayed, charged, stopped and logged."""

import asyncio
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic_ai import (
    Agent,
    BinaryContent,
    BinaryImage,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelHTTPError,
    ModelResponse,
    ModelRetry,
    RequestUsage,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolOutput,
    UsageLimits,
    UserError,
)
from pydantic_ai.capabilities import AbstractCapability, ModelFallback, durable_operation
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel

from planstore import AsyncStore, BudgetExceeded, ProviderUnavailable, TaskSpec
from planstore.integrations.pydantic_ai import PlanstoreDurability

from support.commands import python
from support.scripted_api import Refusal, text, tool_call

pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")

A_CENT = {"input_tokens": 100, "output_tokens": 10, "cost": Decimal("0.01")}
OUTAGE = ModelHTTPError(503, "scripted")


class Script(FunctionModel):
    """Gives the n-th answer at the n-th turn: text, calls, or a function of the messages."""

    def __init__(self, *answers, name="scripted", **usage):
        super().__init__(self.answer, model_name=name)
        self.answers, self.used, self.asked = answers, usage or A_CENT, []

    async def answer(self, messages, info):
        turn = sum(isinstance(each, ModelResponse) for each in messages)
        self.asked.append(turn)
        answer = self.answers[min(turn, len(self.answers) - 1)]
        if callable(answer) and asyncio.iscoroutine(answer := answer(messages)):
            answer = await answer
        if isinstance(answer, Exception):
            raise answer
        parts = [TextPart(answer)] if isinstance(answer, str) else answer
        return ModelResponse(parts, usage=RequestUsage(**self.used))


def call(tool, id=None, **arguments):
    return ToolCallPart(tool, arguments, **({} if id is None else {"tool_call_id": id}))


def in_turn(*answers):
    """An answer that differs each time."""
    left = list(answers)
    return lambda _: left.pop(0)


def results(messages):
    return " ".join(str(part.content) for part in messages[-1].parts)


def durable(model, *tools, name="coder", more=(), **options):
    capabilities = [*more, PlanstoreDurability(**options)]
    return Agent(model, name=name, tools=tools, capabilities=capabilities)


def look() -> str:
    return "seen"


@pytest.fixture(params=["asyncio", "threads"])
def face(request):
    return request.param


@pytest.fixture
def attempt(face, url, store, plan):
    """One attempt, whose steps are kept. Gives what the handler returned or raised."""

    def run(work, *, keep=True):
        seen = []

        async def handler(job):
            try:
                seen.append(await work(job))
            except Exception as error:
                seen.append(error)
                if not keep:
                    raise
            finally:
                workers[0].stop()
            if keep:
                await asyncio.to_thread(store.claims.release, job.claim, retry_in=0)

        async def on_asyncio():
            async with AsyncStore.open(url) as own, own.workers.attach("vendor") as worker:
                workers.append(worker)
                await worker.run(handler, plan, until="idle")

        workers = []
        if face == "asyncio":
            asyncio.run(on_asyncio())
        else:
            with store.workers.attach("vendor") as worker:
                workers.append(worker)
                worker.run(lambda job: asyncio.run(handler(job)), plan, until="idle")
        return seen[0]

    return run


def asking(agent, prompt="Go", **options):
    async def work(job):
        return (await agent.run(prompt, **options)).output

    return work


@pytest.fixture
def spent(store, plan):
    return lambda: store.spend.summary(plan.project_id)["vendor"]


def step_ids(store, plan):
    return list(store.runs.list(plan, "fix")[-1].outputs)


def on_one_face(test):
    return pytest.mark.sqlite(pytest.mark.parametrize("face", ["asyncio"])(test))


@pytest.mark.sqlite
def test_the_example_is_killed_and_repeats_nothing(store):
    output = python("examples/pydantic_agent.py").stdout
    assert output.startswith(
        "The model answers request 1\nread_test runs\nThe model answers request 2\n"
        "SIGKILL\nedit_test runs\nThe model answers request 3\n\n"
    )
    assert (
        "\njob\n  invoke_agent coder\n    execute_tool edit_test\n      step\n"
        "    chat gpt-5\n      step\n\n3 charges, $0.00675\n"
    ) in output
    assert output.endswith("[result] Edited\n[assistant] It waits for the page.\n")


def test_a_replay_asks_calls_and_charges_nothing(attempt, spent):
    calls = []
    tool = Tool(lambda: calls.append(1) or "seen", name="look")
    agent = durable(model := Script([call("look")], results), tool)
    assert [attempt(asking(agent)) for _ in range(2)] == ["seen", "seen"]
    assert (model.asked, calls) == ([0, 1], [1])
    assert (spent().charges, spent().cost_usd, spent().estimated) == (2, Decimal("0.02"), 0)


@on_one_face
def test_the_stored_names_of_steps_stay(attempt, store, plan):
    attempt(asking(durable(Script([call("look", "c1")], "Done"), look)))
    assert step_ids(store, plan) == [
        "coder.bb874f4140ff",
        "coder.bb874f4140ff.1__model.request@1:cf1cbb66",
        "coder.bb874f4140ff.1__function_toolset__<agent>.call_tool@1:look:19ac98e0",
        "coder.bb874f4140ff.1__model.request@2:1b80b397",
    ]


@pytest.mark.sqlite
def test_outside_a_job_it_runs_as_usual(store, plan):
    agent = durable(Script([call("look")], results), look)
    assert agent.run_sync("Go", toolsets=[FunctionToolset()]).output == "seen"
    with pytest.raises(ModelHTTPError):
        agent.run_sync("Go", model=Script(OUTAGE))
    assert store.spend.summary(plan.project_id) == {}


@pytest.mark.parametrize("ids", [("a", "b", "c"), (None,) * 3, ("a" * 5000, "b" * 5000, "#1/")])
@on_one_face
def test_parallel_calls_keep_their_results_in_any_order(attempt, ids):
    ran, order = Counter(), [0, 1, 2]

    class Reorder(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            await asyncio.sleep(0.05 * order.index(args["n"]))
            return args

    async def square(n: int) -> int:
        ran[n] += 1
        if ran == {0: 1, 1: 1, 2: 1}:
            await asyncio.sleep(0.2)  # The others are recorded meanwhile.
            raise ProviderUnavailable("cut short")
        return n * n

    model = Script([call("square", id, n=n) for n, id in enumerate(ids)], results)
    agent = durable(model, square, more=[Reorder()])
    assert isinstance(attempt(asking(agent)), ProviderUnavailable)
    order.reverse()
    assert attempt(asking(agent)) == "0 1 4"
    assert ran == {0: 1, 1: 1, 2: 2}


@on_one_face
def test_what_a_tool_gives_comes_back(attempt):
    image = BinaryImage(b"\x89PNG\x00\xff", media_type="image/png")
    given = ["a\x00b\udc80", {"z": 1, "a": [None, 1.5, 2**70]}, image, None, float("inf")]
    tool = Tool(lambda n: given[n], name="give")
    agent = durable(Script([call("give", n=n) for n in range(len(given))], "Done"), tool)

    async def work(job):
        return [part.content for part in (await agent.run("Go")).all_messages()[2].parts]

    first = attempt(work)
    assert first[:4] == given[:4]
    assert attempt(work) == first


@on_one_face
def test_a_request_to_retry_is_replayed(attempt):
    def picky(n: int):
        raise ModelRetry(f"not {n}, at try {tries.pop()}")

    tries = [1]
    agent = durable(model := Script([call("picky", n=1)], results), picky)
    assert [attempt(asking(agent)) for _ in range(2)] == ["not 1, at try 1"] * 2
    assert model.asked == [0, 1]


@on_one_face
@pytest.mark.parametrize("setback", ["outage", "budget"])
def test_a_prompt_that_quotes_the_context_goes_on(attempt, store, plan, setback):
    async def work(job):
        prompts.append(f"{(await job.context()).as_markdown()}\nBe brief.")
        return (await agent.run(prompts[-1])).output

    async def cut_short(_):
        if len(prompts) == 3:
            return "Done"
        return BudgetExceeded("none\n\nis left") if setback == "budget" else OUTAGE

    agent, prompts = durable(model := Script([call("look")], cut_short), look), []
    for _ in range(3):
        answer = attempt(work, keep=False)
        store.workers.resume("vendor")
    assert (answer, model.asked, len(set(prompts))) == ("Done", [0, 1, 1, 1], 3)


@on_one_face
def test_a_prompt_that_quotes_the_context_goes_on_after_a_crash(attempt, store, plan):
    async def work(job):
        return (await agent.run((await job.context()).as_markdown())).output

    agent = durable(Script(in_turn("First", "Second")))
    attempt(work)
    with store.workers.attach("vendor") as worker:
        assert store.claims.next(worker, plan)
    assert attempt(work) == "First"


@on_one_face
def test_news_in_the_context_starts_a_run_anew(attempt, store, plan):
    async def work(job):
        return (await agent.run((await job.context()).as_markdown())).output

    agent = durable(Script(echo))
    attempt(work)
    store.messages.append(plan, "fix", "user", "Use the new parser")
    assert "USE THE NEW PARSER" in attempt(work)


def echo(messages):
    return messages[0].parts[0].content.upper()


@on_one_face
def test_runs_that_overlapped_find_their_own_records(attempt):
    agent = durable(model := Script(echo))

    def at_once(*prompts):
        async def work(job):
            return [each.output for each in await asyncio.gather(*map(agent.run, prompts))]

        return work

    assert attempt(at_once("a", "b")) == ["A", "B"]
    assert attempt(at_once("c", "b", "a")) == ["C", "B", "A"]
    assert len(model.asked) == 3


def one_by_one(agent, *prompts):
    async def work(job):
        return [(await agent.run(prompt)).output for prompt in prompts]

    return work


@on_one_face
def test_a_run_never_takes_the_record_of_another_prompt(attempt):
    agent = durable(model := Script(echo))
    attempt(one_by_one(agent, "a", "b", "b"))
    assert attempt(one_by_one(agent, "c", "b", "a", "b", "b")) == list("CBABB")
    assert len(model.asked) == 5


@on_one_face
@pytest.mark.parametrize("output_type", [str, ToolOutput(str, name="final")])
def test_an_output_that_was_turned_down_stays_so(attempt, output_type):
    def said(words):
        return words if output_type is str else [call("final", response=words)]

    def validate(output: str) -> str:
        if not edits:
            raise ModelRetry("the tests fail")
        return output

    edits, edit = [], Tool(lambda: edits.append(1), name="edit")
    model = Script(said("No need"), [call("edit")], in_turn(OUTAGE, said("Mended")))
    agent = Agent(
        model, name="a", tools=[edit], output_type=output_type, capabilities=[PlanstoreDurability()]
    )
    agent.output_validator(validate)
    assert isinstance(attempt(asking(agent)), ProviderUnavailable)
    assert (attempt(asking(agent)), model.asked, edits) == ("Mended", [0, 1, 2, 2], [1])


@on_one_face
def test_once_a_tool_tells_something_else_no_later_result_is_replayed(attempt):
    class Handle(AbstractCapability):
        async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
            return str(error)

    def flaky():
        raise OSError(paths.pop(0))

    paths, read = ["a", "b"], Tool(lambda path: f"text of {path}", name="read")
    model = Script(
        [call("flaky", "0")], lambda all: [call("read", "0", path=results(all))], results
    )
    agent = durable(model, flaky, read, more=[Handle()])
    assert [attempt(asking(agent)) for _ in range(2)] == ["text of a", "text of b"]


@on_one_face
def test_an_answer_to_a_denial_is_not_replayed_after_an_approval(attempt):
    def approving(is_approved):
        async def work(job):
            asked = await agent.run("Go", output_type=[str, DeferredToolRequests])
            given = DeferredToolResults(approvals={"c": is_approved})
            run = agent.run(message_history=asked.all_messages(), deferred_tool_results=given)
            return (await run).output

        return work

    agent = durable(Script([call("look", "c")], results), Tool(look, requires_approval=True))
    assert "denied" in attempt(approving(False))
    assert attempt(approving(True)) == "seen"


@on_one_face
def test_a_thread_of_the_handlers_own_needs_its_context(attempt, spent):
    async def work(job):
        with ThreadPoolExecutor() as pool:
            with pytest.warns(UserWarning, match="neither recorded nor charged"):
                pool.submit(asyncio.run, agent.run("Go")).result()
            return pool.submit(copy_context().run, asyncio.run, agent.run("Go")).result().output

    agent = durable(Script("Done"))
    assert (attempt(work), spent().charges) == ("Done", 1)


@on_one_face
def test_a_run_id_tells_runs_apart(attempt):
    agent = durable(Script(in_turn("one", "two")))
    ids = ["x", "y", "y", "x"]
    answers = [attempt(asking(agent, run_id=id)) for id in ids]
    assert answers == ["one", "two", "two", "one"]


def test_a_subagent_goes_on_inside_the_tool_that_was_cut_short(attempt, spent, store, plan):
    inner = Script([call("look")], in_turn(OUTAGE, "Found"))
    helper = durable(inner, look, name="helper")

    async def delegate() -> str:
        return (await helper.run("Find it")).output

    agent = durable(outer := Script([call("delegate")], results), delegate)
    assert isinstance(attempt(asking(agent)), ProviderUnavailable)
    assert attempt(asking(agent)) == "Found"
    assert (outer.asked, inner.asked, spent().charges) == ([0, 1], [0, 1, 1], 4)
    assert "[subagent: assistant] Found\n[result] Found\n" in store.tasks.log(plan, "fix")


@on_one_face
def test_a_fallbacks_answer_is_replayed_though_the_first_model_is_back(attempt):
    first, second = Script(in_turn(OUTAGE, "First")), Script("Second", name="spare")
    agent = durable(first, more=[ModelFallback(second)], models={"spare": second})
    assert [attempt(asking(agent)) for _ in range(2)] == ["Second", "Second"]
    assert (first.asked, second.asked) == ([0], [0])


@on_one_face
@pytest.mark.parametrize("last", ["Good", "Bad"])
def test_answers_that_a_fallback_model_turns_down_are_charged(attempt, spent, last):
    def is_bad(response: ModelResponse) -> bool:
        return response.text == "Bad"

    attempt(asking(durable(FallbackModel(Script("Bad"), Script(last), fallback_on=is_bad))))
    assert spent().cost_usd == Decimal("0.02")


@on_one_face
def test_an_answer_is_not_replayed_after_news_that_it_had_not_seen(attempt):
    class Background(AbstractCapability):
        id = "background"

        @durable_operation("build")
        async def build(self) -> str:
            await asyncio.sleep(0.3)
            return "Built"

        async def after_tool_execute(self, ctx, *, call, tool_def, args, result):
            async def report():
                ctx.enqueue(await self.build())

            ctx.in_flight.start(report, kind="build", name="build", id="build")
            await asyncio.sleep(0.1)
            return result

    model = Script([call("look")], lambda all: "Done" if "Built" in results(all) else "Waiting")
    agent = durable(model, look, more=[Background()])
    assert [attempt(asking(agent)) for _ in range(2)] == ["Done", "Done"]


@pytest.mark.parametrize("in_step", [False, True])
def test_a_budget_stops_it_between_requests(attempt, store, plan, spent, face, in_step):
    calls = []
    tool = Tool(lambda: calls.append(1), name="look")
    agent = durable(model := Script(*[[call("look"), call("look")]] * 3, "Done"), tool)

    async def work(job):
        if not in_step:
            return await asking(agent)(job)
        if face == "asyncio":
            return await job.step("all", lambda: asking(agent)(job))
        return await asyncio.to_thread(job.step, "all", lambda: agent.run_sync("Go").output)

    store.budgets.set(plan.project_id, usd="0.02")
    assert isinstance(attempt(work, keep=False), BudgetExceeded)
    assert (model.asked, len(calls)) == ([0, 1], 4)
    store.budgets.set(plan.project_id, usd=1)
    assert attempt(work, keep=False) == "Done"
    assert (model.asked, len(calls), spent().charges) == ([0, 1, 2, 3], 6, 4)
    assert [a.outcome for a in store.tasks.attempts(plan, "fix")] == ["over_budget", "completed"]


def test_a_response_that_comes_after_the_job_is_lost_is_charged(attempt, store, plan, spent):
    async def cancel(_):
        store.tasks.cancel(plan, "fix")
        return "Too late"

    attempt(asking(durable(Script(cancel))), keep=False)
    assert spent().charges == 1


@on_one_face
def test_a_tool_can_ask_a_person(attempt, store, plan):
    def ask(ctx: RunContext, question: str):
        return store.claims.ask(ctx.deps.claim, question)

    agent = durable(model := Script([call("ask", question="Which?")], results), ask)

    async def work(job):
        return (await agent.run("Go", deps=job)).output

    attempt(work, keep=False)
    store.tasks.answer(plan, "fix", "That one")
    assert (attempt(work, keep=False), model.asked) == ("That one", [0, 1])


@on_one_face
def test_tools_that_would_not_be_recorded_are_refused(attempt):
    error = attempt(asking(durable(Script("Done")), toolsets=[FunctionToolset([look], id="x")]))
    assert isinstance(error, UserError)


@on_one_face
def test_counts_that_do_not_add_up_are_still_charged(attempt, spent):
    odd = {"input_tokens": 5, "cache_read_tokens": 50, "output_reasoning_tokens": 9}
    assert attempt(asking(durable(Script("Done", **odd)))) == "Done"
    assert (spent().input_tokens, spent().output_tokens, spent().unpriced) == (50, 9, 1)


@on_one_face
def test_a_response_that_is_looked_at_again_is_charged_once(attempt, spent):
    def poll(messages, info):
        state, tokens = looks.pop(0)
        usage = RequestUsage(input_tokens=100, output_tokens=tokens)
        return ModelResponse([TextPart("Hi")], usage=usage, state=state, provider_response_id="r")

    looks = [("suspended", 10), ("suspended", 10), ("complete", 30)]
    assert attempt(asking(durable(FunctionModel(poll)))) == "Hi"
    assert (spent().input_tokens, spent().output_tokens) == (100, 30)


async def streamed(agent):
    async with agent.run_stream("Go") as result:
        return await result.get_output()


async def node_by_node(agent):
    async with agent.iter("Go") as run:
        async for _ in run:
            pass
    return run.result.output


async def by_events(agent):
    async with agent.run_stream_events("Go") as events:
        return [event async for event in events][-1].result.output


@on_one_face
@pytest.mark.parametrize(
    ("model", "run", "tokens"),
    [
        ("anthropic:claude-sonnet-4-5", streamed, (24_303, 150)),
        ("anthropic:claude-sonnet-4-5", by_events, (24_303, 150)),
        ("openai:gpt-5", node_by_node, (3000, 100)),
    ],
)
def test_with_a_vendors_client(api, attempt, store, plan, spent, model, run, tokens):
    api.script = lambda number, _: tool_call("look") if number == 1 else text("Done")
    agent = durable(model, look)
    assert [attempt(lambda _: run(agent)) for _ in range(2)] == ["Done", "Done"]
    assert api.answered == [1, 2]
    assert (spent().input_tokens, spent().output_tokens, spent().estimated) == (*tokens, 2)
    assert all(id.startswith("coder.") for id in step_ids(store, plan))
    assert store.tasks.log(plan, "fix").endswith("[look]\n[result] seen\n[assistant] Done\n")


@on_one_face
@pytest.mark.parametrize("run", [streamed, node_by_node, by_events])
def test_a_limit_pauses_the_provider(api, attempt, store, plan, run):
    headers = [("retry-after", "10800"), ("x-should-retry", "false")]
    api.script = lambda *_: Refusal(429, {"type": "rate_limit_error"}, headers)
    error = attempt(lambda _: run(durable("anthropic:claude-sonnet-4-5")), keep=False)
    assert isinstance(error, ProviderUnavailable)
    left = store.workers.pauses()["vendor"] - datetime.now(UTC)
    assert timedelta(hours=2) < left <= timedelta(hours=3)
    assert store.tasks.get(plan, "fix").retry_count == 0


@on_one_face
def test_a_stream_that_breaks_off_is_charged(attempt, spent):
    async def stream(messages, info):
        yield "The start of it"
        raise OUTAGE

    agent = durable(FunctionModel(stream_function=stream))
    assert isinstance(attempt(lambda _: by_events(agent)), ProviderUnavailable)
    assert (spent().charges, spent().output_tokens) == (1, 4)


@on_one_face
def test_the_log_is_the_conversation_without_secrets(attempt, store, plan, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", secret := "k" * 20 + "1" * 20)

    def read(path: str) -> str:
        return "x" * 980 + secret + "y" * 3000

    model = Script([TextPart("Looking"), call("read", path="a.py")], [call("nothing")], "Done")
    attempt(asking(durable(model, read), ["Go", BinaryContent(b"", media_type="image/png")]))
    log = store.tasks.log(plan, "fix")
    assert log.startswith("[user] Go\n    (a file)\n[assistant] Looking\n[read] path: a.py\n")
    assert re.search(r"\[result\] x+\[\$MY_API_KEY\]y+ \[… .* left out …\] y+\n", log)
    assert re.search(r"\[nothing\]\n\[error\] Unknown tool.*\[assistant\] Done\n$", log, re.DOTALL)


@on_one_face
@pytest.mark.timeout(600)  # Pydantic AI's own time grows with the square of the turns.
@pytest.mark.parametrize("few", [15, pytest.param(100, marks=pytest.mark.long)])
def test_ten_times_the_turns_take_ten_times_the_space(attempt, store, plan, tmp_path, few):
    def size():
        return store.backup(tmp_path / "backups").stat().st_size

    def read(n: int) -> str:
        return f"{n:08}" * 125

    sizes = [size()]
    for turns in (few, 10 * few):
        model = Script(*([call("read", n=n)] for n in range(turns - 1)), "Done")
        limits = UsageLimits(request_limit=None)
        assert attempt(asking(durable(model, read), usage_limits=limits), keep=False) == "Done"
        sizes.append(size())
        store.tasks.create(plan, TaskSpec(f"after-{turns}", "Again"))
    log = store.tasks.log(plan, f"after-{few}")
    assert log.startswith("[user] Go\n[read] n: 0\n")
    assert log.endswith(f"[result] {read(10 * few - 2)}\n[assistant] Done\n")
    print(f"{few} turns: {sizes[1] - sizes[0]:,} bytes. Ten times: {sizes[2] - sizes[1]:,}.")
    assert sizes[2] - sizes[1] < 13 * (sizes[1] - sizes[0])
