"""Seed a store in your tests. The factories need the extra `planstore[testing]`."""

from importlib import import_module
from typing import TYPE_CHECKING

from planstore.testing.clock import FakeClock

__all__ = [
    "ClaimFactory",
    "DependencyFactory",
    "EventFactory",
    "FakeClock",
    "MessageFactory",
    "PlanFactory",
    "ProjectConfigFactory",
    "ProjectFactory",
    "ProjectIdentifierFactory",
    "SessionFactory",
    "SpendFactory",
    "TaskFactory",
    "WorkerFactory",
    "bind",
]

# pytest imports this package in every run, with or without factory-boy.
if TYPE_CHECKING:
    from planstore.testing.binding import bind
    from planstore.testing.factories import (
        ClaimFactory,
        DependencyFactory,
        EventFactory,
        MessageFactory,
        PlanFactory,
        ProjectConfigFactory,
        ProjectFactory,
        ProjectIdentifierFactory,
        SessionFactory,
        SpendFactory,
        TaskFactory,
        WorkerFactory,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'planstore.testing' has no attribute {name!r}")
        module = "binding" if name == "bind" else "factories"
        return getattr(import_module(f"planstore.testing.{module}"), name)

    def __dir__() -> list[str]:
        return __all__
