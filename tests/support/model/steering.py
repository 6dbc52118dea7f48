"""The model, with edits, reopening, reviews, questions and sync."""

from support.model.queue import GATED, RUNNING_OR_SUCCEEDED, SETTLED, SUCCEEDED, Model, Task
from support.model.refusals import require

QUEUED = ("pending", "ready")
FOR_CLAIMS = ("resources", "requires", "providers", "different_from", "start_after", "time_limit")
NOT_IN_LIST = ("removed", "unlisted")
AFTER_A_REVIEW = (None, "completed", "sent_back", "reopened")
LISTED_FIELDS = ("description", "priority", "requires_approval")


class SteeringModel(Model):
    # Edits

    def with_parts(self, ids):
        return {each for id in ids for each in (id, *self.with_parts(self.tasks[id].parts))}

    def withdraw_approval(self, task):
        task.approved_at = None
        if task.status in (QUEUED if task.gated else [GATED]):
            self.set_status(task, "pending")

    def rewrite(self, task, changes):
        changed = {name for name, value in changes.items() if getattr(task, name) != value}
        vars(task).update(changes)
        if "providers" in changed:
            task.reviewers = frozenset()
        if "description" in changed:
            task.run, task.wanted, task.answers = None, None, {}
        if changed - {"priority"}:
            self.withdraw_approval(task)
        return changed

    def update(self, id, changes):
        task = self.tasks[id]
        changed = self.rewrite(task, changes)
        require(changed <= {"priority"} or task.status not in RUNNING_OR_SUCCEEDED, "InvalidState")
        require(not (task.milestone and any(vars(task)[n] for n in FOR_CLAIMS)), "InvalidInput")
        if task.listed:
            task.listed = task.listed | {name: task.seen[name] for name in changed & {*task.seen}}
        for target in task.different_from if "different_from" in changed else ():
            self.link(task, target)
        self.settle_milestones()

    def remove_dependency(self, id, target):
        task = self.tasks[id]
        if not (present := self.with_parts([target]) & task.edges.keys()):
            return False
        is_open = task.status not in RUNNING_OR_SUCCEEDED or task.is_reached_milestone
        require(is_open and target not in self.with_parts(task.different_from), "InvalidState")
        if present & set(self.unmet(task)):
            self.withdraw_approval(task)
            for other in self.tasks.values() if task.milestone else ():
                may_run = other.status not in ("done", "decomposed")
                if may_run and self.waits_through_milestones(other, {id}):
                    self.withdraw_approval(other)
        task.edges = {id: soft for id, soft in task.edges.items() if id not in present}
        self.settle_milestones()
        return True

    def block(self, id):
        task = self.tasks[id]
        require(task.status in (*QUEUED, GATED, "blocked"), "InvalidState")
        task.question = None
        self.move(task, "blocked")

    # Reopening

    def has_started(self, task):
        if task.status in (*QUEUED, GATED):
            return task.attempts > (task.reopened_after or 0)
        return task.status in ("running", "done", "failed", "decomposed")

    def affected_by(self, id, cascade):
        found = {id}
        for task in (task for task in self.tasks.values() if id in task.edges):
            if task.is_reached_milestone if task.milestone else cascade and self.has_started(task):
                found |= self.affected_by(task.id, cascade)
        return found

    def reopen(self, id, cascade=False):
        require(self.tasks[id].status == "done" and not self.tasks[id].milestone, "InvalidState")
        affected = set()
        while affected != (affected := self.affected_by(id, cascade)):
            for whole in (self.tasks[each] for each in affected):
                for part in self.with_parts(whole.parts):
                    for target in affected & whole.edges.keys():
                        self.link(self.tasks[part], target)

        finishes = [self.tasks[each].finished_at for each in affected]
        first_finish = min(time for time in finishes if time is not None)
        for task in self.tasks.values():
            if cascade and task.status == "blocked" and affected & task.edges.keys():
                task.run = None
        for task in (self.tasks[each] for each in affected):
            if not task.milestone and task.status != "decomposed":
                self.interrupt(task.id, "reopened")
                task.start_afresh()
                task.run = task.question = task.approved_at = None
                task.reopened_after, task.answers = task.attempts, {}
                task.reviewers = self.reviewers_of(task.id)
                self.set_status(task, "pending")
                if task.listing in ("listed", "ticked while running"):
                    task.listing = "ticked"
        self.settle_milestones()
        for task in self.tasks.values():
            is_later = task.approved_at is not None and task.approved_at >= first_finish
            may_run = task.status not in ("done", "decomposed")
            if is_later and may_run and self.waits_through_milestones(task, affected):
                self.withdraw_approval(task)

    def reviewers_of(self, id):
        found = set()
        for review in self.tasks.values():
            if id in self.work_behind(review.different_from):
                found.update(review.providers if len(review.providers) == 1 else ())
                found.update(
                    self.workers[claim.worker].provider
                    for claim in self.claims
                    if claim.task == review.id and claim.outcome in AFTER_A_REVIEW
                )
        return frozenset(found)

    def waits_through_milestones(self, task, ids):
        stages = (self.tasks[id] for id in task.edges if self.tasks[id].stands_for_others)
        return ids & task.edges.keys() or any(self.waits_through_milestones(s, ids) for s in stages)

    def send_back(self, number, id, max_rounds):
        reviewer, work = self.held(number), self.tasks[id]
        require(work is not reviewer and self.reaches(reviewer.id, id), "InvalidInput")
        is_being_redone = work.reopened_after is not None and work.status not in SETTLED
        require(not work.milestone and (work.status == "done" or is_being_redone), "InvalidState")
        if reviewer.rounds >= max_rounds:
            self.end(number, "blocked", "blocked")
            return False
        if not self.affected_by(id, cascade=False) & reviewer.edges.keys():
            self.link(reviewer, id)
        if is_being_redone:
            work.reviewers = self.reviewers_of(id)
        else:
            self.reopen(id)
        reviewer.run, reviewer.rounds = None, reviewer.rounds + 1
        self.end(number, "sent_back", "pending")
        return True

    # Questions

    def ask(self, number, question):
        """The answer is in a list, since None is one too."""
        claim = self.claims[number]
        if claim.question == question:
            return [None]
        task = self.held(number)
        if question not in task.answers:
            claim.question, task.question = question, (question, task.attempts)
            self.end(number, "blocked", "blocked")
        return [task.answers.get(question)]

    def open_question(self, task):
        question, attempt = task.question or (None, None)
        return question if attempt == task.attempts and task.status not in SETTLED else None

    def answer(self, id, text):
        task = self.tasks[id]
        require(self.open_question(task), "InvalidState")
        task.answers[self.open_question(task)], task.question = text, None
        if task.status == "blocked":
            self.move(task, "pending")

    # Sync

    def behind_gates(self):
        """The closed gates, and the open tasks that they hold."""
        open_tasks = [t for t in self.tasks.values() if t.status not in SUCCEEDED | {"cancelled"}]
        gates, held = {task.id for task in open_tasks if task.gated}, None
        while held != (held := gates | {t.id for t in open_tasks if t.edges.keys() & (held or ())}):
            pass
        return gates, held

    def sync(self, plan, specs, force):
        """`specs` has the listed fields of each task by id, with `depends_on` and `done`."""
        running, (gates, held) = {claim.task for claim in self.live()}, self.behind_gates()
        self.apply_list(plan, specs)
        gates_now, held_now = self.behind_gates()
        cancelled = {task.id for task in self.tasks.values() if task.status == "cancelled"}
        is_harmless = (
            gates <= gates_now and held <= held_now | cancelled and not running & cancelled
        )
        require(force or is_harmless, "InvalidState")

    def apply_list(self, plan, specs):
        for id, spec in specs.items():
            if id not in self.tasks:
                fields = {name: spec[name] for name in LISTED_FIELDS}
                self.add(Task(plan, id, listed=spec, **fields), spec["depends_on"])
        ticked = {id for id, spec in specs.items() if spec["done"]}
        still_ticked = {id for id in ticked if self.tasks[id].listing == "ticked"}
        over = {task.id for task in self.tasks.values() if task.status in SUCCEEDED}
        reopened = still_ticked - over
        over |= ticked - reopened

        to_add = []
        for id, spec in specs.items():
            task = self.tasks[id]
            if task.status in RUNNING_OR_SUCCEEDED:
                self.sync_only_the_gate(task, spec)
                if task.status in ("running", "skipped") and id not in ticked:
                    to_add += self.sync_only_new_edges(task, spec, over)
            else:
                if id not in ticked:
                    to_add += self.sync_edges(task, spec, over, ticked)
                self.sync_fields(task, spec, is_newly_ticked=id in ticked - reopened)
            can_tick = id in still_ticked or task.status != "running"
            tick = "ticked" if can_tick else "ticked while running"
            task.listing, task.seen = tick if id in ticked else "listed", spec
        for task, target in to_add:
            self.link(task, target)
        for task in self.tasks.values():
            if task.plan == plan and task.id not in specs and task.listing not in NOT_IN_LIST:
                self.remove(task)
        self.settle_milestones()

    def sync_only_the_gate(self, task, spec):
        gate = spec["requires_approval"]
        is_news = gate not in (task.listed["requires_approval"], task.requires_approval)
        if is_news and task.approved_at is None and task.status != "decomposed":
            task.requires_approval, task.listed = gate, task.listed | {"requires_approval": gate}

    def sync_only_new_edges(self, task, spec, over):
        present = {id for id, soft in task.edges.items() if not soft}
        before, after = (self.with_parts(each["depends_on"]) for each in (task.listed, spec))
        added = after - before - present - over
        task.listed = task.listed | {"depends_on": {*task.listed["depends_on"], *added}}
        return [(task, target) for target in added]

    def sync_edges(self, task, spec, over, ticked):
        """Removes edges, and gives those to add once all are removed."""
        listed = {*spec["depends_on"], *ticked.intersection(task.listed["depends_on"])}
        before, after = self.with_parts(task.listed["depends_on"]), self.with_parts(listed)
        present = {id for id, soft in task.edges.items() if not soft}
        removed = present & (before - after - self.with_parts(task.different_from))
        added = after - before - present
        if (removed | added) - over:
            self.withdraw_approval(task)
        task.edges = {id: soft for id, soft in task.edges.items() if id not in removed}
        task.listed = task.listed | {"depends_on": listed}
        return [(task, target) for target in added]

    def sync_fields(self, task, spec, is_newly_ticked):
        news = {name: spec[name] for name in LISTED_FIELDS if spec[name] != task.listed[name]}
        self.rewrite(task, news)
        task.listed = task.listed | news
        if is_newly_ticked:
            self.set_status(task, "done")
        elif task.listing == "removed":
            self.set_status(task, "pending")

    def remove(self, task):
        task.listing = "unlisted"
        if task.status not in SUCCEEDED | {"cancelled"}:
            self.interrupt(task.id, "cancelled")
            self.set_status(task, "cancelled")
            task.listing = "removed"
