"""Claims: taking tasks, and reporting on them."""

import builtins
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam

from planstore import models, validation
from planstore.core import lookups
from planstore.core.claiming import endings, fence
from planstore.core.claiming.choosing import Picker, Refusal, Request
from planstore.core.claiming.endings import Reason
from planstore.core.record_columns import TASK
from planstore.core.spend.budget_usage import Amounts
from planstore.core.tasks import readiness, subtasks
from planstore.core.tasks.specs import Batch
from planstore.core.waiting import looks
from planstore.core.workers import heartbeats
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among
from planstore.errors import InvalidInput, PlanstoreError
from planstore.models.claims import IS_LIVE
from planstore.records import Claim, ClaimOutcome, ClaimRef, EventPayload, Task, TaskSpec
from planstore.repositories.base import Repository, retried
from planstore.validation import Amount, Duration

_NEVER_RECEIVED = "its worker never received it"

_OWN_COLUMNS = (
    models.Claim.token,
    models.Claim.worker_id,
    models.Claim.session_id,
    models.Claim.attempt,
    models.Claim.claimed_at,
    models.Claim.ended_at,
    models.Claim.outcome,
    models.Claim.reason.label("claim_reason"),
    models.Claim.reserved_usd,
    models.Claim.reserved_tokens,
)
_CLAIMS = TASK.select(*_OWN_COLUMNS).join_from(models.Claim, models.Task).order_by(models.Claim.pk)
_BY_TOKEN = _CLAIMS.where(models.Claim.token == bindparam("token"))
_OF_WORKER = _CLAIMS.where(models.Claim.worker_id == bindparam("worker"), IS_LIVE)
_OF_TASK = _CLAIMS.where(models.Claim.task_pk == bindparam("task_pk"))
_STILL_LIVE = fence.CLAIMS.where(among(models.Claim.token, "tokens"), IS_LIVE).with_for_update(
    key_share=True, of=models.Claim
)


