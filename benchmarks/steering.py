"""Whether edits, reviews, reads and cycles cost the same in a large, layered plan."""

import itertools

from common import LAYER, Result, queue, seconds
from scaling import SMALL, STEERING, compare, cycles_beside, jobs_beside


def calls(size, server):
    with queue(SMALL, "layered", server) as small, queue(size, "layered", server) as large:
        few, many = _calls_on(small, SMALL), _calls_on(large, size)
        for name in few:
            yield compare(name, few[name], many[name], 20, STEERING)
        # These share the large plan, since it takes minutes to make.
        yield cycles_beside(large, "layered", server)
        yield jobs_beside(large, "layered", server)
        elapsed = seconds(lambda: large.store.tasks.find(text="no such words"))
    yield Result(f"`tasks.find` for text that none of {size:,} has", f"{elapsed:.1f} s")


def _calls_on(filled, size):
    tasks, claims, plan_id = filled.store.tasks, filled.store.claims, filled.plan_id
    middle, other, numbers = tasks.get(plan_id, f"{size // 2}"), f"{LAYER}", itertools.count()

    def take(id):
        return claims.take(filled.worker_id, plan_id, id)

    def change_edge():
        tasks.add_dependency(plan_id, middle.id, "50")
        tasks.remove_dependency(plan_id, middle.id, "50")

    def reopen():
        tasks.reopen(plan_id, "2")
        claims.complete(take("2"))

    def send_back():
        claims.send_back(take(f"{LAYER + 2}"), ["2"], "Again", max_rounds=10**6)
        claims.complete(take("2"))

    filled.cycles(LAYER)
    held = take(other)
    return {
        "`tasks.update`": lambda: tasks.update(plan_id, middle.id, input=next(numbers)),
        "Adding and removing an edge": change_edge,
        "Reopening a task, with its next cycle": reopen,
        "A review that sends back, with the rework": send_back,
        "`claims.context`": lambda: claims.context(held),
        "`tasks.find`, a page of 100": lambda: tasks.find(after=middle),
    }
