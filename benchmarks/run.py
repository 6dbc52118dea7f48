"""Prints the measurements of docs/performance.md. Run it with `make bench`."""

import argparse
import logging
import os
import platform
import sqlite3
import sys
from contextlib import nullcontext
from importlib.metadata import version

import breakdown
import durability
import fleet
import looking
import peers
import recovery
import running
import scaling
import start_up
import steering
import tables
import upgrading
import waking

from support import postgres

#: The tasks in one round of a measure of throughput.
ROUND = 1000
SQLITE, POSTGRES = ("SQLite",), ("PostgreSQL",)
BOTH = SQLITE + POSTGRES

#: The parts of each table, with their databases. A part takes a large size and a server's URL.
TABLES = {
    "Beside other tools": {
        "dbos": (SQLITE, lambda size, server: peers.dbos(ROUND)),
        "procrastinate": (POSTGRES, lambda size, server: peers.procrastinate(ROUND, server)),
        "huey": (SQLITE, lambda size, server: peers.huey(ROUND)),
        "bare": (SQLITE, lambda size, server: peers.bare_sqlite(ROUND)),
        "contention": (SQLITE, lambda size, server: peers.contention(ROUND)),
    },
    "A thousand workers": {
        "fleet": (POSTGRES, lambda size, server: fleet.delays(server)),
    },
    "The cost of safety": {
        "durability": (SQLITE, lambda size, server: durability.cost(ROUND)),
    },
    "Where the time goes": {
        "breakdown": (BOTH, lambda size, server: breakdown.shares(ROUND, server)),
    },
    "Delays": {
        "start": (SQLITE, lambda size, server: start_up.delays()),
        "recovery": (BOTH, lambda size, server: recovery.delays(server)),
        "waking": (BOTH, lambda size, server: waking.delays(server)),
    },
    "In a large store": {
        "cycles": (BOTH, scaling.cycles),
        "layered": (BOTH, steering.calls),
        "history": (BOTH, scaling.reads),
        "routing": (BOTH, scaling.routing),
        "paths": (BOTH, scaling.paths),
        "run": (BOTH, running.cost),
        "creation": (BOTH, scaling.creation),
        "upgrade": (BOTH, upgrading.upgrade),
    },
    "The pages": {
        "pages": (BOTH, looking.pages),
    },
}


def measure(parts, only, size):
    """Pairs of a database and a result. Each is also shown on stderr, unfolded, as it comes."""
    for name, (databases, part) in parts.items():
        for database in (each for each in databases if set(only) <= {each.lower(), name}):
            is_postgres = database in POSTGRES
            if is_postgres and not postgres.programs():
                print(f"{name} is skipped: PostgreSQL is not installed", file=sys.stderr)
                continue
            with postgres.Server() if is_postgres else nullcontext() as server:
                for result in part(size, server and server.url):
                    print(tables.row(database, result), file=sys.stderr)
                    yield database, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*map(str.lower, BOTH), *(name for parts in TABLES.values() for name in parts)]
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
    for title, parts in TABLES.items():
        if results := list(measure(parts, options.only, size)):
            print(f"## {title}\n", *tables.table(results), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
