"""The capability, and the backend that makes a step of each of an agent's operations."""

import threading
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from pydantic_ai import AgentRunResult, ModelResponse, ModelRetry, RunContext
from pydantic_ai import durable_exec as durable
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities import (
    OutputContext,
    WrapModelRequestHandler,
    WrapOutputProcessHandler,
    WrapRunHandler,
)
from pydantic_ai.exceptions import FallbackExceptionGroup
from pydantic_ai.models import Model, ModelRequestContext, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.tools import AgentDepsT

from planstore.core.claims import causes
from planstore.db.ids import digest, uuid7
from planstore.errors import BudgetExceeded, ClaimLost, ProviderUnavailable
from planstore.integrations.pydantic_ai import messages
from planstore.integrations.pydantic_ai.agent_job import AgentJob
from planstore.records import Usage
from planstore.records.spend import field
from planstore.worker import losses
from planstore.worker.job import running_job

_PAID = durable.ModelRequestId | durable.ModelCompactMessagesId
#: It starts the id of a run to which the user gave none.
_UNNAMED = "planstore-"
_OUTSIDE_ITS_JOB = (
    "agent {!r} runs beside a job but not in it, so it is neither recorded nor charged; on a thread"
    " of a handler's own, call it through contextvars.copy_context().run"
)

#: The name of the agent's run that is under way, which starts the names of its steps.
_run_name: ContextVar[str | None] = ContextVar("agent_run", default=None)


