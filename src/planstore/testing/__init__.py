"""Seed a store in your tests. The factories need the extra `planstore[testing]`."""

from importlib import import_module
from typing import TYPE_CHECKING

from planstore.testing.clock import FakeClock

__all__ = [
    "AgentProcessFactory",
    "BudgetFactory",
    "ClaimFactory",
    "DependencyFactory",
    "EventFactory",
    "FakeClock",
    "ForkFactory",
    "LogChunkFactory",
    "MessageFactory",
    "PlanFactory",
    "ProjectConfigFactory",
    "ProjectFactory",
    "ProjectIdentifierFactory",
    "ProviderLimitFactory",
    "ProviderPauseFactory",
    "QuestionFactory",
    "RunFactory",
    "SessionFactory",
    "SpendFactory",
    "StepExecutionFactory",
    "TaskFactory",
    "TranscriptFactory",
    "UsageReportFactory",
    "WireFrameFactory",
    "WorkerFactory",
    "bind",
]

# pytest imports this package in every run, with or without factory-boy.
if TYPE_CHECKING:
    from planstore.testing.binding import bind
    from planstore.testing.factories import (
        AgentProcessFactory,
        BudgetFactory,
        ClaimFactory,
        DependencyFactory,
        EventFactory,
        LogChunkFactory,
        MessageFactory,
        PlanFactory,
        ProjectConfigFactory,
        ProjectFactory,
        ProjectIdentifierFactory,
        ProviderLimitFactory,
        ProviderPauseFactory,
        QuestionFactory,
        SessionFactory,
        SpendFactory,
        TaskFactory,
        WorkerFactory,
    )
    from planstore.testing.ledger import (
        ForkFactory,
        RunFactory,
        StepExecutionFactory,
        TranscriptFactory,
        UsageReportFactory,
        WireFrameFactory,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'planstore.testing' has no attribute {name!r}")
        # One at a time, since `bind` must work without factory-boy.
        modules = (import_module(f"{__name__}.{m}") for m in ("binding", "factories", "ledger"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__
