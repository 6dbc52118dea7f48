"""The machine of random calls, with edits, reopening, reviews, questions and sync."""

import itertools

from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from planstore import TaskSpec

from support.machines.queue import Machine, choices, has_claims, pick
from support.model.steering import SteeringModel

#: Texts differ little, since a sync refuses other work under the id of a done task.
WORK = "Do what the list says"
edits = st.one_of(
    st.fixed_dictionaries({name: st.sampled_from(values)})
    for name, values in {
        "description": [f"{WORK} edited", f"{WORK} reworded"],
        "priority": [0, 2],
        "requires_approval": [True, False],
        "providers": [(), ("claude",)],
        "resources": [(), ("a",)],
        "milestone": [True, False],
        "different_from": range(4),
    }.items()
)
changes_of_list = st.tuples(
    st.sampled_from(
        ["add", "drop", "edge", "description", "priority", "requires_approval", "done"]
    ),
    choices,
    choices,
)


class SteeringMachine(Machine):
    """Its first plan also has a list, which is changed and synced."""

    model_class = SteeringModel

    def __init__(self, store, clock):
        super().__init__(store, clock)
        self.listed_plan = next(iter(self.model.plans))
        self.specs, self.dropped, self.notes = {}, set(), itertools.count()

    def prepare(self):
        """A listed chain, of which the first is done, and the second approved and claimed."""
        self.sync([("add", 0, 0)] * 4 + [("requires_approval", 2, 0)])
        first, second, *_ = self.specs
        self.take_by_name(0, first)
        self.complete(0)
        self.operate_on(second, "approve")
        self.take_by_name(0, second)

    @rule(choice=choices, changes=edits)
    def update(self, choice, changes):
        task = self.likely_task(choice, lambda task: task.listed or task.approved_at is not None)
        if task.listed and "milestone" in changes:  # The model's lists have no milestones.
            return
        if "different_from" in changes:
            changes = {"different_from": [self.some_task(changes["different_from"], task.plan).id]}
        self.agree(
            lambda m: m.update(task.id, changes),
            lambda: self.store.tasks.update(task.plan, task.id, **changes),
        )

    @rule(choice=choices)
    def approve(self, choice):
        self.operate_on(self.likely_task(choice, lambda task: task.gated).id, "approve")

    @rule(choice=choices, which=choices)
    def remove_dependency(self, choice, which):
        task = self.likely_task(choice, lambda task: task.edges)
        edge = (task.id, pick(which, task.edges or [task.id]))
        self.agree(
            lambda m: m.remove_dependency(*edge),
            lambda: self.store.tasks.remove_dependency(task.plan, *edge),
        )

    @rule(choice=choices)
    def block(self, choice):
        task = self.some_task(choice)
        self.agree(
            lambda m: m.block(task.id), lambda: self.store.tasks.block(task.plan, task.id, "later")
        )

    @rule(choice=choices, cascade=st.booleans())
    def reopen(self, choice, cascade):
        task = self.likely_task(choice, lambda task: task.status == "done")
        self.agree(
            lambda m: m.reopen(task.id, cascade),
            lambda: self.store.tasks.reopen(task.plan, task.id, cascade=cascade),
        )

    @has_claims
    @rule(choice=choices, which=choices, max_rounds=st.sampled_from([1, 1, 0]))
    def send_back(self, choice, which, max_rounds):
        number, token = self.some_claim(choice)
        reviewer, note = self.model.tasks[self.model.claims[number].task], str(next(self.notes))
        ancestors = [id for id in self.model.tasks if self.model.reaches(reviewer.id, id)]
        id = pick(which, [id for id in ancestors if id != reviewer.id] or ancestors)
        self.agree(
            lambda m: m.send_back(number, id, max_rounds),
            lambda: self.store.claims.send_back(token, [id], note, max_rounds=max_rounds),
        )

    @has_claims
    @rule(choice=choices, question=st.sampled_from(["This?", "That?"]))
    def ask(self, choice, question):
        number, token = self.some_claim(choice)
        self.agree(
            lambda m: m.ask(number, question), lambda: [self.store.claims.ask(token, question)]
        )

    @rule(choice=choices)
    def answer(self, choice):
        task, text = self.likely_task(choice, lambda task: task.question), f"Answer {choice}"
        self.agree(
            lambda m: m.answer(task.id, text),
            lambda: self.store.tasks.answer(task.plan, task.id, text),
        )

    @rule(changes=st.lists(changes_of_list, max_size=3), force=st.booleans())
    def sync(self, changes, force=True):
        before = dict(self.specs), set(self.dropped)
        for change in changes:
            self.change_list(*change)
        specs = {
            id: spec | {"depends_on": sorted(set(spec["depends_on"]) - self.dropped)}
            for id, spec in self.specs.items()
            if id not in self.dropped
        }
        tasks = [TaskSpec(id, **spec) for id, spec in specs.items()]
        if not self.agree(
            lambda m: m.sync(self.listed_plan, specs, force),
            lambda: self.store.plans.sync(self.listed_plan, tasks, force=force),
        ):
            self.specs, self.dropped = before

    def change_list(self, kind, choice, other):
        if kind == "add":
            id = "listed-" + "x" * len(self.specs)
            self.specs[id] = {
                "description": WORK,
                "priority": 1,
                "requires_approval": False,
                "done": False,
                "depends_on": list(self.specs)[-1:],
            }
            return
        id = pick(choice, self.specs)
        spec, earlier = self.specs[id], [each for each in self.specs if each < id]
        if kind == "drop":
            self.dropped ^= {id}
        elif kind == "edge" and earlier:
            self.specs[id] = spec | {"depends_on": {*spec["depends_on"]} ^ {pick(other, earlier)}}
        elif kind != "edge":
            values = {"description": f"{WORK} {other}", "priority": other % 3}
            self.specs[id] = spec | {kind: values.get(kind, not spec[kind])}

    @invariant()
    def the_tasks_say_what_the_model_says(self):
        edges = {}
        for plan in self.model.plans:
            edges |= self.store.tasks.dependencies(plan)
        stored = {
            t.id: (t.description, t.priority, t.requires_approval, t.approved_at is None)
            for t in self.store.tasks.find(self.project, limit=1000)
        }
        tasks = self.model.tasks.values()
        assert stored == {
            t.id: (t.description, t.priority, t.requires_approval, t.approved_at is None)
            for t in tasks
        }
        assert {id: set(edges[id]) for id in edges} == {t.id: set(t.edges) for t in tasks}
