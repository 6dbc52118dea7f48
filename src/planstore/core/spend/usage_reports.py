"""Keeps what an agent says of its usage, and turns that into charges that count each token once."""

import itertools
import logging
from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Executable, exists, func, select, update

from planstore import records
from planstore.core import locks, lookups
from planstore.core.claims import fence
from planstore.core.claims.fence import ClaimRow
from planstore.core.spend import charges, running_totals
from planstore.core.spend.running_totals import Report
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.db.sql import among, constant, one_of
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import PlanstoreError
from planstore.models import Claim, UsageReport
from planstore.models.spend import ReportKind, ReportStatus
from planstore.records import ClaimOutcome, Usage

_OPEN = (ReportStatus.PENDING, ReportStatus.ESTIMATED)

_logger = logging.getLogger("planstore")


class NewReport(NamedTuple):
    """A report that is not stored yet. Within a task, one `key` is one report."""

    key: str
    conversation_id: str
    kind: ReportKind
    usages: list[Usage]


class _Row(NamedTuple):
    pk: int
    attempt: int
    conversation_id: str
    kind: ReportKind
    status: ReportStatus
    usages: Any

    def report(self) -> Report:
        usages = _from_json(self.usages)
        return Report(self.pk, self.attempt, self.conversation_id, self.kind, usages)


_REPORTS = select(*columns_of(_Row, UsageReport))


@query(_Row)
def _open_reports(task_pk: int, last_attempt: int) -> Executable:
    of_task = _REPORTS.where(UsageReport.task_pk == task_pk, UsageReport.attempt <= last_attempt)
    in_order = of_task.order_by(UsageReport.attempt, UsageReport.pk)
    return in_order.where(one_of(UsageReport.status, _OPEN))


@query(_Row)
def _last_settled(task_pk: int, conversation_id: str, last_attempt: int) -> Executable:
    latest = (
        select(func.max(UsageReport.pk))
        .where(UsageReport.task_pk == task_pk, UsageReport.conversation_id == conversation_id)
        .where(UsageReport.attempt <= last_attempt)
        .where(UsageReport.status == constant(ReportStatus.SETTLED))
        .group_by(UsageReport.attempt, UsageReport.kind)
    )
    reports = _REPORTS.where(among(UsageReport.pk, latest))
    return reports.order_by(UsageReport.attempt.desc(), UsageReport.pk.desc())


@command
def _revise_if_pending(task_pk: int, key: str, usages: Any) -> Executable:
    report = update(UsageReport).where(UsageReport.task_pk == task_pk, UsageReport.key == key)
    return report.where(UsageReport.status == constant(ReportStatus.PENDING)).values(usages=usages)


@command
def _set_status(pks: Collection[int], status: ReportStatus) -> Executable:
    return update(UsageReport).where(among(UsageReport.pk, pks)).values(status=status)


@command
def _mark_estimated(pk: int, usages: Any) -> Executable:
    report = update(UsageReport).where(UsageReport.pk == pk)
    return report.values(status=constant(ReportStatus.ESTIMATED), usages=usages)


@query(ClaimRow)
def _claim_of_attempt(task_pk: int, attempt: int) -> Executable:
    return fence.CLAIMS.where(Claim.task_pk == task_pk, Claim.attempt == attempt)


@query(str)
def _reaped_with_pending_reports(worker_ids: Collection[str]) -> Executable:
    is_pending = UsageReport.status == constant(ReportStatus.PENDING)
    has_some = exists().where(UsageReport.task_pk == Claim.task_pk, is_pending)
    is_reaped = Claim.outcome == constant(ClaimOutcome.REAPED)
    return select(Claim.token).where(among(Claim.worker_id, worker_ids), is_reaped, has_some)


def add(tx: Transaction, claim: ClaimRow, reports: Iterable[NewReport]) -> None:
    """Store a locked claim's reports. A message comes once for each block, and the last counts."""
    for report in {report.key: report for report in reports}.values():
        usages = _as_json(report.usages)
        row = report._asdict() | {"usages": usages, "status": ReportStatus.PENDING}
        row |= {"task_pk": claim.task_pk, "attempt": claim.attempt}
        if not tx.insert_if_new(UsageReport, row):
            _revise_if_pending(tx, claim.task_pk, report.key, usages)


