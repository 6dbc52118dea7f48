"""The type of each `store.<noun>`. A call checks arguments, opens a transaction and calls core."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from planstore.repositories.budgets import Budgets
    from planstore.repositories.claims import Claims
    from planstore.repositories.config import Config
    from planstore.repositories.events import Events
    from planstore.repositories.forks import Forks
    from planstore.repositories.frames import Frames
    from planstore.repositories.messages import Messages
    from planstore.repositories.plans import Plans
    from planstore.repositories.projects import Projects
    from planstore.repositories.runs import Runs
    from planstore.repositories.sessions import Sessions
    from planstore.repositories.spend import Spending
    from planstore.repositories.steps import Steps
    from planstore.repositories.tasks import Tasks
    from planstore.repositories.workers import Workers
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "spend" if name == "Spending" else name.lower()
        return getattr(import_module(f"{__name__}.{module}"), name)


__all__ = [
    "Budgets",
    "Claims",
    "Config",
    "Events",
    "Forks",
    "Frames",
    "Messages",
    "Plans",
    "Projects",
    "Runs",
    "Sessions",
    "Spending",
    "Steps",
    "Tasks",
    "Workers",
]