class PlanstoreDurability(durable.BaseDurabilityCapability[AgentDepsT]):
    """A capability that lets a later attempt go on with an agent's run. Outside a job, it is idle.

    In a job of `worker.run`, each model request and tool call is a recorded step, each response is
    charged, and the conversation goes to the attempt's log. The agent's run then raises
    `BudgetExceeded` in place of a request that a budget has no room for, and `ProviderUnavailable`
    for a limit or an outage.

    Args:
        models: The `Model` objects that runs use beside the agent's own, by names of your choice.
        event_stream_handler: It is given the run's events, except those that are replayed.
        name: It starts the names of the steps. By default it is the agent's, which needs one then.
    """

    engine_spec: ClassVar[durable.DurabilityEngineSpec] = durable.DurabilityEngineSpec(
        engine_name="planstore",
        durable_unit_noun="step",
        durable_container_noun="job",
        codec=durable.JSON_CODEC,
        # Their calls would not be recorded.
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        control_flow_error_types=(BudgetExceeded, ClaimLost),
    )

    def __init__(
        self,
        *,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)

    @property
    def in_durable_context(self) -> bool:
        """Whether the caller is in a job."""
        return running_job.get() is not None

    @property
    def in_durable_unit(self) -> bool:
        """Whether the caller is in a step, be it the agent's or one of `job.step`."""
        return super().in_durable_unit or (self.in_durable_context and AgentJob().is_in_step)

    def get_durable_operation_backend(self) -> durable.DurableOperationBackend[None]:
        """What runs the agent's operations as steps."""
        return _Backend(self.name)

    def get_default_run_id(self) -> str | None:
        """In a job, an id that is told from one of the user's."""
        return _UNNAMED + uuid7() if self.in_durable_context else None

    def get_wrapper_model(self, model: Model) -> Model | None:
        """In a step, a model that charges for a stream that breaks off."""
        return _ChargingBrokenStreams(model) if super().in_durable_unit else None

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        """In a job, go on from the run's record, if it has one."""
        if not self.in_durable_context:
            is_main_thread = threading.current_thread() is threading.main_thread()
            if losses.is_a_job_running() and not is_main_thread:
                warnings.warn(_OUTSIDE_ITS_JOB.format(self.name), stacklevel=1)
            return await handler()
        question = str(ctx.run_id)
        if question.startswith(_UNNAMED):
            question = messages.question(ctx.messages, ctx.prompt)
        token = _run_name.set(await AgentJob().start_run(self.name, question))
        try:
            with durable.replay_scope():
                return await super().wrap_run(ctx, handler=handler)
        finally:
            _run_name.reset(token)

    async def wrap_output_process(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        """In a job, an output that a validator has turned down is turned down in a replay too."""
        if not self.in_durable_context or ctx.partial_output:
            return await handler(output)
        # Later turns may have mended what the validator looks at, so it is not asked again.
        job, seen = AgentJob(), [messages.last_turn(ctx), ctx.tool_call_id]
        name = f"{_run_name.get()}__objection@{ctx.run_step}:{digest(seen)[:8]}"
        if (objection := await job.recorded(name)) is not None:
            raise ModelRetry(objection)
        try:
            return await handler(output)
        except ModelRetry as retry:
            await job.operate(name, partial(getattr, retry, "message"), is_paid=False)
            raise

    async def on_run_error(
        self, ctx: RunContext[AgentDepsT], *, error: BaseException
    ) -> AgentRunResult[Any]:
        """In a job, raise `ProviderUnavailable` for an outage that no fallback has got around."""
        outage = causes.of(error) if self.in_durable_context else None
        if isinstance(outage, causes.Outage) and not isinstance(error, ProviderUnavailable):
            raise ProviderUnavailable(*outage) from error
        raise error

    async def wrap_model_request(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        """In a job, log the turn, also if it is replayed: the last log then tells the whole."""
        if not self.in_durable_context:
            return await handler(request_context)
        job, is_subagent = AgentJob(), super().in_durable_unit
        for request in messages.since_last_response(request_context.messages):
            job.log_entry(messages.entry(request), by_subagent=is_subagent)
        response = await super().wrap_model_request(
            ctx, request_context=request_context, handler=handler
        )
        job.log_entry(messages.entry(response), by_subagent=is_subagent)
        return response


class _Backend(durable.CallableOperationBackend[None]):
    def __init__(self, agent: str) -> None:
        config = durable.RoleBasedOperationConfig(
            model=None, event=None, capability=None, tool=None
        )
        super().__init__(namer=_Namer(""), config=config)
        self._agent = agent

    def execution_attempt(self) -> int:
        return AgentJob().claim.attempt

    def bind(
        self, operation: durable.DurableOperation[Any, Any, Any]
    ) -> durable.BoundDurableOperation[Any, Any, Any]:
        if isinstance(operation.operation_id, _PAID):
            operation = replace(operation, handler=_charging(operation.handler))
        return super().bind(replace(operation, invocation_label=_place))

    async def execute(
        self,
        *,
        operation_id: durable.DurableOperationId,
        name: str,
        body: Callable[[], Awaitable[object]],
        cache_key: tuple[object, ...],
        config: None,
    ) -> object:
        name, is_paid = (_run_name.get() or self._agent) + name, isinstance(operation_id, _PAID)
        result, was_run = await AgentJob().operate(name, body, is_paid=is_paid)
        durable.record_durable_unit(executed=was_run)
        return result


class _Namer(durable.JournalOperationNamer):
    """Its names are stored, so they must never change."""

    def invocation_name(
        self, operation_id: durable.DurableOperationId, *, label: str | None
    ) -> Any:
        if isinstance(operation_id, durable.ModelRequestId):  # Whichever model answers.
            operation_id = replace(operation_id, model_id=None)
        usual = super().invocation_name(operation_id, label="")
        return replace(usual, operation_name=f"{self.operation_name(operation_id)}{label}")


def _place(params: object) -> str:
    """An operation's turn, and a digest of what it answers.

    Parallel calls keep these in whatever order they come. If a replay takes another course, as when
    work in the background reports at another turn, the results of the old one do not fit.
    """
    ctx = field(params, "ctx") or field(params, "run_context")
    turn, tool = field(ctx, "run_step") or 0, field(params, "name") or field(ctx, "tool_name")
    if call := field(params, "event.tool_call_id") or field(ctx, "tool_call_id"):
        asked = digest([call, messages.arguments_of(call, ctx.messages)])
        return f"@{turn}:{tool or field(params, 'event.event_kind')}:{asked[:8]}"
    if isinstance(params, durable.ModelRequestParams):
        return f"@{turn}:{digest(messages.last_turn(ctx))[:8]}"
    return f"@{turn}"


def _charging(request: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
    """The charge is made in the step, so a replay makes none, and a repeat is paid for again."""

    async def request_and_charge(params: object) -> object:
        try:
            result = await request(params)
        except FallbackExceptionGroup as error:
            await _charge(messages.usages_of_attempts(error.attempts))
            raise
        response = result if isinstance(result, ModelResponse) else result.response
        await _charge(messages.usages(response, field(params, "messages") or ()))
        return result

    return request_and_charge


class _ChargingBrokenStreams(WrapperModel):
    @asynccontextmanager
    async def request_stream(self, *given: Any, **named: Any) -> AsyncIterator[StreamedResponse]:
        async with self.wrapped.request_stream(*given, **named) as stream:
            try:
                yield stream
            except BaseException:
                await _charge(messages.usages(stream.get()))
                raise


async def _charge(usages: Iterable[Usage]) -> None:
    for usage in usages:
        await AgentJob().spend(usage)
