"""How long a new process takes to answer, beside the import that it cannot do without."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import Result, seconds, specs, take_turns

from planstore import Store

PLANSTORE = str(Path(sys.executable).with_name("planstore"))
GREETING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "benchmark", "version": "1"},
    },
}


def delays():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        file = Path(folder, "store.db")
        with Store.open(file) as store:
            project = store.projects.ensure(folder)
            store.plans.create(project, "p", "P", status="active", tasks=specs(300, "layered"))
            store.claims.lease("benchmark")
        # As after `pip install`, modules are compiled only once.
        environment = os.environ | {"PLANSTORE_URL": str(file), "PYTHONDONTWRITEBYTECODE": ""}
        place = {"cwd": folder, "env": environment}

        def to_its_end(*command):
            return seconds(
                lambda: subprocess.run(command, capture_output=True, check=True, **place)
            )

        def to_its_greeting():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            start = time.perf_counter()
            with subprocess.Popen([PLANSTORE, "mcp"], text=True, **pipes, **place) as server:
                print(json.dumps(GREETING), file=server.stdin, flush=True)
                assert "serverInfo" in server.stdout.readline()
                return time.perf_counter() - start

        for name, ours, module in [
            ("`planstore status`", lambda: to_its_end(PLANSTORE, "status"), "sqlalchemy.orm"),
            ("The MCP server's answer to `initialize`", to_its_greeting, "mcp.server"),
        ]:
            took, floor = take_turns(
                ours, lambda m=module: to_its_end(sys.executable, "-c", f"import {m}"), rounds=15
            )
            measure = f'{name}, against `python -c "import {module}"`'
            figures = f"{took * 1000:.0f} ms against {floor * 1000:.0f} ms"
            yield Result(measure, figures, took / floor)
