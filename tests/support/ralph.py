"""A small database with the tables and spellings of radioactive-ralph's store."""

import sqlite3

T, S = "2026-01-02T03:04:05Z", "2026-01-02 03:04:06"
PLAN = {"plan_id": "plan"}
TIMES = {"created_at": T, "updated_at": S}
BEATS = {"started_at": T, "last_heartbeat": T}


def task(id, status, worker=None):
    owner = {"claimed_by_worker_id": worker, "retry_count": 1, "failure_category": None}
    return {"id": id, "description": id, "status": status} | owner | PLAN | TIMES


def event(id, kind, payload, plan_id="plan", task_id="done"):
    scope = {"project_id": None, "plan_id": plan_id, "task_id": task_id}
    return {"id": id, "kind": kind, "payload_json": payload, "occurred_at": S} | scope


TABLES = {
    "projects": [{"id": "project", "display_name": None} | TIMES],
    "project_identifiers": [
        {"project_id": "project", "kind": kind, "value": value, "added_at": T}
        for kind, value in [("abs_path", "/srv/app"), ("git_remote", "git@example.com:t/app.git")]
    ],
    "project_config": [{"project_id": "project", "key": "k", "value": "no json", "updated_at": T}],
    "plans": [
        {"id": "plan", "project_id": "project", "slug": "s", "title": "T", "status": "active"}
        | TIMES
    ],
    "tasks": [
        task("done", "done"),
        task("next", "ready"),
        task("held", "running", "worker"),
        task("orphan", "running"),
        task("stuck", "blocked_input"),
    ],
    "task_deps": [PLAN | {"task_id": "next", "depends_on": "done"}],
    "task_metadata": [
        PLAN | {"task_id": "stuck", "blocked_reason": "hash differs", "team_path": "qa"}
    ],
    "task_output_reservations": [PLAN | {"task_id": "held", "path": "./gen/"}],
    "sessions": [{"id": "session", "role": "worker"} | BEATS],
    "workers": [
        {"id": "worker", "session_id": "session", "provider": "claude", "status": "running"} | BEATS
    ],
    "events": [event(3, "worker.completed", "[1]"), event(7, "tick", "{", "unknown", None)],
    "a2a_messages": [
        PLAN | {"task_id": "done", "role": "user", "content_json": "{}", "occurred_at": S}
    ],
    "spend": [
        {"project_id": "project", "provider": "claude", "cost_usd": 7.5e-7, "occurred_at": S}
    ],
    "hook_verifications": [{"state": "passed"}],
}


def write(path, version=5):
    """Returns the open connection, with every row still in the WAL."""
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA user_version = {version}")
    for table, rows in TABLES.items():
        columns = ", ".join(rows[0])
        if table == "events":
            columns = columns.replace("id", "id INTEGER PRIMARY KEY AUTOINCREMENT", 1)
        database.execute(f"CREATE TABLE {table} ({columns})")
        marks = ", ".join(f":{name}" for name in rows[0])
        database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    database.execute("UPDATE sqlite_sequence SET seq = 9")
    return database
