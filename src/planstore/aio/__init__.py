"""The type of each of `AsyncStore`'s repositories."""

from planstore.aio.repositories import (
    AsyncBudgets,
    AsyncClaims,
    AsyncConfig,
    AsyncEvents,
    AsyncForks,
    AsyncFrames,
    AsyncMessages,
    AsyncPlans,
    AsyncProjects,
    AsyncRuns,
    AsyncSessions,
    AsyncSpending,
    AsyncSteps,
    AsyncTasks,
    AsyncWorkers,
)

__all__ = [
    "AsyncBudgets",
    "AsyncClaims",
    "AsyncConfig",
    "AsyncEvents",
    "AsyncForks",
    "AsyncFrames",
    "AsyncMessages",
    "AsyncPlans",
    "AsyncProjects",
    "AsyncRuns",
    "AsyncSessions",
    "AsyncSpending",
    "AsyncSteps",
    "AsyncTasks",
    "AsyncWorkers",
]
