"""Prints the table of docs/performance.md. Run it with `make bench`."""

import argparse
import logging
import os
import platform
import sqlite3
from contextlib import nullcontext
from importlib.metadata import version

import breakdown
import peers
import recovery
import scaling
import steering
import waking

from support import postgres

#: Each part takes the size of a large store, the length of a round, and a PostgreSQL server.
PARTS = {
    ("SQLite", "cycles"): lambda size, count, server: scaling.cycles(size, None),
    ("SQLite", "jobs"): lambda size, count, server: scaling.jobs(size, None),
    ("SQLite", "reads"): lambda size, count, server: scaling.reads(size, None),
    ("SQLite", "routing"): lambda size, count, server: scaling.routing(size, None),
    ("SQLite", "steering"): lambda size, count, server: steering.calls(size, None),
    ("SQLite", "creation"): lambda size, count, server: scaling.creation(size, None),
    ("SQLite", "contention"): lambda size, count, server: peers.contention(count),
    ("SQLite", "bare"): lambda size, count, server: peers.bare_sqlite(count),
    ("SQLite", "dbos"): lambda size, count, server: peers.dbos(count),
    ("SQLite", "huey"): lambda size, count, server: peers.huey(count),
    ("SQLite", "waking"): lambda size, count, server: waking.delays(None),
    ("SQLite", "recovery"): lambda size, count, server: recovery.delays(None),
    ("SQLite", "breakdown"): lambda size, count, server: breakdown.shares(count, None),
    ("PostgreSQL", "breakdown"): lambda size, count, server: breakdown.shares(count, server),
    ("PostgreSQL", "recovery"): lambda size, count, server: recovery.delays(server),
    ("PostgreSQL", "waking"): lambda size, count, server: waking.delays(server),
    ("PostgreSQL", "cycles"): lambda size, count, server: scaling.cycles(size, server),
    ("PostgreSQL", "jobs"): lambda size, count, server: scaling.jobs(size, server),
    ("PostgreSQL", "reads"): lambda size, count, server: scaling.reads(size, server),
    ("PostgreSQL", "routing"): lambda size, count, server: scaling.routing(size, server),
    ("PostgreSQL", "steering"): lambda size, count, server: steering.calls(size, server),
    ("PostgreSQL", "creation"): lambda size, count, server: scaling.creation(size, server),
    ("PostgreSQL", "procrastinate"): lambda size, count, server: peers.procrastinate(count, server),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = sorted({name.lower() for part in PARTS for name in part})
    parser.add_argument("only", nargs="*", help=f"parts that match all of: {', '.join(names)}")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows")
    options = parser.parse_args()
    size = 50_000 if options.quick else 1_000_000
    logging.disable(logging.WARNING)

    packages = ", ".join(
        f"{p} {version(p)}" for p in ("SQLAlchemy", "dbos", "huey", "procrastinate")
    )
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, ", end="")
    print(f"SQLite {sqlite3.sqlite_version}, {packages}; 1,000 → {size:,} rows\n")
    print("| Database | Measure | Figures | Ratio | Target |\n|---|---|---|---|---|")
    for (database, name), part in PARTS.items():
        if not set(options.only) <= {database.lower(), name}:
            continue
        if database == "PostgreSQL" and not postgres.programs():
            print(f"| {database} | {name} | skipped: no server programs | | |")
            continue
        with postgres.Server() if database == "PostgreSQL" else nullcontext() as server:
            for measure, figures, ratio, target in part(size, 1000, server and server.url):
                times = f"{ratio:.2f}×" if ratio else ""
                print(f"| {database} | {measure} | {figures} | {times} | {target} |", flush=True)


if __name__ == "__main__":
    main()
