"""Which store, project and plan a command is about, and who is asking.

Here and in the commands, `Store` is imported only where it is used, so that `--help` is quick.
"""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

import planstore
from planstore import (
    Claim,
    ClaimNotFound,
    InvalidInput,
    InvalidState,
    Plan,
    PlanNotFound,
    Project,
    ProjectNotFound,
    SchemaError,
    Task,
    TaskNotFound,
)
from planstore.display.escaping import one_line

if TYPE_CHECKING:
    from planstore import Store

_PROJECT_LIST = "`planstore project list`"


class Selection:
    """The store and the project that the global options and the current folder select."""

    def __init__(self, context: click.Context, target: str | None, project: str | None) -> None:
        self._context = context
        self.target = target
        self._named_project = project

    @cached_property
    def store(self) -> "Store":
        """The store, which is neither created nor upgraded by this."""
        try:
            return self._context.with_resource(planstore.Store.open(self.target, migrate=False))
        except SchemaError:
            if (found := planstore.describe(self.target)).revision is not None:
                raise
        raise InvalidState(f"there is no store at {found.name}; run `planstore plan import FILE`")

    def create_store(self) -> "Store":
        """The store, which is created if there is none."""
        if not self.has_store():
            planstore.migrate(self.target)
        return self.store

    def has_store(self) -> bool:
        """Whether there is a store yet."""
        return planstore.describe(self.target).revision is not None

    @cached_property
    def project(self) -> Project:
        """The project that `--project` names, or else the current folder's."""
        projects, name = self.store.projects, self._named_project
        if name is not None:
            named = [each for each in projects.list() if name in (each.id, each.name)]
            if len(named) > 1:
                raise InvalidInput(
                    f"several projects are called {name!r}; give an id from {_PROJECT_LIST}"
                )
            if not named:
                raise ProjectNotFound(f"no project is called {name!r}; see {_PROJECT_LIST}")
            return named[0]
        if project := projects.resolve(planstore.fingerprints(".")):
            return project
        raise ProjectNotFound(
            f"this folder is in no project; run `planstore plan import FILE` here, "
            f"or give --project one from {_PROJECT_LIST}"
        )

    @cached_property
    def project_if_known(self) -> Project | None:
        """The project, or None if `create_project` would have to create it."""
        if self._named_project is not None:
            return self.project
        if not self.has_store():
            return None
        return self.store.projects.resolve(planstore.fingerprints("."))

    def project_name(self) -> str:
        """The name that the project has, or would get."""
        project = self.project_if_known
        return project.name if project else Path(planstore.fingerprints(".")[0].value).name

    def path_in_project(self, file: Path) -> str:
        """A file's path from the top of its checkout, which all of a project's checkouts share.

        A file that is in no checkout of the project has its absolute path.
        """
        file = file.resolve()
        top = self._checkout_for(file)
        if top is not None and file.is_relative_to(top):
            return file.relative_to(top).as_posix()
        return file.as_posix()

    def _checkout_for(self, file: Path) -> Path | None:
        """The top of the project's checkout in which to look for the file, if one is known."""
        if self._named_project is None:
            return checkout_of(Path.cwd())
        projects, files_checkout = self.store.projects, checkout_of(file.parent)
        if projects.resolve(planstore.fingerprints(files_checkout)) == self.project:
            return files_checkout
        last_seen_in = projects.path(self.project.id)
        return None if last_seen_in is None else Path(last_seen_in)

    def create_project(self) -> Project:
        """The project, which is created for the current folder if there is none."""
        store = self.create_store()
        return store.projects.ensure(".") if self._named_project is None else self.project

    def plan(self, slug: str) -> Plan:
        """The project's plan with this slug."""
        if plan := self.store.plans.find(self.project.id, slug):
            return plan
        raise PlanNotFound(f"{self.project.name} has no plan {slug!r}; see `planstore plan list`")

    def task(self, slug: str, id: str) -> Task:
        """A task of the project's plan."""
        try:
            return self.store.tasks.get(self.plan(slug).id, id)
        except TaskNotFound:
            raise TaskNotFound(
                f"{slug} has no task {id!r}; see `planstore plan show {slug}`"
            ) from None

    def claim(self, token: str) -> Claim:
        """The claim with this token, live or not, whatever its project."""
        try:
            return self.store.claims.get(token)
        except ClaimNotFound:
            raise ClaimNotFound(
                "no claim has this token; if it is the one that `task claim` printed, and this is "
                "the same store, the task is gone: stop working on it"
            ) from None

    def slugs(self) -> dict[str | None, str]:
        """The slug of every plan, by id."""
        return {plan.id: plan.slug for plan in self.store.plans.list()}


def checkout_of(folder: Path) -> Path:
    """The top of the checkout or worktree that the folder is in, or else the folder."""
    folder = folder.resolve()
    return next((top for top in (folder, *folder.parents) if os.path.exists(top / ".git")), folder)


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """Say what to install if an import fails. A package may also be there, but be too old."""
    try:
        yield
    except ImportError as error:
        if (error.name or "").startswith("planstore"):
            raise
        raise InvalidState(f"{error}; {what} needs: pip install 'planstore[{extra}]'") from None


def actor() -> str:
    """The user, for the log."""
    try:
        return one_line(getpass.getuser())
    except (KeyError, OSError):  # A container may run as a user with no name.
        return f"uid {os.getuid()}"


def confirm(question: str, yes: bool, undone: str = "deleted") -> None:
    """Go on only if the user agrees."""
    if not (yes or agrees(question)):
        raise InvalidState(f"nothing was {undone}; answer y, or give --yes")


def agrees(question: str) -> bool:
    """Ask the user."""
    print(f"{one_line(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline(1000)
    if not (sys.stdin.isatty() and answer):  # No Enter was echoed, so end the line.
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
