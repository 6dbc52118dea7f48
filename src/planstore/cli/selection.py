"""Which store, project and plan a command is about, and who is asking.

Here and in the commands, the engine is imported only where it is used, so that `--help` is quick.
"""

import getpass
import os
import sys
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import planstore
from planstore.core.projects import folders
from planstore.display.escaping import one_line
from planstore.errors import InvalidInput, InvalidState, PlanNotFound, ProjectNotFound, TaskNotFound
from planstore.records import Plan, Project, Task

if TYPE_CHECKING:
    from planstore import Store
    from planstore.operations.held_claim import HeldClaim

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Slug = Annotated[str, typer.Argument(metavar="PLAN", help="The plan's slug.")]
Id = Annotated[str, typer.Argument(metavar="TASK", help="The task's id.")]

_PROJECT_LIST = "`planstore project list`"


class Selection:
    """The store and the project that the global options and the current folder select."""

    def __init__(self, context: typer.Context, target: str | None, project: str | None) -> None:
        self._context = context
        self.target = target
        self._named_project = project

    @cached_property
    def store(self) -> "Store":
        """The store, which is neither created nor upgraded by this."""
        name, revision = self.revision()
        if revision is None:
            raise InvalidState(f"there is no store at {name}; run `planstore plan import FILE`")
        return self._context.with_resource(planstore.Store.open(self.target, migrate=False))

    def create_store(self) -> "Store":
        """The store, which is created if there is none."""
        if not self.has_store():
            planstore.migrate(self.target)
        return self.store

    def has_store(self) -> bool:
        """Whether there is a store yet."""
        _, revision = self.revision()
        return revision is not None

    def revision(self) -> tuple[str, str | None]:
        """The database's name, with no password in it, and its revision."""
        from planstore.db import engines, schema

        with closing(engines.open_backend(self.target)) as backend:
            return backend.name, schema.stored_revision(backend)

    def database_notes(self) -> list[str]:
        """The risks that an operator should know of."""
        from planstore.store import database_of

        with database_of(self.store).read() as tx:
            return tx.backend.notes(tx.connection)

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
            return folders.checkout_of(Path.cwd())
        projects, files_checkout = self.store.projects, folders.checkout_of(file.parent)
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

    def held_claim(self, token: str) -> "HeldClaim":
        """The claim with this token, whatever its project."""
        from planstore.operations.held_claim import HeldClaim

        return HeldClaim.of_token(self.store, token)

    def end_leases(self) -> None:
        """After claims have been ended, end the workers that `task claim` made for them."""
        from planstore.operations import held_claim

        held_claim.end_leases(self.store)

    def slugs(self) -> dict[str | None, str]:
        """The slug of every plan, by id."""
        return {plan.id: plan.slug for plan in self.store.plans.list()}


def selection_of(context: typer.Context) -> Selection:
    """The selection that the root command made."""
    selection: Selection = context.obj
    return selection


def actor() -> str:
    """The user, for the log."""
    try:
        return one_line(getpass.getuser())
    except (KeyError, OSError):  # A container may run as a user with no name.
        return f"uid {os.getuid()}"


def confirm(question: str, yes: bool) -> None:
    """Go on only if the user agrees."""
    if not yes:
        print(f"{one_line(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline(1000)
        if not (sys.stdin.isatty() and answer):  # No Enter was echoed, so end the line.
            print(file=sys.stderr)
        if answer.strip().lower() not in ("y", "yes"):
            raise InvalidState("nothing was deleted; answer y, or give --yes")


def group(help: str) -> typer.Typer:
    """A group of commands."""
    return typer.Typer(help=help, add_completion=False, rich_markup_mode=None)
