"""What the default safety of a SQLite store costs: its syncs, and its own checkpoints."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from common import Result, queue, take_turns
from peers import rate

from planstore.db.sqlite.wal import NO_AUTOMATIC_CHECKPOINTS


@contextmanager
def with_sqlites_checkpoints(size, synchronous):
    """A store that SQLite checkpoints by itself, which is safe here, with one process."""
    sqlites_own = {"wal_autocheckpoint": 1000, "journal_size_limit": -1}
    with ExitStack() as stack:
        with patch.dict(NO_AUTOMATIC_CHECKPOINTS, sqlites_own):
            made = stack.enter_context(queue(size, synchronous=synchronous))
        made.store._db.backend.checkpointer = None
        yield made


def cost(count):
    size = count * 16
    with (
        queue(size) as default,
        queue(size, synchronous="NORMAL") as unsynced,
        with_sqlites_checkpoints(size, "FULL") as automatic,
        with_sqlites_checkpoints(size, "NORMAL") as neither,
    ):
        stores = (default, unsynced, automatic, neither)
        ours, *others = take_turns(*(rate(each.jobs, count // 2) for each in stores), rounds=31)
    measures = ('`synchronous="NORMAL"`', "SQLite's automatic checkpoints", "both of those")
    for measure, other in zip(measures, others, strict=True):
        figures = f"{ours:,.0f} against {other:,.0f} a second"
        yield Result(f"`worker.run` by default, against {measure}", figures, ours / other)
