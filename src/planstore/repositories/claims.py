"""Claims: taking tasks, and reporting on them."""

import builtins
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from planstore.core import arguments, lookups
from planstore.core.arguments import ClaimRef, PlanRef, ProjectRef, WorkerRef
from planstore.core.claims import context, fence, outcomes, reviews
from planstore.core.claims.asker import Asker
from planstore.core.claims.claimer import Claimer, Completions
from planstore.core.claims.endings import Reason
from planstore.core.claims.request import ClaimScope, Request
from planstore.core.claims.retries import Wish
from planstore.core.masking import TOKEN_VARIABLE, Masks, masked
from planstore.core.spend.amounts import Amounts
from planstore.core.tasks import listing, messages, subtasks
from planstore.core.tasks.specs import Batch
from planstore.core.tasks.subtasks import DEFAULT_MAX_DEPTH
from planstore.core.workers import leases, reaper
from planstore.core.workers.registry import NewWorker
from planstore.db.types import ALL_TIME
from planstore.errors import InvalidInput
from planstore.records import (
    Attempt,
    Claim,
    ClaimOutcome,
    EventPayload,
    Message,
    Task,
    TaskContext,
    TaskSpec,
    validation,
)
from planstore.records.validation import Amount, Duration
from planstore.repositories.base import Repository, writes
from planstore.worker import programs, reports
from planstore.worker.checks import Submission
from planstore.worker.claimers import DEFAULT_LEASE, LeasedClaimer, Wait
from planstore.worker.programs import Word


