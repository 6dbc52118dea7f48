"""Random calls on plans, claims, workers and budgets, which the other machines add to."""

import copy
import itertools
import math
import uuid
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import partial

from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

import planstore
from planstore import TaskSpec, Usage, WireFrame

from support.model import queue as model
from support.model.money import DAY, Amounts, Scope
from support.model.refusals import Refused
from support.watching import ids

PROVIDERS = ("claude", "codex")
NOTHING, NO_CAP = Amounts(), Amounts(None, None)

choices = st.integers(0, 50)
dollars = st.sampled_from(["0", "0.10", "0.30"]).map(Decimal)
amounts = st.builds(Amounts, dollars, st.sampled_from([0, 100, 300]))
caps = st.builds(
    Amounts,
    st.none() | st.integers(0, 12).map(lambda dimes: Decimal(dimes) / 10),
    st.none() | st.integers(0, 12).map(lambda hundreds: hundreds * 100),
)
delays = st.sampled_from([0, 0, 40])
time_limits = st.sampled_from([None, None, 30, 100])
capabilities = st.sampled_from([(), ("gpu",)])
#: In a task's fields, other tasks are given by number, and `start_after` in seconds from now.
of_any_task = {
    "requires_approval": st.sampled_from([False, False, False, True]),
    "depends_on": st.lists(choices, max_size=2),
}
work = st.fixed_dictionaries(
    of_any_task
    | {
        "priority": st.sampled_from([0, 0, 1]),
        "resources": st.sampled_from([(), (), (), ("a",), ("a/b",), ("ab", "c"), (".",)]),
        "requires": st.sampled_from([(), (), (), ("gpu",)]),
        "providers": st.sampled_from([(), (), (), ("claude",), ("codex",), PROVIDERS]),
        "different_from": st.lists(choices, max_size=1),
        "start_after": st.sampled_from([0, 0, 0, 40]),
        "time_limit": time_limits,
    }
)
stages = st.fixed_dictionaries(of_any_task | {"milestone": st.just(True)})
shapes = st.sampled_from([work, work, work, stages]).flatmap(lambda kind: kind)
has_claims = precondition(lambda machine: machine.tokens)
has_live_claims = precondition(lambda machine: machine.model.live())


def pick(choice, things):
    things = list(things)
    return things[-1 - choice % len(things)]


def reserving(hold):
    return {"reserve_usd": hold.usd, "reserve_tokens": hold.tokens}


