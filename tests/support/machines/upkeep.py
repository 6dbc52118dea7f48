"""The machine of random calls, with sessions, recovery, settings, deleting and pruning."""

import os
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

import planstore
from planstore import ClaimLost, InvalidState, Store, TaskSpec

from support.machines.queue import NOTHING, Machine, choices, has_claims, pick
from support.model import queue as model
from support.model.money import Amounts
from support.model.refusals import require
from support.model.upkeep import OVER, UpkeepModel
from support.processes import Child

words = st.sampled_from("xyz")


class UpkeepMachine(Machine):
    """Pruning looks at the whole store, so each program leaves the store without plans."""

    model_class = UpkeepModel

    def __init__(self, store, clock):
        super().__init__(store, clock)
        self.slugs = dict(zip(self.model.plans, "xy", strict=True))
        self.folder, self.owners = Path(tempfile.mkdtemp()), {}
        self.settings, self.notes, self.messages = {}, [], defaultdict(list)

    def prepare(self):
        """A plan that has been worked on is pruned, and leaves its spend."""
        self.add_task(0, {})
        self.take(0, 0)
        self.checkpoint(0, True, "a")
        self.spend(0, Amounts(Decimal("0.10"), 100), None)
        self.prune(0, "done", stop_first=True, touch=False)

    # Projects and plans

    @rule(name=words, adopt=st.booleans())
    def identify_folder(self, name, adopt):
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        if adopt:
            marks = planstore.fingerprints(folder)
            is_ours = self.owners.setdefault(name, self.project) == self.project
            refused = self.store.projects.add_identifiers(self.project, marks)
            assert list(refused) == ([] if is_ours else list(marks))
        else:
            known = {project.id for project in self.store.projects.list()}
            id = self.store.projects.ensure(folder).id
            assert (id in known) == (name in self.owners)
            assert id == self.owners.setdefault(name, id)

    @rule(key=words, value=st.none() | choices)
    def configure(self, key, value):
        if value is None:
            assert self.store.config.delete(self.project, key) == (key in self.settings)
            self.settings.pop(key, None)
        else:
            self.store.config.set(self.project, key, value)
            self.settings[key] = value
        self.store.projects.touch(self.project)
        assert self.store.projects.get(self.project).last_seen_at == self.clock()

    @rule(choice=choices, slug=words)
    def rename(self, choice, slug):
        plan = pick(choice, self.model.plans)
        is_free = slug == self.slugs[plan] or slug not in self.slugs.values()
        if self.agree(
            lambda m: require(is_free, "DuplicateSlug"),
            lambda: self.store.plans.update(plan, slug=slug),
        ):
            self.slugs[plan] = slug

    @rule(choice=choices)
    def write_notes(self, choice):
        task = self.some_task(choice)
        self.store.events.emit("note", project_id=self.project, payload=choice)
        self.store.messages.append(task.plan, task.id, "user", choice)
        self.notes.append(choice)
        self.messages[task.id].append(choice)
        stored = self.store.messages.list(task.plan, task.id)
        assert [message.content for message in stored] == self.messages[task.id]
        events = self.store.events.after(self.project, limit=10_000)
        assert [event.payload for event in events if event.kind == "note"] == self.notes

    @has_claims
    @rule(choice=choices)
    def comment_and_file_a_follow_up(self, choice):
        number, token = self.some_claim(choice)
        claims, tasks = self.store.claims, self.store.tasks
        if self.model.claims[number].outcome is not None:
            with pytest.raises(ClaimLost):
                claims.comment(token, "Late")
            return
        task = self.model.held(number)
        self.messages[task.id].append(claims.comment(token, "Seen").content)
        note = self.store.messages.append(task.plan, task.id, "operator", "Mind this")
        self.messages[task.id].append(note.content)
        assert (claims.notes(token)[-1], claims.notes(token)) == (note, [])
        spec = TaskSpec("", "Follow up")
        added, is_new = tasks.add(task.plan, spec, claim=token)
        assert (added.parent_task_id, is_new) == (task.id, added.id not in self.model.tasks)
        assert tasks.add(task.plan, spec, claim=token) == (added, False)
        if is_new:
            self.model.add(task.child(added.id), [])

    # Sessions and workers

    @rule(choice=choices, which=choices, clear=st.booleans())
    def show_task_and_process(self, choice, which, clear):
        id, task = pick(choice, self.model.workers), self.some_task(which)
        workers = self.store.workers
        if clear:
            self.agree(lambda m: m.set_task(id, None), lambda: workers.clear_task(id))
        else:
            self.agree(
                lambda m: m.set_task(id, task.id), lambda: workers.set_task(id, task.plan, task.id)
            )
        pid = which + 1
        self.agree(lambda m: m.set_process(id, pid), lambda: workers.set_process(id, pid))

    @rule(choice=choices, how=st.sampled_from(["close", "terminated", "crashed"]))
    def end_worker(self, choice, how):
        id = pick(choice, self.model.workers)
        session = self.store.workers.get(id).session_id
        if self.model.workers[id].alive:
            self.store.sessions.heartbeat(session)
        if how == "close":
            self.store.sessions.close(session)
            with pytest.raises(InvalidState):
                self.store.sessions.heartbeat(session)
        else:
            self.store.workers.clear_task(id, how)
        self.model.end_worker(id, "reclaimed")
        self.add_worker("claude")

    def join(self, id, pid):
        self.model.workers[id] = model.Worker("claude", (), self.model.now, pid=pid)

    @rule(dies=st.booleans())
    def attach(self, dies):
        (self.attach_and_die if dies else self.attach_and_leave)()
        self.add_worker("claude")

    def attach_and_leave(self):
        with self.store.workers.attach("claude", reap=False) as worker:
            self.join(worker.id, os.getpid())
            self.claim(0, 2, NOTHING, None, None)
        self.model.end_worker(worker.id, "reclaimed")

    def attach_and_die(self):
        never_left = ExitStack()

        def claim_and_die():
            store = Store.open(self.store.engine.url, clock=self.clock)
            worker = never_left.enter_context(store.workers.attach("claude", reap=False))
            return worker.id, store.claims.batch(worker.id, project_id=self.project, limit=2)

        child = Child(claim_and_die)
        id, claims = child.result()
        self.join(id, child.process.pid)
        assert self.claimed(claims) == self.model.claim(id, 2, NOTHING)
        assert self.store.workers.recover() == self.model.end_worker(id, "reaped", max_reclaims=5)

    # Deleting

    @rule(choice=choices, stop_first=st.booleans())
    def delete_plan(self, choice, stop_first):
        plan = pick(choice, self.model.plans)
        if stop_first:
            self.cancel_running(plan)
        self.remove(lambda m: m.delete_plan(plan), lambda: self.store.plans.delete(plan))

    @rule(
        choice=choices,
        status=st.sampled_from([*OVER, "paused"]),
        stop_first=st.sampled_from([True, True, False]),
        touch=st.sampled_from([False, False, True]),
    )
    def prune(self, choice, status, stop_first, touch):
        plan = pick(choice, self.model.plans)
        self.set_plan_status(choice, status)
        if stop_first:
            self.cancel_running(plan)
        self.let_time_pass(2, [], reap=False)
        self.add_worker("claude")
        if touch:
            self.add_task(choice, {})

        def in_store():
            foreseen, pruned = self.store.prune(1, dry_run=True), self.store.prune(1)
            assert foreseen == pruned
            return pruned.plans, pruned.tasks, pruned.runs, pruned.workers

        self.remove(lambda m: m.prune(plan if touch else None), in_store)

    def cancel_running(self, plan):
        for claim in self.model.live():
            if self.model.tasks[claim.task].plan == plan:
                self.operate_on(claim.task, "cancel")

    def remove(self, in_model, in_store):
        """The tokens of a plan that goes are dead, and a new plan takes its slug."""
        tokens = list(zip(self.tokens, (claim.task for claim in self.model.claims), strict=True))
        self.agree(in_model, in_store)
        self.tokens = [token for token, task in tokens if task in self.model.tasks]
        for token in {token for token, _ in tokens} - set(self.tokens):
            with pytest.raises(ClaimLost):
                self.store.claims.complete(token)
        for gone in [plan for plan in self.slugs if plan not in self.model.plans]:
            slug, id = self.slugs.pop(gone), self.new_id()
            plan = self.store.plans.create(
                self.project, slug, slug, status="active", tasks=[TaskSpec(id, id)]
            ).id
            self.slugs[plan], self.model.plans[plan] = slug, "active"
            self.model.add(model.Task(plan, id, id))

    @rule(repair=st.booleans())
    def check(self, repair):
        assert self.store.check(repair=repair) == []

    @invariant()
    def the_rest_is_as_the_model_says(self):
        assert {plan.id: plan.slug for plan in self.store.plans.list()} == self.slugs
        assert self.store.config.get(self.project) == self.settings
        assert {
            worker.id: (worker.ended_at is None, worker.pid, {task.id for task in worker.tasks})
            for worker in self.store.workers.list()
        } == {
            id: (worker.alive, worker.pid, self.model.shown_tasks(id))
            for id, worker in self.model.workers.items()
        }

    def teardown(self):
        super().teardown()
        for plan in self.store.plans.list():
            self.store.plans.delete(plan)
        self.clock.advance(2)
        self.store.prune(1)
        shutil.rmtree(self.folder)