class Claims(Repository):
    """`store.claims`. Wherever a call takes a claim, the claim's token will do."""

    def next(
        self,
        worker_id: WorkerRef,
        plan_id: PlanRef | None = None,
        *,
        project_id: ProjectRef | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        time_limit: Duration | None = None,
    ) -> Claim | None:
        """Claim the first ready task that fits the worker, waiting up to `wait` for one.

        The order is: higher priority, older plan, `sequence_ordinal`, creation. A named plan hands
        out tasks while it is a draft or active; otherwise only active plans do. With `reserve_usd`
        or `reserve_tokens`, it gets a task only if that reservation fits every budget. The shorter
        of `time_limit` and the task's own sets the claim's `deadline`.

        It returns None if there is no task just now, which does not mean that a plan is finished.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
            PlanNotFound, ProjectNotFound: An id is unknown.
            InvalidState: `wait` is used inside a transaction.
            SchemaError: The store has been migrated since it was opened.
        """
        scope = arguments.scope(project_id, plan_id)
        reservation = Amounts.to_reserve(reserve_usd, reserve_tokens)
        claims = self._claimer(worker_id, scope, 1, wait, reservation, time_limit).claim()
        return claims[0] if claims else None

    def batch(
        self,
        worker_id: WorkerRef,
        plan_id: PlanRef | None = None,
        *,
        limit: int,
        project_id: ProjectRef | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        time_limit: Duration | None = None,
    ) -> builtins.list[Claim]:
        """Claim up to `limit` ready tasks in one transaction. It waits only while there is none.

        Raises:
            WorkerLost, NotFound, InvalidState, SchemaError: As for `next`.
        """
        scope = arguments.scope(project_id, plan_id)
        reservation = Amounts.to_reserve(reserve_usd, reserve_tokens)
        return self._claimer(worker_id, scope, limit, wait, reservation, time_limit).claim()

    def take(
        self,
        worker_id: WorkerRef,
        plan_id: PlanRef,
        task_id: str,
        *,
        project_id: ProjectRef | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        time_limit: Duration | None = None,
    ) -> Claim:
        """Claim one task by name, under the rules of `next`.

        Raises:
            InvalidState: The task cannot be claimed; the message says why. If a budget is the
                reason, this is a `BudgetExceeded`.
            WorkerLost, NotFound, SchemaError: As for `next`.
        """
        scope = arguments.scope(project_id, arguments.plan(plan_id), arguments.task(task_id))
        reservation = Amounts.to_reserve(reserve_usd, reserve_tokens)
        return self._claimer(worker_id, scope, 1, wait, reservation, time_limit).claim()[0]

    def lease(
        self,
        provider: str,
        plan_id: PlanRef | None = None,
        task_id: str | None = None,
        *,
        project_id: ProjectRef | None = None,
        capabilities: Iterable[str] = (),
        duration: Duration = DEFAULT_LEASE,
        wait: Wait = 0,
        while_waiting: Callable[[], object] | None = None,
    ) -> Claim:
        """Claim a task, or a named one, for a holder with no process of its own, such as a shell.

        The claim has a worker of its own, and lasts for `duration` after each write with its token.
        There may be no supervisor, so this recovers and reaps first, and while it waits. It waits
        through outages, and with `wait="finished"`, until nothing more can run. `while_waiting` is
        called about twice a second, and may raise to end the wait. It is a plain function, which
        may be called on another thread.

        Raises:
            NothingToClaim: No task came. It says `why`, and whether the plans are `finished`.
            NotFound, SchemaError: As for `next`.
            InvalidState: It is called inside a transaction.
        """
        scope = arguments.scope(project_id, plan_id, task_id)
        lease = timedelta(seconds=validation.positive_seconds(duration, "duration"))
        new = NewWorker(
            validation.identifier(provider, "provider"),
            validation.identifiers(capabilities, "capabilities"),
            stale_after=lease,
        )
        return LeasedClaimer(self._db, self._shared, scope, new).claim(wait, while_waiting)

    def get(self, claim: ClaimRef) -> Claim:
        """The claim as it is now, live or ended.

        Raises:
            ClaimNotFound: No claim has this token.
        """
        token = arguments.token(claim)
        with self._db.read() as tx:
            return fence.admit(context.claim_by_token.first(tx, token), list(ClaimOutcome))

    def check(self, claim: ClaimRef) -> Claim:
        """The claim as it is now, if it is still live.

        Raises:
            ClaimLost: It has ended.
        """
        token = arguments.token(claim)
        with self._db.read() as tx:
            live = fence.admit(context.claim_by_token.first(tx, token))
        self._shared.unreceived.clear([token])
        return live

    def context(self, claim: ClaimRef) -> TaskContext:
        """All that bears on the claim's task, from one moment. `as_markdown` makes a prompt of it.

        Raises:
            ClaimLost: The claim has ended.
        """
        token = arguments.token(claim)
        with self._db.read(snapshot=True) as tx:
            found = context.of_claim(tx, token)
        self._shared.unreceived.clear([token])
        return found

    def ask(
        self,
        claim: ClaimRef,
        question: str,
        *,
        wait: Duration = 0,
        while_waiting: Callable[[], object] | None = None,
    ) -> str | None:
        """Ask a person, and wait up to `wait` for `tasks.answer`. If it comes, the claim goes on.

        Otherwise the claim ends, the task is blocked until it is answered, and this gives None.
        A question that has been answered since the task was last opened, in exactly these words,
        gives that answer at once. Waiting keeps the worker alive, but moves no deadline. If
        `while_waiting` raises, as for `lease`, the claim and the question both stay.

        Raises:
            ClaimLost: The claim has ended in some other way, before or during the wait.
            InvalidState: `wait` is used inside a transaction, or the holder asks something else
                meanwhile.
        """
        return self._asker(claim, question, wait, while_waiting).ask()

    @writes
    def comment(self, claim: ClaimRef, text: str) -> Message:
        """Leave a message on the claim's task, for people and for later attempts.

        Raises:
            ClaimLost: The claim has ended.
        """
        token = self._token(claim)
        text = Masks({TOKEN_VARIABLE: token}).apply(validation.text(text, "the comment"))
        with self._db.write() as tx:
            return messages.append_as_holder(tx, token, text)

    @writes
    def notes(self, claim: ClaimRef, *, mark_read: bool = True) -> builtins.list[Message]:
        """The messages that people have left since the claim began, and that are still unread.

        Raises:
            ClaimLost: The claim has ended.
        """
        token, mark_read = arguments.token(claim), validation.flag(mark_read, "mark_read")
        with self._db.read() as tx:
            live = fence.read(tx, token)
            notes = messages.unread.all(tx, live.task_pk, live.attempt)
        if notes and mark_read:
            with self._db.write(durable=False) as tx:
                messages.mark_as_read(tx, [note.id for note in notes])
        return notes

    @writes
    def heartbeat(self, claim: ClaimRef) -> None:
        """Say that the claim's worker is alive, for a process that has only the token.

        It does not move the claim's deadline, and ends a claim that is past it.

        Raises:
            ClaimLost: The claim has ended.
        """
        token = arguments.token(claim)
        with self._db.write(durable=False) as tx:
            is_live = reaper.beat_unless_overdue(tx, token)
        self._shared.unreceived.clear([token])
        if not is_live:
            leases.tidy(self._db, [token])
            raise fence.lost(self.get(token))

    def held(self, worker_id: WorkerRef) -> builtins.list[Claim]:
        """A worker's live claims, oldest first. It finds one whose reply was lost.

        Call it on the `Store` that claimed, also after a `transaction()` that claimed and failed to
        commit. Otherwise the worker's next claim there releases such a claim.

        Raises:
            WorkerNotFound: The id is unknown.
        """
        worker_id = arguments.worker(worker_id)
        with self._db.read() as tx:
            claims = context.live_claims_of_worker.all(tx, lookups.worker(tx, worker_id).id)
        self._shared.unreceived.clear(claim.token for claim in claims)
        return claims

    @writes
    def complete(self, claim: ClaimRef, evidence: Any = None) -> builtins.list[Task]:
        """Mark the task done, with JSON `evidence`. Returns the tasks that this made ready.

        It runs no check. For that, use `submit`.

        Raises:
            ClaimLost: The claim has ended in some other way.
            InvalidInput: `evidence` is not JSON. The claim is still good.
        """
        token = self._token(claim)
        return self._complete({token: validation.optional_document(evidence, "evidence")})

    def submit(
        self,
        claim: ClaimRef,
        evidence: Any = None,
        *,
        cwd: Word | None = None,
        check: bool = True,
        while_waiting: Callable[[], object] | None = None,
    ) -> bool:
        """`complete`, on an agent's word: it first runs the task's check, as `job.check` does.

        Meanwhile it keeps the claim alive. `while_waiting` is called before the check's command
        starts, and then as for `lease`. On a job's claim it runs no check, and returns False: the
        evidence is only the agent's report, and the handler's return completes the task.

        Raises:
            CheckFailed: The check has not passed. The claim is still good.
            InvalidState: The task has unread `notes`, and the claim is still good. Or there is a
                check to run, inside a transaction.
            ClaimLost: The claim has ended in some other way, before or during the check.
            InvalidInput: `evidence` is not JSON.
        """
        token, cwd = self._token(claim), programs.checked_folder(cwd)
        document = (
            None
            if evidence is None
            else Masks({TOKEN_VARIABLE: token}).document(evidence, "evidence")
        )
        on_tick = validation.optional_function(while_waiting, "while_waiting")
        submission = Submission(self._db, token, lambda: self.heartbeat(token), on_tick)
        if validation.flag(check, "check"):
            submission.check(cwd)
        return submission.finish(document)

    @writes
    def complete_many(
        self, claims: Iterable[ClaimRef], evidence: Mapping[str, Any] | None = None
    ) -> builtins.list[Task]:
        """Complete all of the claims or none. `evidence` maps a claim's token to its evidence.

        Raises:
            ClaimLost: One of them has ended in some other way.
            InvalidInput: `evidence` is not JSON, or has a key that is not one of the tokens.
        """
        tokens = dict.fromkeys(map(arguments.token, validation.items(claims, "claims")))
        given = {} if evidence is None else evidence
        if not isinstance(given, Mapping) or not given.keys() <= tokens.keys():
            raise InvalidInput("evidence must map the tokens of these claims to JSON")
        return self._complete(
            {token: validation.optional_document(given.get(token), "evidence") for token in tokens}
        )

    @writes
    def fail(
        self,
        claim: ClaimRef,
        reason: str | EventPayload | BaseException,
        *,
        max_retries: int | None = None,
        resume: bool = False,
        retry_in: Duration | None = None,
    ) -> bool:
        """Report a failed attempt. True if the task will be tried again, and False if not.

        It is retried up to `max_retries` times, or 2. The retry waits for `retry_in`, and starts a
        new run unless `resume` keeps this one for it. A job's claim follows its loop's policy:
        this call can only lower `max_retries`, give a `retry_in` above 0, or ask to `resume`.

        An exception counts as it would if a handler raised it, so `ProviderUnavailable` and
        `BudgetExceeded` use no retry.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        token, cause = self._token(claim), None
        if isinstance(reason, BaseException):
            reason, _, cause = reports.of_error(reason)
        why = Reason.given(reason)
        wish = Wish(
            validation.optional_integer(max_retries, "max_retries"),
            0 if retry_in is None else validation.seconds(retry_in, "retry_in"),
            validation.flag(resume, "resume"),
        )
        with leases.write_ending_claims(self._db, [token]) as tx:
            return outcomes.fail(tx, token, why, wish, cause)

    @writes
    def block(self, claim: ClaimRef, reason: str | EventPayload) -> None:
        """Set the task aside until someone calls `tasks.requeue`. For a question, use `ask`.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        token, why = self._token(claim), Reason.given(reason)
        with leases.write_ending_claims(self._db, [token]) as tx:
            outcomes.block(tx, token, why)

    @writes
    def release(
        self,
        claim: ClaimRef,
        reason: str | EventPayload | None = None,
        *,
        retry_in: Duration | None = None,
    ) -> None:
        """Put the task back in the queue, charging no retry. It waits there for `retry_in`.

        Without that, and with no new step recorded, the third release in a row waits like a retry,
        and the tenth blocks the task.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        token, why = self._token(claim), Reason.given(reason)
        delay = 0 if retry_in is None else validation.seconds(retry_in, "retry_in")
        with leases.write_ending_claims(self._db, [token]) as tx:
            outcomes.release(tx, token, why, timedelta(seconds=delay))

    @writes
    def send_back(
        self, claim: ClaimRef, task_ids: Iterable[str], note: str, *, max_rounds: int = 3
    ) -> bool:
        """As a reviewer, reopen done tasks that the claim's task depends on, and wait for them.

        Each gets `note` as a message. The reviewer's run ends, and its task returns to the queue
        without using a retry. The rework does not go to the provider of any review that is
        `different_from` it. After `max_rounds` such rounds, this call reopens nothing, blocks the
        review for a person, and returns False.

        Only the named tasks are done again, so another reviewer's finished review stands.

        Raises:
            ClaimLost: The claim has ended in some other way.
            TaskNotFound, InvalidInput: An id is unknown, or is not one that the task depends on.
            InvalidState: One of them cannot be reopened, as for `tasks.reopen`. It is fine if
                somebody else has reopened it already.
        """
        token, ids = self._token(claim), validation.identifiers(task_ids, "task_ids")
        if not ids:
            raise InvalidInput("send_back needs at least one task; with none, use release")
        note = masked(validation.text(note, "note"))
        max_rounds = validation.integer(max_rounds, "max_rounds")
        with leases.write_ending_claims(self._db, [token]) as tx:
            return reviews.send_back(tx, token, ids, note, max_rounds)

    @writes
    def decompose(
        self, claim: ClaimRef, tasks: Iterable[TaskSpec], *, max_depth: int = DEFAULT_MAX_DEPTH
    ) -> builtins.list[Task]:
        """Replace the task with children, and return them. What waits for it waits for them.

        A child inherits the task's routing, paths, time limit and priority, unless it has its own.

        The children also have the task's gate and its approval, which each can then lose.

        Raises:
            ClaimLost: The claim has ended in some other way.
            DepthExceeded: Parts would be nested more than `max_depth` deep.
            DuplicateTask, UnknownDependency, DependencyCycle: The children do not fit the plan.
            InvalidInput: There are none, or one is malformed.
        """
        token, batch = self._token(claim), Batch(tasks)
        max_depth = validation.integer(max_depth, "max_depth")
        if not batch.specs:
            raise InvalidInput("decompose needs at least one task; with none, use complete")
        with leases.write_ending_claims(self._db, [token]) as tx:
            return listing.by_keys.all(tx, subtasks.decompose(tx, token, batch, max_depth))

    @writes
    def spawn(
        self,
        claim: ClaimRef,
        tasks: Iterable[TaskSpec] = (),
        *,
        depends_on: Iterable[str] = (),
        max_depth: int = DEFAULT_MAX_DEPTH,
        chain: bool = False,
    ) -> builtins.list[Task]:
        """Give the task back, uncharged, until prerequisites have run. Returns the new ones.

        They are `tasks`, one after another if `chain`, and the stored tasks in `depends_on`. The
        task and its run go on once each has succeeded, failed for good, or cannot run because of a
        failure; see `runs.receipts`. An edge in a spec's own `depends_on` needs success.

        New tasks inherit `providers`, `requires` and `time_limit`. A spawn that leaves nothing to
        wait for counts as a `release`.

        A `chain` goes on past a failure. A blocked or cancelled prerequisite holds the task up.

        Raises:
            ClaimLost: The claim has ended in some other way.
            DepthExceeded: More than `max_depth` spawned edges would be waited on in a row.
            DuplicateTask, UnknownDependency, DependencyCycle: They do not fit the plan.
            InvalidInput: There are none, or one is malformed.
        """
        token, batch = self._token(claim), Batch(tasks, chain=validation.flag(chain, "chain"))
        existing = validation.identifiers(depends_on, "depends_on")
        max_depth = validation.integer(max_depth, "max_depth")
        if not batch.specs and not existing:
            raise InvalidInput("spawn needs tasks or depends_on; with neither, use release")
        with leases.write_ending_claims(self._db, [token]) as tx:
            pks = subtasks.spawn(tx, token, batch, existing, max_depth)
            return listing.by_keys.all(tx, pks)

    def list(self, plan_id: PlanRef, task_id: str) -> builtins.list[Claim]:
        """Every attempt at a task, oldest first, each with how it ended.

        Each has an empty `token`, so it is safe to show. To report on a live claim, get it from
        `held`.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        with self._db.read(snapshot=True) as tx:
            return context.claims_of_task.all(tx, lookups.task(tx, plan_id, task_id).pk)

    def history(
        self,
        project_id: ProjectRef,
        *,
        plan_id: PlanRef | None = None,
        since: datetime | None = None,
        limit: int | None = None,
    ) -> builtins.list[Attempt]:
        """A project's or a plan's attempts, newest first, but none that ended before `since`.

        Raises:
            ProjectNotFound, PlanNotFound: An id is unknown.
            InvalidInput: The plan is another project's.
        """
        project_id, plan_id = arguments.project(project_id), arguments.optional_plan(plan_id)
        since = ALL_TIME[0] if since is None else validation.moment(since, "since")
        limit = validation.optional_integer(limit, "limit", 1) or validation.MAX_INTEGER
        with self._db.read(snapshot=True) as tx:
            plan_ids = lookups.plan_ids(tx, project_id, plan_id)
            return context.latest_attempts.all(tx, plan_ids, since, limit)

    def _claimer(
        self,
        worker_id: WorkerRef,
        scope: ClaimScope,
        limit: int,
        wait: Duration,
        reservation: Amounts,
        time_limit: Duration | None,
    ) -> Claimer:
        request = Request(
            arguments.worker(worker_id),
            scope,
            reservation,
            validation.page_size(limit),
            validation.optional_time_limit(time_limit, "time_limit"),
        )
        return Claimer(self._db, self._shared, request, wait=self._seconds(wait, "a claim"))

    def _asker(
        self,
        claim: ClaimRef,
        question: str,
        wait: Duration,
        while_waiting: Callable[[], object] | None,
    ) -> Asker:
        token, question = arguments.token(claim), validation.text(question, "question")
        seconds = self._seconds(wait, "a question")
        on_tick = validation.optional_function(while_waiting, "while_waiting")
        return Asker(self._db, self._shared, token, question, seconds, on_tick)

    def _seconds(self, wait: Duration, call: str) -> float:
        seconds = validation.seconds(wait, "wait", endless=True)
        if seconds:
            self._db.refuse_waiting(f"{call} with wait=")
        return seconds

    def _complete(self, evidence: Completions) -> builtins.list[Task]:
        with leases.write_ending_claims(self._db, evidence) as tx:
            made_ready = outcomes.complete(tx, evidence)
            # Its rows come back with the commit.
            ready = listing.by_keys.send(tx, made_ready) if made_ready else None
        return ready.all() if ready else []