def settle_for_dead(database: Database, worker_ids: Collection[str]) -> None:
    """Charge what dead workers have left, since there may be no later attempt to do it.

    It comes after their end has committed, so that no lock or bad report can hold that up.
    """
    if not worker_ids:
        return
    with database.read() as tx:
        tokens = _reaped_with_pending_reports.all(tx, worker_ids)
    for token in tokens:
        try:
            write_retrying(database, settle, token, agent_has_stopped=True)
        except PlanstoreError as error:
            _logger.warning("what a dead worker's agent has used is not charged: %s", error)


def settle(tx: Transaction, token: str, *, agent_has_stopped: bool) -> list[records.Spend]:
    """Charge the pending reports of a claim and of the claims before it, each to its own.

    A message that no totals include is estimated, once its agent can report no more of them.
    """
    claim = fence.find(tx, token, lock=True)
    locks.name(tx, f"usage {claim.task_pk}")  # An earlier holder may still be alive.
    rows = _open_reports.all(tx, claim.task_pk, claim.attempt)
    meter = _Meter(tx, claim.task_pk)
    for attempt, of_attempt in itertools.groupby(rows, key=lambda row: row.attempt):
        for row in of_attempt:
            meter.read(row)
        if agent_has_stopped or attempt < claim.attempt:
            meter.estimate_new_messages()
    return meter.charges


class _Meter:
    """Goes through a task's open reports in their order."""

    def __init__(self, tx: Transaction, task_pk: int) -> None:
        self._tx, self._task_pk = tx, task_pk
        self._new: dict[int, Report] = {}
        self._estimated: dict[int, Report] = {}
        self.charges: list[records.Spend] = []

    def read(self, row: _Row) -> None:
        if row.kind == ReportKind.START:
            _set_status(self._tx, [row.pk], ReportStatus.SETTLED)
        elif row.kind != ReportKind.MESSAGE:
            self._settle_totals(row.report())
        elif row.status == ReportStatus.PENDING:
            self._new[row.pk] = row.report()
        else:
            self._estimated[row.pk] = row.report()

    def estimate_new_messages(self) -> None:
        for message in self._new.values():
            usages = [charges.priced(usage) for usage in message.usages]
            self._charge(message.attempt, usages)
            _mark_estimated(self._tx, message.pk, _as_json(usages))
            self._estimated[message.pk] = message._replace(usages=usages)
        self._new.clear()

    def _settle_totals(self, totals: Report) -> None:
        def its_own(messages: dict[int, Report]) -> list[Report]:
            return [m for m in messages.values() if m.conversation_id == totals.conversation_id]

        earlier = _last_settled.all(self._tx, self._task_pk, totals.conversation_id, totals.attempt)
        increase = running_totals.increase(
            totals, [row.report() for row in earlier], its_own(self._new), its_own(self._estimated)
        )
        if increase is None:
            _set_status(self._tx, [totals.pk], ReportStatus.OUTDATED)
            return
        self._charge(totals.attempt, increase.usages)
        paid_for = [message.pk for message in increase.messages]
        _set_status(self._tx, [totals.pk, *paid_for], ReportStatus.SETTLED)
        for pk in paid_for:
            self._new.pop(pk, None)
            self._estimated.pop(pk, None)

    def _charge(self, attempt: int, usages: list[Usage]) -> None:
        for usage in usages:
            # It is read each time, as each charge draws down its reservation.
            claim = _claim_of_attempt.one(self._tx, self._task_pk, attempt)
            provider = lookups.worker(self._tx, claim.worker_id).provider
            recorded = charges.record_usage(self._tx, claim, provider, charges.priced(usage))
            self.charges.append(recorded.spend)


def _as_json(usages: Iterable[Usage]) -> list[dict[str, Any]]:
    return [
        asdict(usage)
        | {"cost_usd": None if usage.cost_usd is None else str(usage.cost_usd)}
        | {"other_models": _as_json(usage.other_models)}
        for usage in usages
    ]


def _from_json(stored: Iterable[dict[str, Any]]) -> list[Usage]:
    return [
        Usage(other_models=_from_json(fields.pop("other_models", ())), **fields)
        for fields in map(dict, stored)
    ]
