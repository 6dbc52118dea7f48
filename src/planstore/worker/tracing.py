"""A job's OpenTelemetry spans. They hold no message of an error, since that may quote output."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from planstore.core.spend import charges
from planstore.db.database import Database
from planstore.errors import PlanstoreError
from planstore.records import Claim, ClaimOutcome
from planstore.worker.reports import FAILURES, Failure, Report

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

Attributes = dict[str, str | int | float]

ERROR_TYPE = "error.type"


class JobTrace:
    """The span of one job, and those inside it. With no tracer set up, it does nothing."""

    def __init__(self, claim: Claim, provider: str) -> None:
        self._claim, self._provider = claim, provider
        self._started: tuple[Tracer, Span] | None = None
        self._ending: Attributes = {}

    def begin(self) -> None:
        """Start the job's span, and make it the current one for the rest of this context."""
        # To import it takes longer than many jobs, and whoever has set up a tracer has done so.
        if "opentelemetry.trace" not in sys.modules:
            return
        from opentelemetry import context, trace

        tracers = trace.get_tracer_provider()
        if isinstance(tracers, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return
        attributes: Attributes = {
            "planstore.project.id": self._claim.project_id,
            "planstore.plan.id": self._claim.plan_id,
            "planstore.task.id": self._claim.task_id,
            "planstore.attempt": self._claim.attempt,
            "planstore.provider": self._provider,
        }
        tracer = tracers.get_tracer("planstore")
        span = tracer.start_span("job", kind=trace.SpanKind.CONSUMER, attributes=attributes)
        self._started = tracer, span
        context.attach(trace.set_span_in_context(span))

    @contextmanager
    def span(self, name: str, attributes: Attributes, *, is_call: bool = False) -> Iterator[None]:
        """A span for a part of the job. What is put in `attributes` meanwhile is added to it."""
        if self._started is None:
            yield
            return
        from opentelemetry import trace

        tracer, job = self._started
        parent = trace.get_current_span()
        # A thread of the handler's own has none of its context.
        is_in_job = parent.get_span_context().trace_id == job.get_span_context().trace_id
        kind = trace.SpanKind.CLIENT if is_call else trace.SpanKind.INTERNAL
        within = trace.set_span_in_context(parent if is_in_job else job)
        span = tracer.start_span(name, within, kind, attributes)
        try:
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield
        except BaseException as error:
            attributes.setdefault(ERROR_TYPE, type(error).__qualname__)
            raise
        finally:
            _end(span, attributes)

    def note(self, outcome: ClaimOutcome | None, report: Report) -> None:
        """How the job's claim has ended. None means that it was deleted."""
        self._ending["planstore.outcome"] = str(outcome or "deleted")
        if outcome in FAILURES:
            error = report.error if isinstance(report, Failure) else None
            self._ending[ERROR_TYPE] = type(error).__qualname__ if error else str(outcome)

    def end(self, database: Database) -> None:
        """End the job's span. Its cost is read now, since a lost job may still be charged."""
        if self._started is None or not (span := self._started[1]).is_recording():
            return
        with suppress(PlanstoreError), database.read() as tx:
            if (cost := charges.cost_of_claim.first(tx, self._claim.token)) is not None:
                self._ending["planstore.cost_usd"] = float(cost)
        _end(span, self._ending)


def _end(span: "Span", attributes: Attributes) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes(attributes)
    if ERROR_TYPE in attributes:
        span.set_status(StatusCode.ERROR)
    span.end()
