"""Searches plans' queues for the tasks that the claim rules allow."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from planstore.core.claims import queued_tasks
from planstore.core.claims.fruitless_searches import FruitlessSearches, SearchNotes
from planstore.core.claims.queued_tasks import FIRST_PAGE, QueuedTask
from planstore.core.claims.queues import ANY_PRIORITY, PlanQueue
from planstore.core.claims.request import Claimant
from planstore.core.claims.rules import ClaimRules
from planstore.core.claims.rules.routing import fits
from planstore.db.transaction import Transaction
from planstore.models.tasks import UNROUTED

#: For each routing that fits the claimant, its first task, if that has been read.
_Firsts = dict[str, QueuedTask | None]


class Search:
    """Some plans' queues under the claim rules. With `fruitless`, no such search is repeated."""

    def __init__(
        self,
        tx: Transaction,
        claimant: Claimant,
        queues: Collection[PlanQueue],
        *,
        lock: bool,
        fruitless: FruitlessSearches | None,
    ) -> None:
        self._tx, self._claimant = tx, claimant
        self._to_search = [queue for queue in queues if queue.needs_search]
        self._notes = SearchNotes(tx, fruitless, claimant, self._to_search)
        #: The queues that are known to have no allowed task.
        self._ruled_out = {q for q in queues if q.is_empty or self._notes.was_fruitless(q)}
        self._has_ruled_out_short_queues = False
        open_queues = [queue for queue in queues if queue not in self._ruled_out]
        self.rules = ClaimRules(tx, claimant, {q.plan: q.rules for q in open_queues}, lock=lock)
        self._firsts_by_plan: Callable[[], dict[str, _Firsts]] = dict
        if routed := [queue.plan.id for queue in open_queues if queue.has_routed_tasks]:
            firsts = queued_tasks.first_of_each_routing.send(tx, routed)
            self._firsts_by_plan = firsts.into(self._fitting_by_plan)

    def room(self, queue: PlanQueue) -> int:
        """How many more tasks the plan may hand out, as far as is known without a search."""
        return 0 if queue in self._ruled_out else self.rules.room(queue.plan)

    def top_priority(self, queue: PlanQueue) -> int | None:
        """That of the plan's first task that fits the claimant, or None if it has none."""
        if not queue.has_routed_tasks:
            return queue.top_unrouted_priority
        return max((task.priority for task in self._firsts(queue).values() if task), default=None)

    def highest_priority_below(self, queue: PlanQueue, priority: int) -> int | None:
        """Among the plan's tasks that fit the claimant."""
        replies = [
            queued_tasks.highest_priority_below.send(self._tx, queue.plan.id, routing, priority)
            for routing in self._firsts(queue)
        ]
        return max((found for reply in replies for found in reply.all()), default=None)

    def has_allowed_task(self, queue: PlanQueue) -> bool:
        """Whether a claim on the plan is worth trying."""
        if not self.room(queue):
            return False
        if queue.has_due_tasks or not queue.needs_search:
            return True
        return any(self.allowed_tasks(queue, ANY_PRIORITY))

    def allowed_tasks(self, queue: PlanQueue, lowest_priority: int) -> Iterator[QueuedTask]:
        """In claim order, the plan's tasks that no rule stops when their turn comes."""
        tx, plan = self._tx, queue.plan
        stopped_needs: set[str] = set()
        of_each_routing = [
            queued_tasks.in_claim_order(tx, plan.id, routing, first, lowest_priority, stopped_needs)
            for routing, first in self._firsts(queue).items()
        ]
        has_allowed_one, stopped = False, 0
        for task in heapq.merge(*of_each_routing, key=QueuedTask.claim_order):
            if self.rules.why_not(plan, task.candidate):
                stopped_needs.add(task.needs or "")
                stopped += 1
            else:
                has_allowed_one = True
                yield task
        if has_allowed_one:
            return
        if lowest_priority == ANY_PRIORITY:
            self._ruled_out.add(queue)
            if stopped >= FIRST_PAGE:  # A short queue is cheap to search again.
                self._notes.note_fruitless(queue)
        if stopped and not self._has_ruled_out_short_queues:
            self._rule_out_short_queues()

    def _firsts(self, queue: PlanQueue) -> _Firsts:
        if queue in self._ruled_out:
            return {}
        return self._firsts_by_plan()[queue.plan.id] if queue.has_routed_tasks else {UNROUTED: None}

    def _fitting_by_plan(self, firsts: list[QueuedTask]) -> dict[str, _Firsts]:
        fitting: dict[str, _Firsts] = defaultdict(dict)
        for task in firsts:
            if fits(self._claimant, task.candidate):
                fitting[task.plan_id][task.routing] = task
        return fitting

    def _rule_out_short_queues(self) -> None:
        """One path can stop many plans, and a statement for each would add up."""
        self._has_ruled_out_short_queues = True
        queues = {q.plan.id: q for q in self._to_search if self.room(q) and not q.has_due_tasks}
        tasks_of = defaultdict(list)
        for task in (
            queued_tasks.some_of_each_plan.all(self._tx, queues, FIRST_PAGE) if queues else ()
        ):
            tasks_of[queues[task.plan_id]].append(task.candidate)
        for queue, tasks in tasks_of.items():
            is_whole_queue = len(tasks) < FIRST_PAGE
            if is_whole_queue and all(self.rules.why_not(queue.plan, task) for task in tasks):
                self._ruled_out.add(queue)