class Machine(RuleBasedStateMachine):
    """Each program has a project of its own. Rules pick what exists by number, newest first."""

    model_class = model.Model

    def __init__(self, store, clock):
        super().__init__()
        self.store, self.clock, self.tokens = store, clock, []
        self.project = store.projects.create("Model").id
        plans = [store.plans.create(self.project, s, s, status="active").id for s in "xy"]
        self.model = self.model_class(dict.fromkeys(plans, "active"), now=clock().timestamp())
        self.numbers = itertools.count()

    def agree(self, expected, actual):
        """Both calls give the same answer, or the same error and no change. Returns which."""
        trial = copy.deepcopy(self.model)
        try:
            answer = expected(trial)
        except Refused as refusal:
            try:
                actual()
            except getattr(planstore, refusal.args[0]):
                return False
            raise AssertionError(f"the store did not raise {refusal}") from None
        result, self.model = actual(), trial
        assert answer is None or result == answer
        return True

    def some_task(self, choice, plan=None):
        return pick(choice, (t for t in self.model.tasks.values() if plan in (None, t.plan)))

    def likely_task(self, choice, is_likely):
        """Mostly one for which the call makes sense."""
        likely = [task for task in self.model.tasks.values() if is_likely(task)]
        return pick(choice, likely) if likely and choice % 5 != 4 else self.some_task(choice)

    def some_claim(self, choice):
        """Mostly a live one."""
        live = [n for n, claim in enumerate(self.model.claims) if claim.outcome is None]
        number = pick(choice, live if live and choice % 4 != 3 else range(len(self.tokens)))
        return number, self.tokens[number]

    def new_id(self):
        return f"t{next(self.numbers):03}"

    @initialize(
        tasks=st.lists(shapes, min_size=6, max_size=10),
        cap=st.sampled_from(
            [
                Amounts(Decimal("0.9"), 900),
                Amounts(Decimal("0.3"), None),
                Amounts(None, 300),
                NO_CAP,
            ]
        ),
        limit=st.sampled_from([2, 4, None]),
    )
    def begin(self, tasks, cap, limit):
        """It leaves every rule with something to decide, since few programs get far by chance."""
        for provider in PROVIDERS:
            self.add_worker(provider, () if provider == "claude" else ("gpu",))
        self.prepare()
        self.add_task(0, {})
        self.add_task(0, {"milestone": True, "depends_on": [0]})
        self.add_task(0, {"different_from": [0]})
        self.do_a_task(0)
        for number, shape in enumerate(tasks):
            self.add_task(number, shape)
        self.set_budget(cap)
        self.set_limit("codex", limit)
        self.claim(0, 3, Amounts(Decimal("0.10"), 100), None, 30)

    def prepare(self):
        """For a subclass, once there are workers."""

    @rule(choice=choices, shape=shapes)
    def add_task(self, choice, shape):
        plan, id, fields = pick(choice, self.model.plans), self.new_id(), dict(shape)
        others = [task.id for task in self.model.tasks.values() if task.plan == plan]
        for name in ("depends_on", "different_from"):
            fields[name] = [pick(number, others) for number in shape.get(name, ()) if others]
        delay = fields.pop("start_after", 0)
        start = self.clock() + timedelta(seconds=delay) if delay else None
        self.store.tasks.create(plan, TaskSpec(id, id, start_after=start, **fields))
        needs, starts_at = fields.pop("depends_on"), delay and self.model.now + delay
        self.model.add(model.Task(plan, id, id, start_after=starts_at, **fields), needs)

    @rule(first=choices, second=choices)
    def add_dependency(self, first, second):
        task = self.some_task(first)
        edge = (task.id, self.some_task(second, task.plan).id)
        self.agree(
            lambda m: m.add_dependency(*edge),
            lambda: self.store.tasks.add_dependency(task.plan, *edge),
        )

    @rule(provider=st.sampled_from(PROVIDERS), has=capabilities)
    def add_worker(self, provider, has=("gpu",)):
        session = self.store.sessions.create("model")
        worker = self.store.workers.create(session.id, provider, capabilities=has)
        self.model.workers[worker.id] = model.Worker(provider, has, self.model.now)

    @rule(provider=st.sampled_from(PROVIDERS), limit=st.sampled_from([None, 0, 1, 2, 3]))
    def set_limit(self, provider, limit):
        self.store.workers.set_limit(provider, limit)
        self.model.limits[provider] = math.inf if limit is None else limit

    def claimed(self, claims):
        self.tokens += [claim.token for claim in claims]
        return ids(claims)

    def claim_in_store(self, worker, limit, **options):
        if limit > 1:
            return self.claimed(self.store.claims.batch(worker, limit=limit, **options))
        claim = self.store.claims.next(worker, **options)
        return self.claimed([claim] if claim else [])

    @rule(
        choice=choices,
        limit=st.integers(1, 3),
        hold=amounts,
        named=st.none() | choices,
        time_limit=time_limits,
    )
    def claim(self, choice, limit, hold, named, time_limit):
        worker = pick(choice, self.model.workers)
        plan = None if named is None else pick(named, self.model.plans)
        scope = {"plan_id": plan} if plan else {"project_id": self.project}
        self.agree(
            lambda m: m.claim(worker, limit, hold, plan, time_limit=time_limit),
            lambda: self.claim_in_store(
                worker, limit, time_limit=time_limit, **reserving(hold), **scope
            ),
        )

    @rule(choice=choices, which=choices, hold=amounts)
    def take(self, choice, which, hold=NOTHING):
        self.take_by_name(choice, self.some_task(which).id, hold)

    def take_by_name(self, choice, id, hold=NOTHING):
        worker, task = pick(choice, self.model.workers), self.model.tasks[id]
        self.agree(
            lambda m: m.claim(worker, 1, hold, only=task.id),
            lambda: self.claimed(
                [self.store.claims.take(worker, task.plan, task.id, **reserving(hold))]
            ),
        )

    @has_claims
    @rule(choice=choices)
    def complete(self, choice):
        number, token = self.some_claim(choice)
        self.agree(lambda m: m.complete(number), lambda: ids(self.store.claims.complete(token)))

    @has_claims
    @rule(chosen=st.lists(choices, min_size=2, max_size=3))
    def complete_many(self, chosen):
        tokens = dict(map(self.some_claim, chosen))
        self.agree(
            lambda m: m.complete(*tokens),
            lambda: ids(self.store.claims.complete_many(tokens.values())),
        )

    @has_claims
    @rule(choice=choices)
    def beat_by_token(self, choice):
        number, token = self.some_claim(choice)

        def beat():
            self.store.claims.check(token)
            with suppress(planstore.ClaimLost):
                self.store.claims.heartbeat(token)
                return True
            return False

        self.agree(lambda m: m.beat_holder(number), beat)

    @rule(choice=choices)
    def do_a_task(self, choice):
        before = len(self.tokens)
        self.claim(choice, 1, NOTHING, None, None)
        if len(self.tokens) > before:
            self.complete(0)

    @has_claims
    @rule(choice=choices, resume=st.booleans(), delay=delays)
    def fail(self, choice, resume, delay):
        number, token = self.some_claim(choice)
        self.agree(
            lambda m: m.fail(number, resume, delay),
            lambda: self.store.claims.fail(
                token, "no", max_retries=1, resume=resume, retry_in=delay
            ),
        )

    @has_claims
    @rule(choice=choices, delay=delays, block=st.booleans())
    def give_back(self, choice, delay, block):
        (number, token), claims = self.some_claim(choice), self.store.claims
        if block:
            self.agree(
                lambda m: m.end(number, "blocked", "blocked"), lambda: claims.block(token, "x")
            )
        elif delay:
            self.agree(
                lambda m: m.end(number, "released", "pending", delay),
                lambda: claims.release(token, retry_in=delay),
            )
        else:
            self.agree(lambda m: m.give_back(number, "released"), lambda: claims.release(token))

    def take_again(self, number):
        """Says whether the claim's worker has got its task once more."""
        claim, before = self.model.claims[number], len(self.tokens)
        self.take_by_name(list(self.model.workers)[::-1].index(claim.worker), claim.task)
        return len(self.tokens) > before

    @has_live_claims
    @rule(choice=choices, times=st.sampled_from([3, 4, 11]), step_at=st.sampled_from([None, 2]))
    def keep_giving_back(self, choice, times, step_at):
        for time in range(times):
            number, _ = self.some_claim(choice := choice - choice % 4)
            if time == step_at:
                self.checkpoint(choice, True, "a")
            self.give_back(choice, 0, False)
            self.pass_time(2**time if times == 11 else 0)
            if not self.take_again(number):
                return
            choice = 0

    @has_live_claims
    @rule(
        choice=choices,
        length=st.sampled_from([None, None, 40]),
        times=st.integers(1, 4),
        others_succeed=st.booleans(),
        wait=st.sampled_from([5, 45, DAY]),
    )
    def meet_outages(self, choice, length, times, others_succeed, wait):
        for time in range(times):
            number, token = self.some_claim(0 if time else choice - choice % 4)
            error = planstore.ProviderUnavailable("down", length)
            self.agree(
                partial(model.Model.meet_outage, number=number, length=length),
                partial(self.store.claims.fail, token, error, max_retries=1),
            )
            assert self.store.workers.pauses().keys() == {
                name for name, end in self.model.pauses.items() if end > self.model.now
            }
            self.pass_time(wait)
            if others_succeed:
                self.add_task(0, {})
                self.do_a_task(
                    list(self.model.workers)[::-1].index(self.model.claims[number].worker)
                )
            if time == times - 1 or not self.take_again(number):
                return

    @has_claims
    @rule(choice=choices)
    def decompose(self, choice):
        (number, token), id = self.some_claim(choice), self.new_id()
        self.agree(
            lambda m: m.decompose(number, id),
            lambda: self.store.claims.decompose(token, [TaskSpec(id, id)], max_depth=2),
        )

    @has_claims
    @rule(choice=choices, others=st.lists(choices, max_size=1), is_new=st.booleans())
    def spawn(self, choice, others, is_new=True):
        number, token = self.some_claim(choice)
        is_new = is_new or not others or self.model.claims[number].outcome
        new_ids = [self.new_id()] if is_new else []
        plan = self.model.tasks[self.model.claims[number].task].plan
        others = [self.some_task(other, plan).id for other in others]
        self.agree(
            lambda m: m.spawn(number, new_ids, others),
            lambda: self.store.claims.spawn(
                token, [TaskSpec(id, id) for id in new_ids], depends_on=others, max_depth=99
            ),
        )

    @rule(choice=choices, call=st.sampled_from(["approve", "skip", "requeue", "requeue"]))
    def operate(self, choice, call):
        def is_likely(task):
            return call != "requeue" or task.status in ("blocked", "failed", "cancelled", "skipped")

        self.operate_on(self.likely_task(choice, is_likely).id, call)

    @rule(choice=choices, cascade=st.booleans())
    def cancel(self, choice, cascade):
        task = self.likely_task(choice, lambda task: self.model.descendants(task.id))
        self.agree(
            lambda m: m.cancel(task.id, cascade),
            lambda: ids(self.store.tasks.cancel(task.plan, task.id, cascade=cascade)),
        )

    def operate_on(self, id, call):
        task = self.model.tasks[id]
        self.agree(
            lambda m: getattr(m, call)(task.id),
            lambda: getattr(self.store.tasks, call)(task.plan, task.id),
        )

    @rule(choice=choices, status=st.sampled_from(["active", "active", "paused"]))
    def set_plan_status(self, choice, status):
        plan = pick(choice, self.model.plans)
        self.store.plans.set_status(plan, status)
        self.model.plans[plan] = status

    @rule(
        seconds=st.sampled_from([45, 1, 30, 90, 91, DAY]),
        beating=st.lists(choices, max_size=2),
        reap=st.sampled_from([True, True, False]),
    )
    def let_time_pass(self, seconds, beating, reap):
        self.pass_time(seconds)
        for id in (pick(choice, self.model.workers) for choice in beating):
            self.agree(lambda m, id=id: m.beat(id), lambda id=id: self.store.workers.heartbeat(id))
        if reap:
            self.agree(model.Model.reap, lambda: self.store.workers.reap(max_reclaims=1))
            self.add_worker("claude")

    def pass_time(self, seconds):
        self.clock.advance(seconds)
        self.model.now += seconds

    @rule(choice=choices)
    def reclaim(self, choice):
        worker = pick(choice, self.model.workers)
        self.store.workers.reclaim(worker)
        self.model.end_worker(worker, "reclaimed")
        self.add_worker("codex")

    @rule(provider=st.sampled_from(PROVIDERS), seconds=st.sampled_from([1, 40, None]))
    def pause_or_resume(self, provider, seconds):
        if seconds is None:
            assert self.store.workers.resume(provider) == self.model.resume(provider)
            return
        self.store.workers.pause(provider, seconds)
        self.model.pause(provider, seconds)

    @rule(
        cap=caps,
        provider=st.sampled_from([None, None, "codex"]),
        plan=st.sampled_from([None, None, 0]),
        period=st.sampled_from([None, None, "day"]),
    )
    def set_budget(self, cap, provider=None, plan=None, period=None):
        scope = Scope(provider, None if plan is None else pick(plan, self.model.plans), period)
        if cap == NO_CAP:
            was_there = self.model.budgets.pop(scope, None) is not None
            assert self.store.budgets.delete(self.project, **scope._asdict()) == was_there
        else:
            self.store.budgets.set(self.project, **cap._asdict(), **scope._asdict())
            self.model.budgets[scope] = cap

    @has_claims
    @rule(choice=choices, cost=amounts, key=st.sampled_from([None, "k"]))
    def spend(self, choice, cost, key):
        number, token = self.some_claim(choice)
        provider, _ = self.model.spender(self.model.claims[number])
        half = cost.tokens // 2
        usage = Usage(input_tokens=half, output_tokens=half, cost_usd=cost.usd)
        self.store.spend.record(self.project, provider, usage=usage, claim=token, key=key)
        self.model.spend(number, cost, key)

    @has_claims
    @rule(choice=choices, hold=amounts)
    def reserve(self, choice, hold):
        (number, token), errors = self.some_claim(choice), []

        def reserve():
            try:
                self.store.budgets.reserve(token, **hold._asdict())
            except planstore.BudgetExceeded as error:
                errors.append(error)
                raise

        self.agree(lambda m: m.reserve(number, hold), reserve)
        for error in errors:  # As a handler lets it pass.
            self.agree(
                lambda m: m.run_out_of_room(number, hold),
                partial(self.store.claims.fail, token, error),
            )

    def start_run(self, choice, max_cost=None):
        (number, token), id = self.some_claim(choice), uuid.uuid4().hex

        def in_store():
            run = self.store.runs.start(token, run_id=id, max_cost_usd=max_cost)
            return run.created, run.id, run.outputs

        self.agree(lambda m: m.start_run(number, id, max_cost), in_store)

    @has_claims
    @rule(choice=choices, start=st.booleans(), step=st.sampled_from("ab"))
    def checkpoint(self, choice, start, step):
        (number, token), id = self.some_claim(choice), self.new_id()

        def in_model(m):
            run = m.run_of(number)
            run.start_step(id, step)
            run.append(id, None, b"")
            run.change_step(id, status="completed", output=choice)

        def in_store():
            with self.store.transaction() as tx:
                tx.steps.start(token, step, execution_id=id)
                tx.frames.append(token, WireFrame(id, None, "vendor", b"", choice))
                tx.steps.transition(token, id, "completed", output=choice)

        if start:
            self.start_run(choice)
        self.agree(in_model, in_store)

    @invariant()
    def the_store_is_as_the_model_says(self):
        stored = {
            t.id: (t.status, t.unmet_dependencies, t.attempts, t.retry_count, t.reclaim_count)
            for plan in self.model.plans
            for t in self.store.tasks.list(plan)
        }
        assert stored == {
            t.id: (t.status, len(self.model.unmet(t)), t.attempts, t.retries, t.reclaims)
            for t in self.model.tasks.values()
        }
        runs = {run.task_id: run.outputs for run in self.store.runs.interrupted(self.project)}
        assert runs == {t.id: t.run.outputs for t in self.model.tasks.values() if t.run}

    @invariant()
    def the_budgets_count_what_the_model_counts(self):
        stored = {
            (b.provider, b.plan_id, b.period): (
                (b.usd, b.tokens),
                ((b.spent_usd, b.spent_tokens), (b.held_usd, b.held_tokens)),
            )
            for b in self.store.budgets.list(self.project)
        }
        budgets = self.model.budgets.items()
        assert stored == {scope: (cap, self.model.used(scope)) for scope, cap in budgets}

    @invariant()
    def the_newest_worker_is_told_what_it_may_take(self):
        id, worker = pick(0, self.model.workers.items())
        explained = {}
        for plan in self.model.plans:
            explained |= self.store.plans.explain(plan, worker_id=id)
        claimable = {id for id, why in explained.items() if why.reason == "claimable"}
        assert claimable == {task.id for task in self.model.claimable(worker, NOTHING)}

    def teardown(self):
        for session in self.store.sessions.list(live=True):
            self.store.sessions.close(session.id)
        for provider in PROVIDERS:
            self.store.workers.resume(provider)
            self.store.workers.set_limit(provider, None)
