"""Worker processes of two providers, on unlike machines, drain a plan by themselves."""

from contextlib import suppress

from planstore import ClaimLost, Store, TaskSpec

from support.processes import eventually, race

WORKERS = [("claude", []), ("claude", ["gpu"]), ("codex", []), ("codex", [])]
TASKS = [
    TaskSpec("write", "Write the model"),
    TaskSpec("review", "Review it", different_from=["write"]),
    TaskSpec("train", "Train it", requires=["gpu"], depends_on=["write"]),
    TaskSpec("hang", "Loop the first time", providers=["claude"], time_limit=0.5),
    *(TaskSpec(f"port-{n}", "Port a file", providers=["codex"]) for n in range(6)),
    TaskSpec("ready", "All is ready", milestone=True, depends_on=["review", "train", "hang"]),
    TaskSpec("ship", "Ship it", depends_on=["ready"]),
]


def is_lost(store, claim):
    try:
        store.claims.heartbeat(claim)
    except ClaimLost:
        return True
    return False


def test_each_task_lands_where_it_should(url):
    with Store.open(url) as store:
        plan = store.plans.create(store.projects.create("App"), "p", "P", tasks=TASKS)
        store.workers.set_limit("codex", 1)

        def work(number, go):
            provider, capabilities = WORKERS[number]
            with (
                Store.open(url) as own,
                own.workers.attach(provider, capabilities=capabilities, heartbeat=0.1) as worker,
            ):
                go()
                while not own.plans.progress(plan).finished:
                    if not (claim := own.claims.next(worker, plan, wait=0.2)):
                        continue
                    if (claim.task_id, claim.attempt) == ("hang", 1):
                        eventually(lambda claim=claim: is_lost(own, claim))
                    else:
                        with suppress(ClaimLost):  # On a slow machine, a later attempt may overrun.
                            own.claims.complete(claim)
                return worker.lost

        assert race(len(WORKERS), work) == [False] * len(WORKERS)

        workers = {worker.id: worker for worker in store.workers.list()}
        attempts = {task.id: store.claims.list(plan, task.id) for task in TASKS}
        by = {id: workers[claims[-1].worker_id] for id, claims in attempts.items() if claims}
        assert store.plans.progress(plan).done == len(TASKS)
        assert {by["write"].provider, by["review"].provider} == {"claude", "codex"}
        assert by["train"].capabilities == ("gpu",)
        assert {by[f"port-{n}"].provider for n in range(6)} == {"codex"}
        assert (attempts["hang"][0].outcome, by["hang"].provider) == ("timed_out", "claude")
        assert attempts["ready"] == []

        of_codex = [
            event.kind
            for event in store.events.after(plan.project_id)
            if event.actor in {w.session_id for w in workers.values() if w.provider == "codex"}
        ]
        assert of_codex == ["task.claimed", "worker.completed"] * (len(of_codex) // 2)
        assert store.check() == []
