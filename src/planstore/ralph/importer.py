"""Writes a Ralph database's projects, plans and history into a store."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from sqlalchemy import func, select, update

from planstore import models
from planstore.core.projects import registry
from planstore.db.transaction import Transaction
from planstore.ralph.source import Row, Source, parse_json
from planstore.ralph.work import Work
from planstore.records import Fingerprint, FingerprintKind, PlanStatus

#: The kind of fingerprint that says that a Ralph project is in the store.
IMPORTED = "ralph_project"


@dataclass(frozen=True, slots=True)
class ImportReport:
    """What an import did.

    `imported` counts rows by Ralph's table. `left_behind` has every table, and every
    `table.column`, that has no place in the store, with its rows or values. `projects` maps
    Ralph's project ids to the store's, which differ where the store knew the project already.
    """

    version: int
    imported: Counter[str] = field(default_factory=Counter)
    left_behind: dict[str, int] = field(default_factory=dict)
    projects: dict[str, str] = field(default_factory=dict)
    kept_event_ids: bool = False
    warnings: list[str] = field(default_factory=list)


class Importer:
    """Copies one Ralph database into a store."""

    def __init__(self, tx: Transaction, source: Source) -> None:
        self._tx, self._source = tx, source
        is_empty = tx.connection.scalar(select(models.Event.id).limit(1)) is None
        self._report = ImportReport(
            source.version, left_behind=source.left_behind(), kept_event_ids=is_empty
        )
        #: The store's project for each of Ralph's projects and plans that is being imported.
        self._projects: dict[str, str] = {}
        self._plans: dict[str, str] = {}

    def run(self) -> ImportReport:
        """Copy everything."""
        tx, report = self._tx, self._report
        registry.lock_fingerprints(tx)
        self._import_projects()
        if not self._projects:
            return report
        self._insert("project_config", models.ProjectConfig, self._settings())
        self._insert("plans", models.Plan, self._plan_rows())
        work = Work(tx, self._source, report.imported, report.warnings)
        if report.kept_event_ids:
            events = models.Base.metadata.tables[models.Event.__tablename__]
            tx.backend.number_after(tx.connection, events, self._source.last_event_id())
        self._insert("events", models.Event, map(work.note, self._events()))
        work.import_tasks(self._plans)
        self._insert("a2a_messages", models.Message, self._messages(work.task_pks))
        self._insert("spend", models.Spend, self._charges())
        tx.connection.execute(update(models.Budget).values(counted_from=None))
        return report

    def _import_projects(self) -> None:
        tx, report = self._tx, self._report
        signs = defaultdict(list)
        for row in sorted(self._source.rows("project_identifiers"), key=lambda r: r["added_at"]):
            if row["kind"] and row["value"]:
                signs[row["project_id"]].append(Fingerprint(row["kind"], row["value"]))
        # All are resolved first, so that two of Ralph's projects never become one by each other.
        projects = [
            (
                row,
                registry.resolve(tx, [Fingerprint(IMPORTED, row["id"])]),
                registry.resolve(tx, signs[row["id"]]),
            )
            for row in self._source.rows("projects")
        ]
        for row, earlier, known in projects:
            id, own = row["id"], signs[row["id"]]
            paths = [PurePath(f.value).name for f in own if f.kind == FingerprintKind.ABS_PATH]
            name = row.pop("display_name") or next(filter(None, reversed(paths)), id)
            report.projects[id] = earlier or known or id
            if earlier:
                report.warnings.append(f"{name!r} was imported before, and is passed over")
                continue
            self._projects[id] = known or id
            if known:
                own = [sign for sign in own if sign.kind != FingerprintKind.ABS_PATH]
            else:
                tx.insert(models.Project, [row | {"name": name}])
            own = registry.checked_fingerprints([*own, Fingerprint(IMPORTED, id)])
            for sign in registry.add_fingerprints(tx, known or id, own):
                report.warnings.append(
                    f"{name!r} does not get {sign.value!r}: another project has it"
                )
            report.imported["projects"] += 1

    def _settings(self) -> Iterator[Row]:
        setting = models.ProjectConfig
        taken = {
            tuple(row)
            for row in self._tx.connection.execute(select(setting.project_id, setting.key))
        }
        for row in self._in_projects("project_config"):
            if (row["project_id"], row["key"]) in taken:
                self._report.warnings.append(f"the setting {row['key']!r} keeps the store's value")
                continue
            taken.add((row["project_id"], row["key"]))
            yield row | {"value": parse_json(row["value"] or "")}

    def _plan_rows(self) -> Iterator[Row]:
        warn = self._report.warnings.append
        taken = {
            tuple(row)
            for row in self._tx.connection.execute(select(models.Plan.project_id, models.Plan.slug))
        }
        last = self._tx.connection.scalar(select(func.max(models.Plan.number))) or 0
        for number, row in enumerate(self._in_projects("plans"), start=last + 1):
            row["number"] = number
            self._plans[row["id"]] = row["project_id"]
            slug = row["slug"]
            while (row["project_id"], row["slug"]) in taken:
                row["slug"] += "-ralph"
            taken.add((row["project_id"], row["slug"]))
            if row["slug"] != slug:
                warn(f"the slug {slug!r} is taken, so that plan is now {row['slug']!r}")
            if row["status"] not in list(PlanStatus):
                warn(f"plan {slug!r} had the unknown status {row['status']!r}, and is paused")
                row["status"] = PlanStatus.PAUSED
            tags = parse_json(row.pop("tags_json")) or []
            yield row | {"tags": list(map(str, tags if isinstance(tags, list) else [tags]))}

    def _events(self) -> Iterator[Row]:
        is_first_import = len(self._projects) == len(self._report.projects)
        for row in self._source.rows("events"):
            named = row["project_id"]
            project_id = self._projects.get(named) if named else self._plans.get(row["plan_id"])
            if project_id is None and not is_first_import:
                continue
            if not self._report.kept_event_ids:
                del row["id"]
            payload = parse_json(row.pop("payload_json") or "{}", lambda text: {"raw": text})
            yield row | {"project_id": project_id, "payload": payload}

    def _messages(self, task_pks: dict[tuple[str, str], int]) -> Iterator[Row]:
        for row in self._source.rows("a2a_messages"):
            plan_id, task_id, id = row.pop("plan_id"), row.pop("task_id"), row.pop("id")
            if (pk := task_pks.get((plan_id, task_id))) is not None:
                content = parse_json(row.pop("content_json"))
                yield row | {"task_pk": pk, "content": content}
            elif plan_id in self._plans:
                self._report.warnings.append(f"message {id} is about no task, and is left behind")

    def _charges(self) -> Iterator[Row]:
        for row in self._in_projects("spend"):
            del row["id"]
            yield row | {name: row[name] or 0 for name in row if name.endswith("_tokens")}

    def _in_projects(self, table: str) -> Iterator[Row]:
        for row in self._source.rows(table):
            if row["project_id"] in self._projects:
                yield row | {"project_id": self._projects[row["project_id"]]}

    def _insert(self, table: str, model: Any, rows: Iterable[Row]) -> None:
        def counted() -> Iterator[Row]:
            for row in rows:
                self._report.imported[table] += 1
                yield row

        self._tx.insert(model, counted())
