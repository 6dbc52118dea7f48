"""A project's settings."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Executable, delete, select, update

from planstore.core import locks, lookups
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import ProjectConfig as Setting
from planstore.records.validation import EncodedJson


class _KeyAndValue(NamedTuple):
    key: str
    value: Any


@query(_KeyAndValue)
def _settings_of(project_id: str) -> Executable:
    return select(*columns_of(_KeyAndValue, Setting)).where(Setting.project_id == project_id)


@command
def _update_setting(project_id: str, key: str, value: EncodedJson, now: datetime) -> Executable:
    setting = update(Setting).where(Setting.project_id == project_id, Setting.key == key)
    return setting.values(value=value, updated_at=now)


@command
def _delete_setting(project_id: str, key: str) -> Executable:
    return delete(Setting).where(Setting.project_id == project_id, Setting.key == key)


def of_project(tx: Transaction, project_id: str) -> dict[str, Any]:
    """All of a project's settings, in the order of their keys."""
    settings = _settings_of.all(tx, lookups.project(tx, project_id))
    return dict(sorted(settings, key=lambda setting: setting.key))


def store(tx: Transaction, project_id: str, key: str, value: EncodedJson) -> None:
    """Add or replace a setting."""
    locks.settings_of_project(tx, project_id)
    if not _update_setting.count(tx, lookups.project(tx, project_id), key, value, tx.now):
        row = {"project_id": project_id, "key": key, "value": value, "updated_at": tx.now}
        tx.insert(Setting, [row])


def remove(tx: Transaction, project_id: str, key: str) -> bool:
    """Delete a setting. False if there was none."""
    return bool(_delete_setting.count(tx, lookups.project(tx, project_id), key))