class Claims(Repository):
    """`store.claims`. Wherever a call takes a claim, the claim's token will do."""

    def next(
        self,
        worker_id: str,
        plan_id: str | None = None,
        *,
        project_id: str | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
    ) -> Claim | None:
        """Claim the first ready task, waiting up to `wait` for one. None never means finished.

        The order is: higher priority, older plan, `sequence_ordinal`, creation. A named plan hands
        out tasks while it is a draft or active; otherwise only active plans do. With `reserve_usd`
        or `reserve_tokens`, it gets a task only if that hold fits every budget.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
            PlanNotFound, ProjectNotFound: An id is unknown.
            InvalidState: `wait` is used inside a transaction.
        """
        claims = self.batch(
            worker_id,
            plan_id,
            limit=1,
            project_id=project_id,
            wait=wait,
            reserve_usd=reserve_usd,
            reserve_tokens=reserve_tokens,
        )
        return claims[0] if claims else None

    def batch(
        self,
        worker_id: str,
        plan_id: str | None = None,
        *,
        limit: int,
        project_id: str | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
    ) -> builtins.list[Claim]:
        """Claim up to `limit` ready tasks in one transaction. It waits only while there is none.

        Raises:
            WorkerLost, NotFound, InvalidState: As for `next`.
        """
        request = Request(
            validation.identifier(worker_id, "worker_id"),
            validation.optional_identifier(plan_id, "plan_id"),
            validation.optional_identifier(project_id, "project_id"),
            Amounts.to_reserve(reserve_usd, reserve_tokens),
            limit=validation.page_size(limit),
        )
        return self._claim_within(request, wait)

    def take(
        self,
        worker_id: str,
        plan_id: str,
        task_id: str,
        *,
        project_id: str | None = None,
        wait: Duration = 0,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
    ) -> Claim:
        """Claim one task by name, under the rules of `next`.

        Raises:
            InvalidState: The task cannot be claimed; the message says why. If a budget is the
                reason, this is a `BudgetExceeded`.
            WorkerLost, NotFound: As for `next`.
        """
        request = Request(
            validation.identifier(worker_id, "worker_id"),
            validation.identifier(plan_id, "plan_id"),
            validation.optional_identifier(project_id, "project_id"),
            Amounts.to_reserve(reserve_usd, reserve_tokens),
            task_id=validation.identifier(task_id, "task_id"),
        )
        return self._claim_within(request, wait)[0]

    def check(self, claim: ClaimRef) -> Claim:
        """The claim as it is now, if it is still live.

        Raises:
            ClaimLost: It has ended.
        """
        token = fence.token_of(claim)
        with self._db.read() as tx:
            live = _record(fence.admit(tx.first(_BY_TOKEN, token=token)))
        self._db.doubts.clear([token])
        return live

    def held(self, worker_id: str) -> builtins.list[Claim]:
        """A worker's live claims, oldest first. It finds one whose reply was lost.

        Raises:
            WorkerNotFound: The id is unknown.
        """
        with self._db.read() as tx:
            lookups.worker(tx, worker_id)
            claims = [_record(row) for row in tx.all(_OF_WORKER, worker=worker_id)]
        self._db.doubts.clear(claim.token for claim in claims)
        return claims

    @retried
    def complete(self, claim: ClaimRef, evidence: Any = None) -> builtins.list[Task]:
        """Mark the task done, with JSON `evidence`. Returns the tasks that this made ready.

        Raises:
            ClaimLost: The claim has ended in some other way.
            InvalidInput: `evidence` is not JSON. The claim is still good.
        """
        report = {fence.token_of(claim): validation.optional_document(evidence, "evidence")}
        with self._db.write() as tx:
            return readiness.tasks(tx, endings.complete(tx, report))

    @retried
    def complete_many(
        self, claims: Iterable[ClaimRef], evidence: Mapping[str, Any] | None = None
    ) -> builtins.list[Task]:
        """Complete all of the claims or none. `evidence` is by token.

        Raises:
            ClaimLost: One of them has ended in some other way.
            InvalidInput: `evidence` is not JSON, or has a key that is not one of the tokens.
        """
        report = dict.fromkeys(map(fence.token_of, validation.items(claims, "claims")))
        if evidence is not None:
            if not isinstance(evidence, Mapping) or not evidence.keys() <= report.keys():
                raise InvalidInput("evidence must map the tokens of these claims to JSON")
            report |= {t: validation.optional_document(e, "evidence") for t, e in evidence.items()}
        with self._db.write() as tx:
            return readiness.tasks(tx, endings.complete(tx, report))

    @retried
    def fail(
        self,
        claim: ClaimRef,
        reason: str | EventPayload,
        *,
        max_retries: int,
        resume: bool = False,
        retry_in: Duration | None = None,
    ) -> bool:
        """Report a failed attempt. True if the task will be retried, False if it has failed.

        The retry waits for `retry_in`, and starts a new run unless `resume` keeps this one for it.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        token, why = fence.token_of(claim), Reason.given(reason)
        max_retries = validation.integer(max_retries, "max_retries")
        resume = validation.flag(resume, "resume")
        with self._db.write() as tx:
            return endings.fail(
                tx, token, why, max_retries, resume=resume, retry_in=_delay(retry_in)
            )

    @retried
    def block(self, claim: ClaimRef, reason: str | EventPayload) -> None:
        """Set the task aside until someone calls `tasks.requeue`.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        token, why = fence.token_of(claim), Reason.given(reason)
        with self._db.write() as tx:
            endings.end(tx, [token], ClaimOutcome.BLOCKED, why)

    @retried
    def release(
        self,
        claim: ClaimRef,
        reason: str | EventPayload | None = None,
        *,
        retry_in: Duration | None = None,
    ) -> None:
        """Put the task back in the queue, charging no retry. It waits there for `retry_in`.

        Raises:
            ClaimLost: The claim has ended in some other way.
        """
        token, why = fence.token_of(claim), Reason.given(reason)
        with self._db.write() as tx:
            not_before = endings.later(tx, _delay(retry_in))
            endings.end(tx, [token], ClaimOutcome.RELEASED, why, not_before=not_before)

    @retried
    def decompose(self, claim: ClaimRef, tasks: Iterable[TaskSpec]) -> builtins.list[Task]:
        """Replace the task with children, and return them. What waits for it waits for them.

        Raises:
            ClaimLost: The claim has ended in some other way.
            DuplicateTask, UnknownDependency, DependencyCycle: The children do not fit the plan.
            InvalidInput: There are none, or one is malformed.
        """
        token, batch = fence.token_of(claim), Batch(tasks)
        if not batch.specs:
            raise InvalidInput("decompose needs at least one task; with none, use complete")
        with self._db.write() as tx:
            return readiness.tasks(tx, subtasks.decompose(tx, token, batch))

    @retried
    def spawn(
        self,
        claim: ClaimRef,
        tasks: Iterable[TaskSpec] = (),
        *,
        depends_on: Iterable[str] = (),
        max_depth: int = 8,
        chain: bool = False,
    ) -> builtins.list[Task]:
        """Give the task back, uncharged, until prerequisites have run. Returns the new ones.

        They are `tasks`, one after another if `chain`, and the stored tasks in `depends_on`. The
        task and its run go on once each has succeeded, failed for good, or cannot run because of a
        failure; see `runs.receipts`. An edge in a spec's own `depends_on` needs success.

        Raises:
            ClaimLost: The claim has ended in some other way.
            DepthExceeded: More than `max_depth` spawned edges would be waited on in a row.
            DuplicateTask, UnknownDependency, DependencyCycle: They do not fit the plan.
            InvalidInput: There are none, or one is malformed.
        """
        token, batch = fence.token_of(claim), Batch(tasks, chain=validation.flag(chain, "chain"))
        existing = validation.identifiers(depends_on, "depends_on")
        max_depth = validation.integer(max_depth, "max_depth")
        if not batch.specs and not existing:
            raise InvalidInput("spawn needs tasks or depends_on; with neither, use release")
        with self._db.write() as tx:
            return readiness.tasks(tx, subtasks.spawn(tx, token, batch, existing, max_depth))

    def list(self, plan_id: str, task_id: str) -> builtins.list[Claim]:
        """Every attempt at a task, the first first, each with how it ended.

        A live claim carries its token, which lets anyone report for it. Leave `token` out of
        whatever you serialize, as for a web page.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            task = lookups.task(tx, plan_id, task_id)
            return [_record(row) for row in tx.all(_OF_TASK, task_pk=task.pk)]

    def _claim_within(self, request: Request, wait: Duration) -> builtins.list[Claim]:
        seconds = validation.seconds(wait, "wait", endless=True)
        if not seconds:
            return self._claim(request)
        self._db.refuse_waiting("a claim with wait=")
        refusal = None
        for _ in looks(seconds):
            try:
                with self._db.read() as tx:
                    worker = lookups.live_worker(tx, request.worker_id)
                    has_doubts = bool(self._db.doubts.of(worker.id))
                    possible = has_doubts or Picker(tx, request, worker).sees_work()
                if possible and (claims := self._claim(request)):
                    return claims
            except Refusal as error:
                refusal = error
        if refusal:
            raise refusal
        return []

    def _give_back(self, unreceived: Claim | builtins.list[Claim] | None) -> None:
        """Release claims whose caller has gone, or failing that, have the next claim do it."""
        for claim in [unreceived] if isinstance(unreceived, Claim) else unreceived or ():
            try:
                self.release(claim, _NEVER_RECEIVED)
            except PlanstoreError:
                self._db.doubts.add(claim.worker_id, [claim.token])

    @retried
    def _claim(self, request: Request) -> builtins.list[Claim]:
        doubts = self._db.doubts
        undelivered, claims = doubts.of(request.worker_id), []
        try:
            with self._db.write() as tx:
                worker = heartbeats.beat(tx, request.worker_id, assigned_task_pk=None)
                if undelivered:
                    _release_undelivered(tx, undelivered)
                claims = Picker(tx, request, worker).pick()
                heartbeats.beat_again_if_slow(tx, worker.id)
        except BaseException:
            doubts.add(request.worker_id, (claim.token for claim in claims))
            raise
        if not self._db.joined:  # A transaction around us may yet undo the release.
            doubts.clear(undelivered)
        return claims


def _delay(retry_in: Duration | None) -> timedelta:
    return timedelta(seconds=0 if retry_in is None else validation.seconds(retry_in, "retry_in"))


def _release_undelivered(tx: Transaction, tokens: list[str]) -> None:
    live = [claim.token for claim in tx.all(_STILL_LIVE, tokens=tokens)]
    endings.end(tx, live, ClaimOutcome.RELEASED, Reason.given(_NEVER_RECEIVED))


def _record(row: AnyRow) -> Claim:
    token, *rest = row[-len(_OWN_COLUMNS) :]
    return Claim(token, TASK.one(row), *rest)
