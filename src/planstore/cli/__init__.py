"""The `planstore` command. It needs the extra `planstore[cli]`."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from typing import NoReturn

from planstore import ClaimLost, NothingToClaim, PlanstoreError
from planstore.display import views
from planstore.display.escaping import one_line

#: The exit statuses that scripts can tell apart.
_ERROR, _WRONG_USAGE, _NOTHING_TO_CLAIM, _CLAIM_LOST = 1, 2, 3, 4
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def main() -> NoReturn:
    """Run the command, as the whole of a process."""
    # Imports make many objects and little garbage, so collecting often only slows them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    with suppress(OSError):  # `run` has reported it.
        sys.stdout.flush()
    if trace := sys.modules.get("opentelemetry.trace"):  # Its own hook at exit will not run.
        getattr(trace.get_tracer_provider(), "shutdown", lambda: None)()
    os._exit(status)  # The store is closed, and Python would take a while to free all objects.


def run(arguments: list[str]) -> int:
    """The command's exit status. Whatever goes wrong is one line on stderr, with any notes."""
    if not all(map(find_spec, ("click", "filelock", "rich", "markdown_it", "yaml"))):
        return _fail("the command needs: pip install 'planstore[cli]'")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        status = _invoke(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        pass
    except NothingToClaim as error:
        return _fail(str(error), _NOTHING_TO_CLAIM)
    except ClaimLost as error:
        return _fail(str(error), _CLAIM_LOST)
    except (PlanstoreError, OSError) as error:
        return _fail(views.problem(error), notes=getattr(error, "__notes__", ()))
    return status


def _invoke(arguments: list[str]) -> int:
    import click

    from planstore.cli.app import app, rearranged

    try:
        with app.make_context("planstore", rearranged(arguments)) as context:
            app.invoke(context)
    except click.exceptions.Exit as exit:
        return exit.exit_code
    except click.UsageError as error:
        usage = error.ctx.command_path if error.ctx else "planstore"
        message = f"{error.format_message().rstrip('.')}; see `{usage} --help`"
        return _fail(message, _WRONG_USAGE)
    return 0


def _fail(message: str, status: int = _ERROR, notes: Iterable[str] = ()) -> int:
    lines = map(one_line, [f"planstore: {message}", *notes])
    print(*lines, sep="\n  ", file=sys.stderr, flush=True)
    return status
