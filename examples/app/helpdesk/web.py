"""The web API. Each request is one transaction, for the application's rows and planstore's."""

import os
import uuid
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException, Path, Request
from fastapi.responses import JSONResponse
from sqlalchemy.orm import Session, sessionmaker

import planstore.web
from helpdesk.models import Ticket
from planstore import InvalidInput, Store, TaskSpec

Id = Annotated[int, Path(ge=1, lt=2**31)]


def create_app(store: Store | None = None) -> FastAPI:
    url = os.environ.get("PLANSTORE_URL", "sqlite:///helpdesk.db")
    store = store or Store.open(url, migrate=False)  # The alembic command migrates.
    sessions = sessionmaker(store.engine)
    project = store.projects.ensure(".")
    app = FastAPI()
    # The pages are read-only. Put them behind your login before you pass `read_only=False`.
    app.mount("/agents", planstore.web.create_app(store))

    @app.exception_handler(InvalidInput)
    def refuse(request: Request, error: InvalidInput) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.post("/tickets", status_code=201)
    def open_ticket(subject: Annotated[str, Body(embed=True)]) -> dict[str, object]:
        tasks = [
            TaskSpec("fix", subject),
            TaskSpec("ship", "Ship the fix", depends_on=["fix"], requires_approval=True),
        ]
        with sessions.begin() as session:
            plan = store.using(session).plans.create(
                project, f"ticket-{uuid.uuid4()}", subject, status="active", tasks=tasks
            )
            ticket = Ticket(subject=plan.title, plan_id=plan.id, task_id="ship")
            session.add(ticket)
            session.flush()
            return view(ticket)

    @app.get("/tickets/{id}")
    def show_ticket(id: Id) -> dict[str, object]:
        with sessions() as session:
            return view(find(session, id))

    @app.post("/tickets/{id}/approval")
    def approve_ticket(id: Id) -> dict[str, object]:
        with sessions.begin() as session:
            ticket = find(session, id)
            if not store.using(session).tasks.approve(ticket.plan_id, ticket.task.id):
                raise HTTPException(409, "The ticket does not wait for approval")
            return view(ticket)  # The loaded task shows its new status.

    return app


def find(session: Session, id: int) -> Ticket:
    if ticket := session.get(Ticket, id):
        return ticket
    raise HTTPException(404, "There is no such ticket")


def view(ticket: Ticket) -> dict[str, object]:
    return {"id": ticket.id, "subject": ticket.subject, "status": ticket.task.status}
