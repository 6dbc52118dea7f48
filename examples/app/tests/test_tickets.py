import factory
import pytest
from sqlalchemy import event

from helpdesk.models import Ticket
from planstore import InvalidState
from planstore.testing import TaskFactory


class TicketFactory(factory.Factory):
    class Meta:
        model = Ticket

    subject = factory.Sequence("Problem {}".format)
    task = factory.SubFactory(TaskFactory)


def test_a_ticket_is_done_once_it_is_fixed_approved_and_shipped(client, planstore_store):
    id = client.post("/tickets", json={"subject": "The export is empty"}).json()["id"]
    with planstore_store.workers.attach("claude") as worker:
        assert worker.run(lambda job: job.task.description, until="idle").completed == 1
        assert client.post(f"/tickets/{id}/approval").json()["status"] == "ready"
        assert worker.run(lambda job: job.task.description, until="idle").completed == 1

    assert client.get(f"/tickets/{id}").json()["status"] == "done"


def test_a_ticket_that_cannot_be_stored_leaves_no_plan(client, planstore_store):
    def fail(*_):
        raise OSError("the disk is full")

    event.listen(Ticket, "before_insert", fail, once=True)
    with pytest.raises(OSError, match="full"):
        client.post("/tickets", json={"subject": "The export is empty"})

    assert planstore_store.plans.list() == []


def test_the_agents_pages_show_a_tickets_plan(client):
    client.post("/tickets", json={"subject": "The export is empty"})

    assert "The export is empty" in client.get("/agents").text


def test_a_blank_subject_is_refused(client):
    assert client.post("/tickets", json={"subject": " "}).status_code == 422


def test_a_ticket_shows_its_tasks_status(client, session):
    session.add(ticket := Ticket(subject="Login fails", task=TaskFactory(failed=True)))
    session.commit()

    assert client.get(f"/tickets/{ticket.id}").json()["status"] == "failed"


def test_only_a_gated_ticket_can_be_approved(client, session):
    gated, cancelled = TicketFactory(task__gated=True), TicketFactory(task__cancelled=True)
    session.add_all([gated, cancelled])
    session.commit()

    assert client.post(f"/tickets/{gated.id}/approval").json()["status"] == "ready"
    assert client.post(f"/tickets/{cancelled.id}/approval").status_code == 409


def test_a_ticket_keeps_its_plan_from_being_deleted(planstore_store, session):
    session.add(ticket := TicketFactory())
    session.commit()

    with pytest.raises(InvalidState):
        planstore_store.plans.delete(ticket.plan_id)
