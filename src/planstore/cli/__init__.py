"""The `planstore` command. It needs the extra `planstore[cli]`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
import io
import os
import signal
import sys
from importlib.util import find_spec
from typing import NoReturn

from planstore import ClaimLost, PlanstoreError
from planstore.cli import exit_status
from planstore.cli.argument_order import rearranged
from planstore.display import views
from planstore.display.escaping import one_line


_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def main() -> NoReturn:
    """Run the command. Whatever goes wrong is one line on stderr."""
    if not all(map(find_spec, ("typer", "rich", "markdown_it"))):
        _fail("the command needs: pip install 'planstore[cli]'")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        with _little_garbage_collection():
            status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ClaimLost as error:
        _fail(str(error), exit_status.CLAIM_LOST)
    except (PlanstoreError, OSError) as error:
        _fail(views.problem(error))
    sys.exit(status)


@contextmanager
def _little_garbage_collection() -> Iterator[None]:
    """Imports make many objects and little garbage, and collecting took a third of a command."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.freeze()  # Or Python would go through them all on its way out.
        gc.set_threshold(*usual)


def _run(arguments: list[str]) -> int:
    import typer

    from planstore.cli.app import app

    command = typer.main.get_command(app)
    try:
        with command.make_context("planstore", rearranged(arguments, command)) as context:
            command.invoke(context)
    except typer.Exit as exit:
        return exit.exit_code
    except typer.Abort:
        raise KeyboardInterrupt from None
    except Exception as error:
        # Usage errors are click's, which some versions of typer keep in a private copy.
        if not hasattr(error, "format_message"):
            raise
        usage = getattr(getattr(error, "ctx", None), "command_path", "planstore")
        _fail(
            f"{error.format_message().rstrip('.')}; see `{usage} --help`", exit_status.WRONG_USAGE
        )
    return 0


def _fail(message: str, status: int = exit_status.ERROR) -> NoReturn:
    print(f"planstore: {one_line(message)}", file=sys.stderr)
    sys.exit(status)
